"""The one lane that carries all of a client's subscriptions, and when to move to another."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from secrets import choice
from typing import Protocol

from fencepost._transport.lane import ClientLane
from fencepost._transport.pool import Pool
from fencepost_model.limits import FRAME_CALLS
from fencepost_proto.lanes_pb2 import SUBSCRIBE, UNSUBSCRIBE, WATCH_PROGRESS, Calls, Method
from fencepost_proto.sessions_pb2 import EventPage

PROGRESS_TICKS = 16
"""How often the voter is asked how far it has come, so that a quiet watch can resume from there."""
PATIENCE_TICKS = 10
"""How long the voter may be stale. That covers the moment of an election, when all of them are."""


class Subscriber(Protocol):
    @property
    def wants_progress(self) -> bool: ...
    def on_page(self, data: bytes) -> None: ...
    def on_progress(self) -> None: ...
    def suspend(self) -> None: ...
    def close(self) -> None: ...


class Feed:
    def __init__(self, pool: Pool, tags: Iterator[int], keep_ticking: Callable[[], None]) -> None:
        self.lane: ClientLane | None = None
        self.progress = 0
        """The subscriptions that follow on this lane have had every event up to this revision."""
        self.unread_bytes = 0
        """Of all the pages that subscribers hold. They keep the count."""
        self.abandoned: deque[Subscriber] = deque()
        """Any thread may add to these, which are then closed."""
        self._pool, self._tags, self._keep_ticking = pool, tags, keep_ticking
        self._subscribers: dict[int, Subscriber] = {}  # by tag, as are the next
        self._wanting_progress: dict[int, Subscriber] = {}
        self._unsent: deque[tuple[int, Method, bytes]] = deque()
        self._progress_tag: int | None = None
        self._ticks_since_progress = self._stale_ticks = self._hurries = 0

    @property
    def is_stale(self) -> bool:
        return self._stale_ticks > 0

    @property
    def is_busy(self) -> bool:
        """Whether it needs ticks. Unread pages count, as their watch may yet be abandoned."""
        return self.lane is not None or self.unread_bytes > 0

    def subscribe(self, subscriber: Subscriber, request: bytes) -> int | None:
        """Returns its tag, or None if no voter would serve it just now."""
        self._close_abandoned()
        if self.lane is None:
            current = self._pool.current_lanes
            if not current:
                return None
            leader = self._pool.leading and self._pool.leading.voter
            self.lane = choice([lane for lane in current if lane.voter != leader] or current)
            self._keep_ticking()
        self._subscribers[tag := next(self._tags)] = subscriber
        if subscriber.wants_progress:
            self._wanting_progress[tag] = subscriber
        self._send(tag, SUBSCRIBE, request)
        return tag

    def unsubscribe(self, tag: int) -> None:
        del self._subscribers[tag]
        self._wanting_progress.pop(tag, None)
        self._send(tag, UNSUBSCRIBE)

    @contextmanager
    def hurry(self) -> Iterator[None]:
        """While this lasts, progress is asked for on every tick."""
        self._hurries += 1
        self._ask_for_progress()
        try:
            yield
        finally:
            self._hurries -= 1

    def tick(self) -> None:
        self._close_abandoned()
        if self.lane is None:
            return
        self._stale_ticks = 0 if self.lane in self._pool.current_lanes else self._stale_ticks + 1
        self._ticks_since_progress += 1
        if self._stale_ticks > PATIENCE_TICKS:
            self.lane.close()  # which ends the subscriptions at the voter too
        elif not (self._subscribers or self._unsent):
            self._leave()
        elif self._hurries or self._ticks_since_progress >= PROGRESS_TICKS:
            self._ask_for_progress()

    def next_frame(self) -> Calls | None:
        if not self._unsent:
            return None
        calls = [self._unsent.popleft() for _ in range(min(len(self._unsent), FRAME_CALLS))]
        tags, methods, requests = zip(*calls, strict=True)
        return Calls(tags=tags, methods=methods, requests=requests)

    def on_reply(self, tag: int, data: bytes) -> None:
        if subscriber := self._subscribers.get(tag):
            subscriber.on_page(data)
        elif tag == self._progress_tag:
            self._progress_tag, self._ticks_since_progress = None, 0
            self.progress = EventPage.FromString(data).revision
            for subscriber in list(self._wanting_progress.values()):
                subscriber.on_progress()

    def on_closed(self, lane: ClientLane) -> None:
        if lane is self.lane:
            self._leave()

    def _leave(self) -> None:
        for subscriber in list(self._subscribers.values()):
            subscriber.suspend()
        self._unsent.clear()
        self.lane = self._progress_tag = None
        self.progress = self._stale_ticks = 0

    def _ask_for_progress(self) -> None:
        if self.lane and self._progress_tag is None:
            self._progress_tag = next(self._tags)
            self._send(self._progress_tag, WATCH_PROGRESS)

    def _send(self, tag: int, method: Method, request: bytes = b"") -> None:
        assert self.lane
        self._unsent.append((tag, method, request))
        self.lane.wake()

    def _close_abandoned(self) -> None:
        while self.abandoned:
            self.abandoned.popleft().close()
