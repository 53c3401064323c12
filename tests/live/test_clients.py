import asyncio
import json
import subprocess
import sys

import pytest

import shoal
from shoal.client import AppError, AsyncClient, ShoalError


def test_the_blocking_client_raises_a_failure_and_reads_on(shelf):
    with shoal.connect(data=shelf.cluster.data) as client:
        app = client.app(shelf.name)
        with pytest.raises(ShoalError, match="INVALID_ARGS"):
            app.watch("sign", key=1)
        with app.watch("sign", key="é &+%") as stream:
            assert next(stream)["result"] is False
            app.call("put", key="é &+%", value=-1)
            with pytest.raises(AppError, match="below zero"):
                next(stream)
            index = app.intent("put", key="é &+%", value=1)["index"]
            assert next(stream) == {"index": index, "result": True}


def test_the_async_client_resumes_without_a_repeat(shelf):
    async def cut_connections():
        for connection in list(shelf.cluster.box.gateways["node0"].server_state.connections):
            connection.loop.call_soon_threadsafe(connection.transport.abort)

    async def main():
        async with AsyncClient(data=shelf.cluster.data) as client:
            app = client.app(shelf.name)
            async with app.watch("get", key="resumed") as stream:
                assert (await anext(stream))["result"] is None
                await cut_connections()
                second = asyncio.ensure_future(anext(stream))
                await app.call("put", key="resumed", value=1)
                assert (await second)["result"] == 1

    asyncio.run(main())


def test_the_command_prints_each_result_and_goes_on_after_a_failure(shelf):
    command = [sys.executable, "-m", "shoal", "watch", shelf.name, "sign", "key=cli", "--json"]
    command += ["--count", "2", "--data", shelf.cluster.data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["result"] is False
            shelf.call("put", key="cli", value=-1)
            assert b"below zero" in process.stderr.readline()
            shelf.call("put", key="cli", value=1)
            assert json.loads(process.stdout.readline())["result"] is True
            assert process.wait(30) == 0
        finally:
            process.kill()
