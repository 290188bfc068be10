"""Leases and records as a sequential model, written apart from the product's rules.

A lease may end at any moment after its holder's own deadline, so a state is a set of possibilities.
Every Acquire and Transfer in a history has an owner of its own.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import fencepost as fp
from fencepost_bench.checking.linearizability import Operation

TRUSTED_SHARE = 0.98
UNKNOWN = -1
"""The revision of a transition whose outcome nobody learned. No caller can have a guard with it."""
READS = ("get", "lease", "leases")


class RecordState(NamedTuple):
    generation: int = 0
    payload: bytes = b""
    writer: str = ""
    ephemeral: bool = False
    revision: int = 0


class LeaseState(NamedTuple):
    owner: str = ""
    fence: int = 0
    parent: str | None = None
    safe_until: float = 0.0
    """Not used for a child, which lasts as long as its parent."""


class Key(NamedTuple):
    record: RecordState = RecordState()
    lease: LeaseState = LeaseState()


class World(NamedTuple):
    revision: int
    keys: tuple[Key, ...]


Keys = dict[str, Key]


@dataclass(frozen=True)
class Action:
    call: str
    """`transition`, `keep_alive`, `release`, or one of READS."""
    steps: tuple[fp.Step, ...]
    """For a read, an empty step for each key that it covers."""
    result: object
    """What it returned, or its rejection's class. Ignored if the outcome is unknown."""


class Contract:
    def __init__(self, keys: list[str]) -> None:
        self._names = keys
        self.initial = frozenset({World(0, (Key(),) * len(keys))})

    def step(
        self, worlds: frozenset[World], operation: Operation[Action]
    ) -> frozenset[World] | None:
        after = set()
        for world in worlds:
            before = dict(zip(self._names, world.keys, strict=True))
            for keys in _with_leases_run_out(before, operation):
                revision = _apply(keys, world.revision, operation)
                if revision is not None:
                    after.add(World(revision, tuple(keys.values())))
        return frozenset(after) or None


def _with_leases_run_out(keys: Keys, operation: Operation[Action]) -> list[Keys]:
    """Each choice of which leases have run out, among those that the call could tell."""
    steps = operation.action.steps
    touched = {step.key for step in steps}
    touched |= {
        step.lease.parent.key
        for step in steps
        if isinstance(step.lease, fp.AcquireUnder | fp.Under)
    }
    choices = [keys]
    for name in {keys[name].lease.parent or name for name in touched}:
        lease = keys[name].lease
        if lease.owner and lease.safe_until <= operation.returned:
            for choice in list(choices):
                choices.append(ended := dict(choice))
                _end_lease(ended, name)
    return choices


def _apply(keys: Keys, latest: int, operation: Operation[Action]) -> int | None:
    """Changes the keys. Returns the latest known revision, or None if the result cannot be."""
    action, is_known = operation.action, operation.returned < math.inf
    result = action.result
    if action.call in READS:
        return latest if _read_fits(keys, action) else None
    for step in action.steps:
        rejection = _lease_rejection(keys, step) or _record_rejection(keys[step.key], step, result)
        if rejection:
            fits = result is rejection or action.call == "release" or not is_known
            return latest if fits else None
    if is_known and isinstance(result, type):
        return None

    revision = result.revision if isinstance(result, fp.Outcome) else UNKNOWN
    parents = {key.lease.parent for key in keys.values()}
    left = {}
    for step in sorted(action.steps, key=lambda step: step.key in parents):  # children first
        left[step.key] = _run(keys, step, revision, operation.called)
    if not isinstance(result, fp.Outcome):
        return latest
    is_as_told = all(
        _is_as_told(keys, step, left[step.key], told)
        for step, told in zip(action.steps, result.steps, strict=True)
    )
    return revision if is_as_told and revision > latest else None


def _is_as_told(keys: Keys, step: fp.Step, left: fp.StepOutcome, told: fp.StepOutcome) -> bool:
    if isinstance(step, fp.Check):
        return True
    if (
        isinstance(step.lease, fp.Under) and left.guard.fence == UNKNOWN
    ):  # callers know it from now on
        left, (record, lease) = fp.StepOutcome(told.guard, left.generation), keys[step.key]
        if lease.fence == UNKNOWN:
            keys[step.key] = Key(record, lease._replace(fence=told.guard.fence))
    return left == told


def _read_fits(keys: Keys, action: Action) -> bool:
    result, name = action.result, action.steps[0].key
    if action.call == "get":
        record, seen = keys[name].record, RecordState()
        if isinstance(result, fp.Record):
            seen = RecordState(
                result.generation, result.payload, result.owner, result.ephemeral, result.revision
            )
        if record.revision == UNKNOWN:  # callers know it from now on
            record = record._replace(revision=seen.revision)
            keys[name] = keys[name]._replace(record=record)
        return record == seen
    listed = result if isinstance(result, list) else [result]
    found = {lease.key: lease for lease in listed if isinstance(lease, fp.Lease)}
    return all(_is_same(keys[step.key].lease, found.get(step.key)) for step in action.steps)


