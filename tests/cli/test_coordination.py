"""Revisions, leases, slots and quotas from a shell."""

import pytest

import fencepost as fp
from tests.cli.test_sessions import running
from tests.support import cli, cli_json


async def test_put_and_delete_check_a_revision_and_put_keeps_the_expiry(client, config):
    first = await cli_json("put", "k", "1", "--ttl", "1h", "--if-revision", 0, config=config)
    second = await cli_json("put", "k", "2", "--if-revision", first["revision"], config=config)
    for command in (("put", "k", "3"), ("delete", "k")):
        stale = await cli(*command, "--if-revision", first["revision"], config=config, status=1)
        assert f"revision is {second['revision']}" in stale.err
    await cli("put", "k", "4", "--owner", "me", config=config)
    record = await client.get("k")
    assert record.payload == b"4" and record.time_left
    assert (await cli("list", "--count", config=config)).out == "1\n"
    assert (await cli("list", "--owner", "me", config=config)).out == "k\t4\n"
    assert await cli_json("list", "--count", "--owner", "another", config=config) == 0
    await cli("delete", "k", "--if-revision", record.revision, config=config)
    assert await client.get("k") is None


async def test_leases_and_grants_are_shown_with_their_names_as_text(client, config):
    parent = (await client.transition(fp.Step("pod\x1b", fp.Acquire("a\n", 60)))).guard
    await client.transition(fp.Step("ue\t1", fp.AcquireUnder(parent)))
    (line,) = (await cli("leases", "--under", parent.key, config=config)).out.splitlines()
    assert line.startswith("ue\\t1\theld by a\\n with fence") and line.endswith("under pod\\x1b")
    assert (await cli("lease", "ue\t1", config=config)).out.endswith("under pod\\x1b\n")
    assert (await cli_json("leases", "ue", config=config))["parent"] == parent.key
    assert not (await cli("leases", "--owner", "b", config=config)).out
    async with running("watch", "--after", "0", "--leases", config=config) as watch:
        grant = f"{parent.fence} LEASE_GRANTED pod\\x1b to a\\n with fence {parent.fence}\n"
        assert (await watch.stdout.readline()).decode() == grant


async def test_lock_takes_a_free_slot_and_publishes_while_it_holds_it(client, config):
    lock, script = ("lock", "s/", "--slots", "2"), "echo $FENCEPOST_KEY; exec sleep 600"
    async with (
        client.hold("s/0", "other", 60),
        running(*lock, "--publish", "me", "--", "sh", "-c", script, config=config) as holder,
    ):
        assert await holder.stdout.readline() == b"s/1\n"
        assert (await client.get("s/1")).payload == b"me"
        await cli(*lock, "--wait", "0s", "--", "true", config=config, status=75)
    assert await client.get("s/1") is None
    assert (
        "slots is" in (await cli("lock", "s/", "--slots", 0, "true", config=config, status=1)).err
    )


async def test_a_quota_is_set_shown_and_lifted_by_an_admin_only(shared, config):
    quota = ("quota", "acme", "--config", shared.admin_file)
    done = await cli(*quota, "--record-bytes", "64MiB", "--keys", 1000)
    assert (
        done.out == "keys: 0 of 1,000\nrecord bytes: 0 of 67,108,864\nwrites a second: no limit\n"
    )
    found = await cli_json(*quota, "--record-bytes", "1.5MB", "--keys", "none")
    assert (found["most_record_bytes"], found["most_keys"]) == (1_500_000, None)
    assert "admin role" in (await cli("quota", "acme", config=config, status=1)).err


@pytest.mark.parametrize("limit", ["--keys=-1", "--record-bytes=10XB", f"--keys={2**63}"])
async def test_a_bad_limit_is_refused_with_the_name_of_its_option(limit):
    done = await cli("quota", "acme", limit, config="unread.toml", status=2)
    assert limit.partition("=")[0] in done.err and "`none`" in done.err
