"""The voter's end of clients' lanes."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from fencepost_model.identity import TENANT_METADATA, Role, is_label
from fencepost_model.limits import FRAME_BYTES, FRAME_CALLS
from fencepost_proto.lanes_pb2 import SUBSCRIBE, Calls, Notice, Replies
from fencepost_service.core.places import Places
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.call_stats import CallStats
from fencepost_service.rpc.slow_calls import SLOW_S, SlowCalls
from fencepost_service.rpc.tls import Principal, RpcContext, Tls

logger = logging.getLogger(__name__)

MOST_LANES = 3072
LANES_PER_CERTIFICATE = 1024
LANE_BACKLOG_BYTES = 4 * 1024 * 1024
"""Past this many bytes of unread replies, a lane's calls are no longer read."""
TOTAL_BACKLOG_BYTES = 64 * 1024 * 1024
UNREAD_S = 10.0
"""A lane whose client takes no reply for this long is closed."""
PART_BYTES = 64 * 1024
"""A quarter of a second at 2 Mbit/s."""

CALLER_ROLES = frozenset(Role) - {Role.VOTER}
_HANG_UPS = grpc.aio.BaseError, asyncio.InvalidStateError
_REPLY_OVERHEAD_BYTES = 128
_SLICE_WORK = 512
"""How much of a frame is checked before the event loop gets a turn."""
_LARGE_FRAME_CALLS = 128
_TOO_MANY_LANES = (
    f"too many lanes: of a voter's {MOST_LANES:,}, a certificate may take"
    f" {LANES_PER_CERTIFICATE:,}, and a tenant half of what the others leave"
)


class Lane:
    """A `Caller`. Replies that gather while one frame is being written go out in the next."""

    def __init__(self, lanes: "Lanes", principal: Principal) -> None:
        self.principal, self.identity = principal, principal.identity
        self.queue: Hashable = self
        self.ended: asyncio.Future[tuple[grpc.StatusCode, str]] = asyncio.Future()
        self.takes_parts = False
        self.writing_since = 0.0
        self.backlog_bytes = 0
        self.has_room = asyncio.Event()
        self.began: dict[int, tuple[int, float]] = {}
        """By tag: the method of each unanswered call, and when it came."""
        self._lanes = lanes
        self._is_new = True
        self._tags: list[int] = []
        self._replies: list[bytes] = []
        self._wants_notice = True
        self._wake = asyncio.Event()

    @property
    def is_backlogged(self) -> bool:
        tight = self._lanes.backlog_bytes > TOTAL_BACKLOG_BYTES
        return self.backlog_bytes > (0 if tight else LANE_BACKLOG_BYTES) or self.ended.done()

    def reply(self, tag: int, data: bytes) -> None:
        if not self.ended.done():
            if not self._tags:
                self._wake.set()
            self._tags.append(tag)
            self._replies.append(data)
            if began := self.began.pop(tag, None):
                method, came_at = began
                self._lanes.stats.count(method, (now := time.monotonic()) - came_at, data)
                if now - came_at >= SLOW_S:
                    self._lanes.slow_calls.note(self.identity, method, came_at, now)
            self._count(len(data) + _REPLY_OVERHEAD_BYTES)

    def notify(self) -> None:
        self._wants_notice = True
        self._wake.set()

    def end(self, code: grpc.StatusCode, why: str) -> None:
        if not self.ended.done():
            self.ended.set_result((code, why))
            self._count(-self.backlog_bytes)

    async def write(self, context: RpcContext) -> None:
        while not self.ended.done():
            if not (self._tags or self._wants_notice):
                self._wake.clear()
                await self._wake.wait()
                continue
            count, size = len(self._tags), self.backlog_bytes
            if size > FRAME_BYTES:
                count = size = 0
                while size < FRAME_BYTES // 2:
                    size += len(self._replies[count]) + _REPLY_OVERHEAD_BYTES
                    count += 1
            frame = Replies(tags=self._tags[:count], replies=self._replies[:count])
            del self._tags[:count], self._replies[:count]
            if self._wants_notice:
                frame.notice.CopyFrom(self._lanes.notice)
                self._wants_notice = False
            if self._is_new:
                frame.caller.CopyFrom(self.identity.to_wire())
                self._is_new = False
            for data in self._in_parts(frame.SerializeToString()):
                self.writing_since = time.monotonic()
                await context.write(data)
            self.writing_since = 0.0
            if not self.ended.done():
                self._count(-size)
            self.has_room.set()

    def _in_parts(self, frame: bytes) -> Iterator[bytes]:
        if len(frame) <= PART_BYTES or not self.takes_parts:
            yield frame
            return
        for start in range(0, len(frame), PART_BYTES):
            end = start + PART_BYTES
            yield Replies(part=frame[start:end], is_last_part=end >= len(frame)).SerializeToString()

    def _count(self, size: int) -> None:
        self.backlog_bytes += size
        self._lanes.backlog_bytes += size


