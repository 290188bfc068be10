"""Proof that the simulator notices when a guard against a second owner is taken out."""

import pytest

from fencepost._leases.renewer import Renewer
from fencepost._transport.pool import Pool
from fencepost_model import facts, keepers, kinds, leases
from fencepost_service.core.clocks import Clocks
from fencepost_service.core.founding import Founding
from fencepost_service.core.handshake import Handshakes
from tests.model.test_against_reference import without_seen_revisions
from tests.simulator.empty import Joining
from tests.simulator.run import RESTORES
from tests.simulator.test_simulator import assert_fails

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
        (keepers, "_parent", lambda *_: None, 0, TAKEN),
        (leases, "is_held_by", leases.is_named_by, 0, "a stale guard was accepted"),
        (kinds, "form_of", without_seen_revisions, 0, "a generation matched a later record"),
        (facts, "check_quota", lambda *_: None, 0, "facts passed their quota"),
    ],
    ids=["no name", "no note", "transfer", "parent", "broken guard", "generation", "fact quota"],
)
def test_without_a_rule_of_format_3_a_seed_fails(monkeypatch, owner, name, broken, seed, sign):
    monkeypatch.setattr(owner, name, broken)
    assert_fails(seed, sign, range(600))


@pytest.mark.parametrize(
    ("owner", "name", "broken", "seed", "sign"),
    [
        (Founding, "_check_old_voters", nothing, 7, SPLIT),
        (Handshakes, "_note_lineage", lambda *_: False, 7, SPLIT),
        (Pool, "_leave_older_lineages", lambda *_: None, 7, SPLIT),
        (Clocks, "compare", lambda *_: None, 7, "never served|a fence went back"),
        (Joining, "sleep", nothing, 7, "never served|a fence went back"),
        (leases, "longest_promise_us", lambda *_: 0, 7, "two clusters granted"),
    ],
    ids=["old voters", "superseded", "client", "clocks", "wait for clocks", "grace"],
)
def test_without_a_guard_of_restores_a_seed_fails(monkeypatch, owner, name, broken, seed, sign):
    monkeypatch.setattr(owner, name, broken)
    assert_fails(seed, sign, range(RESTORES, 2000, 10))
