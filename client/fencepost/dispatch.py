"""Calls on their way: a bounded queue, retries until each deadline, and what is in doubt."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from typing import Any, TypeVar

from google.protobuf.message import Message

from fencepost import errors
from fencepost.arguments import Duration, seconds
from fencepost.config import Config
from fencepost.lane import Lane
from fencepost.pool import Pool
from fencepost_model.errors import FencepostError, Overloaded, PermissionDenied, Unavailable
from fencepost_model.limits import FRAME_BYTES, FRAME_CALLS
from fencepost_model.methods import METHODS
from fencepost_proto import errors_pb2 as codes
from fencepost_proto.lanes_pb2 import Calls, Method, Replies

TICK_S = 0.025
"""One timer serves every deadline: a timer per call could double the client's cost."""
RESERVED_CALLS = 2048

_LEAST_SLICE = 32
_LARGE_FRAME_CALLS = 16
_ERROR_TAG = 0x0A  # an error reply starts with field 1
_RETRIED = (codes.NOT_LEADER, codes.OVERLOADED, codes.OUTCOME_UNKNOWN)

Reply = TypeVar("Reply", bound=Message)


class Room(IntEnum):
    """Which part of the queue a call takes."""

    SHARED = 0
    PACED = 1
    """At most half of the shared room, waited for, so that bulk work starves nobody."""
    RESERVED = 2
    """For renewals and releases."""
    PARKED = 3
    """For long polls, which their callers bound."""


@dataclass(frozen=True, slots=True)
class Stats:
    setups: int
    """Lanes opened."""
    reuses: int
    """Calls sent on a lane that was open already."""
    queued: int
    """Calls admitted and not yet answered."""
    overloads: int
    retries: int


class Call(asyncio.Future[bytes | None]):
    """Resolves to the reply, or to None if none came in time."""

    __slots__ = ("data", "deadline", "in_doubt", "method", "room", "was_overloaded")
    method: Method
    data: bytes
    deadline: float
    room: Room
    in_doubt: bool
    """An attempt was written and no answer says that it stayed out of the log."""
    was_overloaded: bool


