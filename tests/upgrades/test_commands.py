"""`shoal deploy`, `shoal up` and `shoal dev` on an app that exists."""

import signal

import shoal
from tests.cli.test_commands import Shell
from tests.harness import App, LightCluster, eventually, ok
from tests.upgrades.versions import shop


def test_deploy_upgrades_and_drops_only_what_it_is_told_to(light, tmp_path):
    shell, path = Shell(light), tmp_path / "stock.py"
    path.write_text(shop("name: str; a: int; b: int"))
    with shoal.connect(data=light.data) as client, App(light, "stock") as app:
        client.deploy(path)
        app.call("put", key="k", value={"name": "x", "a": 1, "b": 2})
        same = client.deploy(path, args={"n": 1}, replicas=3, access="accounts")
        assert (same["changed"], same["access"]) == (False, "accounts")
        assert same["warnings"] == ["stock exists, so these had no effect: args"]

        path.write_text(shop())
        assert "--drop items.b" in shell.error("deploy", path, "--drop", "items.a")
        said = shell.out("deploy", path, "--drop", "items.a", "--drop", "items.b")
        assert said == f"Upgraded stock at entry {ok(app.get())['lastUpgrade']['index']}.\n"
        assert app.view("all") == {"k": {"name": "x"}}


def test_up_upgrades_changed_source_or_says_why_not_and_serves(tmp_path, capsys):
    def up(source):
        (path := tmp_path / "stock.py").write_text(source)
        return LightCluster(tmp_path / "data", path, nodes=1)

    with up(shop()) as cluster:
        App(cluster, "stock").call("put", key="k", value={"name": "x"})
    with up(shop("name: int")) as cluster:
        assert "items['k'].name must be an int" in capsys.readouterr().err
        assert App(cluster, "stock").view("all") == {"k": {"name": "x"}}
    with up(shop("name: str; n: int = 1")) as cluster:
        assert App(cluster, "stock").view("all") == {"k": {"name": "x", "n": 1}}


def test_dev_follows_each_save_and_keeps_the_last_good_version(light, tmp_path):
    def version(result):
        return shop(more=f"@app.observation\ndef version(ctx): return {result}")

    path = tmp_path / "my drafts" / "draft.py"
    path.parent.mkdir()
    path.write_text(version(1))
    place = f"{path}:{len(version(1).splitlines())}"
    with App(light, "draft") as app, Shell(light).start("dev", path) as dev:
        try:
            eventually(lambda: app.view("version") == 1)
            app.call("put", key="k", value={"name": "kept"})
            path.write_text(version("(2"))
            assert f"{place}: SyntaxError" in dev.stderr.readline()
            path.write_text(shop("name: int"))
            assert "items['k'].name must be an int" in dev.stderr.readline()
            assert app.view("version") == 1

            path.write_text(version("1 / 0"))
            eventually(lambda: app.viewed("version").is_error)
            assert any(f'File "{path}", line' in line for line in dev.stdout)
            path.write_text(version(2))
            eventually(lambda: app.view("version") == 2)
            assert app.view("all") == {"k": {"name": "kept"}}
        finally:
            dev.send_signal(signal.SIGINT)
        assert dev.wait(30) == 130
