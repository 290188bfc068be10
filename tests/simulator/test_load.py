"""Scripted runs with slow links, growing history, tenants' rates and much to clean up."""

import asyncio

import pytest

import fencepost as fp
from fencepost_consensus.raft import Raft
from fencepost_consensus.timing import Timing
from fencepost_model import lifecycle, quotas
from fencepost_model.limits import RECEIPT_BYTES
from fencepost_proto.peer_pb2 import Message
from fencepost_service.core.history_pace import HistoryPace
from tests.simulator.scripts import calm, results_of


def writing(seconds, callers=1, pause=0.0):
    """A script that gives how long each write took."""

    async def script(client):
        now = asyncio.get_running_loop().time
        waits, ends_at = [], now() + seconds

        async def write(key):
            while (began := now()) < ends_at:
                await client.put(key, b"%d" % next(serials))
                waits.append(now() - began)
                await asyncio.sleep(pause)

        await asyncio.gather(*(write(f"k{number}") for number in range(callers)))
        return waits

    return script


serials = iter(range(10**9))


def terms_for_large_puts_on_slow_links():
    async def put(client):
        await asyncio.gather(*(client.put(f"k{n}", bytes([n]) * 2**20) for n in range(4)))

    async def hold(client):
        async with client.hold("k", "o", ttl=3) as held:
            await asyncio.sleep(6)
            return held.lost.is_set()

    with calm(voters=3) as world:
        world.bytes_per_s, terms = 1_000_000, len(world.oracle.leaders)
        _, was_lost = results_of(world, 20, x=put, y=hold)
        assert not was_lost
        return len(world.oracle.leaders) - terms


def test_large_entries_on_a_slow_link_cost_no_election_and_no_lease():
    assert terms_for_large_puts_on_slow_links() == 0


def test_without_the_heartbeats_of_pieces_they_never_get_through(monkeypatch):
    receive = Raft.receive

    def deaf_to_pieces(raft, peer, message):
        return None if message.kind == Message.ARRIVING else receive(raft, peer, message)

    monkeypatch.setattr(Raft, "receive", deaf_to_pieces)
    with pytest.raises((AssertionError, fp.OutcomeUnknown, fp.Unavailable)):
        assert terms_for_large_puts_on_slow_links() == 0


@pytest.mark.parametrize(("election_s", "has_election"), [(0.5, True), (3, False)])
def test_a_longer_election_timeout_sits_out_a_longer_silence(election_s, has_election):
    with calm(voters=3, timing=Timing(election_s)) as world:
        terms = len(world.oracle.leaders)
        world.leader().pause(2)
        world.run(5)
        assert (len(world.oracle.leaders) > terms) == has_election


def a_writer_outruns_history():
    with calm(capacity=20, history_bytes=1200 * RECEIPT_BYTES) as world:
        noisy, quiet = results_of(world, 60, x=writing(30, callers=8), y=writing(30, pause=0.5))
        assert max(noisy) < 5 and max(quiet) < 0.2
        grown = len(world.oracle.state.head.lifecycle.replay)
        world.run(25)
        return grown, len(world.oracle.state.head.lifecycle.replay)


def test_near_its_limit_history_slows_only_its_busiest_tenant_and_afterwards_it_shrinks():
    grown, shrunk = a_writer_outruns_history()
    assert grown > 10 and shrunk <= 1


def test_without_its_pace_history_fills(monkeypatch):
    monkeypatch.setattr(HistoryPace, "review", lambda *_: None)
    with pytest.raises(fp.HistoryFull):
        a_writer_outruns_history()


def test_history_that_passes_its_limit_is_noticed(monkeypatch):
    monkeypatch.setattr(lifecycle, "_free_slots", lambda _: 100)
    with pytest.raises(AssertionError, match="history passed its limit"):
        a_writer_outruns_history()


def test_past_its_rate_a_tenants_writes_wait_but_not_its_renewals_or_reads():
    async def busy(client):
        async with client.hold("lock", "o", ttl=1) as held:
            writes = asyncio.ensure_future(writing(5, callers=30)(client))
            await asyncio.sleep(2)
            await client.get("k0", timeout=0.2)
            waits = await writes
            assert not held.lost.is_set()
        return waits

    with calm() as world:
        results_of(world, 5, admin=lambda admin: admin.quota("x", writes_per_second=10))
        limited, free = results_of(world, 20, x=busy, y=writing(2))
        assert 75 <= len(limited) <= 85 and max(free) < 0.2


def test_a_rate_holds_from_the_moment_that_it_is_acknowledged():
    is_limited = asyncio.Event()

    async def limit(admin):
        await asyncio.sleep(1)
        await admin.quota("x", writes_per_second=10)
        is_limited.set()

    async def burst(client):
        await client.get("k0")
        await is_limited.wait()
        return await writing(1, callers=30)(client)

    with calm() as world:
        _, waits = results_of(world, 20, admin=limit, x=burst)
    assert max(waits) > 2.5 and sum(wait < 0.09 for wait in waits) <= 4


def test_writes_that_would_wait_past_their_deadline_are_refused_with_no_doubt():
    async def flood(client):
        puts = (client.put(f"k{n}", b"%d" % n) for n in range(40))
        return await asyncio.gather(*puts, return_exceptions=True)

    with calm() as world:
        results_of(world, 5, admin=lambda admin: admin.quota("x", writes_per_second=2))
        (answers,) = results_of(world, 20, x=flood)
    refused = [each for each in answers if not isinstance(each, fp.Outcome)]
    assert {type(each) for each in refused} == {fp.Overloaded} and len(refused) < 24
    assert "faster than its rate" in str(refused[0])


def a_followers_disk_is_nearly_full():
    async def script(client):
        await client.put("old", b"1")
        await asyncio.sleep(2)
        with pytest.raises(fp.QuotaExceeded, match="disk is nearly full"):
            await client.put("new", b"2")
        await client.put("old", b"3")
        await asyncio.sleep(3)
        await client.put("new", b"4")

    with calm(voters=3) as world:
        follower = next(each for each in world.voters.values() if each is not world.leader())
        world.after(1, setattr, follower, "short_of_room_until", world.now + 4)
        results_of(world, 10, x=script)


def test_growth_on_a_full_disk_is_refused_until_there_is_room_and_noticed_if_not(monkeypatch):
    a_followers_disk_is_nearly_full()
    monkeypatch.setattr(quotas, "check_no_growth", lambda *_: None)
    with pytest.raises(AssertionError, match="a full disk took more records"):
        a_followers_disk_is_nearly_full()


def test_the_children_of_many_small_parents_go_as_fast_as_they_come():
    async def script(client):
        async def live(number):
            async with client.hold(f"p{number}", "o", ttl=9) as parent:
                record = fp.Put(b"%d" % number, ephemeral=True)
                await client.transition(
                    fp.Step(f"c{number}", fp.AcquireUnder(parent.guard), record)
                )

        for first in range(0, 300, 30):
            await asyncio.gather(*map(live, range(first, first + 30)))

    with calm() as world:
        results_of(world, 10, x=script)
        world.run(0.1)
        assert not list(world.oracle.state.sessions.scan("", ""))
