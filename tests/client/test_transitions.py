import asyncio
import copy
import dataclasses
import math
import pickle
from datetime import timedelta

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_model import limits
from tests.support import create, lease_ends


async def test_replay_after_delete_returns_the_first_outcome(client):
    request = client.prepare(create("k"))
    assert (await client.status(request)).state is fp.ReceiptState.NOT_FOUND
    outcome = await client.execute(request)
    assert await client.get("k") == fp.Record(
        "k", b"v1", 1, outcome.revision, "pod-a", outcome.revision
    )
    await client.transition(fp.Step("k", outcome.guard, fp.Delete(1), release=True))
    assert await client.execute(fp.Request.from_bytes(request.to_bytes())) == outcome
    assert await client.status(request) == fp.Receipt(fp.ReceiptState.RECORDED, outcome, False)
    assert await client.get("k") is None


async def test_a_rejection_is_replayed_even_when_it_would_now_succeed(client):
    guard = (await client.transition(create("k"))).guard
    request = client.prepare(create("free"), fp.Step("k", fp.Acquire("pod-b", 60)))
    for _ in range(2):
        with pytest.raises(fp.LeaseHeld) as held:
            await client.execute(request)
        assert (held.value.owner, held.value.fence, held.value.step) == ("pod-a", guard.fence, 1)
        assert 50 < held.value.time_left <= 60 and "pod-a" not in repr(held.value)
        await client.release(guard)
    assert await client.get("free") is None
    assert isinstance((await client.status(request)).outcome, fp.LeaseHeld)


@pytest.mark.parametrize("version", [1, 2])
async def test_the_same_id_with_another_body_is_a_conflict(client, version):
    await client.execute(request := client.prepare(create("k"), version=version))
    forged = dataclasses.replace(request, steps=(create("other"),))
    with pytest.raises(fp.RequestConflict):
        await client.execute(forged)
    assert (await client.status(forged)).state is fp.ReceiptState.REQUEST_CONFLICT


async def test_a_delayed_request_that_was_voided_never_runs(client):
    delayed, done = client.prepare(create("late")), client.prepare(create("done"))
    outcome = await client.execute(done)
    assert await client.void(delayed) == fp.Receipt(fp.ReceiptState.VOIDED, None, True)
    assert (await client.void(done)).outcome == outcome
    with pytest.raises(fp.Voided) as voided:
        await client.execute(delayed)
    assert voided.value.never_ran and await client.get("late") is None


async def test_a_repeated_old_release_leaves_a_newer_lease_alone(client):
    old = (await client.transition(create("k"))).guard
    await client.release(old)
    new = (await client.transition(fp.Step("k", fp.Acquire(old.owner, timedelta(minutes=1))))).guard
    await client.release(old)
    with pytest.raises(fp.StaleFence):
        await client.keep_alive(old, 60)
    assert (await client.keep_alive(new, 0.001)).time_left > 50
    assert (await client.lease("k")).fence == new.fence > old.fence


async def test_a_stalled_owner_is_fenced_out(client):
    stale = (await client.transition(create("k", ttl=0.2))).guard
    await lease_ends(client, "k")
    with pytest.raises(fp.StaleFence):
        await client.transition(fp.Step("k", stale, fp.Update(b"late", 1)))


async def test_each_of_many_has_its_own_result(client):
    results = await client.transition_many(
        [create("a"), create("a"), create(""), [create("b"), create("c")]]
    )
    kinds = [fp.Outcome, fp.LeaseHeld, fp.InvalidRequest, fp.Outcome]
    assert [type(result) for result in results] == kinds


async def test_the_largest_request_goes_through_and_its_outcome_stays_small(client):
    share = limits.PAYLOAD_BYTES // limits.STEPS
    steps = [create(f"{n:02}".ljust(512, "k"), bytes([n]) * share, "o" * 128) for n in range(32)]
    results = await client.transition_many(
        [steps, *(create(f"big{n}", bytes(1 << 20)) for n in range(6))]
    )
    assert all(isinstance(result, fp.Outcome) for result in results)
    assert sum([len(record.payload) async for record in client.list()]) == 7 << 20


async def test_a_cancelled_caller_can_find_out_what_became_of_its_request(client):
    sent = client.stats().reuses
    task = asyncio.create_task(client.transition(create("k")))
    while client.stats().reuses == sent:
        await asyncio.sleep(0)
    assert task.cancel()
    await asyncio.wait([task])
    (request,) = client.cancelled
    assert (await client.void(request)).outcome.guard.fence == (await client.get("k")).fence


