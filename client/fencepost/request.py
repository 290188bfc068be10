"""Requests: steps with the ID that makes them run at most once, and their bytes."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any

from fencepost.arguments import build, check_lengths, ttl_ms, wrong_type
from fencepost.facts import obligation_from_wire, obligation_to_wire
from fencepost.steps import (
    SEAL_MARK,
    Acquire,
    AcquireUnder,
    Create,
    Delete,
    Generation,
    Guard,
    LeaseAction,
    Mutation,
    Put,
    RefreshTtl,
    Remove,
    Renew,
    Sealed,
    Step,
    Transfer,
    Update,
    Write,
    generation_seen_at,
    guard_from_wire,
    guard_to_wire,
)
from fencepost_model import request_id, validation
from fencepost_model.errors import InvalidRequest
from fencepost_model.limits import KEY_BYTES, PAYLOAD_BYTES, STEPS
from fencepost_proto import transitions_pb2 as pb

RECENT_REQUESTS = 16_384


@dataclass(slots=True)
class Wire:
    data: bytes
    doubts: int
    """Calls with this request that are running, or that may have put it in a log."""
    is_saved: bool = False
    """Someone has its bytes, and may have run it without our knowing."""


class _HasWire:
    _wire: Wire | None = None
    """Kept out of the dataclass's fields, so that `replace` with other steps starts afresh."""


@dataclass(frozen=True, eq=False, repr=False)
class Request(_HasWire):
    """Steps with an ID. However often it is sent, from any process, it runs at most once."""

    id: bytes
    steps: tuple[Step, ...]

    def to_bytes(self) -> bytes:
        """The request with its ID, to save or to hand to another process."""
        wire = wire_of(self)
        wire.is_saved = True
        return wire.data

    @classmethod
    def from_bytes(cls, data: bytes) -> "Request":
        """The request that `to_bytes` saved."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise wrong_type()
        message = validation.parse(pb.Request, bytes(data))
        if message.keeper or message.keeps:  # it would speak for a client that is not this one
            raise InvalidRequest("a saved request has only an ID and a body, and no keeper")
        steps = tuple(map(_step_from_wire, validation.check_request(message).transition.steps))
        return _with_wire(cls(message.id, steps), Wire(bytes(data), doubts=1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and wire_of(self).data == wire_of(other).data

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Callable[[bytes], "Request"], tuple[bytes]]:
        return Request.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Request of {len(self.steps)} steps>"


class RecentRequests:
    """The latest requests, up to a count and a size."""

    def __init__(self, most_bytes: int) -> None:
        self._requests: deque[Request] = deque()
        self._room_bytes = most_bytes

    def add(self, request: Request) -> None:
        self._requests.append(request)
        self._room_bytes -= len(wire_of(request).data)
        while self._room_bytes < 0 or len(self._requests) > RECENT_REQUESTS:
            self._room_bytes += len(wire_of(self._requests.popleft()).data)

    def pop(self) -> Request:
        """Takes back the latest."""
        self._room_bytes += len(wire_of(self._requests[-1]).data)
        return self._requests.pop()

    def __iter__(self) -> Iterator[Request]:
        return iter(list(self._requests))  # a copy, as another thread may add to it


def prepare(transition: pb.Transition, steps: tuple[Step, ...], epoch: int | None) -> Request:
    """A V2 request in the epoch, or a V1 request if there is none."""
    body = transition.SerializeToString()
    if epoch is None:
        message = pb.Request(id=new_nonce(), body=body)
        validation.check_request(message)
    else:
        validation.check_transition(transition)
        message = pb.Request(id=request_id.make(epoch, new_nonce(), body), body=body)
    return _with_wire(Request(message.id, steps), Wire(message.SerializeToString(), doubts=0))


def new_nonce() -> bytes:
    """The time in front keeps the voters' index in order. Nothing is decided by it."""
    return (time.time_ns() >> 16).to_bytes(6) + os.urandom(request_id.NONCE_BYTES - 6)


def renumber(request: Request, epoch: int) -> Request:
    """The same body under a new ID. Only for one that is proven never to run."""
    body = pb.Request.FromString(wire_of(request).data).body
    return prepare(pb.Transition.FromString(body), request.steps, epoch)


def wire_of(request: Request) -> Wire:
    if not isinstance(request, Request):
        raise InvalidRequest(f"a Request from `prepare` is needed, not a {type(request).__name__}")
    if request._wire is None:  # made by hand, so its past is unknown
        check_sizes(request.steps)
        message = build(pb.Request, id=request.id, body=encode(request.steps).SerializeToString())
        validation.check_request(message)
        _with_wire(request, Wire(message.SerializeToString(), doubts=1))
    assert request._wire
    return request._wire


def check_sizes(steps: Sequence[Step]) -> None:
    """Refuses what is not a step, or is past a limit of size, before anything copies it."""
    if len(steps) > STEPS:
        raise validation.wrong_step_count(len(steps))
    payload_bytes = 0
    for step in steps:
        if not isinstance(step, Step):
            raise InvalidRequest(f"a transition is made of Steps, not a {type(step).__name__}")
        if isinstance(step.mutation, Write):
            if not isinstance(step.mutation.payload, bytes):
                raise wrong_type()
            payload_bytes += len(step.mutation.payload)
        if not isinstance(step.key, str):
            raise wrong_type()
        lease: Any = getattr(step.lease, "guard", step.lease)
        owner, heir = getattr(lease, "owner", ""), getattr(step.lease, "to", "")
        if max(len(step.key), length_hint(owner), length_hint(heir)) > KEY_BYTES:
            check_lengths({"key": step.key, "owner": owner, "new owner": heir})
    if payload_bytes > PAYLOAD_BYTES:
        raise validation.too_much_payload(payload_bytes)


