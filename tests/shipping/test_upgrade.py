"""This checkout together with the release. It needs the git history and a package index.

To save the installs, set FENCEPOST_RELEASES; see `conftest.py`.
"""

import asyncio
import importlib
import json
import os
import shutil
import subprocess
import sys

import pytest

import fencepost as fp
from fencepost import admin
from fencepost.request import encode
from fencepost.steps import generation_seen_at
from fencepost_model import request_id
from tests.shipping.either_client import KEYRING
from tests.shipping.loads import APPLICATION
from tests.shipping.releases import FIRST_RELEASE, RELEASE
from tests.support import (
    ROOT,
    assert_equal_states,
    cli,
    cli_json,
    create,
    outrun,
    run,
    status_of,
    until,
)

HOLD = ["format-3"]

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def released_cluster(release):
    with release.found() as cluster:
        release.start(cluster)
        yield cluster


def hold_back(cluster, name, features):
    with cluster.editing(name) as voter:
        voter["without_features"] = features


def stored_bytes(cluster, name):
    """SQLite's readers make an empty WAL and an index of it, which hold no data."""
    files = [file for file in cluster.data(name).iterdir() if not file.name.endswith("-shm")]
    return {file.name: data for file in files if (data := file.read_bytes())}


async def switch_waits_for(cluster):
    report = await cli_json("status", config=cluster.admin_file)
    assert report["format"] == 2 and report["format_switch"]["to"] == 3
    return report["format_switch"]["waits_for"]


async def has_switched(cluster):
    async def all_have_switched():
        voters = (await cluster.status()).voters
        return all(voter.status and voter.status.active.formats == [3] for voter in voters)

    await until(all_have_switched)


async def answers_here(config, requests):
    return (await run(sys.executable, APPLICATION, "execute", config, requests)).out


async def test_a_cluster_rolls_forward_and_back_under_load_and_then_switches(release, tmp_path):
    answers = {}

    def start_released(name):
        release.start(cluster, name)

    async def restart(name, start):
        assert await cluster.stop(name) == 0
        start(name)
        await cluster.settled()
        await load_goes_on()

    async def catch_up_by_snapshot(name, start):
        async with fp.connect(cluster.client_file, timeout=60) as client:
            await outrun(cluster, client)
        start(name)

        async def has_installed():
            status = await status_of(cluster, name)
            return status and status.snapshots_installed

        await until(has_installed)
        await assert_equal_states(cluster)

    async def bind_receipts(name):
        await release.do("save_requests", cluster.client_file, file := tmp_path / name)
        answers[file] = await release.do("execute", cluster.client_file, file)
        await assert_equal_states(cluster)

    with release.found() as cluster:
        for name in cluster.names:
            with cluster.editing(name) as voter:
                voter["log_keep_bytes"] = 0
        release.start(cluster)
        await cluster.settled()
        async with release.checked_load(cluster.client_file) as load_goes_on:
            # The first voter is upgraded, and gets a snapshot from the release.
            assert await cluster.stop("voter-1") == 0
            hold_back(cluster, "voter-1", HOLD)
            await catch_up_by_snapshot("voter-1", cluster.start)
            await bind_receipts("mixed")

            # So is the second. The third gets a snapshot from this checkout.
            await restart("voter-2", cluster.start)
            waits_for = {"voter-1": "held back", "voter-3": "older release"}
            assert await switch_waits_for(cluster) == waits_for
            assert await cluster.stop("voter-3") == 0
            await load_goes_on()
            text = (await cli("status", config=cluster.admin_file)).out
            assert "format 3 waits for voter-1 (held back), voter-3 (unreachable)." in text
            await catch_up_by_snapshot("voter-3", start_released)

            # With all of them upgraded, the hold keeps the way back open.
            await restart("voter-3", cluster.start)
            assert await switch_waits_for(cluster) == {"voter-1": "held back"}
            await restart("voter-2", start_released)
            await run(*release.program, "verify", "--config", cluster.admin_file)
            await restart("voter-2", cluster.start)

            hold_back(cluster, "voter-1", [])
            await restart("voter-1", cluster.start)
            await has_switched(cluster)
            await bind_receipts("switched")
            for file, first in answers.items():
                assert "Blocked(" in first and "Voided(" in first
                assert await release.do("execute", cluster.client_file, file) == first

            # There is no way back now, and trying does no harm.
            assert await cluster.stop("voter-3") == 0
            before = stored_bytes(cluster, "voter-3")
            for start, features, advice in (
                (start_released, [], "has format 3, and this release reads up to 2"),
                (cluster.start, HOLD, "take format-3 out of `without_features`"),
            ):
                hold_back(cluster, "voter-3", features)
                start("voter-3")
                assert await cluster.exit_status("voter-3") == 1
                assert advice in cluster.log("voter-3").splitlines()[-1]
                assert stored_bytes(cluster, "voter-3") == before
            hold_back(cluster, "voter-3", [])
            cluster.start("voter-3")
            await assert_equal_states(cluster)
        assert not [name for name in cluster.names if "Traceback" in cluster.log(name)]


