"""One call on its way, and the room that it takes in the client's queue."""

import asyncio
from enum import IntEnum

from fencepost_proto.lanes_pb2 import Method


class Room(IntEnum):
    """Which part of the queue a call takes."""

    SHARED = 0
    PACED = 1
    """At most half of the shared room, waited for, so that bulk work starves nobody."""
    RESERVED = 2
    """For callers' renewals and releases. Those that find it full wait, until their deadline."""
    KEPT = 3
    """For the renewals of kept leases, which their renewer bounds."""
    PARKED = 4
    """For long polls, which their callers bound."""


class PendingCall(asyncio.Future[bytes | None]):
    """Resolves to the reply, or to None if none came in time."""

    __slots__ = ("data", "deadline", "in_doubt", "is_out", "method", "overload", "room")
    method: Method
    data: bytes
    deadline: float
    room: Room
    in_doubt: bool
    """An attempt was written and no answer says that it stayed out of the log."""
    is_out: bool
    """An attempt was written, and has not been sent back for a retry."""
    overload: str
    """Why there was no room for its last attempt, if that is so."""
