"""Promises that span more than one call, checked against what a fault run saw."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import fencepost as fp
from fencepost_bench.checking.contract import READS, Action
from fencepost_bench.checking.linearizability import Operation
from fencepost_testing.harness.expectations import expect

Calls = Sequence[Operation[Action]]
Span = tuple[float, float]


class Seen(NamedTuple):
    """An event, and when a watch gave it."""

    event: fp.Event
    at: float


class View(NamedTuple):
    """What a mirror showed at one moment."""

    revision: int
    digest: int

    @classmethod
    def of(cls, revision: int, records: Mapping[str, fp.Record]) -> "View":
        return cls(revision, hash(frozenset(records.items())))


class Wait(NamedTuple):
    """A call of `hold` or `hold_slot` that was granted."""

    called: float
    granted: float
    fence: int


class Takeover(NamedTuple):
    """A rival was granted a key whose lease it had released or transferred."""

    fence: int
    """Of the lease that the rival ended."""
    was_lost: bool
    """Whether that lease's keeper had set `lost` by then."""


def check_keepers_hear_first(takeovers: Sequence[Takeover]) -> None:
    for each in takeovers:
        expect(each.was_lost, f"a keeper sets `lost` before another has its key, unlike in {each}")


def check_one_guard(calls: Calls, log: Sequence[Seen]) -> None:
    """A key is granted only when free, and a guard never works again once another has."""
    held: set[str] = set()
    for event, _ in log:
        if event.kind is fp.EventKind.LEASE_GRANTED:
            expect(event.key not in held, f"a key is free when it is granted, unlike in {event}")
            held.add(event.key)
        elif event.kind is fp.EventKind.LEASE_ENDED:
            held.discard(event.key)
    current: dict[str, fp.Guard] = {}
    replaced: set[fp.Guard] = set()
    for guard in _accepted_guards(calls):
        expect(guard not in replaced, f"a key has one valid guard, but {guard} works again")
        if current.setdefault(guard.key, guard) != guard:
            replaced.add(current[guard.key])
            current[guard.key] = guard


def check_ends(log: Sequence[Seen]) -> None:
    """A lease's end names the guard that was granted, a reason that fits, and who caused it."""
    grants: dict[str, fp.Event] = {}
    for event, _ in log:
        if event.kind is fp.EventKind.LEASE_GRANTED:
            grants[event.key] = event
        elif event.kind is fp.EventKind.LEASE_ENDED and (grant := grants.pop(event.key, None)):
            lapse = fp.EndReason.PARENT_ENDED if grant.parent else fp.EndReason.EXPIRED
            acts = fp.EndReason.RELEASED, fp.EndReason.TRANSFERRED, fp.EndReason.BROKEN
            has_moved = grant.parent and (event.fence or 0) > (grant.fence or 0)
            is_named = has_moved or (event.owner, event.fence) == (grant.owner, grant.fence)
            fits = event.reason in acts if event.caller else event.reason is lapse
            expect(is_named and fits, f"an end fits its grant, unlike {event} after {grant}")


def check_fences_rise(calls: Calls, log: Sequence[Seen]) -> None:
    """In grants, and in the guards that work, which a parent's transfer changes with no grant."""
    granted: defaultdict[str, int] = defaultdict(int)
    for event, _ in log:
        if event.kind is fp.EventKind.LEASE_GRANTED and event.fence is not None:
            expect(event.fence > granted[event.key], f"a key's fences rise, unlike in {event}")
            granted[event.key] = event.fence
    last: dict[str, fp.Guard] = {}
    for guard in _accepted_guards(calls):
        before = last.get(guard.key, guard)
        expect(guard == before or guard.fence > before.fence, f"{guard} is above {before}")
        last[guard.key] = guard


