"""Crashes, damage and failing disks on real processes."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

import fencepost as fp
from fencepost_proto.admin_pb2 import Chunk
from fencepost_proto.peer_pb2 import Hello
from fencepost_service.runtime import snapshots
from tests.support import (
    assert_equal_states,
    checked_load,
    cli,
    create,
    flip,
    followers_of,
    kill_leader,
    lease_ends,
    run,
    until,
)

FAILING_SYNC = """
    #define _GNU_SOURCE
    #include <errno.h>
    #include <stdlib.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int fsync(int fd) {
        if (access(getenv("BROKEN_DISK"), F_OK)) return syscall(SYS_fsync, fd);
        errno = EIO;
        return -1;
    }
    int fdatasync(int fd) { return fsync(fd); }
"""


async def refusal_of(cluster, name):
    """Starts a voter that must stop by itself, and returns its last line."""
    cluster.start(name)
    assert await cluster.exit_status(name) == 1
    return cluster.log(name).splitlines()[-1]


async def test_killing_the_leader_and_then_all_loses_no_write_and_repeats_none(launch):
    cluster = await launch()
    async with checked_load(cluster.client_file, pause=0) as load:
        await kill_leader(cluster)
        await load.goes_on()
        cluster.kill()
        cluster.start()
    await assert_equal_states(cluster)


@pytest.mark.parametrize("damage", ["flipped", "truncated", "missing"])
async def test_a_damaged_state_is_repaired_from_the_others(launch, damage):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client:
        await client.transition(create("k", b"precious payload"))
        await assert_equal_states(cluster)
        assert await cluster.stop("voter-1") == 0
        state = cluster.data("voter-1") / "state.db"
        if damage == "flipped":
            assert flip(state, b"precious payload")
        elif damage == "truncated":
            os.truncate(state, state.stat().st_size // 2)
        else:
            state.unlink()
        cluster.start("voter-1")
        await assert_equal_states(cluster)
        await cli("leader", "move", "voter-1", config=cluster.admin_file)
        assert (await client.get("k")).payload == b"precious payload"
    assert "repaired the state" in cluster.log("voter-1")


async def test_a_damaged_large_payload_that_nobody_reads_is_found_after_the_start(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client:
        await client.transition(create("k", bytes(10_000)))
    await assert_equal_states(cluster)
    assert await cluster.stop("voter-1") == 0
    with closing(sqlite3.connect(cluster.data("voter-1") / "state.db")) as database, database:
        assert database.execute("UPDATE payloads SET crc = crc + 1").rowcount
    cluster.start("voter-1")
    await until(lambda: "repaired the state" in cluster.log("voter-1"))
    await assert_equal_states(cluster)
    await until(lambda: not any(cluster.data("voter-1").glob("*.image")))


async def test_damage_under_a_running_leader_is_not_served(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file, timeout=30) as client:
        await client.transition(create("k", payload := b"precious payload".ljust(3000)))
        await assert_equal_states(cluster)
        leader = await cluster.leader()
        for file in (cluster.data(leader) / name for name in ("state.db", "state.db-wal")):
            data = file.read_bytes()
            with file.open("r+b") as live:
                for at in (i for i in range(len(data)) if data.startswith(b"precious", i)):
                    os.pwrite(live.fileno(), b"P", at)
        assert (await client.get("k")).payload == payload
    await until(lambda: "repaired the state" in cluster.log(leader))
    await assert_equal_states(cluster)


async def test_a_folder_that_cannot_be_trusted_stops_its_voter_and_names_the_mend(found, tmp_path):
    cluster, other = found(), found()
    data = cluster.data("voter-1")
    founding = shutil.copytree(data, tmp_path / "founding")
    cluster.start()
    async with checked_load(cluster.client_file):
        second = await cli("serve", cluster.folder / "voter-1.toml", status=1)
        assert "a running voter has" in second.err
        cluster.kill("voter-1")
        sound = shutil.move(data, tmp_path / "sound")
        for source, cause in (
            (other.data("voter-1"), "another cluster"),
            (founding, "has run before"),
        ):
            shutil.copytree(source, data)
            assert cause in await refusal_of(cluster, "voter-1")
            shutil.rmtree(data)

        shutil.copytree(sound, data)
        os.truncate(data / "log.db-wal", (data / "log.db-wal").stat().st_size - 20_000)
        assert "empty its data folder" in await refusal_of(cluster, "voter-1")
    shutil.rmtree(other.data("voter-2"))
    shutil.copytree(other.data("voter-1"), other.data("voter-2"))
    assert "is voter-1's" in await refusal_of(other, "voter-2")
    with closing(sqlite3.connect(other.data("voter-3") / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "upgrade" in await refusal_of(other, "voter-3")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_full_disk_stops_that_voter_and_the_others_serve_on(launch):
    cluster = await launch()
    async with checked_load(cluster.client_file):
        leader = await cluster.leader()
        resource.prlimit(cluster.processes[leader].pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        assert await cluster.exit_status(leader) == 1
        assert "free space" in cluster.log(leader)
    cluster.start(leader)
    await assert_equal_states(cluster)


@pytest.mark.skipif(not (shutil.which("cc") and hasattr(resource, "prlimit")), reason="needs cc")
async def test_a_failed_sync_is_never_acknowledged(found, tmp_path):
    shim, switch = tmp_path / "shim.so", tmp_path / "broken"
    await run("cc", "-shared", "-fPIC", "-o", shim, "-xc", "-", stdin=FAILING_SYNC.encode())
    cluster = found()
    environment = os.environ | {"LD_PRELOAD": str(shim)}
    for name in cluster.names:
        cluster.start(name, environment=environment | {"BROKEN_DISK": f"{switch}-{name}"})
    await cluster.settled()
    async with fp.connect(cluster.client_file) as client:
        broken, spare = await followers_of(cluster)
        cluster.kill(spare)
        switch.with_name(f"broken-{broken}").touch()
        with pytest.raises((fp.OutcomeUnknown, fp.NotTransmitted)):
            await client.execute(request := client.prepare(create("k")), timeout=1.5)
        assert await cluster.exit_status(broken) == 1 and "the disk failed" in cluster.log(broken)
        cluster.start(spare)
        assert (await client.execute(request, timeout=30)).generation == 1


@pytest.mark.parametrize("chunks", [[b"flipped", b""], [b"cut sh"]])
async def test_a_snapshot_that_is_flipped_or_cut_short_is_not_accepted(tmp_path, chunks):
    class Channel:
        def unary_stream(self, *_):
            async def download(_hello):
                for data in chunks:
                    yield Chunk(data=data, sha256=b"" if data else bytes(32))

            return download

    with pytest.raises(snapshots.TransferFailed):
        await snapshots.fetch(Channel(), Hello(), tmp_path / "image")


async def test_a_wall_clock_set_years_off_changes_no_lease_or_receipt(found, tmp_path):
    cluster = found("--voters", 1, "--valid-for", "3650d", "--epoch-capacity", 1, "--epochs", 9)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\nreal, off = time.time, float(os.environ['YEARS']) * 365 * 86400\n"
        "time.time = lambda: real() + off\ntime.time_ns = lambda: int(time.time() * 1e9)\n"
    )
    cluster.start()
    async with fp.connect(cluster.client_file, timeout=30) as client:
        outcome = await client.execute(request := client.prepare(create("k", ttl=600)))
        for years in ("5", "-5"):
            cluster.kill()
            cluster.start(environment=os.environ | {"PYTHONPATH": str(tmp_path), "YEARS": years})
            await client.transition(create(years, ttl=0.2))
            await lease_ends(client, years)
            assert 500 < (await client.lease("k")).time_left < 600
            assert await client.execute(request) == outcome
