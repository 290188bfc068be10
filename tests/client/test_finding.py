"""Unique values, pools and tags."""

import asyncio

import pytest

import fencepost as fp
from fencepost_model import formats, pools
from tests.model.rules import Rules
from tests.support import until


def put(key, **options):
    return fp.Step(key, None, fp.Put(b"", **options))


async def pick(client, key, size):
    return (await client.transition(put(key, unique={"ip": fp.Pick(size)}))).unique["ip"]


async def test_one_record_has_a_unique_value_and_a_transition_may_swap_two(client, issue):
    await client.transition(put("a", unique={"imsi": "1"}), put("b", unique={"imsi": "2"}))
    with pytest.raises(fp.NotUnique) as taken:
        await client.transition(put("c", unique={"imsi": "1"}))
    assert taken.value.key == "a" and await client.get("c") is None
    await client.transition(put("a", unique={"imsi": "2"}), put("b", unique={"imsi": "1"}))
    found = await client.find("imsi", "1")
    await client.transition(fp.Step("b", None, fp.Update(b"new", found.generation)))
    assert (await client.find("imsi", "1")).unique == found.unique == {"imsi": "1"}
    async with fp.connect(issue(tenant="neighbour")) as neighbour:
        assert await neighbour.find("imsi", "1") is None
        await neighbour.transition(put("c", unique={"imsi": "1"}))


async def test_values_and_tags_end_with_their_record_however_it_ends(client):
    def record(name, **options):
        return fp.Put(b"", unique={"u": name}, tags={"t": "x"}, **options)

    async def none_are_found():
        return not await client.list()

    async with client.hold("pod", "a", ttl=30) as pod:
        await client.transition(
            fp.Step("child", fp.Under(pod.guard), record("child", ephemeral=True)),
            fp.Step("brief", None, record("brief", ttl=0.1)),
            fp.Step("gone", None, record("gone")),
        )
    await client.delete("gone")
    await until(none_are_found)
    assert await client.count(tag=("t", "x")) == 0
    for name in ("child", "brief", "gone"):
        assert await client.find("u", name) is None
        await client.transition(put(f"next/{name}", unique={"u": name}))


async def test_a_pool_gives_each_number_once_and_freed_ones_last(client):
    await client.transition(put("by-hand", unique={"ip": "3"}))
    picked = await asyncio.gather(*(pick(client, f"k{n}", 40) for n in range(38)))
    assert len({*picked, "3"}) == 39 and await pick(client, "k7", 40) == picked[7]
    for key in ("k9", "k2"):
        await client.delete(key)
    assert [await pick(client, f"late{n}", 40) for n in range(3)] == ["39", picked[9], picked[2]]
    with pytest.raises(fp.PoolEmpty, match="40 numbers"):
        await pick(client, "one-too-many", 40)


async def test_a_tag_lists_and_counts_its_records(client):
    await client.transition_many(put(f"k{n:04}", tags={"cell": f"{n % 2}"}) for n in range(2400))
    await client.transition(put("k0001", tags={"cell": "10"}))
    assert await client.count(tag=("cell", "1")) == 1199
    listed = await client.list("k00", tag=("cell", "1"), after="k0003", limit=2)
    assert [(each.key, each.tags) for each in listed] == [
        ("k0005", {"cell": "1"}),
        ("k0007", {"cell": "1"}),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tags": {str(n): "" for n in range(9)}}, "at most 8 tags"),
        ({"unique": {"ip": fp.Pick(0)}}, "pool's size"),
        ({"unique": {"ip": fp.Pick(-1)}}, "pool's size"),
        ({"unique": {"ip": "x" * 257}}, "256 bytes"),
        ({"unique": {"ip": 7}}, "text"),
        ({"unique": {"": "x"}}, "name"),
        ({"tags": {"a\0b": "x"}}, "name"),
        ({"tags": {"ip": fp.Pick(1)}}, "Pick"),
        ({"tags": ["cell"]}, "tags"),
        ({"due": fp.Due("")}, "queue"),
        ({"due": fp.Due("q", -1)}, "after"),
        ({"due": "q"}, "Due"),
    ],
    ids=str,
)
async def test_bad_input_is_named(client, options, cause):
    with pytest.raises(fp.InvalidRequest, match=cause):
        await client.transition(put("k", **options))


def test_a_pool_remembers_only_so_many_freed_numbers_and_still_gives_them_all(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(pools, "LONGEST_LINE", 3)
    rules, keys = Rules(tmp_path, formats.FORMAT), list("abcdefgh")
    for _ in range(2):
        outcome = rules.run(*(put(key, unique={"ip": fp.Pick(8)}) for key in keys))
        assert len({result.picked[0].value for result in outcome.results}) == 8
        rules.run(*(fp.Step(key, None, fp.Remove()) for key in keys))
        assert len(list(rules.state.pool_lines.scan("", ""))) == 2 * 3
