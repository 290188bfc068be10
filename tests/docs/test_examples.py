import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection

import pytest

from fencepost_bench.runs import gateways
from tests.support import ROOT, lease_ends, run


def example(name, *arguments):
    return sys.executable, ROOT / "examples" / f"{name}.py", *map(str, arguments)


@asynccontextmanager
async def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*example(*command), **pipes)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def reply(process, line=None):
    if line is not None:
        process.stdin.write(f"{line}\n".encode())
    return (await process.stdout.readline()).decode().strip()


async def test_the_gateways_bills_add_up_through_a_join_and_two_kills():
    await gateways.run(list(map(str, example("gateway"))))


async def test_the_gateway_keeps_a_sessions_address_and_a_cells_limit(client, config):
    await client.add("cell/7", 49)
    async with started("gateway", config, "a") as pod:
        for _ in range(2):
            assert await reply(pod, "1 7 100") == "ue/1 has address 0"
        assert "above its `most`" in await reply(pod, "2 7 100")


async def test_the_ledger_refuses_a_leader_that_was_frozen(config, tmp_path):
    async with started("election", config, "a", ledger := tmp_path / "ledger.db") as old:
        assert [await reply(old), await reply(old, "one")] == ["a leads", "written"]
        old.send_signal(signal.SIGSTOP)
        await run(*example("election", config, "b", ledger), stdin=b"two\n")
        old.send_signal(signal.SIGCONT)
        assert (await reply(old, "three"), await old.wait()) == ("", 1)
    with closing(sqlite3.connect(ledger)) as database:
        assert database.execute("SELECT line FROM entries").fetchall() == [("one",), ("two",)]


async def test_the_worker_does_each_step_once_through_crashes(client, config, tmp_path):
    arguments = ("worker", config, tmp_path / "journal", 400)
    for _ in range(3):
        async with started(*arguments) as worker:
            while not (await reply(worker)).endswith("0"):
                pass
    await run(*example(*arguments))
    record = await client.get("worker/count")
    assert (record.payload, record.generation) == (b"400", 400)


@pytest.fixture
async def provider():
    async with started("provider") as process:
        yield await reply(process)


def call(provider, method, body=None):
    with closing(HTTPConnection(provider)) as connection:
        connection.request(method, "/", body and json.dumps(body))
        return json.load(connection.getresponse())


@pytest.mark.parametrize(
    ("steps", "verdict"),
    list(enumerate(["", "", "NOT_APPLIED", "NOT_APPLIED", "APPLIED", "APPLIED", "", ""], start=1)),
)
async def test_a_reconciler_recovers_from_a_worker_killed_at_each_step(
    client, config, issue, provider, steps, verdict
):
    await client.bind("approval/s", b"yes")
    async with started("provisioning", "work", config, provider, "s") as worker:
        for step in range(steps):
            assert await reply(worker, "" if step else None)
    await lease_ends(client, "subscriber/s")
    settled = await run(*example("provisioning", "reconcile", issue("reconciler"), provider, "s"))
    assert settled.out.strip() == verdict
    await run(*example("provisioning", "work", config, provider, "s"))
    assert call(provider, "GET")["mutations"] == 2 and await client.fact("provision/s/result")


async def test_a_missing_approval_or_drift_stops_the_worker_before_any_change(
    client, config, provider
):
    work = example("provisioning", "work", config, provider, "s")
    assert "no approval" in (await run(*work, status=1)).err
    await client.bind("approval/s", b"yes")
    call(provider, "POST", {"s/qos": "bronze"})
    assert "drifted" in (await run(*work, status=1)).err
    assert call(provider, "GET")["mutations"] == 1 and await client.obligations() == []
