import json
import os
import pty
import subprocess
import sys

import pytest

import shoal
from tests.backups.files import new_name, parts_of
from tests.harness import App, ok


@pytest.fixture(scope="module")
def app(light):
    with light.deploy("keeper.py", replicas=1) as app:
        app.blob = ok(app.post("/blobs", content=bytes(3 << 20)))["id"]
        yield app


@pytest.mark.parametrize("sealed", [False, True])
def test_a_client_backs_up_and_restores_with_progress(light, app, tmp_path, sealed):
    file, down, up = tmp_path / "my app.backup", [], []
    with shoal.connect(data=light.data, sealed=sealed) as client:
        made = client.app(app.name).backup(file, progress=lambda *step: down.append(step))
        record = client.restore(file, new_name(), progress=lambda *step: up.append(step))
        with App(light, record["name"]) as copy:
            assert client.app(copy.name).get_blob(app.blob) == bytes(3 << 20)
    size, index = file.stat().st_size, parts_of(file.read_bytes())[0].index
    assert made == {"app": app.name, "index": index, "bytes": size}
    assert (list(tmp_path.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)
    for steps in (down, up):
        assert len(steps) > 3
        assert steps[0][0] < steps[1][0] < size and steps[-1] == (size, size)
        assert steps[0][1] == pytest.approx(size, rel=0.01)


def test_a_file_is_replaced_only_if_asked_and_only_by_a_whole_backup(light, app, tmp_path):
    def interrupt(*_):
        raise RuntimeError

    file, late = tmp_path / "old", tmp_path / "late"
    file.write_text("precious")
    with shoal.connect(data=light.data) as client:
        target = client.app(app.name)
        with pytest.raises(shoal.ShoalError, match="EXISTS"):
            target.backup(file)
        with pytest.raises(RuntimeError):
            target.backup(file, overwrite=True, progress=interrupt)
        assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "precious")
        with pytest.raises(shoal.ShoalError, match="EXISTS"):
            target.backup(late, progress=lambda *_: late.write_text("meanwhile"))
        assert late.read_text() == "meanwhile"
        with pytest.raises(shoal.ShoalError, match=r"can't write .* No such file"):
            target.backup(tmp_path / "missing" / "file")
        target.backup(file, overwrite=True)
        assert parts_of(file.read_bytes())[0].name == app.name


def test_a_download_whose_replica_is_lost_begins_again(other, tmp_path):
    def harm(done, _):
        if not seen:
            other.box.kill_replica(group, "node0")
        seen.append(done)

    with other.deploy("keeper.py") as app, shoal.connect(data=other.data) as client:
        ok(app.post("/blobs", content=bytes(24 << 20)))  # more than the sockets hold
        group, seen = app.status()["id"], []
        client.app(app.name).backup(tmp_path / "file", progress=harm)
    assert seen != sorted(seen)
    assert parts_of((tmp_path / "file").read_bytes())[0].name == app.name


def test_the_commands(light, app, tmp_path):
    def run(*words, stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "shoal", *words, "--data", light.data]
        env = os.environ | {"TERM": "xterm"}
        return subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    file = json.loads(run("backup", app.name, "--json").stdout)["file"]
    assert file.startswith(f"{app.name}-20")
    taken = run("restore", file)
    assert (taken.returncode, "choose another name" in taken.stderr) == (1, True)

    screen, terminal = pty.openpty()
    with App(light, new_name()) as copy:
        done = run("restore", file, "--name", copy.name, stderr=terminal)
        assert done.stdout.startswith(f"Restored {copy.name} on node")
        assert b"Restoring" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
