"""Reading records and their changes, a page at a time, with sealed payloads opened."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from fencepost._transport.calls import Room
from fencepost._transport.dispatch import Dispatcher
from fencepost.arguments import build, optional
from fencepost.listing import Page
from fencepost.results import Event, EventKind, Record
from fencepost.sealing import Keyring
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import sessions_pb2 as pb

WATCH_POLLS_IN_FLIGHT = 1024
WATCH_POLL_S = 1.0
"""How long the leader sits on a watch's poll."""


class Reader:
    def __init__(self, dispatcher: Dispatcher, tenant: str, keyring: Keyring | None) -> None:
        self.dispatcher, self._tenant, self._keyring = dispatcher, tenant, keyring
        self._polls = asyncio.Semaphore(WATCH_POLLS_IN_FLIGHT)

    async def records_page(self, prefix: str, owner: str | None, after: str) -> Page:
        query = build(pb.ListRequest, prefix=prefix, after=after, **optional(owner=owner))
        page = await self.dispatcher.ask(methods.LIST_RECORDS, query, pb.RecordPage)
        return Page(page.records, page.resume_after or None, page.revision)

    async def events_page(self, prefix: str, leases: bool, after: int | None) -> Page:
        """Its items are pairs: an event, and the one that follows it."""
        query = build(pb.WatchRequest, prefix=prefix, leases=leases, **optional(after=after))
        timeout = self.dispatcher.timeout + WATCH_POLL_S
        async with self._polls:
            page = await self.dispatcher.ask(
                methods.WATCH, query, pb.EventPage, timeout, Room.PARKED
            )
        events = page.events[:]
        return Page(zip(events, [*events[1:], None], strict=False), page.revision)

    def record(self, wire: pb.Record, key: str | None = None) -> Record:
        key, payload = key or wire.key, wire.payload
        if self._keyring:
            payload = self._keyring.open(self._tenant, key, payload)
        time_left = wire.time_left_ms / 1000 or None
        return Record(
            key,
            payload,
            wire.generation,
            wire.fence,
            wire.owner,
            wire.revision,
            wire.ephemeral,
            time_left,
        )

    def event(self, pair: Sequence[pb.Event]) -> Event:
        wire, following = pair
        record = self.record(wire.record, wire.key) if wire.HasField("record") else None
        is_last = following is None or following.revision != wire.revision
        grant = wire.owner or None, wire.fence or None
        return Event(EventKind(wire.kind), wire.key, record, wire.revision, is_last, *grant)


class Prefix:
    """What a mirror follows."""

    def __init__(self, reader: Reader, prefix: str) -> None:
        self._reader, self._prefix = reader, prefix

    def is_reachable(self) -> bool:
        return self._reader.dispatcher.is_ready

    def is_open(self) -> bool:
        return self._reader.dispatcher.is_open

    async def pages(self) -> AsyncIterator[tuple[list[Record], int]]:
        after = ""
        while after is not None:
            records, after, revision = await self._reader.records_page(self._prefix, None, after)
            yield [self._reader.record(record) for record in records], revision or 0

    async def events_after(self, revision: int) -> tuple[list[Event], int]:
        pairs, reached, _ = await self._reader.events_page(self._prefix, False, revision)
        return [self._reader.event(pair) for pair in pairs], reached