def encode(steps: Sequence[Step]) -> pb.Transition:
    transition = pb.Transition()
    try:
        for step in steps:
            _encode_step(step, transition.steps.add())
    except InvalidRequest:
        raise
    except (TypeError, ValueError):
        raise wrong_type() from None
    return transition


def _encode_step(step: Step, wire: Any) -> None:
    wire.key = step.key
    _encode_lease(step, wire)
    if step.mutation is not None:
        _encode_mutation(step.mutation, wire)
    if step.release:
        wire.release = step.release
    if step.oblige is not None:
        wire.oblige.CopyFrom(obligation_to_wire(step.oblige))


def _encode_lease(step: Step, wire: Any) -> None:
    lease = step.lease
    if isinstance(lease, Guard):
        wire.lease, guard = pb.GUARD, lease
    elif isinstance(lease, Renew):
        wire.lease, wire.lease_ttl_ms, guard = pb.RENEW, ttl_ms(lease.ttl), lease.guard
    elif isinstance(lease, Transfer):
        wire.lease, wire.lease_ttl_ms, guard = pb.TRANSFER, ttl_ms(lease.ttl), lease.guard
        wire.new_owner = lease.to
    else:
        _encode_unguarded(lease, wire)
        return
    if not isinstance(guard, Guard):
        raise InvalidRequest(f"Renew and Transfer take a Guard, not a {type(guard).__name__}")
    if guard.key != step.key:
        raise InvalidRequest("the guard is for another key than its step")
    wire.owner, wire.fence = guard.owner, guard.fence


def _encode_unguarded(lease: Acquire | AcquireUnder | None, wire: Any) -> None:
    if lease is None:
        wire.lease = pb.NO_LEASE
        return
    if isinstance(lease, Acquire):
        wire.lease, wire.owner, wire.lease_ttl_ms = pb.ACQUIRE, lease.owner, ttl_ms(lease.ttl)
    elif isinstance(lease, AcquireUnder):
        wire.lease = pb.ACQUIRE_UNDER
        wire.parent.CopyFrom(guard_to_wire(lease.parent))
    else:
        raise InvalidRequest(
            "a step's lease is Acquire, AcquireUnder, Renew, Transfer, a guard or None"
        )
    if lease.expected_fence is not None:
        wire.expected_fence = lease.expected_fence


def _encode_mutation(mutation: Mutation, wire: Any) -> None:
    if isinstance(mutation, Update):
        wire.mutation, wire.expected_generation = pb.UPDATE, mutation.expected_generation
    elif isinstance(mutation, (Create, Put)):
        wire.mutation = pb.CREATE if isinstance(mutation, Create) else pb.PUT
        wire.ephemeral = mutation.ephemeral
    elif isinstance(mutation, Delete):
        wire.mutation, wire.expected_generation = pb.DELETE, mutation.expected_generation
    elif isinstance(mutation, RefreshTtl):
        wire.mutation, wire.expected_generation = pb.REFRESH_TTL, mutation.expected_generation
        wire.record_ttl_ms = ttl_ms(mutation.ttl)
    elif isinstance(mutation, Remove):
        wire.mutation = pb.REMOVE
    else:
        raise InvalidRequest(
            "a step's mutation is Create, Update, Put, Delete, Remove, RefreshTtl or None"
        )
    if isinstance(mutation, Write):
        wire.payload = mutation.payload
        if mutation.ttl is not None:
            wire.record_ttl_ms = ttl_ms(mutation.ttl)
    if isinstance(generation := getattr(mutation, "expected_generation", None), Generation):
        wire.seen_revision = generation.seen_revision
    if isinstance(mutation, (Put, Remove)) and mutation.if_revision is not None:
        wire.if_revision = mutation.if_revision


def _step_from_wire(wire: pb.Step) -> Step:
    guard, lease_ttl = Guard(wire.key, wire.owner, wire.fence), wire.lease_ttl_ms / 1000
    expected_fence = wire.expected_fence if wire.HasField("expected_fence") else None
    leases: dict[int, LeaseAction] = {
        pb.ACQUIRE: Acquire(wire.owner, lease_ttl, expected_fence),
        pb.ACQUIRE_UNDER: AcquireUnder(guard_from_wire(wire.parent), expected_fence),
        pb.RENEW: Renew(guard, lease_ttl),
        pb.TRANSFER: Transfer(guard, wire.new_owner, lease_ttl),
        pb.GUARD: guard,
    }
    generation, ttl = wire.expected_generation, wire.record_ttl_ms / 1000
    if wire.seen_revision:
        generation = generation_seen_at(generation, wire.seen_revision)
    if_revision = wire.if_revision if wire.HasField("if_revision") else None
    payload = Sealed(wire.payload) if wire.payload.startswith(SEAL_MARK) else wire.payload
    mutations: dict[int, Mutation] = {
        pb.CREATE: Create(payload, ttl or None, wire.ephemeral),
        pb.UPDATE: Update(payload, generation, ttl or None),
        pb.PUT: Put(payload, if_revision, ttl or None, wire.ephemeral),
        pb.DELETE: Delete(generation),
        pb.REMOVE: Remove(if_revision),
        pb.REFRESH_TTL: RefreshTtl(generation, ttl),
    }
    lease, mutation = leases.get(wire.lease), mutations.get(wire.mutation)
    return Step(wire.key, lease, mutation, wire.release, obligation_from_wire(wire.oblige))


def _with_wire(request: Request, wire: Wire) -> Request:
    object.__setattr__(request, "_wire", wire)  # a Request is frozen
    return request
