"""Requests: steps with the ID that makes them run at most once, and their bytes."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fencepost.arguments import build, wrong_type
from fencepost.encoding import check_sizes, encode, step_from_wire
from fencepost.steps import Step
from fencepost_model import request_id, validation
from fencepost_model.errors import InvalidRequest
from fencepost_proto import transitions_pb2 as pb

RECENT_REQUESTS = 16_384


@dataclass(slots=True)
class Wire:
    data: bytes
    doubts: int
    """Calls with this request that are running or may have put it in a log, and saved copies."""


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
        wire.doubts += 1  # the copy may run without our knowing
        return wire.data

    @classmethod
    def from_bytes(cls, data: bytes) -> "Request":
        """The request that `to_bytes` saved."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise wrong_type()
        message = validation.parse(pb.Request, bytes(data))
        if message.keeper or message.keeps:  # it would speak for a client that is not this one
            raise InvalidRequest("a saved request has only an ID and a body, and no keeper")
        steps = tuple(map(step_from_wire, validation.check_request(message).transition.steps))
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


def _with_wire(request: Request, wire: Wire) -> Request:
    object.__setattr__(request, "_wire", wire)  # a Request is frozen
    return request
