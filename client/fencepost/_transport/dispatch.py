"""A call's way to the leader and back: through a room, the outbox and a frame, until it ends.

It ticks only while there is a call, a subscription or a search for a leader.
"""

import asyncio
import math
from collections import deque
from itertools import count
from typing import Any, TypeVar

from google.protobuf.message import Message

from fencepost import errors
from fencepost._process import clock
from fencepost._process.alarm import Alarm
from fencepost._process.home import Home
from fencepost._process.shutdown import Shutdown
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.deadlines import Deadlines
from fencepost._transport.feed import Feed
from fencepost._transport.frames import Frames
from fencepost._transport.lane import ClientLane
from fencepost._transport.outbox import Outbox
from fencepost._transport.pool import Pool
from fencepost._transport.retries import Retries
from fencepost._transport.rooms import Rooms
from fencepost._transport.window import Window
from fencepost.arguments import Duration, seconds
from fencepost.config import Config
from fencepost.results import Stats
from fencepost_model.errors import FencepostError, Overloaded, PermissionDenied, Unavailable
from fencepost_model.formats import feature_for
from fencepost_model.methods import METHODS, format_needed, unsupported
from fencepost_proto import errors_pb2 as codes
from fencepost_proto.lanes_pb2 import Calls, Method, Replies

_OLDEST_VOTERS_FORMAT = 2
"""Every voter that this client works with knows the calls of this format."""
_LEAST_SLICE = 32
_ERROR_TAG = 0x0A  # an error reply starts with field 1

Reply = TypeVar("Reply", bound=Message)


