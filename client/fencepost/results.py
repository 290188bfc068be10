"""What calls give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from fencepost import errors
from fencepost._unfrozen import maker_of
from fencepost.encoding import texts_of
from fencepost.request import Request
from fencepost.steps import (
    Acquire,
    AcquireUnder,
    Due,
    Guard,
    Renew,
    Step,
    Transfer,
    Under,
    generation_seen_at,
)
from fencepost_model import lifecycle
from fencepost_model.errors import FencepostError
from fencepost_proto import history_pb2, sessions_pb2, transitions_pb2


@dataclass(frozen=True, slots=True)
class StepOutcome:
    """What one step left: the guard of its lease, and its record's generation."""

    guard: Guard
    """After a step without a lease, it has no owner, and names no lease."""
    generation: int
    """0 if the key has no record afterwards."""
    value: int | None = None
    """Of the counter, after an `Add`."""
    unique: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The values that a `Create` or a `Put` gave the record, with the numbers that were picked."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a transition did: its revision, and a result for each step."""

    revision: int
    steps: tuple[StepOutcome, ...]

    @property
    def guard(self) -> Guard:
        """The first step's guard."""
        return self.steps[0].guard

    @property
    def generation(self) -> int:
        """The first step's generation."""
        return self.steps[0].generation

    @property
    def unique(self) -> Mapping[str, str]:
        """The unique values of all steps. Where two use one name, it has the earlier's."""
        return {name: value for step in self.steps[::-1] for name, value in step.unique.items()}


class ReceiptState(Enum):
    """What became of a request. RECORDED means that it ran."""

    RECORDED = transitions_pb2.Receipt.RECORDED
    REQUEST_CONFLICT = transitions_pb2.Receipt.REQUEST_CONFLICT
    RETIRED = transitions_pb2.Receipt.RETIRED
    EPOCH_NOT_ACTIVE = transitions_pb2.Receipt.EPOCH_NOT_ACTIVE
    HISTORY_FULL = transitions_pb2.Receipt.HISTORY_FULL
    NOT_FOUND = transitions_pb2.Receipt.NOT_FOUND
    VOIDED = transitions_pb2.Receipt.VOIDED


@dataclass(frozen=True, slots=True)
class Receipt:
    """What the cluster knows of a request."""

    state: ReceiptState
    outcome: Outcome | FencepostError | None
    """With RECORDED: the outcome, or the rejection."""
    never_ran: bool
    """Proof that the request never ran and never will."""


@dataclass(frozen=True, slots=True)
class Record:
    """A key's payload, as last written."""

    key: str
    payload: bytes
    generation: int
    fence: int
    """Of the last writer, as is `owner`."""
    owner: str
    """Empty if it was written without a lease."""
    revision: int
    ephemeral: bool = False
    time_left: float | None = field(default=None, compare=False)
    """If it has a TTL, as of the read or the event. Mirrors lack it."""
    unique: Mapping[str, str] = field(default_factory=dict, hash=False)
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    value: int | None = None
    """Of a counter, whose payload is empty."""
    due: Due | None = field(default=None, compare=False)
    """Its queue and the seconds until it is due. Mirrors lack it, and the next."""
    attempts: int = field(default=0, compare=False)
    """How often it has been taken."""


@dataclass(frozen=True, slots=True)
class Queue:
    """How many of a queue's records are not due yet, are due, and are taken."""

    name: str
    waiting: int
    due: int
    taken: int
    late_by: float
    """Seconds for which the first of those that are due has been so."""


@dataclass(frozen=True, slots=True)
class Lease:
    """A key's live lease. `time_left` is in seconds."""

    owner: str
    """Empty if the lease is broken, and waits for its keeper to hear of that."""
    fence: int
    time_left: float
    key: str = ""
    parent: str | None = None
    """The key of a child lease's parent."""

    @property
    def guard(self) -> Guard:
        """The holder's proof of this lease."""
        return Guard(self.key, self.owner, self.fence)


class EventKind(Enum):
    """What happened to an event's key."""

    PUT = sessions_pb2.Event.PUT
    DELETE = sessions_pb2.Event.DELETE
    EXPIRE = sessions_pb2.Event.EXPIRE
    LEASE_ENDED = sessions_pb2.Event.LEASE_ENDED
    LEASE_GRANTED = sessions_pb2.Event.LEASE_GRANTED


class EndReason(Enum):
    """Why a lease ended. BROKEN means that another ended it than its holder."""

    RELEASED = sessions_pb2.Event.RELEASED
    EXPIRED = sessions_pb2.Event.EXPIRED
    TRANSFERRED = sessions_pb2.Event.TRANSFERRED
    PARENT_ENDED = sessions_pb2.Event.PARENT_ENDED
    BROKEN = sessions_pb2.Event.BROKEN


@dataclass(frozen=True, slots=True)
class Event:
    """One change that a watch saw."""

    kind: EventKind
    key: str
    record: Record | None
    """With PUT."""
    revision: int
    last_in_revision: bool
    """Once this is true, a watch may be resumed after `revision`."""
    owner: str | None = None
    """With LEASE_GRANTED and LEASE_ENDED, as is `fence`."""
    fence: int | None = None
    time: float | None = None
    """Unix time by the leader's clock, which may jump: it is for people. None before format 3."""
    caller: str | None = None
    """The name in the certificate of whoever did it, or None if the cluster did."""
    reason: EndReason | None = None
    """With LEASE_ENDED."""
    parent: str | None = None
    """With a child's LEASE_GRANTED: its parent's key."""


