import asyncio

import pytest

import fencepost as fp
from tests import forking
from tests.support import until


def payloads(mirror):
    return {key: record.payload for key, record in mirror.items()}


async def test_a_mirror_follows_its_prefix_and_reaches_any_revision(client):
    await client.put("c/old", b"1")
    async with client.mirror("c/") as mirror:
        assert payloads(mirror) == {"c/old": b"1"} and mirror.is_current
        async with client.hold("c/leader", "a", 60, publish=b"a"):
            await mirror.changed()
            assert mirror["c/leader"] == await client.get("c/leader")
        await client.delete("c/old")
        await mirror.reach((await client.put("elsewhere", b"")).revision)
        assert not mirror
        with pytest.raises(TimeoutError):
            await mirror.changed(timeout=0.05)
        with pytest.raises(TypeError):
            mirror["c/new"] = None
    assert not mirror.is_current
    with pytest.raises(fp.Unavailable, match="closed"):
        await mirror.changed()


async def test_a_mirror_shows_whole_revisions_though_its_listing_has_pages(client):
    await client.transition_many(fp.Step(f"m{n}", None, fp.Put(b"")) for n in range(1500))

    async def write_both_ends():
        for n in range(60):
            await client.transition(*(fp.Step(key, None, fp.Put(b"%d" % n)) for key in "az"))

    writing = asyncio.create_task(write_both_ends())
    await until(lambda: client.get("a"))
    async with client.mirror() as mirror:
        while mirror["a"].payload != b"59":
            assert mirror["a"].revision == mirror["z"].revision <= (revision := mirror.revision)
            await mirror.changed()
            assert mirror.revision > revision
    await writing


async def test_a_mirror_recovers_by_itself_from_an_outage_and_from_a_gap(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file, timeout=30) as client, client.mirror("c/") as mirror:
        await mirror.reach((await client.put("c/old", b"1")).revision)
        cluster.kill()
        await until(lambda: not mirror.is_current)
        assert payloads(mirror) == {"c/old": b"1"}
        cluster.start()
        await mirror.reach((await client.put("c/old", b"2")).revision)
        await until(lambda: mirror.is_current)

        # Nothing is awaited here, so the mirror stands still while its next events are dropped.
        with fp.connect_sync(cluster.client_file, timeout=30) as other:
            other.put("c/new", b"3")
            deleted = other.delete("c/old")
            for _ in range(36):
                last = other.put("filler", bytes(1 << 20))
            forking.run(["verify", "--config", cluster.admin_file], {}, b"").check_returncode()
            with pytest.raises(fp.WatchGap):
                next(other.watch(after=deleted.revision))
        await mirror.reach(last.revision)
        assert payloads(mirror) == {"c/new": b"3"}