class Dispatcher:
    def __init__(self, config: Config, lanes: int, queue: int, timeout: float) -> None:
        tags = count()
        self.timeout = timeout
        self.is_open = False
        self.home = Home()
        self.pool = Pool(config, lanes, self)
        self.feed = Feed(self.pool, tags, self.keep_ticking)
        self.shutdown = Shutdown(timeout, self.pool.close)
        self._ticker = Alarm(self._tick)
        self._window = window = Window()
        self._outbox = outbox = Outbox(window)
        self._retries = retries = Retries(outbox)
        self.rooms = rooms = Rooms(queue, outbox.add)
        self.frames = Frames(outbox, tags, self._finish)
        held_back = retries.waiting, retries.resting, rooms.overflow, window.waiting
        self.deadlines = Deadlines(self.frames, (outbox.urgent, outbox.ordinary, *held_back))
        self._answered: deque[tuple[PendingCall, bytes]] = deque()

    @property
    def is_ready(self) -> bool:
        return self.pool.leading is not None and not self.home.is_inherited

    async def open(self) -> None:
        self.home.enter(self)
        self.is_open = True
        self.keep_ticking()
        self.shutdown.post_sentinel()
        await self.pool.open(self.timeout)

    async def close(self) -> None:
        if not self.is_open:
            return
        try:
            await self.shutdown.let_work_finish()
        finally:
            self.is_open = False
            self.home.leave(self)
            self._ticker.cancel()
            while self._answered:
                self._finish(*self._answered.popleft())
            self._expire(math.inf)
            self.rooms.wake_all()
            self.shutdown.dismiss_sentinel()
            await self.pool.close()

    def stats(self) -> Stats:
        return Stats(
            setups=self.pool.setups,
            reuses=self.frames.calls_sent,
            queued=self.rooms.queued,
            overloads=self.rooms.overloads,
            retries=self._retries.count,
        )

    # What callers do

    def deadline(self, timeout: Duration | None) -> float:
        return clock.now() + (self.timeout if timeout is None else seconds(timeout, "timeout"))

    def submit(self, method: Method, data: bytes, deadline: float, room: Room) -> PendingCall:
        call = PendingCall()
        call.method, call.data, call.deadline, call.room = method, data, deadline, room
        call.in_doubt, call.is_out, call.overload = False, False, ""
        if not self.is_open:
            call.set_result(None)
            return call
        self.rooms.enter(call)
        if deadline < self.deadlines.soonest:
            self.deadlines.soonest = deadline
        if not self._ticker.timer:
            self.keep_ticking()
        if lane := self.pool.leading:
            lane.wake()
        return call

    def withdraw(self, call: PendingCall) -> bool:
        """Stops sending it. True if no attempt can have reached a log."""
        call.cancel()
        if not call.is_out:  # give its room back at the next tick, even in an outage
            call.deadline = self.deadlines.soonest = -math.inf
        return not (call.is_out or call.in_doubt)

    async def ask(
        self,
        method: Method,
        request: Message,
        reply: type[Reply],
        timeout: Duration | None = None,
        room: Room = Room.SHARED,
    ) -> Reply:
        """Makes a call that is safe to repeat."""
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
        """Checks and submits a call: the first half of `ask`."""
        self.home.check_caller()
        if check := METHODS[method].check:
            check(request)
        return self.submit(method, request.SerializeToString(), self.deadline(timeout), room)

    def answer_to(self, call: PendingCall, reply: type[Reply]) -> Reply:
        """Returns the reply to a call that is done, or raises its error: the second half."""
        if (data := call.result()) is None:
            raise self.explain(call, Unavailable)
        answer: Any = reply.FromString(data)
        if answer.HasField("error"):
            raise error_for(call, answer.error)
        return answer  # type: ignore[no-any-return]

    def explain(self, call: PendingCall, otherwise: type[FencepostError]) -> FencepostError:
        """Says why a call got no reply."""
        if not self.is_open:
            return otherwise("the client is closed")
        if refusal := self.pool.denial or self.pool.lapse:
            return PermissionDenied(refusal)
        if call.overload and not call.in_doubt:
            self.rooms.overloads += 1
            return Overloaded(f"the leader had no room before the deadline: {call.overload}")
        why = "the leader did not answer" if self.pool.leading else self.pool.why_no_leader
        return otherwise(f"no answer before the deadline: {why}")

    # What lanes do

    def next_frame(self, lane: ClientLane) -> Calls | None:
        if lane is self.feed.lane and (frame := self.feed.next_frame()) is not None:
            return frame
        return self.frames.pack() if lane is self.pool.leading else None

    def on_replies(self, lane: ClientLane, frame: Replies) -> None:
        is_delivering, unanswered = bool(self._answered), self.frames.unanswered
        for tag, data in zip(frame.tags[:], frame.replies[:], strict=True):
            if (call := unanswered.pop(tag, None)) is None:
                self.feed.on_reply(tag, data)
            elif not (data and data[0] == _ERROR_TAG and self._retries.take(call, data)):
                self._answered.append((call, data))
        if self._answered and not is_delivering:
            self._deliver()
        if self._outbox.ordinary or self._outbox.urgent:
            lane.wake()

    def on_leader(self, lane: ClientLane) -> None:
        if lane is not self.frames.lane:
            self._retries.waiting += self.frames.recall(due_by=math.inf)
        self.frames.lane = lane
        self._retries.send_again()
        lane.wake()

    def on_closed(self, lane: ClientLane) -> None:
        self.feed.on_closed(lane)
        if lane is self.frames.lane:
            self._retries.waiting += self.frames.recall(due_by=math.inf)

    def unanswered_bytes(self) -> int:
        return sum(len(call.data) for call in self.frames.unanswered.values())

    # What time does

    def keep_ticking(self) -> None:
        if self.is_open:
            self._ticker.ring_within(clock.TICK_S)

    def _tick(self) -> None:
        pool, window = self.pool, self._window
        if self.rooms.has_calls or self.feed.is_busy or pool.is_searching or window.is_reopening:
            self.keep_ticking()
        if pool.denial and not pool.open_lanes:
            self._expire(math.inf)
        elif (now := clock.now()) >= self.deadlines.soonest:
            self._expire(now)
        if pool.leading:
            window.tick()
            for call in window.shed():
                self._finish(call)
        else:
            self.deadlines.note_outage()
        self._retries.end_rest()
        self._retries.send_again()
        self.frames.tick()
        self._offer_room()
        if pool.leading and (self._outbox.ordinary or self._outbox.urgent):
            pool.leading.wake()
        if has_calls := self.rooms.has_calls:  # the program may have cancelled all our tasks
            pool.keep_open()
            self.shutdown.post_sentinel()
        self.feed.tick()
        pool.tick(has_calls=has_calls, watching=self.feed.lane)

    # How calls end

    def _deliver(self) -> None:
        """Ends answered calls in slices, so that the voters have work while the rest are woken."""
        answered = self._answered
        for _ in range(min(len(answered), max(_LEAST_SLICE, self.rooms.queued // 2))):
            self._finish(*answered.popleft())
        self._offer_room()
        if answered:  # two passes: one for the callers, and one for the lane's writer
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._deliver)

    def _expire(self, now: float) -> None:
        for call in self.deadlines.take_overdue(now):
            self._finish(call)

    def _finish(self, call: PendingCall, reply: bytes | None = None) -> None:
        self.rooms.leave(call)
        self._window.leave(call)
        if not call.done():
            call.set_result(reply)

    def _offer_room(self) -> None:
        if self._window.waiting:
            self._outbox.ordinary += self._window.admit()
            if self.pool.leading:
                self.pool.leading.wake()
        self.rooms.offer_places()


def error_for(call: PendingCall, error: codes.Error) -> FencepostError:
    """Makes the error to raise for a voter's refusal.

    We check each call as a voter does, so one that calls it invalid may be of an older release.
    """
    if error.code == codes.INVALID_REQUEST:
        method = METHODS[call.method]
        request = method.request.FromString(call.data)
        format_ = format_needed(call.method, request, method.check and method.check(request))
        if format_ > _OLDEST_VOTERS_FORMAT:
            return unsupported(feature_for(format_))
    return errors.from_wire(error)