@dataclass(frozen=True, slots=True)
class Profile:
    """The limits of the history of receipts. `retention` is in seconds."""

    epoch_capacity: int
    epochs: int
    reclaim_batch: int
    retention: float
    maintenance: str
    tenant_share: int
    sustained_rate: float
    """Transitions a second that history can take for good."""


@dataclass(frozen=True, slots=True)
class History:
    """The state of the cluster's history of receipts."""

    generation: int
    active_epoch: int
    active_entries: int
    retired_through: int
    reclaim_epoch: int | None
    reclaim_remaining: int
    bound_entries: int
    reclaimed_entries: int
    v1_entries: int
    room: int
    """Receipts that fit before another epoch must be reclaimed."""
    profile: Profile
    """As founded."""
    limits: Profile
    """In force."""
    history_bytes: int = 0
    """What it may grow to, or 0 if its size is fixed."""
    used_bytes: int = 0
    slots: int = 0
    """Those that are taken now."""
    event_bytes: int = 0
    """How many bytes of events are kept."""


@dataclass(frozen=True, slots=True)
class Stats:
    """Counts of one client's lanes, calls and retries."""

    setups: int
    """Lanes opened."""
    reuses: int
    """Calls sent on a lane that was open already."""
    queued: int
    """Calls admitted and not yet answered."""
    overloads: int
    retries: int


@dataclass(frozen=True, slots=True)
class Quota:
    """A tenant's use, and its limits. None is no limit."""

    tenant: str
    keys: int
    """With a record or a lease."""
    record_bytes: int
    """Of payloads."""
    most_keys: int | None
    most_record_bytes: int | None
    most_writes_per_second: int | None = None


_make_outcome, _make_step_outcome = maker_of(Outcome), maker_of(StepOutcome)


def outcome_from_wire(request: Request, wire: transitions_pb2.Outcome) -> Outcome:
    steps, revision = [], wire.revision
    for step, fence, generation in zip(
        request.steps, wire.fences[:], wire.generations[:], strict=True
    ):
        lease = step.lease
        guard = lease if isinstance(lease, Guard) else _guard_after(step, fence)
        seen = generation_seen_at(generation, revision)
        given = getattr(step.mutation, "unique", None)
        steps.append(_make_step_outcome(guard, seen, None, dict(given) if given else {}))
    for result in wire.results[:]:
        before, value = steps[result.step], result.value if result.HasField("value") else None
        unique = {**before.unique, **texts_of(result.picked)}
        steps[result.step] = StepOutcome(before.guard, before.generation, value, unique)
    return _make_outcome(revision, tuple(steps))


def _guard_after(step: Step, fence: int) -> Guard:
    lease, owner = step.lease, ""
    if isinstance(lease, Renew):
        return lease.guard
    if isinstance(lease, Acquire):
        owner = lease.owner
    elif isinstance(lease, AcquireUnder | Under):
        owner = lease.parent.owner
    elif isinstance(lease, Transfer):
        owner = lease.to
    return Guard(step.key, owner, fence)


def receipt_from_wire(request: Request, wire: transitions_pb2.Receipt) -> Receipt:
    outcome: Outcome | FencepostError | None = None
    if wire.outcome.HasField("error"):
        outcome = errors.from_wire(wire.outcome.error)
    elif wire.HasField("outcome"):
        outcome = outcome_from_wire(request, wire.outcome)
    return Receipt(ReceiptState(wire.state), outcome, wire.never_ran)


def lease_from_wire(wire: sessions_pb2.LeaseReply, key: str = "") -> Lease:
    time_left, parent = wire.time_left_ms / 1000, wire.parent.key or None
    return Lease(wire.owner, wire.fence, time_left, key or wire.key, parent)


def history_from_wire(wire: history_pb2.History) -> History:
    return History(
        generation=wire.generation,
        active_epoch=wire.active_epoch,
        active_entries=wire.active_entries,
        retired_through=wire.retired_through,
        reclaim_epoch=wire.reclaim_epoch or None,
        reclaim_remaining=wire.reclaim_remaining,
        bound_entries=wire.bound_entries,
        reclaimed_entries=wire.reclaimed_entries,
        v1_entries=wire.v1_entries,
        room=wire.room,
        profile=_profile(wire.profile),
        limits=_profile(wire.limits, wire.history_bytes),
        history_bytes=wire.history_bytes,
        used_bytes=wire.used_bytes,
        slots=wire.slots,
        event_bytes=wire.event_bytes,
    )


def _profile(wire: history_pb2.Profile, history_bytes: int = 0) -> Profile:
    return Profile(
        epoch_capacity=wire.epoch_capacity,
        epochs=wire.epochs,
        reclaim_batch=wire.reclaim_batch,
        retention=wire.retention_ms / 1000,
        maintenance="manual" if wire.manual_maintenance else "auto",
        tenant_share=wire.tenant_share,
        sustained_rate=lifecycle.sustained_rate(wire, history_bytes),
    )
