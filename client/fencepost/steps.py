"""The parts that a transition is made of."""

from __future__ import annotations

from dataclasses import dataclass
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
class Renew:
    """Extend the guard's lease. The fence stays, and the lease never gets shorter."""

    guard: Guard
    ttl: Duration


@dataclass(frozen=True, slots=True)
class Create:
    """Write a record for a key that has none. With a `ttl`, the record expires."""

    payload: bytes
    ttl: Duration | None = None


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


Mutation = Create | Update | Delete | RefreshTtl


@dataclass(frozen=True, slots=True)
class Step:
    """A lease action, then an optional mutation, then an optional release."""

    key: str
    lease: Acquire | Renew | Guard
    mutation: Mutation | None = None
    release: bool = False
    oblige: Obligation | None = None


def guard_to_wire(guard: Guard) -> pb.Guard:
    if not isinstance(guard, Guard):
        raise InvalidRequest(f"a Guard is needed, not a {type(guard).__name__}")
    return build(pb.Guard, key=guard.key, owner=guard.owner, fence=guard.fence)