async def test_a_request_survives_its_process_and_shows_nothing(client):
    request = client.prepare(create("secret-key", ttl=timedelta(seconds=1.5)))
    assert pickle.loads(pickle.dumps(request)) == copy.deepcopy(request) == request
    assert "secret" not in repr(request)
    assert [field.name for field in dataclasses.fields(request)] == ["id", "steps"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([create("")], "key is 1 to 512"),
        ([create("é" * 257)], "key is 1 to 512"),
        ([create("\ud800")], "wrong type"),
        ([create("k", owner="o" * 129)], "owner"),
        *(
            ([create("k", ttl=ttl)], "TTL")
            for ttl in (0, -1, math.nan, math.inf, 366 * 86400, "1", True)
        ),
        ([create("k", "text")], "wrong type"),
        ([create("k", bytes(limits.PAYLOAD_BYTES + 1))], "payload"),
        ([create("k"), create("k")], "distinct"),
        ([], "1 to 32"),
        ([create(f"k{n}") for n in range(33)], "1 to 32"),
        ([fp.Step("k", fp.Guard("other", "o", 1))], "another key"),
        ([fp.Step("k", fp.Guard("k", "o", 1), fp.Delete(-1))], "wrong type"),
        ([fp.Step("k", None)], "Acquire"),
        (["k"], "Steps"),
    ],
)
async def test_bad_arguments_name_their_cause(client, steps, cause):
    with pytest.raises(fp.InvalidRequest, match=cause):
        client.prepare(*steps)


async def test_an_argument_of_the_wrong_kind_is_named(client, config):
    for call, cause in (
        (lambda: client.transition_many(create("k")), "iterable, not a Step"),
        (lambda: client.execute_many(client.prepare(create("k"))), "iterable, not a Request"),
        (lambda: client.modify("k", b"new", owner="o"), "change is a function"),
        (lambda: client.release(fp.Guard("k", "o", None)), "wrong type"),
        (lambda: fp.connect(7), "config is a path"),
        (lambda: fp.connect(config, journal=True), "journal is a path"),
        (lambda: fp.connect(config, keyring={}), "keyring is a Keyring"),
        (lambda: fp.Keyring(None, "a"), "keys is a mapping"),
    ):
        with pytest.raises(fp.InvalidRequest, match=cause):
            await call()
    with pytest.raises(fp.PermissionDenied, match=r"--config DIR/admin\.toml"):
        await admin.connect(config).__aenter__()


async def test_sealed_payloads_are_bound_to_their_key_and_survive_a_rotation(client, config):
    old, new = {"2026": b"1" * 32}, {"2027": b"2" * 32}
    async with fp.connect(config, keyring=fp.Keyring(old, "2026")) as sealing:
        request = sealing.prepare(create("a", b"plaintext"), create("empty", b""))
        assert b"plaintext" not in request.to_bytes()
        assert await sealing.execute(request) == await sealing.execute(request)
    await client.transition(create("moved", (await client.get("a")).payload), create("bare"))
    async with fp.connect(config, keyring=fp.Keyring(old | new, "2027")) as rotated:
        assert [(await rotated.get(key)).payload for key in ("a", "empty")] == [b"plaintext", b""]
        for key in ("moved", "bare"):
            with pytest.raises(fp.BrokenSeal):
                await rotated.get(key)
    with pytest.raises(fp.BrokenSeal, match="tenant"):
        fp.Keyring(old, "2026").open("another", "a", request.steps[0].mutation.payload)


async def test_a_requests_steps_are_not_sealed_twice(client, config):
    async with fp.connect(config, keyring=fp.Keyring({"a": b"1" * 32}, "a")) as sealing:
        made = sealing.prepare(create("made", b"plain"))
        loaded = fp.Request.from_bytes(sealing.prepare(create("loaded", b"plain")).to_bytes())
        await sealing.execute(sealing.prepare(*made.steps, *loaded.steps))
        assert [record.payload async for record in sealing.list()] == [b"plain"] * 2
        with pytest.raises(fp.BrokenSeal, match="another key"):
            sealing.prepare(dataclasses.replace(made.steps[0], key="moved"))

        looks_sealed = (await client.get("made")).payload
        await sealing.transition(create("nested", looks_sealed))
        assert (await sealing.get("nested")).payload == looks_sealed
