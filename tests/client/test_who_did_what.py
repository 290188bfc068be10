"""Events say when, by whom and why, and an admin can look into a tenant."""

import asyncio
import time

import pytest

import fencepost as fp
from fencepost import EndReason, admin
from tests.support import assert_equal_states, create, kill_leader, until


async def ends_of(client, count, after):
    watch, ends = client.watch(after=after), {}
    while len(ends) < count:
        if (event := await anext(watch)).kind is fp.EventKind.LEASE_ENDED:
            ends[event.key] = event
    return ends


async def test_each_end_names_its_guard_its_reason_and_its_caller(issue):
    holders, others = issue(), issue()
    async with fp.connect(holders) as client, fp.connect(others) as other:
        began, after = time.time(), await client.watch().started()
        keys = "released", "transferred", "parent", "unkept"
        guards = {key: (await client.transition(create(key))).guard for key in keys}
        guards["expired"] = (await client.transition(create("expired", ttl=0.2))).guard
        await client.transition(fp.Step("child", fp.AcquireUnder(guards["parent"])))
        assert await client.release(guards["released"])
        assert not await client.release(guards["released"])
        await client.transition(fp.Step(keys[1], fp.Transfer(guards[keys[1]], "pod-b", 60)))
        heir = await client.transition(
            fp.Step("parent", fp.Transfer(guards["parent"], "pod-c", 60))
        )
        guards["child"] = fp.Guard("child", "pod-c", heir.guard.fence)
        await client.release(heir.guard)
        assert await other.break_lease(guards["unkept"])
        kept = await client.acquire("kept", "pod-a", 1)
        assert await other.break_lease(guards.setdefault("kept", kept.guard))
        assert kept.lost.is_set() and not await kept.release()
        assert not await other.break_lease(kept.guard)

        ends = await ends_of(other, 7, after)
    del ends["parent"]
    assert {key: (end.reason, end.caller) for key, end in ends.items()} == {
        "released": (EndReason.RELEASED, holders.stem),
        "expired": (EndReason.EXPIRED, None),
        "transferred": (EndReason.TRANSFERRED, holders.stem),
        "child": (EndReason.PARENT_ENDED, None),
        "unkept": (EndReason.BROKEN, others.stem),
        "kept": (EndReason.BROKEN, others.stem),
    }
    for key, end in ends.items():
        assert fp.Guard(key, end.owner, end.fence) == guards[key]
        assert began - 0.01 <= end.time <= time.time()


async def test_a_gap_says_where_to_start_and_a_higher_limit_keeps_more(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client, admin.connect(cluster.admin_file) as boss:

        async def write_two_megabytes():
            revisions = [(await client.put("k", bytes(500_000))).revision for _ in range(4)]
            await boss.verify()  # events are dropped when the state is saved
            return revisions

        assert (await boss.resize(event_bytes=1 << 20)).event_bytes == 1 << 20
        revisions = await write_two_megabytes()
        with pytest.raises(fp.WatchGap) as gap:
            await anext(client.watch(after=revisions[0] - 1))
        first = await anext(client.watch(after=gap.value.oldest - 1))
        assert (first.revision, first.time) == (revisions[1], gap.value.oldest_time)

        await client.put("k", bytes(900_000))
        await kill_leader(cluster)  # so that the voters have dropped different events by now
        await boss.resize(event_bytes=8 << 20)
        revisions = await write_two_megabytes()
        assert (await anext(client.watch(after=revisions[0] - 1))).revision == revisions[0]
        with pytest.raises(fp.InvalidRequest, match="bytes of events are kept"):
            await boss.resize(event_bytes=5)
    await assert_equal_states(cluster)


async def test_an_admin_reads_a_tenant_and_breaks_a_lease_and_that_is_logged(shared, issue):
    theirs = issue(tenant="visited")
    async with (
        fp.connect(theirs) as client,
        fp.connect(shared.admin_file, tenant="visited") as visitor,
    ):
        lock = await client.acquire("stuck", "pod-a", 1, publish=b"seen")
        assert (await visitor.get("stuck")).payload == b"seen"
        for write in (visitor.put("k", b""), visitor.keep_alive(lock.guard, 60)):
            with pytest.raises(fp.PermissionDenied):
                await write
        assert not await visitor.break_lease(fp.Guard("stuck", "another", lock.guard.fence))
        assert await visitor.break_lease((await visitor.lease("stuck")).guard)
        assert lock.lost.is_set()
    logs = "".join(map(shared.log, shared.names))
    assert 'read with get_record in the tenant visited (key: \\"stuck\\")' in logs
    assert "another" not in logs
    assert 'break a lease in the tenant visited (key: \\"stuck\\" owner: \\"pod-a\\"' in logs

    with pytest.raises(fp.PermissionDenied, match="only an admin"):
        await fp.connect(issue(), tenant="visited")
    async with fp.connect(shared.admin_file) as unnamed:
        with pytest.raises(fp.PermissionDenied):
            await unnamed.get("stuck")


async def test_slow_calls_are_logged_with_their_caller_but_not_each_one(launch):
    cluster = await launch("--voters", 1)
    config = cluster.issue("cart", "slowed")
    async with admin.connect(cluster.admin_file) as boss, fp.connect(config) as client:
        await boss.quota("slowed", writes_per_second=10)

        async def logged():
            await asyncio.gather(*(client.put(f"k{n}", b"") for n in range(20)))
            lines = cluster.log("voter-1").splitlines()
            return [line for line in lines if "slow call: execute by cart of slowed" in line]

        (line,) = await until(logged)
    assert "waiting for its turn" in line and "until a majority had synced it" in line
