"""Child leases, transfers, and listing leases."""

import asyncio

import pytest

import fencepost as fp
from tests.support import create, lease_ends

Kind = fp.EventKind


async def acquire(client, key="pod", owner="a", ttl=60):
    return (await client.transition(fp.Step(key, fp.Acquire(owner, ttl)))).guard


async def child_of(client, parent, key="ue/1", mutation=None):
    return (await client.transition(fp.Step(key, fp.AcquireUnder(parent), mutation))).guard


def transfer(guard, to="b", ttl=60, mutation=None):
    return fp.Step(guard.key, fp.Transfer(guard, to, ttl), mutation)


async def assert_stale(client, *guards):
    for guard in guards:
        with pytest.raises(fp.StaleFence):
            await client.transition(fp.Step(guard.key, guard, fp.Put(b"late")))


async def test_a_child_has_its_parents_owner_and_time_and_renews_its_parent(client):
    parent = await acquire(client)
    child = await child_of(client, parent)
    lease = await client.lease("ue/1")
    assert (lease.guard, lease.parent, lease.owner) == (child, "pod", "a")
    assert child.fence > parent.fence and lease.time_left <= 60
    await client.keep_alive(child, 1000)
    assert (await client.lease("pod")).time_left > 60
    await client.transition(fp.Step("ue/1", fp.Renew(child, 5000)))
    assert (await client.lease("pod")).time_left > 1000
    await client.release(child)
    assert [each.guard async for each in client.leases()] == [parent]


async def test_children_end_with_their_parent_and_its_next_lease_has_none(client):
    parent, keys = await acquire(client), [f"ue/{n:04}" for n in range(1100)]
    steps = [fp.Step(key, fp.AcquireUnder(parent), fp.Put(b"", ephemeral=True)) for key in keys]
    last = (await client.transition_many(steps))[-1].guard
    assert [each.key async for each in client.leases(under="pod")] == keys
    await client.release(parent)
    assert await client.count("ue/") == 0 and await client.leases() == []
    await assert_stale(client, last)
    await acquire(client)
    assert await client.leases(under="pod") == []
    assert (await acquire(client, last.key, "rival")).fence > last.fence
    watch, ended = client.watch("ue/", after=parent.fence), []
    while len(ended) < len(keys):
        if (event := await anext(watch)).kind is Kind.LEASE_ENDED:
            ended.append(event.key)
    assert sorted(ended) == keys


async def test_a_child_ends_when_its_parent_runs_out(client):
    child = await child_of(client, await acquire(client, ttl=1))
    await lease_ends(client, "pod")
    await assert_stale(client, child)


async def test_a_misused_parent_is_refused_and_nothing_changes(client):
    parent = await acquire(client)
    child, under = await child_of(client, parent), fp.Step("new", fp.AcquireUnder(parent))
    for steps, error, cause in [
        ([fp.Step("new", fp.AcquireUnder(child))], fp.NestedLease, "cannot be a parent"),
        ([fp.Step("new", fp.AcquireUnder(fp.Guard("pod", "b", 1)))], fp.StaleFence, "parent"),
        ([fp.Step("new", fp.AcquireUnder(parent, expected_fence=7))], fp.StaleFence, "fence is 0"),
        ([fp.Step("ue/1", fp.AcquireUnder(parent))], fp.LeaseHeld, "leased"),
        ([fp.Step("pod", fp.AcquireUnder(parent))], fp.InvalidRequest, "its own parent"),
        ([under, fp.Step("pod", parent, release=True)], fp.InvalidRequest, "releases or transfers"),
        ([under, transfer(parent)], fp.InvalidRequest, "releases or transfers"),
        ([transfer(parent, to="")], fp.InvalidRequest, "owner"),
        ([transfer(parent, ttl=0)], fp.InvalidRequest, "TTL"),
        ([fp.Step("new", fp.AcquireUnder("pod"))], fp.InvalidRequest, "Guard"),
    ]:
        with pytest.raises(error, match=cause):
            await client.transition(*steps)
    with pytest.raises(fp.InvalidRequest, match="V1"):
        await client.execute(client.prepare(under, version=1))
    assert [each.guard async for each in client.leases()] == [parent, child]


