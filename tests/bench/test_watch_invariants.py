"""Each check of a fault run's watches passes sound events, and notices broken ones."""

import pytest

import fencepost as fp
from fencepost_bench.checking import watch_invariants
from fencepost_bench.checking.contract import Action
from fencepost_bench.checking.linearizability import Operation
from fencepost_bench.checking.watch_invariants import Start
from fencepost_testing.harness.expectations import CheckFailed


def put(key, revision, payload=b"v", is_last=True):
    record = fp.Record(key, payload, 1, revision, "", revision)
    return fp.Event(fp.EventKind.PUT, key, record, revision, is_last)


def acknowledged(key, mutation, revision):
    outcome = fp.Outcome(revision, (fp.StepOutcome(fp.Guard(key, "", revision), 1),))
    return Operation(Action("transition", (fp.Step(key, None, mutation),), outcome), 0, 1)


GRANT = fp.Event(fp.EventKind.LEASE_GRANTED, "a/1", None, 1, False, "owner", 1)
DELETE = fp.Event(fp.EventKind.DELETE, "a/1", None, 3, True)
WHOLE = [GRANT, put("a/1", 1, is_last=False), put("b/1", 1), put("a/2", 2), DELETE, put("a/3", 4)]
SHARE = [put("a/1", 1), put("a/2", 2), DELETE]
"""Of a watch of `a/` without leases, through revision 3."""


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([SHARE[0], SHARE[2]], id="a gap"),
        pytest.param(SHARE[:2], id="a gap at the end"),
        pytest.param([SHARE[0], *SHARE], id="a repeat"),
        pytest.param([GRANT, *SHARE], id="a grant that was not asked for"),
        pytest.param([SHARE[0], put("a/2", 2, b"other"), DELETE], id="another payload"),
    ],
)
def test_a_watch_that_differs_from_another_is_noticed(events):
    watch_invariants.check_agreement(SHARE, WHOLE, "a/", leases=False, through=3)
    with pytest.raises(CheckFailed, match="watches agree"):
        watch_invariants.check_agreement(events, WHOLE, "a/", leases=False, through=3)


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([put("a", 1), put("a", 1)], id="a repeat"),
        pytest.param([put("a", 2), put("a", 1)], id="a step back"),
        pytest.param([put("a", 1, is_last=False), put("a", 2)], id="a torn revision"),
    ],
)
def test_events_out_of_order_are_noticed(events):
    watch_invariants.check_revisions_rise(WHOLE)
    with pytest.raises(CheckFailed, match="revisions rise"):
        watch_invariants.check_revisions_rise(events)


@pytest.mark.parametrize(
    ("events", "times"),
    [([DELETE], 0), ([put("a/2", 2)], 0), ([put("a/2", 2), *WHOLE], 2)],
)
def test_a_write_that_every_watch_misses_or_repeats_is_noticed(events, times):
    calls = [acknowledged("a/2", fp.Put(b"v"), 2), acknowledged("a/1", fp.Delete(1), 3)]
    watch_invariants.check_writes_are_seen(calls, WHOLE)
    with pytest.raises(CheckFailed, match=f"a write has one event, .* has {times}"):
        watch_invariants.check_writes_are_seen(calls, events)


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        ({"started_after": 4}, "no earlier"),
        ({"started_after": 7}, "the next write first"),
        ({"first_event": 5}, "the next write first"),
        ({"first_event": None}, "the next write first"),
    ],
)
def test_a_watch_that_starts_too_early_or_too_late_is_noticed(change, promise):
    sound = Start(write_before=5, started_after=5, write_after=7, first_event=7)
    watch_invariants.check_starts([sound])
    with pytest.raises(CheckFailed, match=promise):
        watch_invariants.check_starts([sound._replace(**change)])
