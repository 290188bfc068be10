"""Proof that the simulator notices when a guard against a second owner is taken out."""

from contextlib import suppress

import pytest

import fencepost as fp
from fencepost._leases.renewer import Renewer
from fencepost._transport.pool import Pool
from fencepost_model import facts, keepers, kinds, leases
from fencepost_model.identity import Role
from fencepost_proto.admin_pb2 import Quota
from fencepost_proto.lanes_pb2 import SET_QUOTA
from fencepost_service.core.clocks import Clocks
from fencepost_service.core.founding import Founding
from fencepost_service.core.handshake import Handshakes
from tests.model.test_against_reference import without_seen_revisions
from tests.simulator.empty import Joining
from tests.simulator.run import RESTORES, founded
from tests.simulator.seeds import assert_fails
from tests.simulator.test_simulator import Asker, play

TAKEN = "before `lost`|a kept lease was taken|two holders at once"
SPLIT = "two clusters granted|a fence went back"


async def nothing(*_):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "broken", "seed", "sign"),
    [
        (Renewer, "keeper", 0, 0, TAKEN),
        (keepers, "note", lambda *_: None, 0, TAKEN),
        (keepers, "has_others", lambda *_: False, 0, TAKEN),
        (keepers, "_parent", lambda *_: None, 38, TAKEN),
        (leases, "is_held_by", leases.is_named_by, 0, "a stale guard was accepted"),
        (kinds, "form_of", without_seen_revisions, 15, "a generation matched a later record"),
    ],
    ids=["no name", "no note", "transfer", "parent", "broken guard", "generation"],
)
def test_without_a_rule_of_format_3_a_seed_fails(monkeypatch, owner, name, broken, seed, sign):
    monkeypatch.setattr(owner, name, broken)
    assert_fails(seed, sign, range(600))


def obligations_are_declared_on_a_small_quota():
    async def script(program):
        await program.client.bind("op", b"plan")
        quota = Quota(tenant="x", limit_bytes=250)
        Asker(Role.ADMIN).ask(world.leader(), SET_QUOTA, quota)
        for key in "abc":
            effect = fp.Obligation("op", "push", key.encode() * 32)
            with suppress(fp.QuotaExceeded):
                await program.client.transition(fp.Step(key, fp.Acquire("pod", 9), oblige=effect))

    with founded(seed=1, voters=3) as world:
        play(world, script, seconds=2)
        assert world.oracle.state.head.fact_quotas


def test_obligations_that_count_against_no_quota_are_noticed(monkeypatch):
    obligations_are_declared_on_a_small_quota()
    monkeypatch.setattr(facts, "check_quota", lambda *_: None)
    with pytest.raises(AssertionError, match="facts passed their quota"):
        obligations_are_declared_on_a_small_quota()


@pytest.mark.parametrize(
    ("owner", "name", "broken", "seed", "sign"),
    [
        (Founding, "_check_replaced", nothing, 37, SPLIT),
        (Handshakes, "_note_lineage", lambda *_: False, 37, SPLIT),
        (Pool, "_leave_older_lineages", lambda *_: None, 7, SPLIT),
        (Clocks, "compare", lambda *_: None, 127, "a lineage went back"),
        (Joining, "sleep", nothing, 7, "a lineage went back"),
        (leases, "longest_promise_us", lambda *_: 0, 77, "two clusters granted"),
    ],
    ids=["old voters", "superseded", "client", "clocks", "wait for clocks", "grace"],
)
def test_without_a_guard_of_restores_a_seed_fails(monkeypatch, owner, name, broken, seed, sign):
    monkeypatch.setattr(owner, name, broken)
    assert_fails(seed, sign, range(RESTORES, 2000, 10))
