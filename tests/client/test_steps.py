"""Under, Check and counters, and reading many records."""

import asyncio
from contextlib import aclosing

import pytest

import fencepost as fp
from tests.support import create


async def test_under_is_right_whether_or_not_the_key_is_held_yet(client):
    async with client.hold("pod", "a", ttl=30) as pod, client.hold("other", "b", ttl=30) as other:
        first = await client.transition(fp.Step("ue", fp.Under(pod.guard), fp.Put(b"1")))
        again = await client.transition(fp.Step("ue", fp.Under(pod.guard), fp.Put(b"2")))
        assert first.guard == again.guard and (await client.lease("ue")).guard == first.guard
        with pytest.raises(fp.LeaseHeld):
            await client.transition(fp.Step("ue", fp.Under(other.guard), fp.Put(b"3")))
    with pytest.raises(fp.StaleFence):
        await client.transition(fp.Step("ue", fp.Under(pod.guard), fp.Put(b"4")))
    assert (await client.get("ue")).payload == b"2"


async def test_a_check_works_whoever_holds_the_key_and_changes_nothing(client):
    plan = await client.transition(create("plan"))
    watch, write = client.watch(after=plan.revision), fp.Step("k", None, fp.Put(b"v"))
    await client.transition(write, fp.Check("plan", plan.revision), fp.Check("absent", 0))
    with pytest.raises(fp.RevisionMismatch) as mismatch:
        await client.transition(write, fp.Check("plan", 0))
    await client.put("end", b"")
    assert mismatch.value.step == 1
    assert [(await anext(watch)).key for _ in range(2)] == ["k", "end"]
    await watch.aclose()


async def test_a_counter_admits_exactly_its_bound(client):
    adds = (client.add("cell", 1, most=50) for _ in range(80))
    answers = await asyncio.gather(*adds, return_exceptions=True)
    assert sorted(each for each in answers if isinstance(each, int)) == list(range(1, 51))
    assert sum(isinstance(each, fp.OutOfRange) for each in answers) == 30
    record = await client.get("cell")
    assert (record.value, record.payload) == (50, b"")


async def test_a_counters_ttl_counts_from_when_it_was_created(client):
    await client.add("window", 1, ttl=100)
    await client.add("window", 1, ttl=1000)
    assert (await client.get("window")).time_left <= 100


async def test_a_refused_add_names_its_cause_and_changes_nothing(client):
    await client.put("text", b"")
    await client.add("n", 2**63 - 1)
    for key, add, error, cause in [
        ("n", fp.Add(1), fp.OutOfRange, "overflow"),
        ("new", fp.Add(-1, least=0), fp.OutOfRange, "1 below"),
        ("text", fp.Add(1), fp.NotACounter, "not a counter"),
        ("new", fp.Add(2**63), fp.InvalidRequest, "amount"),
        ("new", fp.Add(1.5), fp.InvalidRequest, "amount"),
        ("new", fp.Add(1, least=2, most=1), fp.InvalidRequest, "above its `most`"),
    ]:
        with pytest.raises(error, match=cause):
            await client.transition(fp.Step("beside", None, fp.Put(b"")), fp.Step(key, None, add))
    assert {each.key: each.value for each in await client.list()} == {"n": 2**63 - 1, "text": None}


async def test_a_read_is_of_one_revision_however_large(client):
    keys, size = [f"k{n}" for n in range(4)], 250_000

    async def write(letter):
        await client.transition(*(fp.Step(key, None, fp.Put(letter * size)) for key in keys))

    async def write_on():
        for letter in b"bcdefg":
            await write(bytes([letter]))

    await asyncio.gather(write(b"a"), client.put("large", bytes(2**20)))
    writing = asyncio.create_task(write_on())
    while not writing.done():
        first, large, absent, *rest = await client.read(keys[0], "large", "absent", *keys[1:])
        assert absent is None and len(large.payload) == 2**20
        assert {each.revision for each in rest} == {first.revision}
    assert await client.read() == []
    with pytest.raises(fp.InvalidRequest, match="at most 1024 keys"):
        await client.read(*map(str, range(1025)))


async def test_a_list_starts_after_a_key_and_stops_at_its_limit(client):
    await client.transition_many(fp.Step(f"k{n:04}", None, fp.Put(b"")) for n in range(1500))
    listed = await client.list("k", after="k0009", limit=1200)
    assert [each.key for each in listed] == [f"k{n:04}" for n in range(10, 1210)]
    assert await client.list(limit=0) == []
    with pytest.raises(fp.InvalidRequest, match="limit"):
        client.list(limit=-1)


async def test_an_exact_watch_gives_one_key(client):
    async with aclosing(client.watch("k", exact=True)) as watch:
        await watch.started()
        for key in ("k1", "k", "k/2", "k"):
            await client.put(key, b"")
        assert [(await anext(watch)).key for _ in range(2)] == ["k", "k"]


async def test_delete_all_spares_what_is_held_and_other_tenants(client, issue):
    await client.transition_many(fp.Step(f"k/{n}", None, fp.Put(b"")) for n in range(600))
    await client.transition(create("k/held"), fp.Step("l", None, fp.Put(b"")))
    async with fp.connect(issue(tenant="neighbour")) as neighbour:
        await neighbour.put("k/1", b"")
        assert await client.delete_all("k/") == 600
        assert await neighbour.get("k/1")
    assert [each.key for each in await client.list()] == ["k/held", "l"]
    with pytest.raises(fp.InvalidRequest, match="prefix"):
        await client.delete_all("")
