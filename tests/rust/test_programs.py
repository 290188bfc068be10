"""The Rust programs beside the Python ones. `make test-rust` runs these."""

import asyncio

import pytest

import fencepost as fp
from fencepost_bench.peers import native
from fencepost_bench.runs import faults, gateways
from fencepost_testing.harness import outside_ca
from fencepost_testing.harness.expectations import CheckFailed
from tests.rust.programs import CALLER, GATEWAY, UPDATER
from tests.support import kill_leader, run, start_and_found, until


async def test_the_gateway_tells_the_same_story_as_in_python():
    await gateways.run([str(GATEWAY)])


async def test_every_update_is_applied_once_through_a_leader_kill(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client:
        gateway = asyncio.create_task(run(UPDATER, cluster.client_file, 100, 200))

        async def is_under_way():
            record = await client.get("ue/0")
            return record and record.generation > 10

        await until(is_under_way)
        assert len(await client.leases(under="pod/gateway")) > 1
        await kill_leader(cluster)
        assert not gateway.done()
        await gateway
        found = {each.key: (each.generation, each.payload) for each in await client.list("ue/")}
        assert found == {f"ue/{number}": (201, b"200") for number in range(100)}
        assert await client.leases() == []

        await run(UPDATER, cluster.client_file, 1, 5)
        assert (await client.get("ue/0")).payload == b"205"


async def test_a_file_that_is_absent_is_named(tmp_path):
    assert "No such file" in (await run(UPDATER, tmp_path / "absent.toml", 1, 1, status=1)).err


@pytest.mark.parametrize("authority", [outside_ca.P256, outside_ca.RSA], indirect=True)
async def test_anyones_certificates_will_do(empty):
    await start_and_found(empty)
    await run(UPDATER, empty.client_file, 2, 2)


async def test_a_fault_run_with_both_kinds_of_caller_is_linearizable():
    counts = await faults.run(0.05, None, seed=0, rust_caller=CALLER)
    assert 0 < counts["rust_calls"] < counts["calls"]


async def test_the_checker_notices_a_rust_caller_that_calls_a_write_not_sent(monkeypatch):
    transition = native.RustClient.transition

    async def deny_having_run(client, *steps, timeout):
        await transition(client, *steps, timeout=timeout)
        raise fp.NotTransmitted("a lie")

    async def put(client, key, payload):
        return await transition(client, fp.Step(key, None, fp.Put(payload)), timeout=10)

    monkeypatch.setattr(native.RustClient, "transition", deny_having_run)
    monkeypatch.setattr(native.RustClient, "put", put)
    with pytest.raises(CheckFailed, match="not linearizable"):
        await faults.run(0.005, None, seed=0, rust_caller=CALLER)
