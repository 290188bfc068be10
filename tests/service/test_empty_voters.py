"""Voters that share a file: founding, restoring, lost disks and growth, on real processes."""

import asyncio
import json
import shutil
import time

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_testing.harness import outside_ca
from tests.support import (
    assert_equal_states,
    checked_load,
    cli,
    cli_json,
    create,
    fetch,
    start_and_found,
    until,
)


def probe(cluster, position, path):
    return fetch(f"127.0.0.1:{cluster.base_port + 3 * position + 2}", path)


async def status_says(cluster, words, status):
    async def says():
        done = await cli("status", config=cluster.admin_file, status=None)
        return words in done.out + done.err and done.returncode == status

    await until(says)


async def ids_of(cluster):
    return {member.id for member in (await cluster.status()).members}


async def test_empty_voters_wait_until_all_answer_and_are_founded_once(empty, authority):
    authority.key.unlink()
    config = empty.admin_file
    empty.start("voter-1", "voter-2")
    await until(lambda: "voter-3 does not answer" in probe(empty, 1, "/readyz")[1])
    assert probe(empty, 1, "/livez")[0] == 200 and probe(empty, 1, "/readyz")[0] == 503
    assert "voter-3 does not" in (await cli("found", "--timeout", 1, config=config, status=1)).err

    empty.start("voter-3")
    await status_says(empty, "voter-3 is empty, and waits for `fencepost found`.", status=1)
    await until(lambda: "waiting for `fencepost found`" in empty.log("voter-2"))
    assert "client role" in (await cli("found", config=empty.client_file, status=1)).err
    waiting = await cli("get", "k", "--timeout", 1, config=empty.client_file, status=1)
    assert "fencepost found" in waiting.err

    began = time.time()
    runs = await asyncio.gather(*(cli("found", config=config) for _ in range(3)))
    assert sum("Founded a cluster of 3" in each.out for each in runs) == 1
    async with fp.connect(empty.client_file) as client:
        assert began < (await client.put("k", b"v")).revision / 1e6 < time.time()
    members = await ids_of(empty)
    assert "Nothing has changed" in (await cli("found", config=config)).out
    assert await ids_of(empty) == members
    await until(lambda: all(probe(empty, at, "/readyz")[0] == 200 for at in range(3)))
    (entry,) = (line for line in empty.log("voter-1").splitlines() if "found the cluster" in line)
    assert json.loads(entry)["admin"] == outside_ca.ADMIN


@pytest.mark.parametrize("victim", ["voter-1", "voter-3"])
async def test_a_found_that_is_cut_off_by_a_crash_can_be_run_again(empty, victim):
    empty.start()
    founding = asyncio.create_task(admin.found(empty.admin_file))
    while not (founding.done() or (empty.data(victim) / "enlistment").exists()):
        await asyncio.sleep(0)
    founding.cancel()
    empty.kill(victim)
    empty.start(victim)
    await cli("found", config=empty.admin_file)
    await assert_equal_states(empty)


async def test_each_disk_is_lost_in_turn_under_load_and_an_old_one_is_refused(empty, tmp_path):
    await start_and_found(empty)
    async with checked_load(empty.client_file) as load:
        for name in empty.names:
            before = await ids_of(empty)
            empty.kill(name)
            shutil.move(empty.data(name), tmp_path / name)
            empty.start(name)
            await empty.settled()
            assert len(await ids_of(empty) - before) == 1
            await load.goes_on()

        empty.lose_disk("voter-2")
        await status_says(empty, "If its disk is lost, give it an empty one.", status=0)
        shutil.move(tmp_path / "voter-2", empty.data("voter-2"))
        empty.start("voter-2")
        assert await empty.exit_status("voter-2") == 1
        assert "empty its data folder" in empty.log("voter-2").splitlines()[-1]
        shutil.rmtree(empty.data("voter-2"))
        empty.start("voter-2")
    await assert_equal_states(empty)


