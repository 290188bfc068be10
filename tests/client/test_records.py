"""Writes by revision, writes without a lease, and ephemeral records."""

import os

import pytest

import fencepost as fp
from fencepost_model import request_id
from fencepost_proto import errors_pb2, sessions_pb2
from fencepost_proto import transitions_pb2 as pb
from tests.support import channel_to, create, followers_of, lease_ends


async def test_a_revision_never_comes_back_after_a_delete(client):
    first = await client.put("k", b"one", if_revision=0)
    assert await client.get("k") == fp.Record("k", b"one", 1, first.revision, "", first.revision)
    assert await client.lease("k") is None
    await client.delete("k", if_revision=first.revision)
    await client.delete("k")
    second = await client.put("k", b"two")
    for stale in (0, first.revision):
        with pytest.raises(fp.RevisionMismatch, match=str(second.revision)):
            await client.put("k", b"late", if_revision=stale)
        with pytest.raises(fp.RevisionMismatch):
            await client.delete("k", if_revision=stale)
    assert (await client.put("k", b"three", if_revision=second.revision)).generation == 2


async def test_a_write_without_a_lease_runs_once_and_never_on_a_held_key(client):
    request = client.prepare(fp.Step("k", None, fp.Put(b"v")))
    assert await client.execute(request) == await client.execute(request)
    async with client.hold("k", "a", 60):
        for write in (client.put("k", b"w"), client.delete("k")):
            with pytest.raises(fp.LeaseHeld):
                await write
    assert (await client.get("k")).generation == 1


async def test_a_put_without_a_ttl_clears_the_old_one(client):
    await client.put("k", b"v", ttl=60)
    assert 0 < (await client.get("k")).time_left <= 60
    assert 0 < (await client.list())[0].time_left <= 60
    await client.put("k", b"w")
    assert (await client.get("k")).time_left is None


async def test_an_ephemeral_record_outlasts_an_update_and_a_transfer_but_not_its_lease(client):
    made = await client.transition(fp.Step("k", fp.Acquire("a", 1), fp.Create(b"", ephemeral=True)))
    moved = await client.transition(
        fp.Step("k", fp.Transfer(made.guard, "b", 1), fp.Update(b"w", 1))
    )
    assert (await client.get("k")).ephemeral
    await lease_ends(client, "k")
    assert await client.get("k") is None
    assert (await anext(client.watch(after=moved.revision))).kind is fp.EventKind.EXPIRE


async def test_a_misused_write_names_the_cause_and_changes_nothing(client):
    for step, cause in [
        (fp.Step("k", None), "needs a mutation"),
        (fp.Step("k", None, fp.Put(b"", ephemeral=True)), "needs a lease"),
        (fp.Step("k", None, fp.Put(b""), release=True), "`release` goes only with"),
        (fp.Step("k", None, fp.Put(b"", ttl=0)), "TTL"),
        (fp.Step("k", None, fp.Put(b"", if_revision=-1)), "revisions are ints from 0"),
        (fp.Step("k", None, fp.Put("text")), "bytes"),
    ]:
        with pytest.raises(fp.InvalidRequest, match=cause):
            await client.transition(step)
    assert await client.count() == 0


async def test_records_are_counted_and_listed_by_last_writer(client):
    await client.transition_many(create(f"k{n}", owner="ab"[n % 2]) for n in range(2100))
    await client.put("other", b"")
    assert (await client.count(), await client.count("k")) == (2101, 2100)
    assert [each.owner async for each in client.list("k", owner="b")] == ["b"] * 1050


def test_the_blocking_client_seals_what_it_puts_and_publishes(config):
    keyring = fp.Keyring({"k": os.urandom(32)}, active="k")
    with fp.connect_sync(config, keyring=keyring) as sealed, fp.connect_sync(config) as plain:
        with sealed.mirror() as mirror, sealed.hold_slot("s", 2, "a", 60, publish=b"secret"):
            mirror.reach(sealed.put("k", b"secret").revision)
            assert {key: each.payload for key, each in mirror.items()} == {
                "k": b"secret",
                "s0": b"secret",
            }
            assert [b"secret" in each.payload for each in plain.list()] == [False, False]
        sealed.delete("k")
        assert sealed.count() == 0


async def test_the_unary_calls_work_through_a_follower(shared, client, config):
    async with channel_to(config, (await followers_of(shared))[0]) as channel:

        async def call(method, request, reply):
            path = f"/fencepost.Sessions/{method}"
            return reply.FromString(await channel.unary_unary(path)(request.SerializeToString()))

        async def execute(**step):
            body = pb.Transition(steps=[pb.Step(**step)]).SerializeToString()
            id_ = request_id.make((await client.history()).active_epoch, os.urandom(16), body)
            return await call("Execute", pb.Request(id=id_, body=body), pb.Outcome)

        asking = sessions_pb2.TurnRequest(key="pod", slots=2, owner="a")
        turn = await call("TakeTurn", asking, sessions_pb2.Turn)
        assert (turn.granted, turn.key) == (True, "pod0")
        won = await execute(key="pod0", lease=pb.ACQUIRE, owner="a", lease_ttl_ms=60_000)
        parent = {"key": "pod0", "owner": "a", "fence": won.revision}
        await execute(key="ue", lease=pb.ACQUIRE_UNDER, parent=parent, mutation=pb.PUT)
        moved = await execute(**parent, lease=pb.TRANSFER, new_owner="b", lease_ttl_ms=60_000)
        refused = await execute(key="k", lease=pb.NO_LEASE, mutation=pb.PUT, if_revision=1)
        assert refused.error.code == errors_pb2.REVISION_MISMATCH
        page = await call(
            "ListLeases", sessions_pb2.LeaseQuery(under="pod0"), sessions_pb2.LeasePage
        )
        assert [(each.key, each.fence) for each in page.leases] == [("ue", moved.revision)]
        counted = await call("CountRecords", sessions_pb2.ListRequest(), sessions_pb2.CountPage)
        assert counted.count == 1