class Lanes:
    def __init__(
        self, tls: Tls, replica: Replica, stats: CallStats, wake: Callable[[], None]
    ) -> None:
        self.stats, self.slow_calls = stats, SlowCalls(replica)
        self.open: set[Lane] = set()
        self.setups = 0
        self.backlog_bytes = 0
        self.notice = Notice()
        self._tls, self._replica, self._wake = tls, replica, wake
        self._places = Places(MOST_LANES, LANES_PER_CERTIFICATE)
        self._one_at_a_time = asyncio.Lock()

    def announce(self, notice: Notice) -> None:
        self.notice = notice
        for lane in self.open:
            lane.notify()

    def review(self) -> None:
        for lane in self.open:
            self._review(lane)

    async def serve(self, frames: AsyncIterator[bytes], context: RpcContext) -> None:
        principal = await self._tls.admit(context, CALLER_ROLES, self._replica.revocations)
        holder = principal.identity.tenant, principal.identity.name
        principal = await _in_named_tenant(principal, context)
        if not self._places.take(*holder):
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, _TOO_MANY_LANES)
        context.add_done_callback(lambda _: self._places.give_back(*holder))  # type: ignore[arg-type]
        # Not left to the first write: if that is cancelled, gRPC could no longer send a status.
        await context.send_initial_metadata(())
        lane = Lane(self, principal)
        self.open.add(lane)
        self._review(lane)  # it may have been revoked since it was admitted
        self.setups += 1
        halves: list[asyncio.Future[Any]] = [
            asyncio.create_task(self._read(lane, frames)),
            asyncio.create_task(lane.write(context)),
        ]
        try:
            await asyncio.wait([lane.ended, *halves], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.open.remove(lane)
            self._replica.watches.forget(lane)
            lane.end(grpc.StatusCode.UNAVAILABLE, "the lane has ended")
            for half in halves:
                half.cancel()
            for end in await asyncio.gather(*halves, return_exceptions=True):
                if isinstance(end, Exception) and not isinstance(end, _HANG_UPS):
                    logger.error("a lane of %s failed", lane.identity.name, exc_info=end)
        await context.abort(*lane.ended.result())

    def _review(self, lane: Lane) -> None:
        if objection := self._tls.objection(lane.principal, self._replica.revocations):
            lane.end(grpc.StatusCode.PERMISSION_DENIED, objection)
        elif 0 < lane.writing_since < time.monotonic() - UNREAD_S:
            logger.warning("closing a lane of %s, which reads no replies", lane.identity.name)
            lane.end(grpc.StatusCode.RESOURCE_EXHAUSTED, "the client reads no replies")

    async def _read(self, lane: Lane, frames: AsyncIterator[bytes]) -> None:
        async for data in frames:
            if lane.ended.done():
                return None
            try:
                calls = Calls.FromString(data)
            except DecodeError:
                return lane.end(
                    grpc.StatusCode.INVALID_ARGUMENT, "the frame is not a Calls message"
                )
            count = len(calls.tags)
            if not count == len(calls.methods) == len(calls.requests) <= FRAME_CALLS:
                why = f"a frame has three lists of equal length, at most {FRAME_CALLS}"
                return lane.end(grpc.StatusCode.INVALID_ARGUMENT, why)
            came_at = time.monotonic()
            if count > _LARGE_FRAME_CALLS:
                await self._give_way()
            submit, work = self._replica.submit, 0
            for tag, method, request in zip(
                calls.tags[:], calls.methods[:], calls.requests[:], strict=True
            ):
                if work >= _SLICE_WORK:
                    self._wake()
                    await self._give_way()
                    work = 0
                if method != SUBSCRIBE:
                    lane.began[tag] = method, came_at
                work += submit(lane, tag, method, request)
            if not count:
                lane.takes_parts |= calls.takes_parts
                lane.notify()
            self._wake()
            while lane.is_backlogged:
                lane.has_room.clear()
                await lane.has_room.wait()
        return None

    async def _give_way(self) -> None:
        """One lane goes on in each pass of the event loop, so that heartbeats get their turn."""
        async with self._one_at_a_time:
            await asyncio.sleep(0)


async def _in_named_tenant(principal: Principal, context: RpcContext) -> Principal:
    identity = principal.identity
    metadata: Iterable[Any] = context.invocation_metadata() or ()
    tenant = dict(metadata).get(TENANT_METADATA, identity.tenant)
    if tenant == identity.tenant:
        return principal
    if identity.role is not Role.ADMIN or not is_label(tenant):
        why = "only an admin may look into another tenant, which it must name rightly"
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, why)
    return replace(principal, identity=replace(identity, tenant=tenant))
