"""What becomes of open routes, tokens and secrets when an app is upgraded or restored."""

import shoal
from tests.harness import APPS, App, ok
from tests.upgrades.versions import upgrade
from tests.users.conftest import keyless, token, works

CLUB = (APPS / "club.py").read_text()
TURNED = CLUB.replace('page, access="anyone"', "page").replace(
    '"/mirror", mirror', '"/mirror", mirror, access="anyone"'
)


def test_an_upgrade_opens_and_closes_routes_at_once_and_keeps_the_rest(light):
    def statuses(node):
        mirrored = keyless(app, "POST", "/routes/mirror", node, json={"value": 1})
        return keyless(app, "GET", "/routes/", node).status_code, mirrored.status_code

    with light.deploy(CLUB, replicas=1) as app:
        ok(light.request("PUT", f"{app.path}/secrets/KEY", json={"value": "open sesame"}))
        revoked, lasting = app.call("renew", name="ann")
        assert [statuses(node) for node in range(3)] == [(200, 401)] * 3
        ok(upgrade(app, TURNED))
        assert [statuses(node) for node in (2, 1, 0)] == [(401, 200)] * 3
        assert works(app, lasting) and not works(app, revoked)
        assert app.view("secret_is", name="KEY", value="open sesame")


def test_a_restored_app_has_none_of_the_tokens_and_secrets(light, tmp_path):
    with shoal.connect(light.url, light.key) as client:
        with light.deploy(CLUB, replicas=1) as app:
            client.app(app.name).set_secret("KEY", "open sesame")
            old = token(app, "ann")
            client.app(app.name).backup(tmp_path / "backup")
        with App(light, client.restore(tmp_path / "backup", app.name, replicas=1)["name"]) as copy:
            assert not works(copy, old) and works(copy, token(copy, "ann"))
            assert client.app(copy.name).secrets() == []