class Dispatcher:
    def __init__(self, config: Config, lanes: int, queue: int, timeout: float) -> None:
        self.pool = Pool(config, lanes, self)
        self.timeout = timeout
        self.is_open = False
        self._lanes, self._queue = lanes, queue
        self._taken = [0] * len(Room)
        self._urgent: deque[Call] = deque()
        self._waiting: deque[Call] = deque()
        self._later: list[Call] = []
        self._sent: dict[int, Call] = {}
        self._answered: deque[tuple[Call, bytes]] = deque()
        self._last_tag = -1  # of the last call sent that is answered without delay
        self._sent_on: Lane | None = None
        self._wanting_room: deque[asyncio.Future[None]] = deque()
        self._tags = count()
        self._soonest = math.inf
        self._reuses = self._overloads = self._retries = 0

    async def open(self) -> None:
        pool, deadline = self.pool, self.deadline(None)
        self._loop = asyncio.get_running_loop()
        self._ticker = asyncio.create_task(self._tick())
        self.is_open = True
        pool.start()
        while not (pool.leading and len(pool.open_lanes) == self._lanes):
            if pool.denial:
                raise PermissionDenied(pool.denial)
            if time.monotonic() >= deadline:
                raise Unavailable(f"no quorum within {self.timeout:g} s: {pool.problem}")
            await asyncio.sleep(TICK_S / 5)

    async def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._ticker.cancel()
            self._expire(math.inf)
            await self.pool.close()

    def stats(self) -> Stats:
        queued = sum(self._taken[: Room.PARKED])
        return Stats(self.pool.setups, self._reuses, queued, self._overloads, self._retries)

    def deadline(self, timeout: Duration | None) -> float:
        return time.monotonic() + (self.timeout if timeout is None else seconds(timeout, "timeout"))

    def has_room(self, room: Room) -> bool:
        taken = self._taken
        if room is Room.SHARED:
            return taken[Room.SHARED] + taken[Room.PACED] < self._queue
        if room is Room.PACED:
            return self._paced_room() > 0
        return room is Room.PARKED or taken[room] < RESERVED_CALLS

    async def wait_for_room(self, room: Room) -> None:
        """First come, first served. Submit before the next `await`."""
        if room is not Room.PACED:
            while not self.has_room(room):
                await asyncio.sleep(TICK_S / 5)
            return
        join = self._wanting_room.append
        while self.is_open and not self.has_room(room):
            join(turn := self._loop.create_future())
            await turn
            join = self._wanting_room.appendleft

    def submit(self, method: Method, data: bytes, deadline: float, room: Room) -> Call:
        if not self.has_room(room):
            self._overloads += 1
            raise Overloaded(f"the client's queue of {self._queue} calls is full")
        call = Call()
        call.method, call.data, call.deadline, call.room = method, data, deadline, room
        call.in_doubt = call.was_overloaded = False
        if not self.is_open:
            call.set_result(None)
            return call
        self._taken[room] += 1
        if deadline < self._soonest:
            self._soonest = deadline
        (self._urgent if room is Room.RESERVED else self._waiting).append(call)
        if lane := self.pool.leading:
            lane.wake()
        return call

    async def ask(
        self,
        method: Method,
        request: Message,
        reply: type[Reply],
        timeout: Duration | None = None,
        room: Room = Room.SHARED,
    ) -> Reply:
        """Make a call that is safe to repeat."""
        if check := METHODS[method].check:
            check(request)
        if room is not Room.SHARED:
            await self.wait_for_room(room)
        call = self.submit(method, request.SerializeToString(), self.deadline(timeout), room)
        data = await call
        if data is None:
            raise self.explain(call, Unavailable)
        answer: Any = reply.FromString(data)
        if answer.HasField("error"):
            raise errors.from_wire(answer.error)
        return answer  # type: ignore[no-any-return]

    def explain(self, call: Call, otherwise: type[FencepostError]) -> FencepostError:
        """Why a call got no reply."""
        if not self.is_open:
            return otherwise("the client is closed")
        if self.pool.denial:
            return PermissionDenied(self.pool.denial)
        if call.was_overloaded and not call.in_doubt:
            self._overloads += 1
            return Overloaded("the leader had no room for the call before its deadline")
        why = "the leader did not answer" if self.pool.leading else self.pool.problem
        return otherwise(f"no answer before the deadline: {why}")

    def next_frame(self, lane: Lane) -> Calls | None:
        if lane is not self.pool.leading or self._should_gather():
            return None
        tags: list[int] = []
        methods, requests, size = [], [], 0
        for queue in (self._urgent, self._waiting):
            while queue and size < FRAME_BYTES and len(tags) < FRAME_CALLS:
                call = queue.popleft()
                if call.done():  # its caller was cancelled
                    self._finish(call, None)
                    continue
                tags.append(tag := next(self._tags))
                methods.append(call.method)
                requests.append(call.data)
                size += len(call.data)
                self._sent[tag] = call
                if call.room is not Room.PARKED:
                    self._last_tag = tag
        self._reuses += len(tags)
        return Calls(tags=tags, methods=methods, requests=requests) if tags else None

    def on_replies(self, lane: Lane, frame: Replies) -> None:
        is_delivering = bool(self._answered)
        for tag, data in zip(frame.tags, frame.replies, strict=True):
            call = self._sent.pop(tag, None)
            if call is None:
                continue
            is_error = data and data[0] == _ERROR_TAG
            if is_error and (code := codes.Done.FromString(data).error.code) in _RETRIED:
                call.in_doubt |= code == codes.OUTCOME_UNKNOWN
                call.was_overloaded = code == codes.OVERLOADED
                self._later.append(call)
            else:
                self._answered.append((call, data))
        if self._answered and not is_delivering:
            self._deliver()
        if self._waiting or self._urgent:
            lane.wake()

    def on_leader(self, lane: Lane) -> None:
        if lane is not self._sent_on:
            self._recall()
        self._sent_on = lane
        self._retry()

    def on_closed(self, lane: Lane) -> None:
        if lane is self._sent_on:
            self._recall()

    def _should_gather(self) -> bool:
        """A small frame waits for the last one's answer: a write returns once it is buffered.

        The voter pays per frame, and would fall ever further behind a steady stream of them.
        """
        is_small = len(self._waiting) < _LARGE_FRAME_CALLS and not self._urgent
        return is_small and self._last_tag in self._sent

    def _deliver(self) -> None:
        """In slices, so that the voters work on some callers' next calls while we run the rest."""
        answered = self._answered
        for _ in range(min(len(answered), max(_LEAST_SLICE, sum(self._taken) // 2))):
            self._finish(*answered.popleft())
        self._offer_room()
        if answered:  # two passes: one for the callers, and one for the lane's writer
            self._loop.call_soon(self._loop.call_soon, self._deliver)

    def _recall(self) -> None:
        """Give up on the answers from one lane. What went out on it may be in a log."""
        for call in self._sent.values():
            call.in_doubt = True
        self._later += self._sent.values()
        self._sent = {}

    def _retry(self) -> None:
        self._retries += len(self._later)
        for call in reversed(self._later):
            (self._urgent if call.room is Room.RESERVED else self._waiting).appendleft(call)
        self._later = []
        if self.pool.leading:
            self.pool.leading.wake()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            if self.pool.denial and not self.pool.open_lanes:
                self._expire(math.inf)
            elif (now := time.monotonic()) >= self._soonest:
                self._expire(now)
            if self._later or self._waiting or self._urgent:
                self._retry()
            self._offer_room()
            self.pool.tick(has_calls=any(self._taken))

    def _expire(self, now: float) -> None:
        for tag in [tag for tag, call in self._sent.items() if call.deadline <= now]:
            call = self._sent.pop(tag)
            call.in_doubt = True
            self._finish(call, None)
        self._soonest = min((call.deadline for call in self._sent.values()), default=math.inf)
        for queue in (self._urgent, self._waiting, self._later):
            calls = list(queue)
            queue.clear()
            for call in calls:
                if call.deadline <= now:
                    self._finish(call, None)
                else:
                    queue.append(call)
                    self._soonest = min(self._soonest, call.deadline)
        self._offer_room()

    def _finish(self, call: Call, data: bytes | None) -> None:
        self._taken[call.room] -= 1
        if not call.done():
            call.set_result(data)

    def _paced_room(self) -> int:
        shared, paced = self._taken[Room.SHARED], self._taken[Room.PACED]
        return min((self._queue + 1) // 2 - paced, self._queue - shared - paced)

    def _offer_room(self) -> None:
        if not self._wanting_room:
            return
        room = self._paced_room() if self.is_open else len(self._wanting_room)
        while room > 0 and self._wanting_room:
            if not (turn := self._wanting_room.popleft()).done():
                turn.set_result(None)
                room -= 1
