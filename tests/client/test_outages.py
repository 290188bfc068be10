"""What a client says and does while its link is cut, one-way or slow."""

import asyncio
import threading

import pytest

import fencepost as fp
from fencepost._transport import journal
from fencepost_testing.harness.proxy import Mode
from tests.support import create, lease_ends, until

TWO_MEGABITS = 250_000


async def cut(relay, client):
    relay.set(Mode.CUT)
    await until(lambda: not client.ready)


async def test_a_doubt_about_modifys_own_lease_is_not_a_doubt_about_the_change(relay):
    async with fp.connect(relay.config, timeout=1) as client:
        changing = asyncio.create_task(client.modify("k", bytes, owner="o", ttl=3600, wait=0))
        while not client.stats().queued:  # its Acquire
            await asyncio.sleep(0)
        relay.set(Mode.ONE_WAY)
        with pytest.raises(fp.Unavailable, match="lease"):
            await changing
        relay.set(Mode.OPEN)
        await until(lambda: client.ready)
        await lease_ends(client, "k")
        assert await client.get("k") is None and client.cancelled == []


async def test_a_hold_that_begins_in_an_outage_waits_for_its_end_or_for_wait(relay):
    async with fp.connect(relay.config, timeout=0.5, queue=2) as client:
        await cut(relay, client)
        patient = asyncio.create_task(client.modify("k", lambda _: b"v", owner="o"))
        with pytest.raises(fp.NotTransmitted):
            await client.hold("other", "o", 60, wait=0).__aenter__()
        with pytest.raises(fp.Unavailable):  # so that the outage outlasts a poll and its timeout
            await client.get("k", timeout=1.5)
        relay.set(Mode.OPEN)
        assert (await patient).generation == 1


async def test_a_timeout_counts_from_the_call_even_if_it_waits_for_room(relay):
    async with fp.connect(relay.config) as client:
        await cut(relay, client)
        guard = fp.Guard("k", "o", 1)
        ahead = [asyncio.create_task(client.keep_alive(guard, 60, 3600)) for _ in range(2100)]
        await asyncio.sleep(0)
        with pytest.raises(fp.Unavailable):
            await asyncio.wait_for(client.keep_alive(guard, 60, timeout=0.1), 20)
        relay.set(Mode.OPEN)
        answers = await asyncio.gather(*ahead, return_exceptions=True)
        assert {type(answer) for answer in answers} == {fp.StaleFence}


async def test_cancelled_requests_that_were_never_sent_leave_the_journal(relay, tmp_path):
    async with fp.connect(relay.config, journal=tmp_path / "j") as client:
        await cut(relay, client)
        calls = [
            asyncio.create_task(client.transition(create("one"))),
            asyncio.create_task(client.transition_many(create(f"k{n}") for n in range(300))),
        ]
        await until(lambda: client.stats().queued == 301)
        for call in calls:
            call.cancel()
        await until(lambda: not client.stats().queued, within=5)
        assert len(client.cancelled) == 301
    relay.set(Mode.OPEN)
    async with fp.connect(relay.config, journal=tmp_path / "j") as client:
        assert client.recovered == [] and await client.list() == []


async def test_a_request_cancelled_during_its_sync_never_runs(relay, tmp_path, monkeypatch):
    syncing, may_finish, append = threading.Event(), threading.Event(), journal.append

    def append_slowly(*arguments):
        syncing.set()
        may_finish.wait()
        append(*arguments)

    async with fp.connect(relay.config, journal=tmp_path / "j") as client:
        monkeypatch.setattr(journal, "append", append_slowly)
        call = asyncio.create_task(client.execute(request := client.prepare(create("k"))))
        await until(syncing.is_set)
        call.cancel()
        may_finish.set()
        await asyncio.wait([call])
    with pytest.raises(fp.NotTransmitted):
        await client.execute(request)
    async with fp.connect(relay.config, journal=tmp_path / "j") as client:
        assert await client.get("k") is None


