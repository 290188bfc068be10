"""A generation that was read never matches a record that was created later."""

import copy
import json
import pickle

import pytest

import fencepost as fp


async def from_a_record(client):
    await client.put("k", b"first")
    return (await client.get("k")).generation


async def from_an_outcome(client):
    return (await client.put("k", b"first")).generation


async def from_an_event(client):
    written = await client.put("k", b"first")
    return (await anext(client.watch("k", written.revision - 1))).record.generation


async def from_a_copy(client):
    return copy.deepcopy(pickle.loads(pickle.dumps(await from_a_record(client))))


@pytest.mark.parametrize("learn", [from_a_record, from_an_outcome, from_an_event, from_a_copy])
async def test_a_stale_generation_does_not_pass_on_a_new_record(client, learn):
    generation = await learn(client)
    await client.transition(fp.Step("k", None, fp.RefreshTtl(generation, 60)))
    await client.delete("k")
    assert (await client.put("k", b"second")).generation == generation == 1
    for mutation in (
        fp.Update(b"x", generation),
        fp.Delete(generation),
        fp.RefreshTtl(generation, 1),
    ):
        saved = client.prepare(fp.Step("k", None, mutation)).to_bytes()
        with pytest.raises(fp.GenerationMismatch, match="created again"):
            await client.transition(*fp.Request.from_bytes(saved).steps)
    assert (await client.get("k")).payload == b"second"


async def test_a_generation_is_still_a_number_and_a_plain_one_is_only_that(client):
    generation = await from_a_record(client)
    assert json.dumps(generation) == f"{generation}" == repr(generation) == "1"
    await client.delete("k")
    await client.put("k", b"second")
    assert (await client.transition(fp.Step("k", None, fp.Update(b"", 1)))).generation == 2


async def test_v1_takes_a_generation_that_was_read(client):
    step = fp.Step("k", fp.Acquire("a", 9), fp.Update(b"", await from_a_record(client)))
    assert (await client.execute(client.prepare(step, version=1))).generation == 2
