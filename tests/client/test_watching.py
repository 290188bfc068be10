import asyncio
import signal

import pytest

import fencepost as fp
from fencepost import admin
from fencepost._transport import subscription
from fencepost_service.core.watches import MOST_PER_LANE
from tests.support import create, followers_of, kill_leader, outrun, status_of, until


async def test_a_watch_sees_each_kind_of_event_under_its_prefix(client):
    listing = client.list("ue/")
    assert await listing == []
    first = await client.transition(create("ue/1"), create("ue/2"), create("other"))
    await client.transition(fp.Step("ue/1", first.guard, fp.Delete(1), release=True))
    await client.transition(fp.Step("ue/2", first.steps[1].guard, fp.RefreshTtl(1, 0.1)))
    watch = client.watch("ue/", after=listing.revision)
    events = [await anext(watch) for _ in range(5)]
    assert [(event.kind.name, event.key, event.last_in_revision) for event in events] == [
        ("PUT", "ue/1", False),
        ("PUT", "ue/2", True),
        ("DELETE", "ue/1", False),
        ("LEASE_ENDED", "ue/1", True),
        ("EXPIRE", "ue/2", True),
    ]
    assert events[0].record == fp.Record("ue/1", b"v1", 1, first.revision, "pod-a", first.revision)


async def test_list_then_watch_misses_nothing_across_pages(client):
    await client.transition_many(create(f"k{n:04}") for n in range(0, 5000, 2))
    listing, seen = client.list("k"), []
    async for record in listing:
        if not seen:
            await client.transition(create("k0001"), create("k4999"))
        seen.append(record.key)
    assert seen == sorted(set(seen)) and len(seen) == 2501 and "k0001" not in seen
    assert (await anext(client.watch("k", after=listing.revision))).key == "k0001"


async def test_a_watch_sees_each_event_once_through_leader_kills_and_a_snapshot(launch):
    cluster = await launch(log_keep_bytes=0)
    async with fp.connect(cluster.client_file, timeout=30) as client:
        written, seen = [], []

        async def follow():
            async for event in client.watch("w/", after=0):
                seen.append((event.revision, event.key))

        async def write():
            for _ in range(20):
                outcome = await client.transition(create(key := f"w/{len(written)}", ttl=600))
                written.append((outcome.revision, key))

        follower = asyncio.create_task(follow())
        await asyncio.gather(write(), kill_leader(cluster))
        cluster.kill(behind := (await followers_of(cluster))[0])
        await write()
        await outrun(cluster, client)
        cluster.start(behind)
        await cluster.settled()
        async with admin.connect(cluster.admin_file) as operator:
            await operator.move_leader(behind)
        assert (await status_of(cluster, behind)).snapshots_installed
        again = client.watch("w/", after=0)  # from the events that came in the snapshot
        assert [(await anext(again)).key for _ in written] == [key for _, key in written]
        await asyncio.gather(write(), kill_leader(cluster))
        await until(lambda: len(seen) >= len(written))
        follower.cancel()
        assert seen == written


async def test_a_watch_says_when_its_history_is_gone_or_the_cluster_is(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file) as client:
        await client.transition_many(create(f"k{n}", bytes(1 << 20)) for n in range(36))
        async with admin.connect(cluster.admin_file) as operator:
            await operator.verify()
        with pytest.raises(fp.WatchGap):
            await anext(client.watch(after=0))
    async with fp.connect(cluster.client_file, timeout=1) as client:
        cluster.kill()
        with pytest.raises(fp.Unavailable):
            await anext(client.watch())


async def test_a_watch_that_has_started_gives_every_later_write_and_no_earlier_one(client, config):
    for number in range(20):
        before = await client.put("k", b"before")
        watch = client.watch("k")
        assert await watch.started() >= before.revision
        await client.put("k", b"%d" % number)
        assert (await anext(watch)).record.payload == b"%d" % number
    assert await client.watch(after=before.revision).started() == before.revision
    with pytest.raises(fp.WatchGap, match="ahead"):
        await client.watch(after=2**60).started()
    with fp.connect_sync(config) as blocking:
        (watch := blocking.watch("k")).started()
        written = blocking.put("k", b"")
        assert next(watch).revision == written.revision


async def test_a_client_holds_many_watches_and_is_refused_one_more_until_it_drops_one(client):
    watches = [client.watch(f"{number}/") for number in range(MOST_PER_LANE)]
    await asyncio.gather(*(watch.started() for watch in watches))
    with pytest.raises(fp.Overloaded, match="at most 16,384 watches"):
        await client.watch("k").started()
    await watches.pop().aclose()
    watches.pop()
    watches += [client.watch("k"), client.watch("k")]
    await asyncio.gather(watches[-1].started(), watches[-2].started())
    await client.transition(create("k"), create("77/k"))
    assert [(await anext(watches[at])).key for at in (-1, -2, 77)] == ["k", "k", "77/k"]


async def test_a_watch_that_is_not_read_holds_little_and_misses_nothing(client, monkeypatch):
    monkeypatch.setattr(subscription, "UNREAD_BYTES", 50_000)
    idle, prompt = client.watch(), client.watch()
    await asyncio.gather(idle.started(), prompt.started())
    for number in range(40):
        await client.put(str(number), bytes(10_000))
        assert (await anext(prompt)).key == str(number)
    assert client._dispatcher.feed.unread_bytes < 70_000
    assert [(await anext(idle)).key for _ in range(40)] == [str(number) for number in range(40)]


async def test_a_quiet_watch_outlives_the_event_log_and_then_its_follower(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file, timeout=30) as client:
        start = await (watch := client.watch("quiet/")).started()
        feed = client._dispatcher.feed
        for _ in range(36):
            last = await client.put("busy", bytes(1 << 20))
        async with admin.connect(cluster.admin_file) as operator:
            await operator.verify()
        with pytest.raises(fp.WatchGap):
            await anext(client.watch("quiet/", after=start))
        await until(lambda: feed.progress >= last.revision)
        cluster.processes[feed.lane.voter].send_signal(signal.SIGSTOP)
        await client.put("quiet/k", b"")
        assert (await anext(watch)).key == "quiet/k"
