import asyncio
import hashlib
import json

import pytest

import shoal
from shoal import ShoalError, bundles
from shoal.trust.forms import SigningKey, as_text
from tests.client.conftest import TALLY
from tests.client.proxy import answer

OTHER_KEY = as_text(SigningKey(bytes(32)).public)


def edited(change):
    def fault(exchange):
        with exchange.forwarded() as response:
            body = json.load(response)
        change(body)
        answer(200, body)(exchange)

    return iter([fault])


@pytest.fixture
def client(light, root, proxy, tally):
    with shoal.connect(proxy.url, light.key, root=root) as client:
        yield client


@pytest.mark.also_on_ray
def test_every_replica_attests_the_bundle_that_was_deployed(client, tally, name):
    replicas = shoal.verify_app_cluster(client, tally)
    assert [replica.node for replica in replicas] == ["node0", "node1", "node2"]
    bundle = hashlib.sha256(bundles.pack(TALLY)).hexdigest()
    assert {(replica.kind, replica.bundle) for replica in replicas} == {("software", bundle)}
    assert len({replica.receipt_key for replica in replicas}) == 3
    answered = tally.intent("add", name=name)
    shoal.verify_receipt({"method": "add", "args": {"name": name}}, answered, replicas)
    with pytest.raises(ShoalError, match="another request"):
        shoal.verify_receipt({"method": "add", "args": {"name": "else"}}, answered, replicas)


@pytest.mark.parametrize(
    ("route", "change", "said"),
    [
        ("attestation", lambda a: a["replicas"].pop(), "no attestation from node2"),
        ("attestation", lambda a: a["replicas"].clear(), "from node0 or node1 or node2"),
        ("attestation", lambda a: a["replicas"][1].update(receiptKey=OTHER_KEY), "node1 was chan"),
        ("attestation", lambda a: a["replicas"][1].pop("certificate"), "not certified"),
        ("trusted", lambda record: record.update(bundle="0" * 64), "node0 holds the bundle"),
    ],
)
def test_a_missing_or_wrong_replica_is_named(client, proxy, route, change, said):
    proxy.faults[route] = edited(change)
    with pytest.raises(ShoalError, match=f"UNTRUSTED.*{said}"):
        shoal.verify_app_cluster(client, "trusted")


def test_a_replica_cannot_be_hidden_by_editing_the_record_too(client, proxy):
    proxy.faults["attestation"] = edited(lambda a: a["replicas"].pop())
    proxy.faults["trusted"] = edited(lambda record: record["replicas"].remove("node2"))
    with pytest.raises(ShoalError, match="no attestation from node2"):
        shoal.verify_app_cluster(client, "trusted")


def test_another_root_and_an_old_attestation_are_refused(light, client, proxy):
    with pytest.raises(ShoalError, match="not certified by the pinned root"):
        shoal.verify_app_cluster(client, "trusted", OTHER_KEY)
    old = light.get("/apps/trusted/attestation?nonce=old").json()
    proxy.faults["attestation"] = iter([answer(200, old)])
    with pytest.raises(ShoalError, match="another nonce"):
        shoal.verify_app_cluster(client, "trusted")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda a: a.update(result=99), "another result"),
        (lambda a: a.update(index=1), "another index"),
        (lambda a: a["receipt"].update(app="else"), "signature is wrong"),
        (lambda a: a["receipt"].update(node="node7"), "not an attested replica"),
        (lambda a: a.pop("receipt"), "'receipt' is missing"),
    ],
)
def test_a_verified_apps_answers_are_checked(client, proxy, name, change, said):
    shoal.verify_app_cluster(client, "trusted")
    app = client.app("trusted")
    assert app.call("add", name=name, padding=[1.0, 1e21, "é"]) == 1
    proxy.faults = {"intents": edited(change), "views": edited(change)}
    for run, method in [(app.call, "add"), (app.view, "count")]:
        with pytest.raises(ShoalError, match=f"BAD_RECEIPT.*{said}"):
            run(method, name=name)


def test_a_verifying_client_checks_batches(light, root, proxy, tally, name):
    async def main():
        async with shoal.AsyncClient(proxy.url, light.key, root=root, verify=True) as client:
            app = client.app("trusted")

            def burst():
                calls = [app.call("add", name=name), app.call("refuse")]
                return asyncio.gather(*calls, return_exceptions=True)

            added, refused = await burst()
            assert (added, refused.code) == (1, "NO")
            proxy.faults["batch"] = edited(lambda a: a["answers"].reverse())
            assert [error.code for error in await burst()] == ["BAD_RECEIPT"] * 2
            assert len(await shoal.verify_app_cluster(client, app)) == 3

    asyncio.run(main())
