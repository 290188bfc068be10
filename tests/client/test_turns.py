"""First come, first served: locks, semaphores and elections."""

import asyncio
import signal

import pytest

import fencepost as fp
from tests.support import create, kill_leader, program, until

CALLS_TO_JOIN = 2
"""A waiter's first call gets its place, and its second waits there."""

WAITER = f"""
    import asyncio, sys
    import fencepost as fp

    async def main():
        async with fp.connect(sys.argv[1]) as client:
            before = client.stats().reuses
            waiting = asyncio.create_task(client.hold("k", "gone", 600).__aenter__())
            while client.stats().reuses < before + {CALLS_TO_JOIN}:
                await asyncio.sleep(0.01)
            print("waiting")
            await waiting

    asyncio.run(main())
"""


async def join(client, holding, served):
    """Returns a waiter's task, once it has its place in line."""

    async def wait():
        async with holding as held:
            served.append(held.guard)

    before, task = client.stats().reuses, asyncio.create_task(wait())
    await until(lambda: client.stats().reuses >= before + CALLS_TO_JOIN)
    return task


def owners(guards):
    return "".join(guard.owner for guard in guards)


async def test_waiters_are_served_in_order_and_use_no_history_until_then(client):
    first, served = await client.transition(create("k")), []
    before = (await client.history()).bound_entries
    tasks = [await join(client, client.hold("k", owner, 60), served) for owner in "abcdef"]
    with pytest.raises(fp.LeaseHeld):
        async with client.hold("k", "impatient", 60, wait=0.05):
            pass
    tasks.pop(2).cancel()
    assert (await client.history()).bound_entries == before
    await client.release(first.guard)
    await asyncio.gather(*tasks)
    assert owners(served) == "abdef"


async def test_waiters_keep_their_order_across_a_change_of_leader(shared, config):
    async with fp.connect(config, timeout=60) as client:
        first, served = await client.transition(create("k", ttl=600)), []
        tasks = [await join(client, client.hold("k", owner, 60), served) for owner in "abcdef"]
        await kill_leader(shared)
        await client.release(first.guard)
        await asyncio.gather(*tasks)
    assert owners(served) == "abcdef"


async def test_the_line_moves_past_a_frozen_waiter_and_a_killed_one(client, config):
    first, served = await client.transition(create("k")), []
    async with program(WAITER, config) as frozen, program(WAITER, config) as killed:
        assert [await each.stdout.readline() for each in (frozen, killed)] == [b"waiting\n"] * 2
        tasks = [await join(client, client.hold("k", owner, 60), served) for owner in "ab"]
        frozen.send_signal(signal.SIGSTOP)
        killed.kill()
        await killed.wait()
        await client.release(first.guard)
        await asyncio.gather(*tasks)
    assert owners(served) == "ab"


async def test_a_transfer_gives_no_waiter_the_key(client):
    first, served = await client.transition(create("k")), []
    waiter = await join(client, client.hold("k", "waiter", 60), served)
    moved = await client.transition(fp.Step("k", fp.Transfer(first.guard, "heir", 60)))
    await client.transition(fp.Step("k", moved.guard, fp.Put(b"still the heir's")))
    assert not served
    await client.release(moved.guard)
    await waiter


async def test_a_semaphore_gives_each_slot_to_one_holder_in_order(client):
    async with client.hold_slot("s/", 2, "x", 60) as kept:
        async with client.hold_slot("s/", 2, "y", 60) as freed:
            assert {kept.guard.key, freed.guard.key} == {"s/0", "s/1"}
            served = []
            tasks = [await join(client, client.hold_slot("s/", 2, n, 60), served) for n in "abc"]
            with pytest.raises(fp.LeaseHeld):
                async with client.hold_slot("s/", 2, "impatient", 60, wait=0):
                    pass
        await asyncio.gather(*tasks)
    assert owners(served) == "abc" and {guard.key for guard in served} == {freed.guard.key}


@pytest.mark.parametrize("slots", [0, -1, 1025, 1.5, "2", True])
async def test_a_semaphore_has_a_whole_number_of_slots(client, slots):
    with pytest.raises(fp.InvalidRequest, match="slots is a whole number"):
        client.hold_slot("s/", slots, "a", 60)


async def test_a_leader_is_published_as_it_acquires_and_not_seen_after_its_lease(client):
    async with client.hold("leader", "a", 60, publish=b"address") as held:
        record = await client.get("leader")
        assert (record.payload, record.revision) == (b"address", held.guard.fence)
    assert record.ephemeral and await client.get("leader") is None
