"""A call takes effect once, and its errors tell the truth."""

import asyncio
import time

import pytest

from shoal import values
from shoal.errors import ShoalError
from shoal.jobs import Call, Job, Ticket, pack, unpack_replies
from tests.rig import Rig, in_loop, until


async def refused(awaitable):
    with pytest.raises(ShoalError) as raised:
        await awaitable
    return raised.value.details.get("appCode", raised.value.code)


async def ask(replica, job):
    """The reply of this one replica, with no link to resend the job."""
    job.deadline = job.deadline or time.time() + 20
    replies = unpack_replies(await replica.exchange(b"test", pack({0: job}))).replies
    while not replies:
        replies = unpack_replies(await replica.exchange(b"test", pack({}))).replies
    return replies[0]


@in_loop
async def test_concurrent_calls_each_get_their_own_answer(tmp_path):
    async with Rig(tmp_path) as rig:
        answers = await asyncio.gather(*(rig.send(rig.job("call", "add")) for _ in range(1000)))
        assert [answer["result"] for answer in answers] == list(range(1, 1001))
        assert len({answer["index"] for answer in answers}) == 1000
        await rig.settle()
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")


@in_loop
async def test_a_key_joins_the_run_in_flight_and_then_repeats_its_answer(tmp_path):
    async with Rig(tmp_path) as rig:
        sends = [rig.send(rig.job("call", "add", key="k"), rig.gateway()) for _ in range(20)]
        answers = [*await asyncio.gather(*sends), await rig.send(rig.job("call", "add", key="k"))]
        assert all(answer == answers[0] for answer in answers)
        assert await rig.view("read") == 1
        other = rig.job("call", "add", {"by": 2}, key="k")
        assert await refused(rig.send(other)) == "IDEMPOTENCY_MISMATCH"


@in_loop
async def test_a_call_that_failed_may_be_tried_again_under_its_key(tmp_path):
    async with Rig(tmp_path) as rig:
        take = {"method": "take", "args": {"amount": 1}, "key": "k"}
        assert await refused(rig.send(rig.job("call", **take))) == "TOO_FEW"
        await rig.call("add")
        assert (await rig.send(rig.job("call", **take)))["result"] == 0


@in_loop
async def test_only_the_last_keys_are_kept(tmp_path):
    async with Rig(tmp_path, idempotency_keys=5) as rig:
        for number in range(10):
            await rig.send(rig.job("call", "add", key=str(number)))
        assert (await rig.send(rig.job("call", "add", key="5")))["result"] == 6
        assert (await rig.send(rig.job("call", "add", key="4")))["result"] == 11


@in_loop
async def test_a_call_that_fails_or_changes_nothing_has_no_entry(tmp_path):
    async with Rig(tmp_path) as rig:
        before = await rig.send(rig.job("call", "put", {"key": "a", "value": 1}))
        assert await refused(rig.call("take", amount=5)) == "TOO_FEW"
        again = await rig.send(rig.job("call", "put", {"key": "a", "value": 1}))
        assert again["index"] == before["index"]


@in_loop
async def test_a_held_up_attempt_cannot_commit_after_its_resend_failed(tmp_path):
    async with Rig(tmp_path) as rig:
        first, resend = (
            rig.job("call", "take", {"amount": 1}, ticket=Ticket("s", 0, 0), resent=resent)
            for resent in (False, True)
        )
        assert await refused(rig.send(resend)) == "TOO_FEW"
        await rig.call("add")
        await rig.make_leader(await rig.follower())
        assert await refused(rig.send(first)) == "TOO_FEW"
        assert await rig.view("read") == 1


