import asyncio
import errno
import fcntl
import signal

import pytest

import fencepost as fp
from fencepost import admin
from fencepost._process import whole_files
from fencepost._transport import journal
from fencepost.config import Config
from tests.support import create, program, until

WRITER = """
    import sys, fencepost as fp
    with fp.connect_sync(sys.argv[1], journal=sys.argv[2], timeout=60) as client:
        client.transition(fp.Step("done", fp.Acquire("w", 60)))
        print("connected")
        input()
        client.transition(fp.Step("k", fp.Acquire("w", 60), fp.Create(b"once")))
"""


@pytest.mark.parametrize("reaches_the_voter", [True, False])
async def test_a_client_killed_mid_request_recovers_with_one_effect(
    launch, tmp_path, reaches_the_voter
):
    cluster, path = await launch("--voters", 1), tmp_path / "journal"
    async with program(WRITER, cluster.client_file, path) as writer:
        await writer.stdout.readline()
        cluster.signal(signal.SIGSTOP if reaches_the_voter else signal.SIGKILL)
        writer.stdin.write(b"\n")
        await until(lambda: path.read_bytes().count(b" +") == 2)
    if reaches_the_voter:
        cluster.signal(signal.SIGCONT)
    else:
        await cluster.exit_status("voter-1")
        cluster.start()
    async with fp.connect(cluster.client_file, journal=path) as client:
        (recovered,) = client.recovered
        assert recovered.state is fp.ReceiptState.RECORDED
        assert recovered.outcome.revision == (await client.get("k")).revision
        assert (await client.history()).bound_entries == 2
    async with fp.connect(cluster.client_file, journal=path) as client:
        assert client.recovered == []


async def test_a_journal_stays_small_and_keeps_no_settled_request(config, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "REWRITE_BYTES", 2000)
    async with fp.connect(config, journal=tmp_path / "j") as client:
        for number in range(60):
            await client.transition_many([create(f"k{number}"), create("k0")])
        with pytest.raises(fp.InvalidRequest, match="another client"):
            await fp.connect(config, journal=tmp_path / "j")
    assert (tmp_path / "j").stat().st_size < 5000
    with (tmp_path / "j").open("ab") as file:
        file.write(b"0badf00d +half a li")
    async with fp.connect(config, journal=tmp_path / "j") as client:
        assert client.recovered == []


async def test_a_journal_rewritten_as_a_rival_opens_it_keeps_one_owner(
    config, tmp_path, monkeypatch
):
    path, identity = tmp_path / "j", Config(config).identity
    owner = journal.Journal(path, identity)

    def rewrite_first(*arguments):
        monkeypatch.undo()
        owner._rewrite([])
        fcntl.flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", rewrite_first)
    with pytest.raises(fp.InvalidRequest, match="another client"):
        journal.Journal(path, identity)
    await owner.close()


async def test_a_backups_folder_is_synced_after_the_rename(shared, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(whole_files, "sync_path", lambda folder: synced.extend(folder.iterdir()))
    async with admin.connect(shared.admin_file) as operator:
        await operator.backup(tmp_path / "backup")
    assert tmp_path / "backup" in synced


async def test_a_file_that_is_not_this_tenants_sound_journal_is_left_alone(issue, tmp_path):
    config, path = issue(), tmp_path / "j"
    async with fp.connect(config, journal=path) as client:
        await client.transition(create("k"))
    path.write_bytes(damaged := path.read_bytes().replace(b" +", b" +A"))
    for file, cause in ((config, "damaged"), (issue(tenant="other"), "not a journal")):
        with pytest.raises(fp.InvalidRequest, match=cause):
            await fp.connect(file, journal=path)
        assert path.read_bytes() == damaged


async def test_what_a_closing_client_calls_not_transmitted_never_runs_at_the_next_start(
    config, tmp_path
):
    client = await fp.connect(config, journal=tmp_path / "j", queue=8)
    bulk = asyncio.create_task(client.transition_many(create(f"k{n}") for n in range(50)))
    await until(lambda: client.stats().reuses)
    await client.close()
    refused = {
        f"k{n}" for n, result in enumerate(await bulk) if isinstance(result, fp.NotTransmitted)
    }
    async with fp.connect(config, journal=tmp_path / "j") as client:
        assert refused and not refused & {record.key for record in await client.list()}


async def test_a_cancelled_bulk_call_lists_all_that_the_journal_holds(config, tmp_path):
    async with fp.connect(config, journal=tmp_path / "j", queue=2) as client:
        bulk = asyncio.create_task(client.transition_many(create(f"k{n}") for n in range(100)))
        await until(lambda: client.stats().reuses)
        assert bulk.cancel()
        await asyncio.wait([bulk])
        for request in client.cancelled:
            await client.void(request)
    async with fp.connect(config, journal=tmp_path / "j") as client:
        assert client.recovered == []


async def test_a_journal_outlives_a_full_disk_and_a_crash_that_left_it_unread(
    config, tmp_path, monkeypatch
):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with fp.connect(config, journal=tmp_path / "j") as client:
        with monkeypatch.context() as full:
            full.setattr(journal, "append", no_space)
            for key in "ab":
                with pytest.raises(fp.OutcomeUnknown, match="No space"):
                    await client.transition(create(key))
            results = await client.transition_many([create("x"), create("y")])
            assert [type(result) for result in results] == [fp.OutcomeUnknown] * 2
        await client.transition(create("c"))
    with pytest.raises(ZeroDivisionError):
        async with fp.connect(config, journal=tmp_path / "j"):
            raise ZeroDivisionError
    async with fp.connect(config, journal=tmp_path / "j") as client:
        assert [each.request.steps[0].key for each in client.recovered] == ["a", "b", "x", "y"]