def _is_same(lease: LeaseState, seen: fp.Lease | None) -> bool:
    if seen is None:
        return not lease.owner
    is_fenced = lease.fence in (UNKNOWN, seen.fence)
    return is_fenced and (lease.owner, lease.parent) == (seen.owner, seen.parent)


def _is_valid(keys: Keys, guard: fp.Guard) -> bool:
    lease = keys[guard.key].lease
    return (lease.owner, lease.fence) == (guard.owner, guard.fence)


def _lease_rejection(keys: Keys, step: fp.Step) -> type[fp.Rejected] | None:
    lease = keys[step.key].lease
    match step.lease:
        case (fp.Guard() as guard) | fp.Renew(guard) | fp.Transfer(guard):
            return None if _is_valid(keys, guard) else fp.StaleFence
        case fp.AcquireUnder(parent) | fp.Under(parent) if not _is_valid(keys, parent):
            return fp.StaleFence
        case fp.AcquireUnder(parent) | fp.Under(parent) if keys[parent.key].lease.parent:
            return fp.NestedLease
        case fp.Under(parent) if lease.parent == parent.key:
            return None
    return fp.LeaseHeld if lease.owner and not isinstance(step, fp.Check) else None


def _record_rejection(key: Key, step: fp.Step, result: object) -> type[fp.Rejected] | None:
    record = key.record
    if isinstance(step, fp.Check) and step.if_revision != record.revision:
        return fp.RevisionMismatch
    match step.mutation:
        case fp.Create() if record.generation:
            return fp.AlreadyExists
        case fp.Update(expected_generation=expected) | fp.Delete(expected):
            if not record.generation:
                return fp.NoRecord
            is_later = record.revision > getattr(expected, "seen_revision", math.inf)
            if record.revision == UNKNOWN and hasattr(expected, "seen_revision"):
                is_later = result is fp.GenerationMismatch  # nothing else can tell
            return fp.GenerationMismatch if is_later or expected != record.generation else None
        case fp.Put(if_revision=revision) | fp.Remove(revision):
            return None if revision in (None, record.revision) else fp.RevisionMismatch
    return None


def _run(keys: Keys, step: fp.Step, revision: int, sent_at: float) -> fp.StepOutcome:
    _change_lease(keys, step, revision, sent_at)
    record, lease = keys[step.key]
    keys[step.key] = Key(_mutated(record, step, lease.owner, revision), lease)
    if step.release:
        _end_lease(keys, step.key)
    guard = fp.Guard(step.key, lease.owner, lease.fence or revision)
    return fp.StepOutcome(guard, keys[step.key].record.generation)


def _change_lease(keys: Keys, step: fp.Step, revision: int, sent_at: float) -> None:
    def give(name: str, lease: LeaseState) -> None:
        keys[name] = Key(keys[name].record, lease)

    def safe_until(ttl: object) -> float:
        assert isinstance(ttl, float)
        return sent_at + TRUSTED_SHARE * ttl

    match step.lease:
        case fp.Acquire(owner, ttl):
            give(step.key, LeaseState(owner, revision, None, safe_until(ttl)))
        case fp.AcquireUnder(parent) | fp.Under(parent) if not keys[step.key].lease.owner:
            give(step.key, LeaseState(parent.owner, revision, parent.key))
        case fp.Transfer(_, owner, ttl):
            give(step.key, LeaseState(owner, revision, None, safe_until(ttl)))
            for child in _children(keys, step.key):
                give(child, LeaseState(owner, revision, step.key))
        case fp.Renew(_, ttl):
            name = keys[step.key].lease.parent or step.key
            lease = keys[name].lease
            give(name, lease._replace(safe_until=max(lease.safe_until, safe_until(ttl))))


def _mutated(record: RecordState, step: fp.Step, writer: str, revision: int) -> RecordState:
    match step.mutation:
        case fp.Create(payload, ephemeral=ephemeral) | fp.Put(payload, ephemeral=ephemeral):
            return RecordState(record.generation + 1, payload, writer, ephemeral, revision)
        case fp.Update(payload):
            return RecordState(record.generation + 1, payload, writer, record.ephemeral, revision)
        case fp.Delete() | fp.Remove():
            return RecordState()
    return record


def _end_lease(keys: Keys, name: str) -> None:
    for each in (name, *_children(keys, name)):
        record = keys[each].record
        keys[each] = Key(RecordState() if record.ephemeral else record)


def _children(keys: Keys, parent: str) -> list[str]:
    return [name for name, key in keys.items() if key.lease.parent == parent]
