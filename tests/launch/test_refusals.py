"""What `shoal up` refuses before it starts Ray."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from shoal.launch.folder import open_nodes
from shoal.settings import Settings
from tests.harness import APPS, free_ports

pytestmark = pytest.mark.ray


@pytest.fixture
def refusal(tmp_path):
    def run(*arguments, port=None, **env):
        command = [sys.executable, "-m", "shoal", "up", "--port", str(port or free_ports(3))]
        done = subprocess.run(
            [*command, *arguments],
            cwd=tmp_path,
            env={**os.environ, **env},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 1
        assert "Traceback" not in done.stderr and "Starting Ray" not in done.stderr
        return " ".join(done.stderr.split())

    return run


def test_a_taken_port_is_refused(refusal):
    port = free_ports(3)
    with socket.create_server(("127.0.0.1", port + 2)):
        said = refusal(port=port)
    assert f"port {port + 2} can't be used" in said and "--port" in said


def test_a_bad_app_is_refused_with_its_file_and_line(refusal, tmp_path):
    (tmp_path / "broken.py").write_text("import json\nimport nowhere\n")
    said = refusal(APPS / "ledger.py", "broken.py")
    assert "broken.py" in said and "2" in said and "nowhere" in said


def test_two_apps_of_one_name_are_refused(refusal, tmp_path):
    shutil.copy(APPS / "ledger.py", tmp_path)
    assert "would both be 'ledger'" in refusal(APPS / "ledger.py", "ledger.py")


def test_a_bad_setting_is_refused_by_name(refusal):
    assert "SHOAL_EVENT_RING: Input should be greater than 0" in refusal(SHOAL_EVENT_RING="0")


def test_a_file_is_no_data_folder(refusal, tmp_path):
    (tmp_path / "file").touch()
    assert "can't be a data folder" in refusal("--data", "file")


def test_a_cluster_keeps_its_number_of_nodes(refusal, tmp_path):
    open_nodes(tmp_path / ".shoal", 0, 3, Settings())
    assert "has 3 nodes" in refusal("--nodes", "1")


def test_a_cluster_that_lost_most_of_its_nodes_is_refused_untouched(refusal, tmp_path):
    kept, *lost = open_nodes(tmp_path / ".shoal", 0, 3, Settings())
    for node in lost:
        shutil.rmtree(node.folder)
    assert "node1 and node2 is missing" in refusal()
    assert list(kept.folder.parent.iterdir()) == [kept.folder]
