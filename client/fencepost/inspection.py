"""What the command line and the console read, beyond what a program needs."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import dataclass, field

from fencepost._transport.subscription import Subscription
from fencepost.arguments import build
from fencepost.client import Client
from fencepost.results import Event, EventKind, Lease, Record, lease_from_wire
from fencepost_model.errors import WatchGap
from fencepost_model.identity import Identity
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import sessions_pb2 as pb
from fencepost_proto.sessions_pb2 import Traffic as Traffic
from fencepost_proto.sessions_pb2 import Waiters as Waiters

MEASURING_S = 0.25
PAST_BYTES = 64_000_000

_EVENT_BYTES = 1000  # in memory, roughly
_OF_LEASES = EventKind.LEASE_GRANTED, EventKind.LEASE_ENDED


@dataclass(frozen=True)
class Entry:
    """A key, or a folder of keys. A record has only the start of its payload."""

    key: str
    is_folder: bool
    record: Record | None
    lease: Lease | None


@dataclass
class Past:
    """A key's kept events."""

    events: deque[Event] = field(default_factory=deque)
    gap: WatchGap | None = None
    """Says how far back they go, unless the cluster has dropped none."""
    left_out: int = 0
    """Of the earliest, so that the rest fit in memory."""
    _size: int = 0

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._size += _size_of(event)
        while self._size > PAST_BYTES:
            self._size -= _size_of(self.events.popleft())
            self.left_out += 1


class Inspector:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._dispatcher, self._reader = client._dispatcher, client._reader

    @property
    def identity(self) -> Identity:
        return self._dispatcher.pool.identity

    async def browse(self, prefix: str, after: str) -> tuple[list[Entry], str]:
        """One page, and what to ask for the next with."""
        query = build(pb.ListRequest, prefix=prefix, after=after)
        page = await self._dispatcher.ask(methods.BROWSE, query, pb.Folder)
        entries = [
            Entry(
                each.key,
                each.is_folder,
                self._reader.record(each.record) if each.HasField("record") else None,
                lease_from_wire(each.lease, each.key) if each.HasField("lease") else None,
            )
            for each in page.entries
        ]
        return entries, page.resume_after

    async def waiters(self, key: str) -> Waiters:
        return await self._dispatcher.ask(methods.LIST_WAITERS, build(pb.Key, key=key), Waiters)

    async def traffic(self) -> Traffic:
        while True:
            found = await self._dispatcher.ask(methods.GET_TRAFFIC, pb.TrafficRequest(), Traffic)
            if found.is_measured:
                return found
            await asyncio.sleep(MEASURING_S)

    async def revision(self) -> int:
        return (await self._dispatcher.ask(methods.WATCH, pb.WatchRequest(), pb.EventPage)).revision

    async def past(self, key: str, *, only_leases: bool = False) -> Past:
        through, past = await self.revision(), Past()
        while True:
            try:
                after = (past.gap.oldest or 1) - 1 if past.gap else 0
                async for event in self.events(key, after, through, exact=True):
                    if event.kind in _OF_LEASES or not only_leases:
                        past.add(event)
                return past
            except WatchGap as gap:  # also if they are dropped as we read
                if gap.oldest is None:
                    raise
                past = Past(gap=gap)

    async def events(
        self, prefix: str, after: int, through: int, *, exact: bool = False
    ) -> AsyncIterator[Event]:
        """Those up to a revision, with the grants of leases."""
        with closing(self._reader.subscription(prefix, after, leases=True, exact=exact)) as source:
            source.wants_progress = True
            while after < through:
                page = await self._next_page(source)
                after = page.revision
                for event in page.events:
                    if event.revision <= through:
                        yield self._reader.event(event, is_last=False)

    async def _next_page(self, source: Subscription) -> pb.EventPage:
        with self._dispatcher.feed.hurry():
            while (page := source.take_page()) is None:
                await source.wait()
        return page


def _size_of(event: Event) -> int:
    return _EVENT_BYTES + (len(event.record.payload) if event.record else 0)