async def test_a_lease_whose_release_may_yet_run_is_not_kept(relay):
    async with fp.connect(relay.config) as client:
        guard = (await client.transition(create("k"))).guard
        await cut(relay, client)
        releasing = asyncio.create_task(client.transition(fp.Step("k", guard, release=True)))
        await until(lambda: client.stats().queued)
        relay.set(Mode.OPEN)
        with pytest.raises(fp.StaleFence):
            await client.keep(guard, 60).__aenter__()
        await releasing


async def test_a_release_sent_while_keep_begins_stops_it_and_a_rejected_one_does_not(relay):
    async with fp.connect(relay.config) as client:
        guard = (await client.transition(create("k"))).guard
        failing = fp.Step("k", guard, fp.Delete(99), release=True)
        results = await asyncio.gather(
            client.keep(guard, 60).__aenter__(), client.transition(failing), return_exceptions=True
        )
        assert [type(result) for result in results] == [fp.StaleFence, fp.GenerationMismatch]
        async with client.keep(guard, 60) as held:
            assert not held.lost.is_set()


async def test_a_release_goes_out_though_its_caller_is_cancelled(relay):
    async with fp.connect(relay.config) as client:
        guard = (await client.transition(create("k", ttl=3600))).guard
        await cut(relay, client)
        releasing = asyncio.create_task(client.release(guard))
        await until(lambda: client.stats().queued)
        releasing.cancel()
        relay.set(Mode.OPEN)
        await until(lambda: client.ready and not client.stats().queued)
        assert await client.lease("k") is None


async def test_a_watch_and_a_listing_go_on_after_a_read_that_timed_out_or_failed(relay):
    async with fp.connect(relay.config, timeout=1) as client:
        before = (await client.transition(create("a"))).revision
        watch, listing = client.watch(after=before), aiter(client.list())
        await cut(relay, client)
        for reader in (watch, listing):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(reader), 0.05)
        for reader in (watch, listing):  # each takes over the read it left, with its deadline
            with pytest.raises(fp.Unavailable):
                await anext(reader)
        relay.set(Mode.OPEN)
        await until(lambda: client.ready)
        assert [record.key async for record in listing] == ["a"]
        await client.transition(create("b"))
        assert (await anext(watch)).key == "b"
        await watch.aclose()
        assert await anext(watch, "ended") == "ended"


async def test_a_slow_link_is_not_a_dead_one(relay):
    async with fp.connect(relay.config, timeout=30) as client:
        await client.transition_many(create(f"k{n}", bytes(1000)) for n in range(1000))
        relay.bytes_per_s = TWO_MEGABITS
        async with client.hold("lease", "o", ttl=4) as held:
            assert len(await client.list("k")) == 1000
            assert not held.lost.is_set()
        await client.transition(create("large", bytes(700_000)))
        assert len((await client.get("large")).payload) == 700_000
        assert client.stats().setups == 4


async def test_a_connection_that_takes_seconds_to_set_up_is_waited_for(relay):
    relay.setup_s = 2.2
    async with fp.connect(relay.config, timeout=20) as client:
        assert await client.get("k") is None


async def test_a_hold_does_not_wait_for_history_longer_than_it_was_told_to(launch):
    cluster = await launch("--voters", 1, "--epochs", 2, "--epoch-capacity", 1)
    async with fp.connect(cluster.client_file, timeout=3600) as client:
        await client.transition_many([create("a"), create("b")])
        with pytest.raises(fp.HistoryFull):
            await asyncio.wait_for(client.hold("k", "o", 60, wait=0.1).__aenter__(), 20)


async def test_a_wait_shorter_than_a_round_trip_still_gets_a_free_key(relay):
    async with fp.connect(relay.config) as client:
        relay.bytes_per_s = 10_000
        async with client.hold("free", "o", 60, wait=0.005) as held:
            assert held.guard.owner == "o"


async def test_a_hold_gives_up_once_its_leader_is_found_to_be_gone(relay):
    async with fp.connect(relay.config, timeout=3600) as client:
        relay.set(Mode.SILENT)
        with pytest.raises(fp.NotTransmitted):
            await asyncio.wait_for(client.hold("k", "o", 60, wait=0).__aenter__(), 30)
