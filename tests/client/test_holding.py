import asyncio
import math
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest

import fencepost as fp
from tests.support import create, kill_leader, lease_ends, program, until


async def test_a_lease_is_kept_past_its_ttl_and_released_on_exit(client):
    async with client.hold("k", "pod-a", ttl=1.5) as held:
        await client.transition(create("clock", ttl=2.5))
        await lease_ends(client, "clock")
        assert not held.lost.is_set() and (await client.lease("k")).fence == held.guard.fence
    assert held.lost.is_set() and await client.lease("k") is None


async def test_waiting_uses_no_history_and_ends_in_lease_held(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file) as client:
        guard = (await client.transition(create("k"))).guard
        with pytest.raises(fp.LeaseHeld) as held:
            async with client.hold("k", "pod-b", 5, wait=0):
                pass
        assert held.value.owner == "pod-a"

        async def take_a_turn(number):
            async with client.hold("k", f"pod-{number}", 5):
                pass

        await client.transition(create("clock", ttl=1.5))
        before = (await client.history()).bound_entries
        waiters = asyncio.gather(*map(take_a_turn, range(20)))
        await lease_ends(client, "clock")
        assert (await client.history()).bound_entries == before
        await client.release(guard)
        await waiters
        assert (await client.history()).bound_entries < before + 30


async def test_a_kept_lease_that_another_releases_is_lost(client, reconciler):
    guard = (await client.transition(create("k"))).guard
    async with client.keep(guard, ttl=1) as held:
        await reconciler.release(guard)
        await held.lost
    with pytest.raises(fp.StaleFence):
        async with client.keep(guard, ttl=1):
            pass


async def test_a_holder_frozen_past_its_ttl_learns_that_it_lost_and_is_refused(client, config):
    source = """
        import sys, fencepost as fp
        with fp.connect_sync(sys.argv[1]) as client, client.hold("k", "frozen", 1) as held:
            print("holding")
            input()
            print(held.lost.is_set())
            (result,) = client.transition_many([fp.Step("k", held.guard, fp.Create(b"late"))])
            print(type(result).__name__)
    """
    async with program(source, config) as holder:
        await holder.stdout.readline()
        holder.send_signal(signal.SIGSTOP)
        async with client.hold("k", "standby", 30):
            holder.stdin.write(b"\n")
            holder.send_signal(signal.SIGCONT)
            assert (await holder.stdout.read()).split() == [b"True", b"StaleFence"]
            assert (await client.lease("k")).owner == "standby"


async def test_fifty_acquirers_take_turns_through_leader_kills(launch):
    cluster = await launch()
    holders, fences = set(), []

    async def contend(client, owner):
        async with client.hold("k", owner, ttl=20) as held:
            assert not holders
            holders.add(owner)
            fences.append(held.guard.fence)
            if len(fences) == 15:  # an election is not a lost lease
                await kill_leader(cluster)
            await client.get("k")
            assert not held.lost.is_set()
            holders.remove(owner)

    async def kill_between_turns():
        await until(lambda: len(fences) >= 25, within=60)
        await kill_leader(cluster)

    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(fp.connect(cluster.client_file)) for _ in range(5)
        ]
        await asyncio.gather(
            kill_between_turns(), *(contend(clients[n % 5], f"p{n}") for n in range(50))
        )
    assert len(fences) == 50 and fences == sorted(set(fences))


async def test_holds_beyond_the_queue_pace_themselves(config):
    async with fp.connect(config, queue=8) as client, AsyncExitStack() as stack:
        holds = (stack.enter_async_context(client.hold(f"k{n}", "o", 30)) for n in range(200))
        assert len({held.guard.fence for held in await asyncio.gather(*holds)}) == 200


def test_many_threads_share_a_blocking_client_and_each_change_is_applied_once(config):
    calls = []

    def increment(payload):
        calls.append(client.lease("n").owner)  # the client can be used from inside a change
        return b"%d" % (int(payload or 0) + 1)

    with fp.connect_sync(config) as client, ThreadPoolExecutor(8) as threads:
        listing = client.list()
        assert list(listing) == []
        list(threads.map(lambda n: client.modify("n", increment, owner=f"t{n}"), range(24)))
        assert client.get("n").payload == b"24" and len(set(calls)) == len(calls) == 24
        assert next(client.watch("n", after=listing.revision)).record.payload == b"1"
        client.modify("n", lambda _: None, owner="t")
        assert client.get("n") is None
        with client.hold("k", "o", 30) as held:
            assert not held.lost.wait(0.01) and 0 < held.lost.time_left() < 30
        with pytest.raises(fp.InvalidRequest, match="iterable"):
            client.transition_many(create("a"))
        client.execute(sent := client.prepare(create("a")))
    for error, call, argument in (
        (fp.Unavailable, client.get, "n"),
        (fp.NotTransmitted, client.transition, create("b")),
        (fp.NotTransmitted, client.execute, client.prepare(create("b"))),
        (fp.OutcomeUnknown, client.execute, sent),
    ):
        with pytest.raises(error, match="closed"):
            call(argument)


async def test_lost_is_set_before_a_release_of_our_own_is_sent(client):
    async with client.hold("a", "o", 60) as first, client.hold("b", "o", 60) as second:
        await client.release(first.guard)
        assert first.lost.is_set() and not second.lost.is_set()
        await client.transition(fp.Step("b", second.guard, release=True))
        assert second.lost.is_set()


async def test_a_hold_that_is_cancelled_while_it_acquires_leaves_no_lease(client):
    sent = client.stats().reuses
    entering = asyncio.create_task(client.hold("k", "o", 3600, wait=0).__aenter__())
    while client.stats().reuses == sent:
        await asyncio.sleep(0)
    assert entering.cancel()
    async with client.hold("k", "next", 60, wait=30) as held:
        assert held.guard.owner == "next"


def test_a_blocking_bulk_call_may_draw_on_the_same_client(config):
    with fp.connect_sync(config) as client:
        client.transition(create("old/1"))
        client.transition_many(create(f"new/{record.key}") for record in client.list("old/"))
        assert client.get("new/old/1")


async def test_a_ttl_too_short_to_use_is_an_error_not_a_loop(client):
    with pytest.raises(fp.Unavailable, match="TTL"):
        async with client.hold("k", "o", ttl=0.001):
            pass


@pytest.mark.parametrize("passes", range(4))
async def test_a_wait_for_lost_that_is_cancelled_as_it_is_set_is_cancelled(passes):
    async def wait_and_go_on():
        await lost
        await asyncio.sleep(1)

    lost = fp.Lost(math.inf)
    waiting = asyncio.create_task(wait_and_go_on())
    await asyncio.sleep(0.01)
    lost._set()
    for _ in range(passes):
        await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
