"""The parts that a transition is made of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fencepost.arguments import Duration, build
from fencepost_model.errors import InvalidRequest
from fencepost_proto import transitions_pb2 as pb

if TYPE_CHECKING:
    from fencepost.facts import Obligation

SEAL_MARK = b"fp\x01"


class Sealed(bytes):
    """A payload in a request's steps that is sealed already, and must not be sealed again."""

    __slots__ = ()


class Generation(int):
    """A record's generation that knows when it was seen, and so never matches a later record."""

    seen_revision: int


def generation_seen_at(number: int, revision: int) -> Generation:
    generation = Generation(number)
    generation.seen_revision = revision
    return generation


@dataclass(frozen=True, slots=True)
class Guard:
    """A holder's proof of its lease. Give the fence to any outside resource that can check it."""

    key: str
    owner: str
    fence: int


@dataclass(frozen=True, slots=True)
class Acquire:
    """Take a key that has no live lease. `expected_fence` is its record's, or 0 for no record."""

    owner: str
    ttl: Duration
    expected_fence: int | None = None


@dataclass(frozen=True, slots=True)
class AcquireUnder:
    """Take a key as `Acquire` would, as a child: it has its parent's owner, and ends with it."""

    parent: Guard
    expected_fence: int | None = None


@dataclass(frozen=True, slots=True)
class Under:
    """Act under the key's lease if that is this parent's child, or else as `AcquireUnder`."""

    parent: Guard


@dataclass(frozen=True, slots=True)
class Transfer:
    """Give a live lease, with its children, to a new owner under a new fence."""

    guard: Guard
    to: str
    ttl: Duration


@dataclass(frozen=True, slots=True)
class Renew:
    """Extend the guard's lease. The fence stays, and the lease never gets shorter."""

    guard: Guard
    ttl: Duration


@dataclass(frozen=True, slots=True)
class Pick:
    """As a unique value: a free number below `size`, or the value that the record has already."""

    size: int


@dataclass(frozen=True, slots=True)
class Due:
    """Makes a record due in a queue, after this much cluster time."""

    queue: str
    after: Duration = 0


@dataclass(frozen=True, slots=True)
class Create:
    """Write a record for a key that has none. With a `ttl`, the record expires."""

    payload: bytes
    ttl: Duration | None = None
    ephemeral: bool = False
    unique: Mapping[str, str | Pick] | None = field(default=None, hash=False)
    tags: Mapping[str, str] | None = field(default=None, hash=False)
    due: Due | None = None


@dataclass(frozen=True, slots=True)
class Put:
    """Create or replace the record, with its TTL. `if_revision` is the record's, or 0 for none."""

    payload: bytes
    if_revision: int | None = None
    ttl: Duration | None = None
    ephemeral: bool = False
    unique: Mapping[str, str | Pick] | None = field(default=None, hash=False)
    tags: Mapping[str, str] | None = field(default=None, hash=False)
    due: Due | None = None


@dataclass(frozen=True, slots=True)
class Remove:
    """Delete the record if there is one. `if_revision` is as for `Put`."""

    if_revision: int | None = None


@dataclass(frozen=True, slots=True)
class Update:
    """Replace the payload of the record at this generation. A `ttl` of None keeps its expiry."""

    payload: bytes
    expected_generation: int
    ttl: Duration | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete the record. The lease stays."""

    expected_generation: int


@dataclass(frozen=True, slots=True)
class RefreshTtl:
    """Set the record's expiry, and nothing else about it."""

    expected_generation: int
    ttl: Duration


@dataclass(frozen=True, slots=True)
class Add:
    """Change a counter, within its bounds. An absent one counts as 0, and is given the `ttl`."""

    amount: int
    least: int | None = None
    most: int | None = None
    ttl: Duration | None = None


@dataclass(frozen=True, slots=True)
class Reschedule:
    """Make the record at this revision due anew, as `Job.again` does. Nothing else changes."""

    due: Due
    if_revision: int


LeaseAction = Acquire | AcquireUnder | Under | Renew | Transfer | Guard
Write = Create | Update | Put
"""The mutations that have a payload, which a keyring seals."""
Mutation = Write | Delete | Remove | RefreshTtl | Add | Reschedule


@dataclass(frozen=True, slots=True)
class Step:
    """A lease action, then an optional mutation, then an optional release."""

    key: str
    lease: LeaseAction | None
    """None writes to a key that nobody holds, and takes no lease."""
    mutation: Mutation | None = None
    release: bool = False
    oblige: Obligation | None = None


class Check(Step):
    """Stands among the steps, and changes nothing. The record must be at this revision, or 0."""

    __slots__ = ("if_revision",)
    if_revision: int

    def __init__(self, key: str, if_revision: int) -> None:
        super().__init__(key, None)
        object.__setattr__(self, "if_revision", if_revision)  # a Step is frozen

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Check) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.__reduce__())

    def __reduce__(self) -> tuple[type[Check], tuple[str, int]]:
        return Check, (self.key, self.if_revision)

    def __repr__(self) -> str:
        return f"Check(key={self.key!r}, if_revision={self.if_revision!r})"


def with_plain_generation(step: Step) -> Step:
    """For V1, which is frozen, and for a cluster whose format has no seen revisions."""
    mutation = step.mutation
    if isinstance(mutation, Update | Delete | RefreshTtl) and isinstance(
        mutation.expected_generation, Generation
    ):
        plain = replace(mutation, expected_generation=int(mutation.expected_generation))
        return replace(step, mutation=plain)
    return step


def guard_to_wire(guard: Guard) -> pb.Guard:
    if not isinstance(guard, Guard):
        raise InvalidRequest(f"a Guard is needed, not a {type(guard).__name__}")
    return build(pb.Guard, key=guard.key, owner=guard.owner, fence=guard.fence)


def guard_from_wire(wire: pb.Guard) -> Guard:
    return Guard(wire.key, wire.owner, wire.fence)


def guard_given_up_by(step: Step) -> Guard | None:
    """The guard that is stale once the step has run, if it releases or transfers a lease."""
    lease = step.lease
    if isinstance(lease, Transfer) or (step.release and isinstance(lease, Renew)):
        return lease.guard
    return lease if step.release and isinstance(lease, Guard) else None
