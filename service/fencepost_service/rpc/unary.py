"""The plain form of every call, for other languages. A follower passes it on to the leader."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import grpc
from google.protobuf.message import DecodeError

from fencepost_model.errors import fail
from fencepost_model.identity import Identity, Role
from fencepost_model.methods import METHODS, Route
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.lanes_pb2 import SUBSCRIBE, TAKE_JOB, TAKE_TURN, WATCH, Method
from fencepost_proto.peer_pb2 import Forwarded, ForwardedReply
from fencepost_proto.sessions_pb2 import TakeRequest
from fencepost_service.core.calls import NOT_LEADER, OUTCOME_UNKNOWN, OVERLOADED
from fencepost_service.core.places import Places
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.call_stats import CallStats
from fencepost_service.rpc.lanes import TOTAL_BACKLOG_BYTES
from fencepost_service.rpc.links import Links
from fencepost_service.rpc.slow_calls import SLOW_S, SlowCalls
from fencepost_service.rpc.tls import REVOKED, Principal, RpcContext

MOST_UNARY_CALLS = 1024
UNARY_CALLS_PER_CERTIFICATE = 256
UNREAD_BYTES_PER_CERTIFICATE = TOTAL_BACKLOG_BYTES // 2
FORWARDS_IN_FLIGHT = 128
"""They share a connection with Raft, which must not be crowded out."""
FORWARD_TIMEOUT_S = 5.0
LONGEST_WAIT_MS = 1000

_DENIED = fail(errors.PERMISSION_DENIED, REVOKED).reply()
_STATUS_CODES = {
    errors.INVALID_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    errors.PERMISSION_DENIED: grpc.StatusCode.PERMISSION_DENIED,
    errors.UNSUPPORTED: grpc.StatusCode.FAILED_PRECONDITION,
    errors.OVERLOADED: grpc.StatusCode.UNAVAILABLE,
    errors.NOT_LEADER: grpc.StatusCode.UNAVAILABLE,
    errors.OUTCOME_UNKNOWN: grpc.StatusCode.UNAVAILABLE,
}


class _OneCall:
    """A `Caller`. It and its reply count against its certificate until the reply has been sent."""

    def __init__(self, unary: "Unary", identity: Identity, method: int) -> None:
        self.identity, self._method, self._came_at = identity, method, time.monotonic()
        self.queue: Hashable = identity
        self.answer: asyncio.Future[bytes] = asyncio.Future()
        self._unary, self._unread_bytes = unary, 0

    @property
    def is_backlogged(self) -> bool:
        unread = self._unary.unread_bytes
        return (
            unread[self.identity] > UNREAD_BYTES_PER_CERTIFICATE
            or unread.total() > TOTAL_BACKLOG_BYTES
            or self.answer.cancelled()
        )

    def reply(self, tag: int, data: bytes) -> None:
        if not self.answer.done():
            self.answer.set_result(data)
            self.count_unread(data)
            if (now := time.monotonic()) - self._came_at >= SLOW_S:
                self._unary.slow_calls.note(self.identity, self._method, self._came_at, now)

    def count_unread(self, reply: bytes) -> None:
        self._unread_bytes += len(reply)
        self._unary.unread_bytes[self.identity] += len(reply)

    def end(self, _context: object) -> None:
        self.answer.cancel()
        unary, identity = self._unary, self.identity
        unary.places.give_back(identity.tenant, identity.name)
        unary.unread_bytes[identity] -= self._unread_bytes
        if not unary.unread_bytes[identity]:
            del unary.unread_bytes[identity]


class Unary:
    def __init__(
        self, replica: Replica, links: Links, stats: CallStats, wake: Callable[[], None]
    ) -> None:
        self.places = Places(MOST_UNARY_CALLS, UNARY_CALLS_PER_CERTIFICATE)
        self.slow_calls = SlowCalls(replica)
        self.unread_bytes: Counter[Identity] = Counter()
        self._replica, self._links, self._stats, self._wake = replica, links, stats, wake
        # By whether the call may wait at the leader, so that those hold up no write.
        self._forwarding = {waits: asyncio.Semaphore(FORWARDS_IN_FLIGHT) for waits in (True, False)}

    async def serve(
        self, principal: Principal, method: Method, request: bytes, context: RpcContext
    ) -> bytes:
        came_at, identity = time.monotonic(), principal.identity
        if method == TAKE_JOB:
            request = _with_short_wait(request)
        caller = self._submit(identity, method, request, context)
        reply = await caller.answer if caller else OVERLOADED
        if caller and reply == NOT_LEADER:
            reply = await self._forward(principal, method, request)
            # As on the leader, only a read's reply is dropped: a write has run by now.
            if caller.is_backlogged and METHODS[method].route is Route.READ:
                reply = OVERLOADED
            caller.count_unread(reply)
        reply = self._unless_revoked(identity, principal.names, method, reply)
        self._stats.count(method, time.monotonic() - came_at, reply)
        error = errors.Done.FromString(reply).error
        if error.code in _STATUS_CODES:
            await context.abort(_STATUS_CODES[error.code], error.message)
        return reply

    async def serve_forwarded(
        self, _follower: Identity, call: Forwarded, context: RpcContext
    ) -> ForwardedReply:
        if call.caller.role not in tuple(Role):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "the caller is not admitted")
        identity = Identity.from_wire(call.caller)
        if self._replica.revocations.cover(identity, call.names):
            return ForwardedReply(reply=_DENIED)
        if call.method == SUBSCRIBE:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "a subscription needs a lane")
        caller = self._submit(identity, call.method, call.request, context)
        reply = await caller.answer if caller else OVERLOADED
        return ForwardedReply(reply=self._unless_revoked(identity, call.names, call.method, reply))

    def _unless_revoked(
        self, identity: Identity, names: Sequence[str], method: int, reply: bytes
    ) -> bytes:
        """A read may have waited through its caller's revocation. A write has run by now."""
        is_read = method in METHODS and METHODS[method].route is Route.READ
        return _DENIED if is_read and self._replica.revocations.cover(identity, names) else reply

    def _submit(
        self, identity: Identity, method: int, request: bytes, context: RpcContext
    ) -> _OneCall | None:
        """None if there is no room for the call."""
        if not self.places.take(identity.tenant, identity.name):
            return None
        caller = _OneCall(self, identity, method)
        context.add_done_callback(caller.end)  # type: ignore[arg-type]
        self._replica.submit(caller, 0, method, request)
        self._wake()
        return caller

    async def _forward(self, principal: Principal, method: Method, request: bytes) -> bytes:
        async with self._forwarding[method in (WATCH, TAKE_TURN, TAKE_JOB)]:
            channel = self._links.channel(self._replica.leader)
            if channel is None:
                return NOT_LEADER
            forward = channel.unary_unary(
                "/fencepost.peer.Peer/Forward",
                Forwarded.SerializeToString,
                ForwardedReply.FromString,
            )
            call = Forwarded(
                caller=principal.identity.to_wire(),
                names=principal.names,
                method=method,
                request=request,
            )
            # Gathered, because a link that closes cancels its calls, and we must still answer.
            (answer,) = await asyncio.gather(
                forward(call, timeout=FORWARD_TIMEOUT_S), return_exceptions=True
            )
        return answer.reply if isinstance(answer, ForwardedReply) else OUTCOME_UNKNOWN


def _with_short_wait(request: bytes) -> bytes:
    """A call that is forwarded must be answered well within its timeout."""
    with suppress(DecodeError):  # then it is refused, as any such call is
        if TakeRequest.FromString(request).wait_ms > LONGEST_WAIT_MS:
            return request + TakeRequest(wait_ms=LONGEST_WAIT_MS).SerializeToString()  # they merge
    return request
