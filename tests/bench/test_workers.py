"""The fault run's checks of counters, values, jobs and shards notice when a promise is broken."""

from dataclasses import replace

import pytest

import fencepost as fp
from fencepost_bench.checking.members import Spell, check_one_at_a_time
from fencepost_bench.checking.workers import DONE, SESSIONS, SET, TIMERS, Ledger, check_unique
from fencepost_testing.harness.expectations import CheckFailed


def put(revision, key, payload=b"", **fields):
    record = fp.Record(key, payload, 1, revision, "", revision, False, **fields)
    return fp.Event(fp.EventKind.PUT, key, record, revision, True)


def delete(revision, key):
    return fp.Event(fp.EventKind.DELETE, key, None, revision, True)


EVENTS = [
    *(put(1, TIMERS, b"first"), put(1, SET, value=1)),
    *(put(2, TIMERS, b"reset"), put(2, SET, value=2)),
    *(delete(3, TIMERS), put(3, DONE, value=1)),
]
LEDGER = Ledger({b"reset": 5}, {b"first", b"reset"}, [(b"reset", 5)], {3: b"reset"})


@pytest.mark.parametrize(
    ("changes", "events", "promise"),
    [
        ({}, [*EVENTS, put(4, SET, value=3)], "sum of its adds"),
        ({"acknowledged": {b"lost"}}, EVENTS, "every acknowledged add"),
        ({}, [*EVENTS, put(4, DONE, value=2)], "exactly once"),
        ({}, EVENTS[:4], "in the end"),
        ({"takes": [(b"reset", 4.9)]}, EVENTS, "early"),
        ({"done": {3: b"first"}}, EVENTS, "a reset beats"),
    ],
)
def test_a_broken_promise_is_noticed(changes, events, promise):
    assert LEDGER.check(EVENTS)["jobs_done"] == 1
    with pytest.raises(CheckFailed, match=promise):
        replace(LEDGER, **changes).check(events)


def test_a_value_that_two_records_have_is_noticed():
    first, second = (put(n, f"{SESSIONS}{n}", unique={"ip": "0"}) for n in (1, 3))
    assert check_unique([first, delete(2, first.key), second]) == 2
    with pytest.raises(CheckFailed, match="one record has each value"):
        check_unique([first, second])


def test_two_members_on_one_shard_are_noticed():
    spells = [Spell(0, 1, 2), Spell(1, 1, 5), Spell(0, 2, 4)]
    check_one_at_a_time(spells)
    with pytest.raises(CheckFailed, match="one member counts on a shard"):
        check_one_at_a_time([*spells, Spell(0, 3, 3)])
