"""One watch's pages of events, from whichever voter serves it, with no gap or repeat."""

import asyncio
from collections import deque

from fencepost import errors
from fencepost._process import clock
from fencepost._process.shared_task import SharedTask
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.dispatch import Dispatcher
from fencepost.arguments import build, optional
from fencepost_model.errors import InvalidRequest, WatchGap
from fencepost_model.formats import feature_for
from fencepost_model.methods import unsupported
from fencepost_model.validation import check_prefix
from fencepost_proto.errors_pb2 import Error
from fencepost_proto.lanes_pb2 import WATCH
from fencepost_proto.sessions_pb2 import EventPage, WatchRequest

UNREAD_BYTES, ALL_UNREAD_BYTES = 4 * 1024 * 1024, 64 * 1024 * 1024
"""Of one watch, and of a client's. Past either, a watch is suspended until it has been read."""
EXACT_FORMAT = 3
_PAGE_OVERHEAD_BYTES = 1024


class RevisionReader:
    """Reads the cluster's revision, once for all the watches that ask at the same moment."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._calls: dict[bool, PendingCall] = {}

    async def read(self, leases: bool) -> int:
        """Reads it at the leader. With `leases`, it raises Unsupported before format 2."""
        dispatcher, call = self._dispatcher, self._calls.get(leases)
        earliest = dispatcher.deadline(None) - clock.TICK_S
        if call is None or call.done() or call.is_out or call.deadline < earliest:
            call = dispatcher.begin(WATCH, WatchRequest(leases=leases), None, Room.PARKED)
            self._calls[leases] = call
        await asyncio.shield(call)
        return dispatcher.answer_to(call, EventPage).revision


class Subscription:
    """It subscribes, for the first time or again, when its reader has read all and waits."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        revisions: RevisionReader,
        prefix: str,
        after: int | None,
        leases: bool,
        exact: bool,
    ) -> None:
        self.wants_progress = False
        """Set it first, to be given a page without events whenever the revision has moved on."""
        self.is_closed = False
        self._dispatcher, self._feed, self._revisions = dispatcher, dispatcher.feed, revisions
        self._prefix, self._leases, self._exact = prefix, leases, exact
        self._start = self._after = after
        self._has_started = self._is_following = False
        self._tag: int | None = None
        self._pages: deque[tuple[EventPage, int]] = deque()  # with their sizes
        self._unread_bytes = 0
        self._refusal: Error | None = None
        self._asking = SharedTask()
        self._news = asyncio.Event()

    async def started(self) -> int:
        while not self._has_started:
            if self.is_closed:
                raise InvalidRequest("the watch was closed before it started")
            await self.wait()
        assert self._start is not None
        return self._start

    def take_page(self) -> EventPage | None:
        if not self._pages:
            return None
        page, size = self._pages.popleft()
        self._count(-size)
        return page

    async def wait(self) -> None:
        """Waits until there may be a page. Raises what is in the way; the next wait tries again."""
        self._dispatcher.home.check_caller()
        if self._refusal is not None:
            refusal, self._refusal = self._refusal, None
            raise errors.from_wire(refusal)
        if self._tag is None:
            await self._asking.join(self._ask)
        else:
            self._news.clear()
            await self._news.wait()

    def close(self) -> None:
        self.is_closed = True
        self._asking.cancel()
        self.suspend()
        self._pages.clear()
        self._count(-self._unread_bytes)

    def abandon(self) -> None:
        """Has it closed soon. Any thread may call this."""
        self._feed.abandoned.append(self)

    def suspend(self) -> None:
        if self._tag is not None:
            self._take_progress()
            self._feed.unsubscribe(self._tag)
            self._tag, self._is_following = None, False
            self._news.set()

    def on_page(self, data: bytes) -> None:
        page = EventPage.FromString(data)
        if page.HasField("error"):
            self._refusal = page.error
            self.suspend()
            return
        if page.HasField("is_following"):
            self._is_following = page.is_following
        is_unread = bool(self._pages)
        self._receive(page, len(data))
        if is_unread and (
            self._unread_bytes > UNREAD_BYTES or self._feed.unread_bytes > ALL_UNREAD_BYTES
        ):
            self.suspend()

    def on_progress(self) -> None:
        before = self._after
        self._take_progress()
        if self._after != before:
            self._receive(EventPage(revision=self._after), 0)

    async def _ask(self) -> None:
        request = self._request()
        # Only the leader can say where "now" is, or that `after` is of some other cluster.
        revision = await self._revisions.read(self._leases)
        if self._exact and self._dispatcher.pool.format < EXACT_FORMAT:  # a follower cannot tell
            raise unsupported(feature_for(EXACT_FORMAT))
        if self._after is None:
            self._start = self._after = request.after = revision
        elif self._after > revision:
            raise WatchGap(f"revision {self._after} is ahead of the cluster's")
        self._tag = self._feed.subscribe(self, request.SerializeToString())
        self._has_started |= self._tag is None

    def _request(self) -> WatchRequest:
        options = optional(after=self._after, leases=self._leases, exact=self._exact)
        check_prefix(request := build(WatchRequest, prefix=self._prefix, **options))
        return request

    def _receive(self, page: EventPage, wire_bytes: int) -> None:
        self._has_started, self._after = True, page.revision
        if page.events or self.wants_progress:
            self._pages.append((page, size := wire_bytes + _PAGE_OVERHEAD_BYTES))
            self._count(size)
        self._news.set()

    def _take_progress(self) -> None:
        if self._is_following and self._after is not None:
            self._after = max(self._after, self._feed.progress)

    def _count(self, size: int) -> None:
        self._unread_bytes += size
        self._feed.unread_bytes += size