@pytest.mark.parametrize("flags", [(), ("--shared",)], ids=["own files", "a shared file"])
async def test_a_released_cluster_upgrades_under_load_and_heals_each_wiped_disk(release, flags):
    with release.found(*flags) as cluster:
        files = {file: file.read_bytes() for file in cluster.folder.glob("*.toml")}
        release.start(cluster)
        await run(*release.program, "found", "--config", cluster.admin_file)
        await cluster.settled()
        async with release.checked_load(cluster.client_file) as load_goes_on:
            for name in cluster.names:
                assert await cluster.stop(name) == 0
                cluster.start(name)
                await cluster.settled()
                await load_goes_on()
            await has_switched(cluster)
            assert (await cluster.status()).newest.history.history_bytes == 2 * 2**30
            for name in cluster.names:
                cluster.lose_disk(name)
                cluster.start(name)
                await cluster.settled()
                await load_goes_on()
        await assert_equal_states(cluster)
        assert files == {file: file.read_bytes() for file in cluster.folder.glob("*.toml")}
        assert not [name for name in cluster.names if "Traceback" in cluster.log(name)]


async def test_the_switch_waits_for_a_member_that_is_still_joining(release):
    with release.found("--voters", 1) as cluster:
        release.start(cluster)
        await cluster.settled()
        await run(*release.program, "member", "add", "voter-2", "--config", cluster.admin_file)
        assert await cluster.stop("voter-1") == 0
        cluster.start("voter-1")
        await cluster.leader()
        assert await switch_waits_for(cluster) == {"voter-2": "unreachable"}
        release.start(cluster, "voter-2")
        await assert_equal_states(cluster)
        assert await switch_waits_for(cluster) == {"voter-2": "older release"}
        assert await cluster.stop("voter-2") == 0
        cluster.start("voter-2")
        await has_switched(cluster)

        await cli("member", "add", "voter-3", config=cluster.admin_file)
        cluster.start("voter-3")
        await has_switched(cluster)
        await assert_equal_states(cluster)


async def test_this_client_works_with_released_voters(released_cluster, tmp_path):
    cluster = released_cluster
    await cluster.settled()
    payloads = {f"big/{number:02}": os.urandom(20_000) for number in range(40)}
    async with fp.connect(cluster.client_file, timeout=60) as client:
        first = await client.transition(create("first"))
        await client.transition_many(create(key, payload) for key, payload in payloads.items())
        with pytest.raises(fp.LeaseHeld):
            await client.transition(create("first"))
        assert {each.key: each.payload async for each in client.list("big/")} == payloads
        watch = client.watch("big/", after=first.revision, timeout=30)
        events = [await anext(watch) for _ in payloads]
        assert {event.key: event.record.payload for event in events} == payloads
        async with client.hold("job", owner="pod-a", ttl=30) as lease:
            await client.transition(fp.Step("job", lease.guard, fp.Create(b"running")))
            assert not lease.lost.is_set()
        assert await client.lease("job") is None
    async with admin.connect(cluster.admin_file, timeout=60) as operator:
        assert (await operator.resize(epochs=9)).limits.epochs == 9
        assert await operator.move_leader("voter-2") == "voter-2"
        assert await operator.backup(tmp_path / "backup")
        assert (await operator.verify()).is_equal
    report = await cli_json("status", config=cluster.admin_file)
    assert (report["format"], report["format_switch"]) == (2, None)


async def assert_what_was_released_works_and_no_more(cluster):
    async with fp.connect(cluster.client_file, timeout=60) as client:
        async with client.mirror("old/") as mirror, client.hold("old/k", "a", 60) as held:
            await client.transition(fp.Step("old/k", held.guard, fp.Put(b"v")))
            update = fp.Update(b"w", (await client.get("old/k")).generation)
            written = await client.transition(fp.Step("old/k", held.guard, update, release=True))
            await mirror.reach(written.revision)
            assert mirror["old/k"].payload == b"w"
        step = fp.Step("old/k", None, fp.Delete(generation_seen_at(written.generation, 1)))
        body = encode([step]).SerializeToString()
        saved = request_id.make((await client.history()).active_epoch, os.urandom(16), body)
        with pytest.raises(fp.Unsupported, match="format-3"):
            await client.status(fp.Request(saved, (step,)))


