"""Who may use an uploaded bundle, and when an unused one goes."""

from tests.harness import error_of, ok, zipped

NOT_FOUND = (404, "NOT_FOUND")


def upload(light, source, key):
    return light.post("/bundles", content=zipped(source), key=key)


def test_a_hash_alone_gives_nobody_an_apps_code(light, team):
    """Whoever reaches an app sees the hash, and a backup of a copy would hold the source."""
    name, key = light.new_account()
    seen = {"bundle": ok(team.app.get(key=team.member.key))["bundle"]}
    copy = {"name": f"{name}.copy", "replicas": 1, **seen}
    assert error_of(light.post("/apps", copy, key=key)) == NOT_FOUND
    own = light.deploy(team.source + "# other", f"{name}.own", key=key, replicas=1)
    assert error_of(own.post("/upgrade", seen, key=key)) == NOT_FOUND

    assert ok(upload(light, team.source, key)) == seen
    assert ok(own.post("/upgrade", seen, key=key))["changed"]
    ok(light.request("DELETE", own.path, key=key))


def test_a_manager_upgrades_to_the_owners_bundles_and_to_those_of_the_app(light, team):
    app, owner, admin = team.app, team.owner.key, team.admin.key
    first = {"bundle": ok(app.get(key=admin))["bundle"]}
    admins = ok(upload(light, team.source + "# the admin's", admin))
    assert error_of(app.post("/upgrade", admins, key=owner)) == NOT_FOUND
    for bundle, key in [(admins, admin), (admins, owner), (first, admin), (admins, owner)]:
        assert ok(app.post("/upgrade", bundle, key=key))["bundle"] == bundle["bundle"]
    owners = ok(upload(light, team.source + "# the owner's", owner))
    assert ok(app.post("/upgrade", owners, key=admin))["changed"]
