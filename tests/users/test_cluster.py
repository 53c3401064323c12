"""Users, routes and secrets, across real processes."""

from tests.harness import eventually, ok, take
from tests.users.conftest import keyless, token, works


def test_a_user_signs_up_downloads_and_stays_revoked_under_another_leader(cluster):
    with cluster.deploy("club.py") as app:
        ok(cluster.request("PUT", f"{app.path}/secrets/KEY", json={"value": "open sesame"}))
        person = {"name": "reader", "password": "correct horse"}
        first = ok(keyless(app, "POST", "/routes/users", json=person))["token"]
        link = {"token": token(app, ttl=60, key=first)}
        path = f"/routes/files/{ok(app.post('/blobs', content=b'picture'))['id']}"
        assert keyless(app, "GET", path, node=1, params=link).content == b"picture"

        with app.stream(key=first, node=1) as blocks:
            app.call("renew", name="reader")
            assert take(blocks, 1) == []
        heir = {"node": app.settled() and app.replica("follower")["node"]}
        ok(cluster.post(f"/ops{app.path}/leader", heir, key=cluster.ops_key))
        eventually(lambda: app.status()["leader"] == heir["node"])

        second = ok(keyless(app, "POST", "/routes/sessions", node=2, json=person))
        assert works(app, second, node=2) and not works(app, first, node=2)
        assert app.view("secret_is", name="KEY", value="open sesame")
