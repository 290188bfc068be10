"""Calls on their way: a bounded queue, retries until each deadline, and what is in doubt."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, TypeVar

from google.protobuf.message import Message

from fencepost import errors
from fencepost._process import clock, forks
from fencepost._process.shutdown import Sentinel
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.feed import Feed
from fencepost._transport.lane import ClientLane
from fencepost._transport.pool import Pool
from fencepost._transport.window import Window
from fencepost.arguments import Duration, seconds
from fencepost.config import Config
from fencepost.config.greeting import find_cluster
from fencepost.results import Stats
from fencepost_model.errors import (
    FencepostError,
    InvalidRequest,
    Overloaded,
    PermissionDenied,
    Unavailable,
)
from fencepost_model.formats import feature_for
from fencepost_model.limits import FRAME_BYTES, FRAME_CALLS
from fencepost_model.methods import METHODS, Route, format_needed, unsupported
from fencepost_proto import errors_pb2 as codes
from fencepost_proto.lanes_pb2 import Calls, Method, Replies

TICK_S = 0.025
"""One timer serves every deadline: a timer per call could double the client's cost."""
RESERVED_CALLS = 2048
CLOSING_S = 3.0
"""How long closing waits for releases that have begun. It covers a failover."""

_URGENT = (Room.RESERVED, Room.KEPT)
_WRITES = frozenset(method for method, row in METHODS.items() if row.route is Route.LOG)
_LEAST_SLICE = 32
_LARGE_FRAME_CALLS = 16
_ERROR_TAG = 0x0A  # an error reply starts with field 1
_RETRIED = (codes.NOT_LEADER, codes.OVERLOADED, codes.OUTCOME_UNKNOWN)

Reply = TypeVar("Reply", bound=Message)


