"""A cluster in which many apps have come, and many have gone."""

from shoal import wiring
from shoal.abi import Abi
from shoal.directory.tables import Deployment, Receiver
from shoal.replica import subscribers
from tests.harness import LightCluster, eventually, ok
from tests.upgrades.versions import shop, stored, upgrade

EAR = shop(more='@app.transition(on="speaker.updated")\ndef hear(ctx, event): pass')


def test_a_publisher_forgets_a_deleted_subscriber_without_an_event(light, monkeypatch):
    with light.deploy(shop(), "speaker", replicas=1) as speaker:
        with light.deploy(EAR, "ear", replicas=1):
            pass
        monkeypatch.setattr(subscribers, "FORGET_S", 0.1)
        with light.deploy(EAR, "ear", replicas=1) as ear:
            only = [f"{ear.status()['id']} hear"]
            eventually(lambda: [key for key, _ in stored(speaker)[subscribers.SPACE]] == only)
        eventually(lambda: not stored(speaker).keys() & {subscribers.SPACE, subscribers.VERSIONS})


def test_an_owner_has_more_apps_than_an_entry_or_a_view_could_list(tmp_path):
    env = {"SHOAL_MAX_ENTRY_BYTES": "8192", "SHOAL_MAX_VIEW_BYTES": "8192"}
    with LightCluster(tmp_path / "data", env=env, nodes=1) as cluster:
        apps = [cluster.deploy(shop(), f"a{'-' * 58}{number}") for number in range(14)]
        assert ok(upgrade(apps[0], shop() + "# newer"))["lastUpgrade"]
        assert len(ok(cluster.get("/apps"))["apps"]) == len(cluster.status()["apps"]) == len(apps)


def test_wiring_a_deploy_looks_at_each_receiver_a_few_times(monkeypatch):
    def app(number):
        hears = [Receiver("hear", f"app{(number + 1) % 2000}.updated", "observation", False)]
        return Deployment(str(number), f"app{number}", "", "ann", "members", [], 0, receivers=hears)

    looks, apps = [], [app(number) for number in range(2000)]
    for owner, name in [(wiring, "heard_event"), (wiring.Wire, "leads_to")]:
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, real=real: looks.append(1) or real(*args))
    assert wiring.subscriptions(apps, apps[0]).keys() == {"app0", "app1"}
    assert wiring.warnings(apps, apps[0], Abi()) == []
    assert len(looks) < 10 * len(apps)
