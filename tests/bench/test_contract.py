"""The model allows what children, transfers and revisions promise, and nothing else."""

import math

import pytest

import fencepost as fp
from fencepost.steps import generation_seen_at
from fencepost_bench.checking.contract import Action, Contract
from fencepost_bench.checking.linearizability import Operation, Verdict, check

POD, CHILD = fp.Guard("pod", "a", 1), fp.Guard("k", "a", 2)
RECORD = fp.Record("k", b"v", 1, 2, "a", 2, ephemeral=True)


def did(step, revision, guard, generation=0):
    return Action("transition", (step,), fp.Outcome(revision, (fp.StepOutcome(guard, generation),)))


def refused(step, rejection):
    return Action("transition", (step,), rejection)


def got(record):
    return Action("get", (fp.Step("k", None),), record)


def listed(*guards):
    leases = [fp.Lease(g.owner, g.fence, 1, g.key, "pod" if g.key == "k" else None) for g in guards]
    return Action("leases", (fp.Step("pod", None), fp.Step("k", None)), leases)


def is_linearizable(operations):
    model = Contract(["pod", "k", "other"])
    return check(operations, model.initial, model.step, 10) is Verdict.LINEARIZABLE


def in_turn(*actions):
    return [Operation(action, at, at + 0.5) for at, action in enumerate(actions)]


START = (
    did(fp.Step("pod", fp.Acquire("a", 60.0)), 1, POD),
    did(fp.Step("k", fp.AcquireUnder(POD), fp.Put(b"v", ephemeral=True)), 2, CHILD, 1),
)
NEW_POD, NEW_CHILD = fp.Guard("pod", "b", 3), fp.Guard("k", "b", 3)
TRANSFER = did(fp.Step("pod", fp.Transfer(POD, "b", 60.0)), 3, NEW_POD)
RELEASE = Action("release", (fp.Step("pod", POD, release=True),), None)
NESTED = fp.Step("other", fp.AcquireUnder(CHILD))
UNLEASED = fp.Step("k", None, fp.Put(b"w"))
PUT_UNLEASED = did(UNLEASED, 4, fp.Guard("k", "", 4), 1)


def removed(if_revision):
    return did(fp.Step("k", CHILD, fp.Remove(if_revision)), 3, CHILD)


@pytest.mark.parametrize(
    ("before", "sound", "broken"),
    [
        ([], got(RECORD), got(None)),
        ([], listed(POD, CHILD), listed(POD)),
        ([], refused(NESTED, fp.NestedLease), did(NESTED, 3, fp.Guard("other", "a", 3))),
        ([], refused(UNLEASED, fp.LeaseHeld), PUT_UNLEASED),
        ([], removed(if_revision=2), removed(if_revision=1)),
        ([RELEASE], got(None), got(RECORD)),
        ([RELEASE], listed(), listed(CHILD)),
        ([RELEASE], PUT_UNLEASED, refused(UNLEASED, fp.LeaseHeld)),
        ([TRANSFER], got(RECORD), got(None)),
        ([TRANSFER], listed(NEW_POD, NEW_CHILD), listed(NEW_POD, fp.Guard("k", "b", 2))),
        (
            [TRANSFER],
            did(fp.Step("k", NEW_CHILD), 4, NEW_CHILD, 1),
            did(fp.Step("k", CHILD), 4, CHILD, 1),
        ),
    ],
)
def test_the_model_tells_a_sound_answer_from_a_broken_one(before, sound, broken):
    assert is_linearizable(in_turn(*START, *before, sound))
    assert not is_linearizable(in_turn(*START, *before, broken))


def test_a_write_with_an_unknown_outcome_has_one_revision():
    doubt = Operation(Action("transition", (UNLEASED,), None), 0, math.inf)
    at_7, at_8 = (got(fp.Record("k", b"w", 1, n, "", n)) for n in (7, 8))
    assert is_linearizable([doubt, *in_turn(at_7, at_7)])
    assert not is_linearizable([doubt, *in_turn(at_7, at_8)])


def test_a_generation_that_passes_on_a_later_record_is_noticed():
    def update(seen_at):
        return fp.Step("k", CHILD, fp.Update(b"w", generation_seen_at(1, seen_at)))

    assert is_linearizable(in_turn(*START, did(update(seen_at=2), 3, CHILD, 2)))
    assert is_linearizable(in_turn(*START, refused(update(seen_at=1), fp.GenerationMismatch)))
    assert not is_linearizable(in_turn(*START, did(update(seen_at=1), 3, CHILD, 2)))