def check_nothing_outlives_its_parent(calls: Calls, log: Sequence[Seen]) -> int:
    """Returns how many children and ephemeral records were read."""
    ended_at = _ends_of_owners(log)
    heirs = defaultdict(list)
    for step in (step for call in calls for step in call.action.steps):
        if isinstance(step.lease, fp.Transfer) and step.lease.to in ended_at:
            heirs[step.lease.guard.owner].append(step.lease.to)

    def last_end(owner: str) -> float:
        """An ephemeral record stays through transfers."""
        return max([ended_at.get(owner, math.inf), *map(last_end, heirs[owner])])

    count = 0
    for call in (call for call in calls if call.action.call in READS):
        result = call.action.result
        for found in result if isinstance(result, list) else [result]:
            if isinstance(found, fp.Lease) and found.parent:
                end = ended_at.get(found.owner, math.inf)
            elif isinstance(found, fp.Record) and found.ephemeral:
                end = last_end(found.owner)
            else:
                continue
            expect(call.called < end, f"nothing is read after its lease's end, unlike {found}")
            count += 1
    return count


def check_mirror(prefix: str, views: Sequence[View], log: Sequence[Seen]) -> None:
    """The state of a revision is what the events up to it give."""
    events = deque(event for event, _ in log if event.key.startswith(prefix))
    records: dict[str, fp.Record] = {}
    reached = 0
    for view in views:
        expect(view.revision >= reached, f"a mirror never goes back, as it did from {reached}")
        reached = view.revision
        while events and events[0].revision <= reached:
            _fold(events.popleft(), records)
        expect(view == View.of(reached, records), f"a mirror shows revision {reached} as it was")


def check_order(waits: Sequence[Wait], slots: int, excused: Sequence[Span]) -> int:
    """Returns how many waits were judged: those that overlap no excused span.

    Waiters for different slots get their turns together, so fewer than `slots` may pass another.
    """
    by_arrival, judged = sorted(waits), 0
    for at, wait in enumerate(by_arrival):
        if not any(began < wait.granted and wait.called < ended for began, ended in excused):
            passed_by = sum(each.fence < wait.fence for each in _arrived_during(by_arrival, at))
            expect(passed_by < slots, f"waiters are served in order, but {passed_by} passed {wait}")
            judged += 1
    return judged


def check_quota(log: Sequence[Seen], most_keys: int, most_bytes: int) -> None:
    """Of a tenant that takes no leases."""
    records: dict[str, fp.Record] = {}
    for event, _ in log:
        _fold(event, records)
        if event.last_in_revision:
            size = sum(len(record.payload) for record in records.values())
            expect(
                len(records) <= most_keys and size <= most_bytes,
                f"a quota holds, but revision {event.revision} has {len(records)} keys"
                f" and {size} bytes",
            )


def check_history_fits(history: fp.History) -> None:
    """Of one that grows. The manual gives a receipt 130 bytes."""
    fits = history.bound_entries * 130 <= history.history_bytes
    expect(fits, f"history stays within its limit, but it has {history.bound_entries:,} receipts")


def _accepted_guards(calls: Calls) -> Iterator[fp.Guard]:
    """The guard that each successful step ran under, in order of revision."""
    results = (call.action.result for call in calls)
    outcomes = [result for result in results if isinstance(result, fp.Outcome)]
    for outcome in sorted(outcomes, key=lambda outcome: outcome.revision):
        yield from (step.guard for step in outcome.steps if step.guard.fence)  # a Check has none


def _ends_of_owners(log: Iterable[Seen]) -> dict[str, float]:
    """When each owner's own lease was seen to end. Its later grants are that lease's children."""
    ended_at: dict[str, float] = {}
    owners: dict[str, str] = {}
    for event, at in log:
        if event.kind is fp.EventKind.LEASE_GRANTED and event.owner and event.owner not in ended_at:
            owners[event.key], ended_at[event.owner] = event.owner, math.inf
        elif event.kind is fp.EventKind.LEASE_ENDED and event.key in owners:
            ended_at[owners.pop(event.key)] = at
    return ended_at


def _arrived_during(by_arrival: list[Wait], at: int) -> Iterator[Wait]:
    later = (by_arrival[n] for n in range(at + 1, len(by_arrival)))
    return takewhile(lambda each: each.called < by_arrival[at].granted, later)


def _fold(event: fp.Event, records: dict[str, fp.Record]) -> None:
    if event.record:
        records[event.key] = event.record
    elif event.kind in (fp.EventKind.DELETE, fp.EventKind.EXPIRE):
        records.pop(event.key, None)
