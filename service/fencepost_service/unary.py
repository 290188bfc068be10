"""The plain form of every call, for other languages. A follower passes it on to the leader."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable

import grpc

from fencepost_model.identity import Identity
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.lanes_pb2 import AWAIT_TURN, WATCH, Method
from fencepost_proto.peer_pb2 import Forwarded, ForwardedReply
from fencepost_service.calls import NOT_LEADER, OUTCOME_UNKNOWN, OVERLOADED
from fencepost_service.lanes import CALLER_ROLES, TOTAL_BACKLOG_BYTES
from fencepost_service.links import Links
from fencepost_service.replica import Replica
from fencepost_service.tls import RpcContext, Tls

MOST_UNARY_CALLS = 512
FORWARDS_IN_FLIGHT = 128
"""They share a connection with Raft, which must not be crowded out."""
FORWARD_TIMEOUT_S = 5.0

_STATUS_CODES = {
    errors.INVALID_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    errors.PERMISSION_DENIED: grpc.StatusCode.PERMISSION_DENIED,
    errors.UNSUPPORTED: grpc.StatusCode.FAILED_PRECONDITION,
    errors.OVERLOADED: grpc.StatusCode.UNAVAILABLE,
    errors.NOT_LEADER: grpc.StatusCode.UNAVAILABLE,
    errors.OUTCOME_UNKNOWN: grpc.StatusCode.UNAVAILABLE,
}


class _OneCall:
    def __init__(self, unary: "Unary", identity: Identity) -> None:
        self.identity = identity
        self.queue: Hashable = identity
        self.answer: asyncio.Future[bytes] = asyncio.Future()
        self._unary, self._unread_bytes = unary, 0
        unary.calls[identity] += 1

    @property
    def is_backlogged(self) -> bool:
        return self._unary.unread_bytes > TOTAL_BACKLOG_BYTES

    def reply(self, tag: int, data: bytes) -> None:
        if not self.answer.done():
            self.answer.set_result(data)
            self._unread_bytes = len(data)
            self._unary.unread_bytes += len(data)

    def end(self, _context: object) -> None:
        self.answer.cancel()
        self._unary.unread_bytes -= self._unread_bytes
        self._unary.calls -= Counter([self.identity])


class Unary:
    def __init__(self, tls: Tls, replica: Replica, links: Links, wake: Callable[[], None]) -> None:
        self.calls: Counter[Identity] = Counter()
        self.unread_bytes = 0
        self._tls, self._replica, self._links, self._wake = tls, replica, links, wake
        # By whether the call may wait at the leader, so that those hold up no write.
        self._forwarding = {waits: asyncio.Semaphore(FORWARDS_IN_FLIGHT) for waits in (True, False)}

    async def serve(self, method: Method, request: bytes, context: RpcContext) -> bytes:
        visitor = await self._tls.admit(context, CALLER_ROLES, self._replica.state.head.revoked)
        reply = await self._submit(visitor.identity, method, request, context)
        if reply == NOT_LEADER:
            reply = await self._forward(visitor.identity, method, request)
        error = errors.Done.FromString(reply).error
        if error.code in _STATUS_CODES:
            await context.abort(_STATUS_CODES[error.code], error.message)
        return reply

    async def serve_forwarded(self, call: Forwarded, context: RpcContext) -> ForwardedReply:
        await self._links.admit(context)
        identity = Identity.from_uri(call.identity)
        if identity is None or identity.name in self._replica.state.head.revoked:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "the caller is not admitted")
        return ForwardedReply(
            reply=await self._submit(identity, call.method, call.request, context)
        )

    async def _submit(
        self, identity: Identity, method: int, request: bytes, context: RpcContext
    ) -> bytes:
        if self.calls.total() >= MOST_UNARY_CALLS or self.calls[identity] >= MOST_UNARY_CALLS // 2:
            return OVERLOADED
        caller = _OneCall(self, identity)
        context.add_done_callback(caller.end)  # type: ignore[arg-type]
        self._replica.submit(caller, 0, method, request)
        self._wake()
        return await caller.answer

    async def _forward(self, identity: Identity, method: Method, request: bytes) -> bytes:
        async with self._forwarding[method in (WATCH, AWAIT_TURN)]:
            channel = self._links.channel(self._replica.raft.leader)
            if channel is None:
                return NOT_LEADER
            forward = channel.unary_unary(
                "/fencepost.peer.Peer/Forward",
                Forwarded.SerializeToString,
                ForwardedReply.FromString,
            )
            call = Forwarded(identity=identity.uri, method=method, request=request)
            # Gathered, because a link that closes cancels its calls, and we must still answer.
            (answer,) = await asyncio.gather(
                forward(call, timeout=FORWARD_TIMEOUT_S), return_exceptions=True
            )
        return answer.reply if isinstance(answer, ForwardedReply) else OUTCOME_UNKNOWN
