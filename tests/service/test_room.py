"""Writes, snapshots and backups on disks that are nearly full. Each such disk is a small tmpfs."""

import re
from contextlib import ExitStack
from functools import partial

import pytest

import fencepost as fp
from fencepost_testing.harness import small_disks as disks
from tests.support import assert_equal_states, cli, followers_of, outrun, until

LARGE, SMALL = 200_000_000, 40_000_000


@pytest.fixture
def small_disks(found):
    """A cluster that is not started yet, and a way to set the size of a voter's disk."""
    cluster = found(log_keep_bytes=0)
    with ExitStack() as stack:
        try:
            stack.enter_context(disks.mounted(cluster, LARGE))
        except disks.CannotMount as error:
            pytest.skip(str(error))
        yield cluster, partial(disks.resize, cluster)


@pytest.mark.parametrize(("full", "job"), [("leader", "making a copy"), ("follower", "receiving")])
async def test_a_snapshot_waits_for_room_and_says_so(small_disks, full, job):
    cluster, resize = small_disks
    cluster.start()
    await cluster.settled()
    leader, behind = await cluster.leader(), (await followers_of(cluster))[0]
    cluster.kill(behind)
    async with fp.connect(cluster.client_file) as client:
        await outrun(cluster, client)
        resize(tight := leader if full == "leader" else behind, SMALL)
        cluster.start(behind)

        async def status_says_what_is_needed():
            text = (await cli("status", config=cluster.admin_file, status=None)).out
            return job in text and re.search(r"needs 6\d MB free", text)

        await until(status_says_what_is_needed)
        assert (await client.put("k", b"still served")).generation == 1
    resize(tight, LARGE)
    await assert_equal_states(cluster)


async def test_a_backup_that_would_not_fit_is_refused_and_harms_nothing(small_disks, tmp_path):
    cluster, resize = small_disks
    cluster.start()
    await cluster.settled()
    for name in cluster.names:
        resize(name, SMALL)
    refusal = await cli("backup", tmp_path / "backup", config=cluster.admin_file, status=1)
    assert "making a backup needs 64 MB free" in refusal.err
    await cli("put", "k", "still served", config=cluster.client_file)


async def test_growth_is_refused_before_a_disk_is_full_until_records_are_deleted(small_disks):
    cluster, resize = small_disks
    cluster.start()
    await cluster.settled()
    resize(tight := (await followers_of(cluster))[0], 100_000_000)
    async with fp.connect(cluster.client_file) as client:
        with pytest.raises(fp.QuotaExceeded, match="disk is nearly full"):
            for stored in range(1000):
                await client.put(f"k{stored}", bytes(200_000))
        async with client.hold("lock", "o", 3):
            await client.put("k0", b"x" * 200_000)
        assert (
            f"disk of {tight} is nearly full"
            in (await cli("status", config=cluster.admin_file)).out
        )
        await client.transition_many(fp.Step(f"k{n}", None, fp.Remove()) for n in range(stored))

        async def has_room():
            return not (await cluster.status()).newest.short_of_room

        await until(has_room)
        await client.put("new", bytes(200_000))
    assert f"{tight}'s disk is nearly full" in cluster.log(tight)
