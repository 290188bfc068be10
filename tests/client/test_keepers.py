"""A kept lease is never taken from under its keeper, whoever else has its guard."""

import asyncio
import signal
import sys

import pytest

import fencepost as fp
from fencepost_model import limits
from tests.support import cli, lease_ends, program, until


@pytest.fixture
async def rival(config):
    async with fp.connect(config) as rival:
        yield rival


async def release_plainly(client, guard):
    await client.release(guard)


async def release_in_a_step(client, guard):
    await client.transition(fp.Step(guard.key, guard, release=True))


async def is_held_against(client, key):
    with pytest.raises(fp.LeaseHeld):
        await client.transition(fp.Step(key, fp.Acquire("b", 60)))


@pytest.mark.parametrize("release", [release_plainly, release_in_a_step])
async def test_anothers_release_frees_the_key_only_once_the_keeper_has_heard(
    client, rival, release
):
    async with client.hold("k", "a", ttl=3, publish=b"a") as held:
        child = (await client.transition(fp.Step("c", fp.AcquireUnder(held.guard)))).guard
        (listed,) = await rival.leases("k")
        await release(rival, listed.guard)
        for guard in (held.guard, child):
            with pytest.raises(fp.StaleFence):
                await rival.transition(fp.Step(guard.key, guard, fp.Put(b"")))
            await is_held_against(rival, guard.key)
        broken = await rival.lease("k")
        assert (broken.owner, broken.fence) == ("", held.guard.fence)
        await rival.release(broken.guard)

        async with rival.hold("k", "b", ttl=3):
            assert held.lost.is_set()
            assert await rival.get("k") is None and await rival.lease("c") is None


async def test_a_keeper_that_has_heard_frees_the_key_long_before_its_time_ends(client, rival):
    async with client.hold("k", "a", ttl=3) as held:
        await rival.release(held.guard)
        await held.lost
        await client.get("k")  # which follows the release that the keeper has just sent
        await until(lambda: client.stats().queued == 0)
        assert await rival.lease("k") is None


async def test_anothers_transfer_is_refused_and_the_keepers_own_is_not(client, rival):
    async with client.hold("k", "a", ttl=60) as held:
        step = fp.Step("k", fp.Transfer(held.guard, "b", 60))
        with pytest.raises(fp.LeaseHeld) as refusal:
            await rival.transition(step)
        assert refusal.value.owner == "a" and not held.lost.is_set()
        moved = await client.transition(step)
    assert (await rival.transition(fp.Step("k", fp.Transfer(moved.guard, "c", 60)))).guard.fence


async def test_a_saved_release_does_not_speak_for_the_keeper_that_prepared_it(client, rival):
    async with client.hold("k", "a", ttl=60) as held:
        saved = client.prepare(fp.Step("k", held.guard, release=True)).to_bytes()
        await rival.execute(fp.Request.from_bytes(saved))
        await is_held_against(rival, "k")
    assert await rival.lease("k") is None


async def test_a_kept_child_holds_its_parent_too(client, rival):
    parent = (await rival.transition(fp.Step("p", fp.Acquire("a", 60)))).guard
    first, second = [
        (await rival.transition(fp.Step(key, fp.AcquireUnder(parent)))).guard for key in "cd"
    ]
    async with client.keep(first, ttl=60):
        async with client.keep(second, ttl=60):
            pass
        with pytest.raises(fp.LeaseHeld):
            await rival.transition(fp.Step("p", fp.Transfer(parent, "b", 60)))
        await rival.release(parent)
        await is_held_against(rival, "c")
    assert await rival.leases() == []


async def test_a_kept_child_that_is_broken_leaves_its_parent_alone(client, rival):
    parent = (await rival.transition(fp.Step("p", fp.Acquire("a", 60)))).guard
    child = (await rival.transition(fp.Step("c", fp.AcquireUnder(parent)))).guard
    async with client.keep(child, ttl=60):
        await rival.release(child)
        await rival.transition(fp.Step("p", fp.Transfer(parent, "b", 60), release=True))
        await is_held_against(rival, "c")
    assert await rival.leases() == []


async def test_a_lease_that_two_keep_is_free_once_both_have_left(client, rival):
    async with client.hold("k", "a", ttl=60) as held:
        async with rival.keep(held.guard, ttl=60):
            pass
        await is_held_against(rival, "k")
    assert await rival.lease("k") is None


async def test_a_lease_that_nobody_keeps_is_anyones_who_has_its_guard(client, rival):
    guard = (await client.transition(fp.Step("k", fp.Acquire("a", 60)))).guard
    await client.keep_alive(guard, 60)
    await rival.release((await rival.transition(fp.Step("k", fp.Transfer(guard, "b", 9)))).guard)
    assert await client.lease("k") is None


async def test_break_waits_out_a_frozen_keeper(config, client):
    source = """
        import sys, fencepost as fp
        with fp.connect_sync(sys.argv[1]) as client, client.hold("k", "a", ttl=2) as held:
            print("held")
            sys.stdin.readline()
            print(held.lost.is_set())
    """
    async with program(source, config) as keeper:
        assert await keeper.stdout.readline() == b"held\n"
        keeper.send_signal(signal.SIGSTOP)
        assert "it is free" in (await cli("break", "k", config=config)).out
        await client.transition(fp.Step("k", fp.Acquire("b", 60)))
        keeper.stdin.write(b"\n")
        keeper.send_signal(signal.SIGCONT)
        assert await keeper.stdout.readline() == b"True\n"
    assert "it is free" in (await cli("break", "k", config=config)).out
    assert (await cli("break", "k", config=config)).out == "not leased\n"


async def test_a_broken_lock_keeps_its_key_until_its_command_has_ended(config, client, tmp_path):
    started, ended = tmp_path / "started", tmp_path / "ended"
    slow_to_stop = f"""
import pathlib, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
pathlib.Path({str(started)!r}).touch()
signal.sigwait([signal.SIGTERM])
time.sleep(0.1)
pathlib.Path({str(ended)!r}).touch()
"""
    command = ("lock", "k", "--ttl", "5s", "--", sys.executable, "-c", slow_to_stop)
    locking = asyncio.create_task(cli(*command, config=config, status=76))
    await until(started.exists)
    await client.release((await client.lease("k")).guard)
    await lease_ends(client, "k")
    assert ended.exists()
    await locking


async def test_a_prefix_that_could_share_slots_with_another_is_refused(client):
    with pytest.raises(fp.InvalidRequest, match="does not end in a digit"):
        client.hold_slot("shop-1", 11, "a", 60)
    async with client.hold_slot("shop-1/", limits.SLOTS, "a", 60) as held:
        assert held.guard.key == "shop-1/0"
