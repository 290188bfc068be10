"""A backup holds what a reader could have read when it was taken, and nothing else."""

import asyncio
import time
from contextlib import closing

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_model import children
from fencepost_proto.sessions_pb2 import Record
from fencepost_proto.state_pb2 import EndedParent, Head, Mark, Session
from fencepost_storage import audit, live_data, state
from tests.support import cli, cli_json

SIZES = (1, 500, 5000)
"""In words: within a row, in a row of its own, and over many pages."""


async def test_a_backup_has_no_deleted_or_overwritten_payload_and_restores(launch, tmp_path):
    cluster, backup = await launch("--voters", 1), tmp_path / "backup"
    keys = {f"k/{n}": SIZES[n % 3] for n in range(60)}
    async with fp.connect(cluster.client_file) as client, admin.connect(cluster.admin_file) as boss:
        await asyncio.gather(*(client.put(key, b"secret" * n) for key, n in keys.items()))
        await boss.verify()  # they reach the disk
        kept = list(keys)[:20]
        await asyncio.gather(*(client.put(key, b"public") for key in kept))
        await asyncio.gather(*(client.delete(key) for key in keys if key not in kept))
        await boss.backup(backup)
    assert backup.read_bytes().count(b"secret") == 0

    cluster.kill()
    await cli("restore", backup, cluster.folder, "--grace", "0s", "--yes")
    cluster.start()
    async with fp.connect(cluster.client_file) as client:
        assert {each.key: each.payload for each in await client.list()} == dict.fromkeys(
            kept, b"public"
        )


async def test_nor_receipts_and_their_requests_never_run_again(launch, tmp_path):
    cluster, backup = await launch("--voters", 1), tmp_path / "backup"
    async with fp.connect(cluster.client_file) as client, admin.connect(cluster.admin_file) as boss:
        request = client.prepare(fp.Step("visits", None, fp.Add(1)))
        await client.execute(request)
        await boss.backup(backup)
        size = backup.stat().st_size
        await asyncio.gather(*(client.add("visits", 1) for _ in range(1000)))
        await boss.backup(backup)
        assert backup.stat().st_size == size

        cluster.kill()
        await cli("restore", backup, cluster.folder, "--grace", "0s", "--yes")
        cluster.start()
        with pytest.raises(fp.Retired):
            await client.execute(request)
        assert await client.add("visits", 1) == 1002


def test_nor_a_payload_that_has_expired_and_waits_for_the_clean_up(tmp_path):
    copy, image = tmp_path / "copy.image", tmp_path / "live.image"
    secret = Record(payload=b"secret", generation=1)
    ephemeral = Record(payload=b"secret", generation=1, ephemeral=True)
    rows = {
        "t/expired": Session(record=secret, record_expires_us=5),
        "t/unheld": Session(record=ephemeral, owner="a", fence=1, lease_expires_us=5),
        "t/orphan": Session(record=ephemeral, fence=2, parent_path="t/p", parent_first_fence=1),
        "t/live": Session(record=Record(payload=b"public", generation=1), record_expires_us=15),
    }
    state.create(copy, Head(index=1, format=2, now_us=10, ended_parents=1))
    with closing(state.State(copy)) as store:
        for path, row in rows.items():
            store.sessions.put(path, row)
        store.ended_parents.put(parent := children.prefix_of("t/p", 1), EndedParent())
        store.children.put(f"{parent}orphan", Mark())
        store.begin_flush()()
    live_data.extract(copy, image)
    assert audit.check(image).format == 2
    assert (image.read_bytes().count(b"secret"), image.read_bytes().count(b"public")) == (0, 1)


async def test_the_cluster_knows_of_its_last_good_backup(launch, tmp_path):
    cluster = await launch("--voters", 1)

    async def backed_up_at():
        return (await cli_json("status", config=cluster.admin_file))["backed_up_at"]

    await cli("backup", "/dev/full", config=cluster.admin_file, status=1)
    assert await backed_up_at() is None
    before = int(time.time())
    await cli("backup", tmp_path / "backup", config=cluster.admin_file)
    assert before <= await backed_up_at() <= time.time()
