"""A gate that can't reach the directory's majority."""

import asyncio
import time

from shoal.directory.client import Directory
from shoal.errors import ShoalError
from shoal.serve import gate
from tests.rig import Rig, Wire, in_loop, until


@in_loop
async def test_it_admits_only_stale_reads_of_known_keys_and_only_for_a_while(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "TRUST_S", 1)
    monkeypatch.setattr(gate, "QUIET_S", 0.1)
    async with Rig(tmp_path, source="", gate_grace_seconds=8) as rig:
        directory = Directory(Wire(rig, "gateway"), rig.names, "node0", rig.settings)
        await directory.run("call", "create_account", name="a", key_hash="known")
        guard = gate.Gate(directory, rig.settings, revoked=None)
        following = asyncio.create_task(guard.follow())

        async def verdict(key, *, lenient):
            try:
                deadline = time.monotonic() + (3 if lenient else 0.3)
                return (await guard.grant((key, None), deadline, lenient=lenient)).account
            except ShoalError as error:
                return error.code

        async def becomes(expected, *, lenient):
            async def probe():
                return await verdict("known", lenient=lenient) == expected

            await until(probe)

        await rig.settle()
        while not guard.in_touch:
            await guard.polled()
        for name in rig.names:
            rig.isolate(name)
        await becomes("UNAVAILABLE", lenient=False)
        assert await verdict("known", lenient=True) == "a"
        assert await verdict("unknown", lenient=True) == "UNAUTHENTICATED"
        await becomes("UNAVAILABLE", lenient=True)
        rig.cut.clear()
        await becomes("a", lenient=False)
        following.cancel()