@in_loop
async def test_an_attempt_that_its_sender_has_given_up_does_not_run(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.send(rig.job("call", "add", ticket=Ticket("s", 1, floor=1)))
        assert (
            await refused(rig.send(rig.job("call", "add", ticket=Ticket("s", 0, 0)))) == "TIMEOUT"
        )
        late = rig.job("call", "add", ticket=Ticket("t", 0, 0), deadline=time.time() - 1)
        reply = await ask(rig.replicas[await rig.leader()], late)
        assert (reply.body, reply.ran) == (None, False)
        assert await rig.view("read") == 1


@in_loop
async def test_a_resent_batch_repeats_its_failures_in_order(tmp_path):
    async with Rig(tmp_path) as rig:
        calls = [Call("take", b'{"amount":1}'), Call("add")]
        first = await rig.send(Job("batch", calls, ticket=Ticket("s", 0, 0)))
        again = await rig.send(Job("batch", calls, ticket=Ticket("s", 0, 0), resent=True))
        assert first["answers"] == again["answers"]
        assert await rig.view("read") == 1


@in_loop
async def test_a_lost_answer_is_fetched_again_and_not_made_again(tmp_path):
    async with Rig(tmp_path) as rig:
        leader = await rig.leader()
        rig.cut.add((leader, "gateway"))
        call = asyncio.ensure_future(rig.call("add"))
        follower = rig.gateway(await rig.follower())

        async def committed():
            return (await rig.send(rig.job("stale", "read"), follower))["result"]

        await until(committed)
        rig.cut.clear()
        assert (await call, await rig.view("read")) == (1, 1)


@in_loop
async def test_calls_in_flight_under_a_deposed_leader_take_effect_once(tmp_path):
    async with Rig(tmp_path) as rig:
        leader = await rig.leader()
        rig.cut |= {(name, leader) for name in rig.names}  # its entries arrive, and it never knows
        results = await asyncio.gather(*(rig.call("add") for _ in range(50)))
        assert sorted(results) == list(range(1, 51))
        assert await rig.view("read") == 50


@in_loop
async def test_a_cut_off_leader_gives_no_answer_from_its_old_state(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.call("put", key="a", value=1)
        old = await rig.leader()
        rig.isolate(old)
        args = {"key": "a", "value": 2, "fresh": True}
        refusal = await ask(
            rig.replicas[old], rig.job("call", "put", args, ticket=Ticket("s", 0, 0))
        )
        assert (refusal.body, refusal.failure) == (None, None)
        await rig.call("drop", key="a")
        view = await ask(rig.replicas[old], rig.job("strong", "get", {"key": "a"}))
        assert (view.body, view.failure) == (None, None)
        stale = await ask(rig.replicas[old], rig.job("stale", "get", {"key": "a"}))
        assert values.decode(stale.body)["result"] == 1


@in_loop
async def test_a_leader_that_has_yet_to_miss_its_majority_answers_no_strong_view(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.call("put", key="a", value=1)
        assert await rig.view("get", key="a") == 1  # so that the next one runs at once
        rig.isolate(old := await rig.leader())
        view = await ask(rig.replicas[old], rig.job("strong", "get", {"key": "a"}))
        assert (view.body, view.failure) == (None, None)


@pytest.mark.parametrize("kind", ["call", "strong"])
@in_loop
async def test_a_cut_off_leader_denies_no_method_that_an_upgrade_may_have_added(tmp_path, kind):
    async with Rig(tmp_path) as rig:
        await rig.view("read")
        rig.isolate(old := await rig.leader())
        reply = await ask(rig.replicas[old], rig.job(kind, "newer", ticket=Ticket("s", 0, 0)))
        assert (reply.body, reply.failure) == (None, None)
        assert await refused(rig.send(rig.job(kind, "newer"))) == "METHOD_NOT_FOUND"


@in_loop
async def test_without_a_majority_only_what_cannot_have_run_is_unavailable(tmp_path):
    async with Rig(tmp_path) as rig:
        for name in rig.names:
            rig.isolate(name)
        assert await refused(rig.send(rig.job("call", "add"), wait_s=2)) == "TIMEOUT"

        async def leaderless():
            return all([(await r.status())["role"] != "leader" for r in rig.replicas.values()])

        await until(leaderless)
        fresh = rig.gateway()
        assert await refused(rig.send(rig.job("call", "add"), fresh, 0.3)) == "UNAVAILABLE"
        assert await refused(rig.send(rig.job("call", "add", key="k"), fresh, 0.3)) == "TIMEOUT"


@in_loop
async def test_work_past_the_queue_limit_is_refused_and_has_no_effect(tmp_path):
    async with Rig(tmp_path, max_waiting_calls=20) as rig:
        ends = await asyncio.gather(*(rig.call("add") for _ in range(50)), return_exceptions=True)
        codes = [end.code for end in ends if isinstance(end, ShoalError)]
        assert set(codes) == {"OVERLOADED"}
        assert await rig.view("read") == 50 - len(codes) >= 10
