"""Each check passes a sound history, and notices one in which its rule is broken."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import fencepost as fp
from fencepost_bench.checking import invariants
from fencepost_bench.checking.contract import Action
from fencepost_bench.checking.invariants import Seen, View, Wait
from fencepost_bench.checking.linearizability import Operation
from fencepost_bench.runs.locks import LineOfWaiters
from fencepost_testing.harness.expectations import CheckFailed


def granted(key, owner, revision):
    event = fp.Event(fp.EventKind.LEASE_GRANTED, key, None, revision, True, owner, revision)
    return Seen(event, at=revision)


def ended(key, revision):
    return Seen(fp.Event(fp.EventKind.LEASE_ENDED, key, None, revision, True), at=revision)


def put(key, revision, payload=b"v"):
    record = fp.Record(key, payload, 1, revision, "", revision)
    return Seen(fp.Event(fp.EventKind.PUT, key, record, revision, True), at=revision)


def expired(key, revision):
    return Seen(fp.Event(fp.EventKind.EXPIRE, key, None, revision, True), at=revision)


def accepted(*guards):
    """A transition under each (owner, fence), in this order."""
    calls = []
    for revision, (owner, fence) in enumerate(guards, 100):
        guard = fp.Guard("k", owner, fence)
        outcome = fp.Outcome(revision, (fp.StepOutcome(guard, 0),))
        calls.append(Operation(Action("transition", (fp.Step("k", guard),), outcome), 0, 1))
    return calls


def read(found, at):
    return Operation(Action("get", (fp.Step("k", None),), found), at, at + 0.1)


def test_a_grant_of_a_held_key_is_noticed():
    invariants.check_one_guard([], [granted("k", "a", 1), ended("k", 2), granted("k", "b", 2)])
    with pytest.raises(CheckFailed, match="free when it is granted"):
        invariants.check_one_guard([], [granted("k", "a", 1), granted("k", "b", 2)])


def test_an_old_guard_that_still_works_is_noticed():
    invariants.check_one_guard(accepted(("a", 1), ("a", 1), ("b", 2)), [])
    with pytest.raises(CheckFailed, match="one valid guard"):
        invariants.check_one_guard(accepted(("a", 1), ("b", 2), ("a", 1)), [])


@pytest.mark.parametrize("fence", [1, 2])
def test_a_fence_that_does_not_rise_is_noticed(fence):
    invariants.check_fences_rise(accepted(("a", 2), ("a", 2), ("b", 3)), [granted("k", "a", 2)])
    with pytest.raises(CheckFailed, match="is above"):
        invariants.check_fences_rise(accepted(("a", 2), ("b", fence)), [])
    with pytest.raises(CheckFailed, match="fences rise"):
        invariants.check_fences_rise([], [granted("k", "a", 2), granted("k", "b", fence)])


CHILD = fp.Lease("a", 2, 1.0, "k", parent="pod")
EPHEMERAL = fp.Record("k", b"v", 1, 2, "a", 2, ephemeral=True)
POD_ENDS = [granted("pod", "a", 1), granted("k", "a", 2), ended("pod", 5)]


@pytest.mark.parametrize("found", [CHILD, [CHILD], EPHEMERAL])
def test_a_read_after_the_parents_end_is_noticed(found):
    assert invariants.check_nothing_outlives_its_parent([read(found, 4)], POD_ENDS) == 1
    with pytest.raises(CheckFailed, match="after its lease's end"):
        invariants.check_nothing_outlives_its_parent([read(found, 6)], POD_ENDS)


def test_an_ephemeral_record_may_outlive_a_transfer_but_not_the_new_owner():
    step = fp.Step("pod", fp.Transfer(fp.Guard("pod", "a", 1), "b", 1))
    transfer = Operation(Action("transition", (step,), None), 4)
    log = [*POD_ENDS, granted("pod", "b", 5), ended("pod", 8)]
    invariants.check_nothing_outlives_its_parent([transfer, read(EPHEMERAL, 6)], log)
    with pytest.raises(CheckFailed, match="after its lease's end"):
        invariants.check_nothing_outlives_its_parent([transfer, read(EPHEMERAL, 9)], log)


def test_a_mirror_that_is_torn_stale_or_goes_back_is_noticed():
    log = [put("a", 1), put("b", 1), ended("pod", 2), expired("a", 3)]
    a, b = (seen.event.record for seen in log[:2])
    both, after = View.of(2, {"a": a, "b": b}), View.of(3, {"b": b})
    invariants.check_mirror("", [View.of(0, {}), both, after], log)
    for wrong in (View.of(1, {"a": a}), both._replace(revision=3)):
        with pytest.raises(CheckFailed, match="as it was"):
            invariants.check_mirror("", [wrong], log)
    with pytest.raises(CheckFailed, match="never goes back"):
        invariants.check_mirror("", [after, both], log)


@pytest.mark.parametrize("slots", [1, 2])
def test_a_waiter_that_is_passed_is_noticed_unless_it_was_cut_off(slots):
    first, others = Wait(0, 9, fence=9), [Wait(n, n + 1, fence=n) for n in range(1, slots + 1)]
    assert invariants.check_order([first, *others[1:]], slots, []) == slots
    assert invariants.check_order([first, *others], slots, [(7, 8)]) == slots
    with pytest.raises(CheckFailed, match="served in order"):
        invariants.check_order([first, *others], slots, [(10, 11)])


@pytest.mark.parametrize("last", [put("c", 3, b""), put("b", 3, b"vv")])
def test_a_quota_that_is_passed_is_noticed(last):
    full = [put("a", 1), put("b", 2)]
    invariants.check_quota([*full, expired("a", 3), last], most_keys=2, most_bytes=2)
    with pytest.raises(CheckFailed, match="a quota holds"):
        invariants.check_quota([*full, last], most_keys=2, most_bytes=2)


def test_a_line_notices_two_holders_a_low_fence_and_a_grant_out_of_order():
    line = LineOfWaiters(lock=None)
    line.enter(arrival=2, fence=5)
    with pytest.raises(CheckFailed, match="one holder"):
        line.enter(arrival=3, fence=6)
    line.leave()
    with pytest.raises(CheckFailed, match="higher fence"):
        line.enter(arrival=3, fence=5)
    assert line.out_of_order == 0
    line.enter(arrival=1, fence=6)
    assert line.out_of_order == 1


def test_a_key_that_a_rival_has_before_its_keeper_has_heard_is_noticed():
    invariants.check_keepers_hear_first([invariants.Takeover(7, was_lost=True)])
    with pytest.raises(CheckFailed, match="a keeper sets `lost` before"):
        invariants.check_keepers_hear_first([invariants.Takeover(7, was_lost=False)])


def test_history_that_has_passed_its_limit_is_noticed():
    invariants.check_history_fits(SimpleNamespace(bound_entries=10, history_bytes=1300))
    with pytest.raises(CheckFailed, match="within its limit"):
        invariants.check_history_fits(SimpleNamespace(bound_entries=11, history_bytes=1300))


@pytest.mark.parametrize(
    "fault", [{"owner": "b"}, {"fence": 2}, {"caller": "a"}, {"reason": fp.EndReason.PARENT_ENDED}]
)
def test_an_end_that_does_not_fit_its_grant_is_noticed(fault):
    end = replace(ended("k", 2).event, owner="a", fence=1, reason=fp.EndReason.EXPIRED)
    invariants.check_ends([granted("k", "a", 1), Seen(end, 2)])
    with pytest.raises(CheckFailed, match="an end fits its grant"):
        invariants.check_ends([granted("k", "a", 1), Seen(replace(end, **fault), 2)])
