"""Commands as shells use them: with pipes, odd values, signals and outages."""

import asyncio
import os
import signal
import subprocess

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_model.formats import BACKUP_MARK
from fencepost_testing.harness.processes import PROGRAM
from tests.support import cli, program, until


async def test_a_backup_goes_into_a_fifo_which_stays_one(shared, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    reader = await asyncio.create_subprocess_exec("cat", fifo, stdout=subprocess.PIPE)
    try:
        reading = asyncio.create_task(reader.communicate())
        await cli("backup", fifo, config=shared.admin_file)
        assert fifo.is_fifo()
        assert (await reading)[0].endswith(BACKUP_MARK)
    finally:
        if reader.returncode is None:
            reader.kill()


async def test_a_backup_to_standard_output_is_all_that_goes_there(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = await cli("backup", "-", config=shared.admin_file)
    assert done.stdout.startswith(b"SQLite format 3") and done.stdout.endswith(BACKUP_MARK)
    assert "SHA-256" in done.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_unnamed_files", [True, False])
async def test_a_backup_through_a_link_replaces_its_target(
    shared, tmp_path, monkeypatch, has_unnamed_files
):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE")
        monkeypatch.setattr("tempfile._O_TMPFILE_WORKS", False)
    (target := tmp_path / "target").write_text("old")
    (link := tmp_path / "link").symlink_to(target)
    async with admin.connect(shared.admin_file) as operator:
        await operator.backup(link)
    assert link.is_symlink() and target.read_bytes().endswith(BACKUP_MARK)
    assert target.stat().st_mode & 0o777 == 0o600 and len(list(tmp_path.iterdir())) == 2


async def test_a_backup_that_is_cut_off_leaves_nothing_behind(shared, client, tmp_path):
    source = """
        import asyncio, os, signal, sys
        from fencepost import admin

        async def main():
            async with admin.connect(sys.argv[1]) as operator:
                await operator.backup(sys.argv[2], lambda *_: os.kill(os.getpid(), signal.SIGKILL))

        asyncio.run(main())
    """
    for number in range(8):
        await client.put(f"large/{number}", os.urandom(1 << 20))
    async with program(source, shared.admin_file, tmp_path / "backup") as process:
        assert await process.wait() == -signal.SIGKILL
    assert not list(tmp_path.iterdir())
    await until(lambda: not list(shared.folder.glob("*/data/*.image*")), within=10)


async def test_a_negative_number_is_a_value_and_a_mistyped_option_is_not(client, config):
    await cli("put", "offset", "-1", config=config)
    await cli("put", "-2", "-.5", "--ttl", "1h", config=config)
    await cli("put", "flag", "--", "--ttll", config=config)
    await cli("fact", "bind", "floor", "-1e3", config=config)
    for typo in (["--ttll", "5s"], ["--ttll"], ["-1", "--ttll=5s"], ["-t"]):
        assert "No such option" in (await cli("put", "k", *typo, config=config, status=2)).err
    found = {record.key: record.payload for record in await client.list()}
    assert found == {"offset": b"-1", "-2": b"-.5", "flag": b"--ttll"}
    assert (await cli("get", "-2", config=config)).out == "-.5"
    assert (await client.fact("floor")).content == b"-1e3"


async def test_a_watch_outlasts_an_outage_that_is_longer_than_its_timeout(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file, timeout=30) as client:
        before = (await client.put("before", b"")).revision - 1
        command = ("watch", "--after", before, "--timeout", "1s", "--config", cluster.client_file)
        watcher = await asyncio.create_subprocess_exec(
            *PROGRAM, *map(str, command), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        try:
            assert b"PUT before" in await watcher.stdout.readline()
            cluster.kill()
            assert b"still watching" in await watcher.stderr.readline()
            cluster.start()
            await client.put("after", b"")
            assert b"PUT after" in await watcher.stdout.readline()
        finally:
            if watcher.returncode is None:
                watcher.kill()
            await watcher.communicate()


async def test_the_help_for_lease_says_what_it_shows():
    text = (await cli("lease", "--help")).out
    assert all(word in text for word in ("owner", "fence", "time left", "parent"))