class Dispatcher:
    def __init__(self, config: Config, lanes: int, queue: int, timeout: float) -> None:
        self.pool = Pool(config, lanes, self)
        self.timeout = timeout
        self.is_open = False
        self._config, self._lanes, self._queue = config, lanes, queue
        self._taken = [0] * len(Room)
        self._urgent: deque[PendingCall] = deque()
        self._waiting: deque[PendingCall] = deque()
        self._later: list[PendingCall] = []
        self._overflow: deque[PendingCall] = deque()  # of the reserved room
        self._window = Window()
        self._sent: dict[int, PendingCall] = {}
        self._answered: deque[tuple[PendingCall, bytes]] = deque()
        self._last_tag = -1  # of the last call sent that is answered without delay
        self._sent_on: ClientLane | None = None
        self._wanting_room: deque[asyncio.Future[None]] = deque()
        self._outage_limits: dict[asyncio.Timeout, float] = {}
        self._seen_through: set[asyncio.Future[Any]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._fork_generation = forks.generation
        self._sentinel = Sentinel(self._wind_down)
        self._tags = count()
        self.feed = Feed(self.pool, self._tags)
        self._soonest = math.inf
        self._reuses = self._overloads = self._retries = 0

    @property
    def is_inherited(self) -> bool:
        """It was opened by the process that this one is a fork of."""
        return self._loop is not None and self._fork_generation != forks.generation

    @property
    def is_ready(self) -> bool:
        return self.pool.leading is not None and not self.is_inherited

    def check_caller(self) -> None:
        """A call from another process or event loop would wait for ever."""
        if self._fork_generation != forks.generation and self.is_open:
            raise forks.refusal()
        if self.is_open and asyncio.get_running_loop() is not self._loop:
            raise InvalidRequest(
                "the client belongs to the event loop that it connected on; connect on each loop,"
                " or share one from `connect_sync`"
            )

    async def open(self) -> None:
        forks.before_connecting()
        pool, deadline = self.pool, self.deadline(None)
        self._loop, self._fork_generation = asyncio.get_running_loop(), forks.generation
        self.is_open = True
        forks.opened(self)
        self._ticker = self._loop.call_later(TICK_S, self._tick)
        if self._config.cluster is None:
            await find_cluster(self._config, self.timeout)
        self._keep_running()
        while not (pool.leading and len(pool.open_lanes) >= self._lanes):
            if pool.denial or pool.lapse:
                raise PermissionDenied(pool.denial or pool.lapse)
            if pool.is_split or pool.is_misdirected:
                raise Unavailable(pool.why_no_leader)
            if clock.now() >= deadline:
                why = pool.why_no_leader + ("" if pool.setups else self._config.suspicion)
                raise Unavailable(f"no quorum within {self.timeout:g} s: {why}")
            await asyncio.sleep(TICK_S / 5)

    async def close(self) -> None:
        if not self.is_open:
            return
        try:
            await self._wait_until(lambda: not self._seen_through, CLOSING_S)
        finally:
            self.is_open = False
            forks.closed(self)
            self._ticker.cancel()
            self._expire(math.inf)
            self._sentinel.stop()
            await self.pool.close()

    def see_through(self, work: asyncio.Future[Any]) -> None:
        """Neither closing nor the end of the program cuts it short, within reason."""
        if work not in self._seen_through:
            self._seen_through.add(work)
            work.add_done_callback(self._seen_through.remove)

    def stats(self) -> Stats:
        return Stats(self.pool.setups, self._reuses, self._queued(), self._overloads, self._retries)

    def deadline(self, timeout: Duration | None) -> float:
        return clock.now() + (self.timeout if timeout is None else seconds(timeout, "timeout"))

    async def wait_for_room(self) -> None:
        """In the paced room; first come, first served. Submit before the next `await`."""
        join = self._wanting_room.append
        while self.is_open and self._paced_room() <= 0:
            join(turn := asyncio.Future[None]())
            await turn
            join = self._wanting_room.appendleft

    @asynccontextmanager
    async def no_outage_after(self, deadline: float) -> AsyncIterator[None]:
        """Raises TimeoutError if no leader is in reach at any time past the deadline."""
        async with asyncio.timeout(None) as interruption:
            if deadline < math.inf:
                self._outage_limits[interruption] = deadline
            try:
                yield
            finally:
                self._outage_limits.pop(interruption, None)

    def submit(self, method: Method, data: bytes, deadline: float, room: Room) -> PendingCall:
        taken = self._taken
        if room is Room.SHARED and taken[Room.SHARED] + taken[Room.PACED] >= self._queue:
            self._overloads += 1
            raise Overloaded(f"the client's queue of {self._queue} calls is full")
        call = PendingCall()
        call.method, call.data, call.deadline, call.room = method, data, deadline, room
        call.in_doubt = call.is_out = call.was_overloaded = False
        if not self.is_open:
            call.set_result(None)
            return call
        taken[room] += 1
        if deadline < self._soonest:
            self._soonest = deadline
        if room is Room.RESERVED and (self._overflow or taken[room] > RESERVED_CALLS):
            self._overflow.append(call)
        elif room in _URGENT:
            self._urgent.append(call)
        elif method not in _WRITES or self._window.enter(call):
            self._waiting.append(call)
        if lane := self.pool.leading:
            lane.wake()
        return call

    def hurry(self) -> None:
        """The next frame does not wait for the last one's answer."""
        self._last_tag = -1

    def withdraw(self, call: PendingCall) -> bool:
        """Stops sending it. True if no attempt can have reached a log."""
        call.cancel()
        if not call.is_out:  # give its room back at the next tick, even in an outage
            call.deadline = self._soonest = -math.inf
        return not (call.is_out or call.in_doubt)

    async def ask(
        self,
        method: Method,
        request: Message,
        reply: type[Reply],
        timeout: Duration | None = None,
        room: Room = Room.SHARED,
    ) -> Reply:
        """Make a call that is safe to repeat."""
        call = self.begin(method, request, timeout, room)
        try:
            await call
        except asyncio.CancelledError:
            self.withdraw(call)
            raise
        return self.answer_to(call, reply)

    def begin(
        self, method: Method, request: Message, timeout: Duration | None, room: Room
    ) -> PendingCall:
        """The first half of `ask`."""
        self.check_caller()
        if check := METHODS[method].check:
            check(request)
        return self.submit(method, request.SerializeToString(), self.deadline(timeout), room)

    def answer_to(self, call: PendingCall, reply: type[Reply]) -> Reply:
        """The second half, once the call is done."""
        if (data := call.result()) is None:
            raise self.explain(call, Unavailable)
        answer: Any = reply.FromString(data)
        if answer.HasField("error"):
            raise error_for(call, answer.error)
        return answer  # type: ignore[no-any-return]

    def explain(self, call: PendingCall, otherwise: type[FencepostError]) -> FencepostError:
        """Why a call got no reply."""
        if not self.is_open:
            return otherwise("the client is closed")
        if refusal := self.pool.denial or self.pool.lapse:
            return PermissionDenied(refusal)
        if call.was_overloaded and not call.in_doubt:
            self._overloads += 1
            return Overloaded("the leader had no room for the call before its deadline")
        why = "the leader did not answer" if self.pool.leading else self.pool.why_no_leader
        return otherwise(f"no answer before the deadline: {why}")

    def next_frame(self, lane: ClientLane) -> Calls | None:
        if (frame := self.feed.next_frame(lane)) is not None:
            return frame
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
                call.is_out = True
                if call.room is not Room.PARKED:
                    self._last_tag = tag
        self._reuses += len(tags)
        return Calls(tags=tags, methods=methods, requests=requests) if tags else None

    def on_replies(self, lane: ClientLane, frame: Replies) -> None:
        is_delivering = bool(self._answered)
        for tag, data in zip(frame.tags, frame.replies, strict=True):
            call = self._sent.pop(tag, None)
            if call is None:
                self.feed.on_reply(tag, data)
                continue
            is_error = data and data[0] == _ERROR_TAG
            if is_error and (code := codes.Done.FromString(data).error.code) in _RETRIED:
                call.is_out = False
                call.in_doubt |= code == codes.OUTCOME_UNKNOWN
                call.was_overloaded = code == codes.OVERLOADED
                self._later.append(call)
            else:
                self._answered.append((call, data))
        if self._answered and not is_delivering:
            self._deliver()
        if self._waiting or self._urgent:
            lane.wake()

    def on_leader(self, lane: ClientLane) -> None:
        if lane is not self._sent_on:
            self._recall()
        self._sent_on = lane
        self._retry()

    def on_closed(self, lane: ClientLane) -> None:
        self.feed.on_closed(lane)
        if lane is self._sent_on:
            self._recall()

    def unanswered_bytes(self) -> int:
        return sum(len(call.data) for call in self._sent.values())

    def _queued(self) -> int:
        """The calls that are on their way, without those that wait at the leader."""
        return sum(self._taken[: Room.PARKED])

    def _should_gather(self) -> bool:
        """A small frame waits for the last one's answer: a write returns once it is buffered.

        The voter pays per frame, and would fall ever further behind a steady stream of them.
        """
        is_small = len(self._waiting) < _LARGE_FRAME_CALLS and not self._urgent
        if not (is_small and self._last_tag in self._sent):
            return False
        return sum([len(call.data) for call in self._waiting]) < FRAME_BYTES

    def _deliver(self) -> None:
        """In slices, so that the voters work on some callers' next calls while we run the rest."""
        answered = self._answered
        for _ in range(min(len(answered), max(_LEAST_SLICE, self._queued() // 2))):
            self._finish(*answered.popleft())
        self._offer_room()
        if answered:  # two passes: one for the callers, and one for the lane's writer
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._deliver)

    def _recall(self) -> None:
        """Give up on the answers from one lane. What went out on it may be in a log."""
        for call in self._sent.values():
            call.in_doubt = True
        self._later += self._sent.values()
        self._sent = {}

    def _retry(self) -> None:
        self._retries += len(self._later)
        for call in reversed(self._later):
            if not (call.was_overloaded and self._window.take_back(call)):
                (self._urgent if call.room in _URGENT else self._waiting).appendleft(call)
        self._later = []
        if self.pool.leading:
            self.pool.leading.wake()

    def _tick(self) -> None:
        """A timer and not a task, so that it outlives a program's cancelling of all its tasks."""
        self._ticker = asyncio.get_running_loop().call_later(TICK_S, self._tick)
        if self.pool.denial and not self.pool.open_lanes:
            self._expire(math.inf)
        elif (now := clock.now()) >= self._soonest:
            self._expire(now)
        if self.pool.leading:
            self._window.tick()
            self._shed()
        if self._later or self._waiting or self._urgent:
            self._retry()
        self._offer_room()
        if not self.pool.leading:
            self._end_waits_in_outage()
        if has_calls := any(self._taken):
            self._keep_running()
        self.feed.tick()
        self.pool.tick(has_calls, self.feed.lane)

    def _keep_running(self) -> None:
        self.pool.keep_open()
        self._sentinel.start()

    async def _wind_down(self, cancelled: list[asyncio.Task[Any]]) -> None:
        """Serves the clean-up of the tasks that were cancelled with ours, then ends our lanes."""
        await self._wait_until(lambda: all(task.done() for task in cancelled), self.timeout)
        await self._wait_until(lambda: not self._seen_through, CLOSING_S)
        await self.pool.close()

    async def _wait_until(self, holds: Callable[[], bool], most_s: float) -> None:
        deadline = clock.now() + most_s
        while self.is_open and not holds() and clock.now() < deadline:
            await asyncio.sleep(TICK_S / 5)

    def _expire(self, now: float) -> None:
        for tag in [tag for tag, call in self._sent.items() if call.deadline <= now]:
            call = self._sent.pop(tag)
            call.in_doubt = True
            self._finish(call, None)
        self._soonest = min((call.deadline for call in self._sent.values()), default=math.inf)
        unsent = self._urgent, self._waiting, self._later, self._overflow, self._window.waiting
        for queue in unsent:
            calls = list(queue)
            queue.clear()
            for call in calls:
                if call.deadline <= now:
                    self._finish(call, None)
                else:
                    queue.append(call)
                    self._soonest = min(self._soonest, call.deadline)
        self._offer_room()

    def _shed(self) -> None:
        """Fails the writes that have waited for the window until an answer might come too late.

        If they were sent, a queue that is longer than the timeout would leave every one in doubt.
        """
        waiting, margin_s = self._window.waiting, 2 * self._window.answer_ticks * TICK_S
        while waiting and waiting[0].deadline < clock.now() + margin_s:
            waiting[0].was_overloaded = True
            self._finish(waiting.popleft(), None)

    def _finish(self, call: PendingCall, data: bytes | None) -> None:
        self._taken[call.room] -= 1
        self._window.leave(call)
        if not call.done():
            call.set_result(data)

    def _paced_room(self) -> int:
        shared, paced = self._taken[Room.SHARED], self._taken[Room.PACED]
        return min((self._queue + 1) // 2 - paced, self._queue - shared - paced)

    def _offer_room(self) -> None:
        if self._window.waiting:
            self._waiting += self._window.admit()
            if self.pool.leading:
                self.pool.leading.wake()
        overflow = self._overflow
        while overflow and self._taken[Room.RESERVED] - len(overflow) < RESERVED_CALLS:
            self._urgent.append(overflow.popleft())
        if not self._wanting_room:
            return
        room = self._paced_room() if self.is_open else len(self._wanting_room)
        while room > 0 and self._wanting_room:
            if not (turn := self._wanting_room.popleft()).done():
                turn.set_result(None)
                room -= 1

    def _end_waits_in_outage(self) -> None:
        now = clock.now()
        for interruption, deadline in self._outage_limits.items():
            if deadline <= now and not interruption.expired():
                interruption.reschedule(0)


def error_for(call: PendingCall, error: codes.Error) -> FencepostError:
    """We check each call as a voter does. One that calls it invalid is of an older release."""
    if error.code == codes.INVALID_REQUEST:
        method = METHODS[call.method]
        request = method.request.FromString(call.data)
        format_ = format_needed(call.method, request, method.check and method.check(request))
        if format_ > 1:
            return unsupported(feature_for(format_))
    return errors.from_wire(error)
