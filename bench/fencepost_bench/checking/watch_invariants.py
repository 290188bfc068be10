"""What watches promise, checked against each other and against the acknowledged writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import NamedTuple

import fencepost as fp
from fencepost.steps import Write
from fencepost_bench.checking.invariants import Calls
from fencepost_testing.harness.expectations import CheckFailed, expect


class Start(NamedTuple):
    """The revisions around a watch without `after`, which was started between two writes."""

    write_before: int
    started_after: int
    write_after: int
    first_event: int | None
    """None if it gave no event."""


def check_revisions_rise(events: Sequence[fp.Event]) -> None:
    """A revision's events come together, and only the last of them says that it is."""
    for event, following in pairwise(events):
        if event.last_in_revision:
            is_in_order = following.revision > event.revision
        else:
            is_in_order = following.revision == event.revision
        if not is_in_order:
            raise CheckFailed(f"expected that revisions rise, but {following} follows {event}")


def check_agreement(
    events: Sequence[fp.Event], whole: Sequence[fp.Event], prefix: str, leases: bool, through: int
) -> None:
    """Up to a revision, a watch gives just its share of what a watch of everything gives."""
    share = [
        event
        for event in whole
        if event.key.startswith(prefix) and (leases or event.kind is not fp.EventKind.LEASE_GRANTED)
    ]
    for given, due in zip_longest(_comparable(events, through), _comparable(share, through)):
        if given != due:
            raise CheckFailed(
                f"expected that watches agree, but one of {prefix!r} gave {given}"
                f" where another gave {due}"
            )


def check_writes_are_seen(calls: Calls, whole: Sequence[fp.Event]) -> None:
    """Each acknowledged write or delete has one event, at its outcome's revision."""
    seen = Counter(
        (event.revision, event.key, event.record.payload if event.record else None)
        for event in whole
        if event.kind in (fp.EventKind.PUT, fp.EventKind.DELETE)
    )
    for action in (call.action for call in calls):
        if not isinstance(outcome := action.result, fp.Outcome):
            continue
        for step in action.steps:
            if isinstance(step.mutation, Write):
                times = seen[outcome.revision, step.key, step.mutation.payload]
            elif isinstance(step.mutation, fp.Delete):
                times = seen[outcome.revision, step.key, None]
            else:
                continue  # a Remove may have found nothing to remove
            expect(times == 1, f"a write has one event, but {step} has {times}")


def check_starts(starts: Sequence[Start]) -> None:
    for start in starts:
        expect(
            start.started_after >= start.write_before,
            f"a watch starts no earlier than an acknowledged write, unlike in {start}",
        )
        expect(
            start.started_after < start.write_after == start.first_event,
            f"a watch that has started gives the next write first, unlike in {start}",
        )


def _comparable(events: Sequence[fp.Event], through: int) -> list[fp.Event]:
    """Which event is the last of its revision depends on what the watch leaves out."""
    return [replace(each, last_in_revision=False) for each in events if each.revision <= through]
