"""A client sets a timer only while it waits for something."""

import asyncio

import pytest

import fencepost as fp
from fencepost._leases import renewer
from fencepost._process import clock
from fencepost_testing.harness.proxy import Mode
from tests.support import until


@pytest.fixture
async def timers(monkeypatch):
    """The delay of each timer that the client has set, and that is still to ring."""
    loop, pending = asyncio.get_running_loop(), {}
    call_later = loop.call_later

    def note(delay, callback, *arguments, **options):
        if not getattr(callback, "__module__", "").startswith("fencepost."):
            return call_later(delay, callback, *arguments, **options)

        def ring():
            del pending[timer]
            callback(*arguments)

        pending[timer := call_later(delay, ring, **options)] = delay
        return timer

    monkeypatch.setattr(loop, "call_later", note)
    return lambda: [delay for timer, delay in pending.items() if not timer.cancelled()]


async def test_a_client_with_nothing_to_do_sets_no_timer(timers, client):
    await until(lambda: not timers())
    async with client.hold("k", "o", 30) as held:
        await client.transition(fp.Step("k", held.guard, fp.Create(b"")))
        assert timers()
    await until(lambda: not timers())
    await (watch := client.watch()).started()
    assert timers() == [clock.TICK_S]
    await watch.aclose()
    await until(lambda: not timers())


async def test_a_call_from_an_idle_client_still_ends_at_its_deadline(timers, relay):
    async with fp.connect(relay.config) as client:
        await until(lambda: not timers())
        relay.set(Mode.ONE_WAY)
        with pytest.raises(fp.Unavailable, match="no answer before the deadline"):
            await client.get("k", timeout=0.2)


async def test_an_idle_client_ticks_while_it_has_no_leader(timers, relay):
    async with fp.connect(relay.config) as client:
        await until(lambda: not timers())
        relay.set(Mode.CUT)
        await until(lambda: not client.ready)
        assert timers() == [clock.TICK_S]
        relay.set(Mode.OPEN)
        await until(lambda: client.ready and not timers())


async def test_kept_leases_share_one_slow_timer(timers, client):
    async with client.hold("a", "o", 600), client.hold("b", "o", 900):
        await until(lambda: timers() == [renewer.LONGEST_SLEEP_S])
        assert client.stats().queued == 0


async def test_a_lease_that_ran_out_in_a_suspend_wakes_who_waits_for_it(client, monkeypatch):
    async with client.hold("k", "o", 600) as held:
        waiting, lease_now = asyncio.create_task(held.lost.wait()), clock.lease_now
        await asyncio.sleep(0)
        monkeypatch.setattr(clock, "lease_now", lambda: lease_now() + 600)
        await until(waiting.done)
        assert held.lost.is_set()


async def test_a_closed_client_leaves_no_timer(timers, config):
    async with fp.connect(config) as client:
        await client.hold("k", "o", 600).__aenter__()
    assert not timers()
