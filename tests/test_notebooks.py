import os
import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest

import shoal
from shoal.client.tables import Table
from shoal.launch.processes import is_alive
from tests.harness import eventually, free_ports

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
SHOWN = {
    "1-tour": ["They agree.", "The export is slow", "follower"],
    "2-failover": ["appliedIndex", "added"],
    "3-search": ["café", "herring"],
    "4-chains": ["default.rally.ping ← refused", "may change state"],
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_in_jupyter_and_draws_a_plot(cluster, path, monkeypatch):
    from nbclient import execute  # slow to import

    monkeypatch.setenv("SHOAL_DATA", str(cluster.data))
    ran = execute(nbformat.read(path, as_version=4), cwd=NOTEBOOKS, timeout=120)
    outputs = [output for cell in ran.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output for output in outputs if "Traceback" in output.get("text", "")]
    assert [text for text in SHOWN[path.stem] if text not in str(outputs)] == []


def test_a_table_shows_an_apps_text_as_text():
    html = Table([{"<i>": "<script>", "n": ["<b>"]}], note="<u>")._repr_html_()
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<i>", "<script>", "<b>", "<u>"))


def test_objects_draw_what_their_keys_open(light):
    with light.deploy("counter.py") as app:
        with shoal.connect(data=light.data) as client:
            assert "node2" in client._repr_html_()
            assert "appliedIndex" in client.app(app.name)._repr_html_()
        with shoal.connect(light.url, light.key) as client:
            assert "alive" not in client._repr_html_()
            assert app.name in client.app(app.name)._repr_html_()


@pytest.mark.long
@pytest.mark.ray
def test_a_local_cluster_starts_on_demand_and_ends_with_a_program_that_is_killed(tmp_path):
    code = f"import shoal; print(shoal.local(port={free_ports(3)}).account(), flush=True); input()"
    environment = {**os.environ, "SHOAL_DATA": str(tmp_path / "data")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as program:
        assert program.stdout.readline() == "owner\n"
        started = psutil.Process(program.pid).children(recursive=True)
        program.kill()
    assert started
    eventually(lambda: not any(map(is_alive, started)))
