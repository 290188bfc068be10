"""`fencepost export` and `fencepost import`."""

import asyncio
import codecs
import io
import json
from base64 import b64encode

import pytest

import fencepost as fp
from fencepost.inspection import Inspector
from fencepost_cli.moving import exporting
from tests.support import cli

KEYRING = fp.Keyring({"k": bytes(32)}, "k")


def lines(*records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def dump(*pairs, **more):
    kvs = [
        {"key": b64encode(key).decode(), "value": b64encode(value).decode(), "lease": lease}
        for key, value, lease in pairs
    ]
    return json.dumps({"header": {"revision": 9}, "kvs": kvs, "count": len(kvs)} | more).encode()


async def take_in(data, config, *flags, status=0):
    return await cli("import", "-", *flags, stdin=data, config=config, status=status)


async def test_every_kind_of_record_comes_back(client, config):
    async with fp.connect(config, keyring=KEYRING) as sealing:
        await sealing.put("sealed", b"secret")
        rich = fp.Put(b"\xff", ttl=600, unique={"ip": "7"}, tags={"t": "é"}, due=fp.Due("q", 300))
        await client.transition(fp.Step("rich", None, rich), fp.Step("\0", None, fp.Put(b"")))
        await client.add("counter", -(2**63))
        async with client.hold("leader", "a", 60, publish=b"a"):
            exported = (await cli("export", config=config)).stdout
        before = await client.list()
        assert b"secret" not in exported
        for record in before:
            await client.delete(record.key)

        told = (await take_in(exported, config)).out
        assert "Imported 4 records" in told and "Left out 1 that belonged to a lease" in told
        after = await client.list()
        for old, new in zip(before, after, strict=True):
            for name in ("key", "payload", "value", "unique", "tags"):
                assert getattr(old, name) == getattr(new, name)
        assert 500 < after[2].time_left <= 600 and 200 < after[2].due.after <= 300
        assert (await sealing.get("sealed")).payload == b"secret"
    assert "Imported 0 records; 4 were there" in (await take_in(exported, config)).out


async def test_an_export_is_of_one_revision_while_records_move(client, config):
    await client.transition_many(fp.Step(f"k/{n:04}", None, fp.Put(b"")) for n in range(2500))

    async def move_between_ends():
        here, there = "k/!", "k/~"
        while True:
            there_put = fp.Step(there, None, fp.Put(b"token", ttl=600, due=fp.Due("q", 60)))
            await client.transition(fp.Step(here, None, fp.Remove()), there_put)
            here, there = there, here

    moving = asyncio.create_task(move_between_ends())
    for _ in range(4):
        records = list(map(json.loads, (await cli("export", "k/", config=config)).out.splitlines()))
        (token,) = [each for each in records if each["payload"]]
        assert len(records) == 2501 and token["time_left"] > 500 and token["due"]["after"] > 30
    moving.cancel()


async def test_different_content_is_overwritten_only_when_asked(client, config):
    await client.put("b", b"old")
    await client.put("c", b"not a counter")
    data = lines(
        {"key": "a", "payload": ""}, {"key": "b", "payload": "new"}, {"key": "c", "value": 5}
    )
    refusal = (await take_in(data, config, status=1)).err
    assert "'b' has other content" in refusal and "--replace" in refusal
    assert await client.get("a") is None
    async with client.hold("b", "pod", 60):
        assert "stopped at the key 'b'" in (await take_in(data, config, "--replace", status=1)).err
    await take_in(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n"), config, "--replace")
    assert [(each.payload, each.value) for each in await client.list()] == [
        (b"", None),
        (b"new", None),
        (b"", 5),
    ]


async def test_a_replacing_import_that_stops_loses_no_counter(client, config):
    await client.add("a", 41)
    await client.add("b", -(2**63))
    await client.add("c", 1)
    await client.put("d", b"old")
    wanted = [{"key": "a", "value": 7}, {"key": "b", "value": 1}]
    wanted += [{"key": key, "payload": "new"} for key in "cd"]
    async with client.hold("d", "pod", 60):
        await take_in(lines(*wanted), config, "--replace", status=1)
    assert [each.value for each in await client.list()] == [41, 1, 1, None]
    await take_in(lines(*wanted), config, "--replace")
    assert [each.value or each.payload for each in await client.list()] == [7, 1, b"new", b"new"]


async def test_the_holder_of_a_unique_value_is_named(client, config):
    await client.transition(fp.Step("holder", None, fp.Put(b"", unique={"u": "1"})))
    assert "Delete 'holder'" in (await take_in(lines(GOOD), config, status=1)).err


GOOD = {"key": "good", "payload": "", "unique": {"u": "1"}}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lines(GOOD) + b'{"key": "cut', "line 2 is not a record"),
        (lines(GOOD, {"key": "k", "paylod": ""}), "paylod"),
        (lines(GOOD, {"key": "k"}), "line 2: it needs just one of"),
        (lines(GOOD, {"key": "k" * 513, "payload": ""}), "line 2: a key"),
        (lines(GOOD, {"key": "k", "payload": "", "time_left": -1}), "line 2: a TTL"),
        (lines(GOOD, {"key": "good", "payload": ""}), "line 2 has the same key as line 1"),
        (lines(GOOD, GOOD | {"key": "k"}), "line 2 has the same unique value as line 1"),
        (b"", "the file is empty"),
        (lines(GOOD).decode().encode("utf-16"), "UTF-16"),
        (
            dump((b"good", b"", 0), (b"\xff\x1b", b"v", 0)),
            r"the key '\xff\x1b', which is not UTF-8",
        ),
        (dump((b"good", b"", 0), (b"k" * 600, b"v", 0)), "600 bytes"),
        (dump((b"good", b"", 0), count=2), "1 of etcd's 2 keys"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_bad_file_is_refused_whole_with_its_cause(client, config, data, cause):
    assert cause in (await take_in(data, config, status=1)).err
    assert await client.count() == 0


async def test_etcds_leased_keys_are_counted_and_misfits_skipped_by_name(client, config):
    data = dump((b"/a", b"\0\xff", 0), (b"\xfe", b"v", 0), (b"/lock", b"", 7587869))
    told = (await take_in(data, config, "--skip-invalid")).out
    assert "Left out 1 that belonged" in told and r"Left out the key '\xfe'" in told
    assert [(each.key, each.payload) for each in await client.list()] == [("/a", b"\0\xff")]


async def test_a_record_that_would_vanish_is_not_taken_for_a_lasting_one(client, config):
    await client.put("k", b"same", ttl=60)
    data = lines({"key": "k", "payload": "same"})
    assert "other content" in (await take_in(data, config, status=1)).err
    await take_in(data, config, "--replace")
    assert (await client.get("k")).time_left is None


async def test_an_export_has_a_ttl_that_was_refreshed_after_its_event(client, monkeypatch):
    listing = client.list

    async def after_a_write(prefix):
        put = await client.transition(fp.Step("k", fp.Acquire("o", 60), fp.Put(b"", ttl=30)))
        await client.transition(fp.Step("k", put.guard, fp.RefreshTtl(put.generation, 3600)))
        async for record in listing(prefix):
            yield record

    monkeypatch.setattr(client, "list", after_a_write)
    with await exporting.read(Inspector(client), "", lambda: None) as copy:
        copy.write_to(output := io.BytesIO())
    assert json.loads(output.getvalue())["time_left"] > 3000