async def test_a_majority_of_empty_voters_waits_and_its_advice_brings_the_data_back(empty):
    await start_and_found(empty)
    config, file = empty.admin_file, empty.folder / "salvaged"
    async with fp.connect(empty.client_file) as client:
        fence = (await client.transition(create("k", b"kept"))).guard.fence
    await cli("cert", "revoke", f"{outside_ca.CLIENT}-2", config=config)
    await assert_equal_states(empty)
    for name in ("voter-1", "voter-2"):
        empty.lose_disk(name)
    empty.start("voter-1", "voter-2")
    await status_says(empty, "`fencepost backup FILE --voter voter-3`", status=1)
    assert "Nothing has changed" in (await cli("found", config=config)).out
    await cli("backup", file, "--voter", "voter-3", config=config)
    assert "founded already" in (await cli("found", "--from", file, config=config, status=1)).err

    empty.lose_disk("voter-3")
    empty.start("voter-3")
    (cut := empty.folder / "cut").write_bytes(file.read_bytes()[:-1])
    assert "backup" in (await cli("found", "--from", cut, config=config, status=1)).err
    await cli("found", "--from", file, "--grace", "5s", config=config)
    assert "grants no lease for another" in (await cli("status", config=config)).out
    async with fp.connect(empty.client_file) as client:
        assert (await client.get("k")).payload == b"kept"
        async with client.hold("k", "heir", 5) as held:
            assert held.guard.fence > fence
    assert not (await cli_json("status", config=config))["grace_seconds"]


async def test_a_cluster_grows_to_five_by_its_file_and_shrinks_by_a_command(empty):
    await start_and_found(empty)
    config = empty.admin_file
    port = empty.base_port + 9
    added = await cli("member", "add", "voter-4", "--port", port, config=config)
    assert "under [members]" in added.out
    async with checked_load(empty.client_file):
        with empty.editing("voters") as file:
            file["members"] |= {f"voter-{at + 1}": outside_ca.listing(empty, at) for at in (3, 4)}
        empty.start("voter-4", "voter-5")

        async def five_vote():
            return sum(member.voting for member in (await empty.status()).members) == 5

        await until(five_vote)
        await assert_equal_states(empty)
        await cli("member", "remove", "voter-5", config=config)
        assert await empty.exit_status("voter-5") == 1
    assert len(await ids_of(empty)) == 4


async def test_a_state_that_has_lost_its_log_is_not_taken_for_an_empty_folder(empty):
    await start_and_found(empty)
    empty.kill("voter-2")
    for file in empty.data("voter-2").glob("log.db*"):
        file.unlink()
    empty.start("voter-2")
    assert await empty.exit_status("voter-2") == 1
    assert "empty its data folder" in empty.log("voter-2")
    assert (empty.data("voter-2") / "state.db").exists()


async def test_voters_that_init_made_move_to_a_shared_file_one_by_one(launch):
    cluster = await launch()
    assert "Nothing has changed" in (await cli("found", config=cluster.admin_file)).out
    async with checked_load(cluster.client_file):
        await cli("share", cluster.folder)
        for name in cluster.names:
            await cluster.stop(name)
            cluster.start(name)
            await cluster.settled()
        cluster.lose_disk("voter-1")
        cluster.start("voter-1")
        await assert_equal_states(cluster)


@pytest.mark.parametrize(
    ("old", "new", "name", "cause"),
    [
        ("", "", (), "--name or FENCEPOST_NAME"),
        ("", "", ("--name", "voter-9"), "no voter named 'voter-9'"),
        ('"admin"', '"root"', ("--name", "voter-1"), "rule 2 of [[identities]]: a role is"),
        ("{tenant}", "{team}", ("--name", "voter-1"), "rule 3 of [[identities]]"),
        ("sa/voter", "sa/other", ("--name", "voter-1"), outside_ca.VOTER),
        ("metrics_port", "metrics", ("--name", "voter-1"), "unknown field `metrics`"),
        ('"prod"', '"Prod 1"', ("--name", "voter-1"), "cluster's name"),
    ],
)
async def test_a_mistake_in_the_shared_file_is_named(empty, old, new, name, cause):
    text = empty.shared_file.read_text().replace(old, new)
    empty.shared_file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cause in (await cli("serve", empty.shared_file, *name, status=1)).err
