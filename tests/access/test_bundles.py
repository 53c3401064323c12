"""Who may use an uploaded bundle, and when an unused one goes."""

import json
import time

from shoal.directory import DIRECTORY, bundles
from tests.harness import error_of, ok, zipped
from tests.upgrades.versions import rows_of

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


def test_bundles_that_are_past_their_day_hold_up_no_upload(light, team, monkeypatch):
    _, key = light.new_account()
    sources = [f"{team.source}# {number}" for number in range(4)]
    for source in sources[:3]:
        ok(upload(light, source, key))
    # An account gets past the limit when it deletes apps, which leaves their bundles unused.
    monkeypatch.setattr(bundles, "MAX_UNUSED_CHUNKS", 1)
    monkeypatch.setattr(bundles, "DROPPED_AT_ONCE", 1)
    assert error_of(upload(light, sources[3], key)) == (429, "OVERLOADED")
    monkeypatch.setattr(bundles, "UNUSED_SECONDS", 0)
    ok(upload(light, sources[3], key))


def test_a_bundles_day_begins_again_when_an_upgrade_leaves_it(light, team):
    with light.deploy(f"{team.source}# to go back to", replicas=1) as app:
        first, deployed = ok(app.get())["bundle"], time.time()
        ok(app.post("/upgrade", ok(upload(light, f"{team.source}# next", None))))
        row = dict(rows_of(light.box, DIRECTORY)["bundles"])[first]
        assert json.loads(row)["uploaded"] > deployed