async def test_a_transfer_moves_every_child_and_fences_out_every_old_guard(client):
    parent = await acquire(client)
    child = await child_of(client, parent, mutation=fp.Create(b"v", ephemeral=True))
    outcome = await client.transition(transfer(parent, ttl=1000, mutation=fp.Put(b"moved")))
    assert outcome.guard == fp.Guard("pod", "b", outcome.revision)
    assert (await client.get("pod")).owner == "b" and (await client.get("ue/1")).ephemeral
    assert (await client.lease("ue/1")).time_left > 60
    await assert_stale(client, parent, child)
    await client.transition(fp.Step("ue/1", fp.Guard("ue/1", "b", outcome.revision), fp.Delete(1)))

    watch = client.watch(after=child.fence, leases=True)
    events = [await anext(watch) for _ in range(4)]
    assert [(event.kind, event.key, event.owner, event.fence) for event in events] == [
        (Kind.LEASE_ENDED, "pod", "a", parent.fence),
        (Kind.LEASE_GRANTED, "pod", "b", outcome.revision),
        (Kind.PUT, "pod", None, None),
        (Kind.DELETE, "ue/1", None, None),
    ]
    plain = client.watch(after=child.fence)
    assert [(await anext(plain)).kind for _ in range(3)] == [
        Kind.LEASE_ENDED,
        Kind.PUT,
        Kind.DELETE,
    ]


async def test_a_transferred_child_leaves_its_parent(client):
    parent = await acquire(client)
    moved = await client.transition(transfer(await child_of(client, parent)))
    await client.release(parent)
    lease = await client.lease("ue/1")
    assert (lease.guard, lease.parent) == (moved.guard, None)


async def test_an_obligation_on_a_child_blocks_a_transfer_until_it_is_settled(client):
    await client.bind("op", b"plan")
    parent, duty = await acquire(client), fp.Obligation("op", "push", bytes(32))
    child = (await client.transition(fp.Step("ue/1", fp.AcquireUnder(parent), oblige=duty))).guard
    for guard in (parent, child):
        with pytest.raises(fp.Blocked):
            await client.transition(transfer(guard))
    await client.settle(duty, fp.ObligationState.APPLIED, bytes(32), guard=child)
    await client.transition(transfer(parent))


@pytest.mark.parametrize("how", ["release", "releasing step", "transfer"])
async def test_a_kept_child_is_lost_before_its_parent_is_given_up(client, how):
    async with (
        client.hold("pod", "a", 60) as pod,
        client.keep(await child_of(client, pod.guard), 60) as child,
    ):
        if how == "release":
            giving_up = asyncio.create_task(client.release(pod.guard))
        else:
            release = fp.Step("pod", pod.guard, release=True)
            step = transfer(pod.guard) if how == "transfer" else release
            giving_up = asyncio.create_task(client.transition(step))
        sent = client.stats().reuses
        while not (child.lost.is_set() and pod.lost.is_set()):
            assert client.stats().reuses == sent
            await asyncio.sleep(0)
        await giving_up


async def test_a_giver_can_keep_its_lease_again_after_a_rejected_transfer(client):
    async with client.hold("pod", "a", 60) as pod:
        with pytest.raises(fp.NoRecord):
            await client.transition(transfer(pod.guard, mutation=fp.Delete(1)))
        assert pod.lost.is_set()
        async with client.keep(pod.guard, 60) as again:
            assert not again.lost.is_set()


async def test_leases_are_listed_by_prefix_owner_and_parent(client):
    parent = await acquire(client)
    await child_of(client, parent)
    last = await client.transition(create("ue/2", owner="b"))
    for filters, keys in [
        ({"prefix": "ue/"}, ["ue/1", "ue/2"]),
        ({"owner": "a"}, ["pod", "ue/1"]),
        ({"under": "pod"}, ["ue/1"]),
        ({"under": "pod", "owner": "b"}, []),
        ({"under": "absent"}, []),
    ]:
        listing = client.leases(**filters)
        assert [each.key async for each in listing] == keys and listing.revision >= last.revision


def test_the_blocking_client_hands_a_parent_over(config):
    with fp.connect_sync(config) as client, client.hold("pod", "a", 60) as pod:
        client.transition(fp.Step("ue/1", fp.AcquireUnder(pod.guard)))
        client.transition(transfer(pod.guard))
        assert pod.lost.is_set()
        with client.keep(client.lease("pod").guard, 60):
            assert [each.owner for each in client.leases(under="pod")] == ["b"]
        assert list(client.leases()) == []
