"""After a restore there is one cluster, whose fences are above all that came before."""

import asyncio
import os
import shutil
from contextlib import contextmanager

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_model.formats import FORMAT
from fencepost_testing.harness.processes import PROGRAM
from tests.support import cli, cli_json, run, start_and_found, until


async def back_up(cluster):
    async with admin.connect(cluster.admin_file) as operator:
        await operator.backup(backup := cluster.folder.parent / "backup")
    return backup


def empty(cluster, *names):
    for name in names or cluster.names:
        cluster.lose_disk(name)


def with_clock_ahead(folder, seconds):
    """The environment of a Python whose wall clock is wrong."""
    (folder / "sitecustomize.py").write_text(
        f"import time\nreal = time.time_ns\ntime.time_ns = lambda: real() + {seconds} * 10**9\n"
    )
    return os.environ | {"PYTHONPATH": str(folder)}


@contextmanager
def old_file(cluster, text):
    new = cluster.shared_file.read_text()
    cluster.shared_file.write_text(text)
    yield
    cluster.shared_file.write_text(new)


def move(file, base_port, *positions):
    """Gives voters the addresses of new hosts."""
    text = file.read_text()
    for port in (base_port + 3 * at + side for at in positions for side in range(3)):
        text = text.replace(f":{port}", f":{port + 9}").replace(f"= {port}", f"= {port + 9}")
    file.write_text(text)


async def test_voters_that_were_given_up_must_be_named_and_never_serve_again(found, tmp_path):
    cluster, lost = found("--shared"), ("voter-2", "voter-3")
    await start_and_found(cluster)
    backup, config = await back_up(cluster), cluster.admin_file
    cluster.kill()
    for name in lost:
        shutil.move(cluster.data(name), tmp_path / name)
    shutil.rmtree(cluster.data("voter-1"))
    before = cluster.shared_file.read_text()
    for file in (cluster.shared_file, config):
        move(file, cluster.base_port, 1, 2)
    cluster.start()

    restore = ("found", "--from", backup, "--grace", "0")
    refusal = await cli(*restore, "--gone", "voter-2", config=config, status=1)
    assert "add: --gone voter-3" in refusal.err
    await cli(*restore, "--gone", "voter-2", "--gone", "voter-3", config=config)
    await cluster.settled()
    await cluster.verify()  # every voter has now seen the restored cluster commit

    cluster.kill(*lost)
    for name in lost:
        shutil.rmtree(cluster.data(name))
        shutil.move(tmp_path / name, cluster.data(name))
    with old_file(cluster, before):
        for _ in ("beside a restored voter", "out of its reach"):
            led_before = [cluster.log(name).count("the leader is voter") for name in lost]
            cluster.start(*lost)
            for name in lost:
                assert await cluster.exit_status(name) == 1
                assert "from before a restore" in cluster.log(name).splitlines()[-1]
            assert [cluster.log(name).count("the leader is voter") for name in lost] == led_before
            cluster.kill("voter-1")


async def test_restore_too_needs_the_names_of_voters_that_it_cannot_account_for(launch):
    cluster = await launch()
    backup = await back_up(cluster)
    cluster.kill()
    empty(cluster, "voter-3")
    move(cluster.folder / "voter-3.toml", cluster.base_port, 2)
    assert "add: --gone voter-3" in (await cli("restore", backup, cluster.folder, status=1)).err
    assert not list(cluster.folder.glob("*/data-before-*"))
    await cli("restore", backup, cluster.folder, "--gone", "voter-3")


async def test_a_founding_is_refused_while_a_clock_is_wrong(found, tmp_path):
    cluster = found("--shared")
    for name in ("voter-1", "voter-3"):
        cluster.start(*set(cluster.names) - {name})
        cluster.start(name, environment=with_clock_ahead(tmp_path, 86_400))
        with pytest.raises(fp.InvalidRequest, match=r"clock is 86,\d+ s (ahead of|behind) voter-1"):
            await admin.found(cluster.admin_file)
        cluster.kill()


async def test_a_second_restore_passes_a_first_whose_clock_was_fast(launch, tmp_path):
    cluster = await launch("--voters", 1)
    backup, revisions = await back_up(cluster), []
    for environment in (with_clock_ahead(tmp_path, 86_400), os.environ):
        empty(cluster)
        for aside in cluster.folder.glob("*/data-before-*"):
            shutil.rmtree(aside)
        await run(*PROGRAM, "restore", backup, cluster.folder, "--grace", "0", env=environment)
        cluster.start()
        async with fp.connect(cluster.client_file, timeout=30) as client:
            revisions.append((await client.put("k", b"")).revision)
    assert revisions[0] < revisions[1]


@pytest.mark.parametrize("flags", [(), ("--shared",)], ids=["restore", "found"])
async def test_the_default_grace_is_the_longest_lease_in_the_backup(found, flags):
    cluster = found("--voters", 1, *flags)
    cluster.start()
    await admin.found(cluster.admin_file)
    async with fp.connect(cluster.client_file, timeout=30) as client:
        await client.transition(fp.Step("k", fp.Acquire("a", 300)))
    backup = await back_up(cluster)
    empty(cluster)
    if not flags:
        assert "for 300 s" in (await cli("restore", backup, cluster.folder)).out
    cluster.start()
    if flags:
        await cli("found", "--from", backup, config=cluster.admin_file)
    await cluster.settled()
    assert 270 < (await cli_json("status", config=cluster.admin_file))["grace_seconds"] <= 300


async def test_nothing_is_unsupported_in_a_new_cluster(found):
    cluster = found()
    cluster.start("voter-1", "voter-2")
    async with fp.connect(cluster.client_file, timeout=30) as client:
        assert await client.count() == 0 and await client.leases() == []
        writes = asyncio.gather(client.put("k", b""), client.bind("fact", b""))
        await until(lambda: client.stats().retries)
        cluster.start("voter-3")
        await writes
    assert (await cluster.status()).newest.active.formats == [FORMAT]
