"""What would pile up, or be taken away, in months of running."""

import fcntl
import os
import re
from pathlib import Path

import psutil
import pytest

import shoal
from shoal.launch.scratch import scratch_folder
from tests.harness import Cluster, eventually


def test_rays_folder_is_locked_as_systemds_cleaner_asks():
    with scratch_folder() as folder:
        opened = os.open(folder, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(opened)
    assert not Path(folder).exists()


def test_a_new_replica_leaves_no_file_in_rays_folder(cluster):
    with cluster.deploy("counter.py") as app:
        pids = [str(replica["pid"]) for replica in app.settled()["replicas"]]
    files = list(cluster.scratch().glob("*/logs/**/*"))
    assert files and not [file for file in files if re.split("[-_]", file.stem)[-1] in pids]


@pytest.mark.ray
@pytest.mark.long
@pytest.mark.timeout(600)
def test_processes_that_have_met_many_actors_start_again_and_no_call_is_lost(tmp_path):
    env = {"SHOAL_MAX_ACTORS_MET": "40", "SHOAL_IDLE_SECONDS": "0.5"}
    with Cluster(tmp_path / "data", env=env) as cluster, shoal.connect(data=cluster.data) as client:
        app = cluster.deploy("counter.py")
        first = [cluster.coordinator_pid(), eventually(lambda: cluster.status()["nodes"][0]["pid"])]
        for count in range(1, 50):
            assert client.app(app.name).call("bump", tag="") == count
            eventually(lambda: app.status()["asleep"], 60)
            if not any(map(psutil.pid_exists, first)):
                break
        assert not any(map(psutil.pid_exists, first))
        assert eventually(lambda: app.view("read")) == count
        log = (cluster.data / "shoal.log").read_text()
        assert "the coordinator starts again" in log and "gateway of node0 starts again" in log