async def test_the_new_calls_wait_for_the_switch_and_then_disturb_no_released_client(
    release, released_cluster
):
    async def upgrade(name):
        assert await cluster.stop(name) == 0
        cluster.start(name)
        await cluster.settled()

    cluster = released_cluster
    await cluster.settled()
    await assert_what_was_released_works_and_no_more(cluster)
    await upgrade("voter-1")
    for leader in ("voter-1", "voter-2"):
        async with admin.connect(cluster.admin_file, timeout=60) as operator:
            if await cluster.leader() != leader:
                await operator.move_leader(leader)
        await assert_what_was_released_works_and_no_more(cluster)
    await upgrade("voter-2")
    await upgrade("voter-3")
    await has_switched(cluster)

    async with fp.connect(cluster.client_file, timeout=60) as client:
        start = await client.put("fleet/config", b"v", ttl=600)
        async with client.hold("fleet/pod", "a", 600, publish=b"a") as pod:
            await client.transition(fp.Step("fleet/ue", fp.AcquireUnder(pod.guard), fp.Put(b"")))
            moved = await client.transition(fp.Step("fleet/pod", fp.Transfer(pod.guard, "b", 600)))
        job = ("look_around", cluster.client_file, str(start.revision))
        old = await asyncio.create_subprocess_exec(
            *release.application, *job, stdout=subprocess.PIPE
        )
        try:
            assert await old.stdout.readline() == b"['fleet/config', 'fleet/pod', 'fleet/ue']\n"
            assert await old.stdout.readline() == b"b\n"
        finally:
            await client.release(moved.guard)
        assert await old.stdout.read() == b"['EXPIRE', 'LEASE_ENDED', 'PUT']\n"
        assert await old.wait() == 0


@pytest.mark.parametrize("commit", [FIRST_RELEASE, RELEASE])
async def test_a_released_folder_backup_journal_request_and_seal_open(install, commit, tmp_path):
    release = install(commit)
    backup, journal, requests = (tmp_path / name for name in ("backup", "journal", "requests"))
    with release.found("--voters", 1) as cluster:
        config = cluster.client_file
        release.start(cluster)
        await cluster.settled()
        await release.do("save_requests", config, requests)
        answers = await release.do("execute", config, requests)
        await release.do("leave_journal_and_seal", config, journal)
        await run(*release.program, "backup", backup, "--config", cluster.admin_file)
        cluster.kill()

        cluster.start()
        await has_switched(cluster)
        assert await answers_here(config, requests) == answers
        async with fp.connect(config, journal=journal, keyring=KEYRING) as client:
            assert [each.request.steps[0].key for each in client.recovered] == ["journalled"]
            assert (await client.get("journalled")).payload == b"kept"
        cluster.kill()

        await cli("restore", backup, cluster.folder, "--grace", "1s", "--yes")
        cluster.start()
        await has_switched(cluster)
        v1_answers = answers.splitlines()[: len(answers.splitlines()) // 2]
        assert (await answers_here(config, requests)).startswith("\n".join(v1_answers))
        async with fp.connect(config, keyring=KEYRING) as client:
            assert (await client.get("sealed")).payload == b"secret"
            assert await client.get("journalled") is None
        cluster.kill()

        # The manual's way back from the switch.
        for data in list(cluster.folder.glob("voter-1/data*")):
            shutil.move(data, tmp_path)
        await run(*release.program, "restore", backup, cluster.folder, "--grace", "1s")
        release.start(cluster)
        assert await release.do("unseal", config) == "secret\n"


async def test_every_released_name_is_still_in_the_module_that_defined_it(release):
    for name, module in json.loads(await release.do("public_names")).items():
        assert getattr(importlib.import_module(module), name) is getattr(fp, name)


@pytest.mark.skipif(not shutil.which("buf"), reason="buf is not installed")
async def test_the_protocol_breaks_nothing_that_was_released(released_source):
    """But for what only the first release's clients and voters used."""
    broken = await run("buf", "breaking", ROOT, "--against", released_source, status=100)
    assert [line.partition("Previously present ")[2] for line in broken.out.splitlines()] == [
        'enum value "8" on enum "Method" was deleted.',
        'field "1" with name "identity" on message "Forwarded" was deleted.',
        'RPC "AwaitTurn" on service "Sessions" was deleted.',
    ]
