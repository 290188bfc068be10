"""Reading records and their changes, a page at a time, with sealed payloads opened."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager

from fencepost._transport.dispatch import Dispatcher
from fencepost._transport.subscription import RevisionReader, Subscription
from fencepost._transport.unfrozen import maker_of
from fencepost.arguments import build, optional
from fencepost.errors import BrokenSeal
from fencepost.listing import Page
from fencepost.mirror import Change, Entry, Unopened
from fencepost.results import Event, EventKind, Record
from fencepost.sealing import Keyring
from fencepost.steps import generation_seen_at
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import sessions_pb2 as pb

_KINDS = {kind.value: kind for kind in EventKind}  # quicker than calling the enum
_PUT = EventKind.PUT
_OF_RECORDS = (pb.Event.PUT, pb.Event.DELETE, pb.Event.EXPIRE)
_make_record, _make_event = maker_of(Record), maker_of(Event)


class RecordReader:
    def __init__(self, dispatcher: Dispatcher, keyring: Keyring | None) -> None:
        self.dispatcher, self._keyring = dispatcher, keyring
        self._revisions = RevisionReader(dispatcher)

    async def records_page(self, prefix: str, owner: str | None, after: str) -> Page:
        query = build(pb.ListRequest, prefix=prefix, after=after, **optional(owner=owner))
        page = await self.dispatcher.ask(methods.LIST_RECORDS, query, pb.RecordPage)
        return Page(page.records, page.resume_after or None, page.revision)

    def subscription(self, prefix: str, after: int | None, *, leases: bool) -> Subscription:
        return Subscription(self.dispatcher, self._revisions, prefix, after, leases)

    def record(self, wire: pb.Record, key: str | None = None) -> Record:
        key, payload = key or wire.key, wire.payload
        if self._keyring:
            payload = self._keyring.open(self.dispatcher.pool.identity.tenant, key, payload)
        time_left = wire.time_left_ms / 1000 or None
        return _make_record(
            key,
            payload,
            generation_seen_at(wire.generation, wire.revision),
            wire.fence,
            wire.owner,
            wire.revision,
            wire.ephemeral,
            time_left,
        )

    def event(self, wire: pb.Event, is_last: bool) -> Event:
        kind, key = _KINDS[wire.kind], wire.key
        if kind is _PUT:
            record = self.record(wire.record, key)
            return _make_event(kind, key, record, wire.revision, is_last, None, None)
        return Event(
            kind, key, None, wire.revision, is_last, wire.owner or None, wire.fence or None
        )


class Prefix:
    """What a mirror follows."""

    def __init__(self, reader: RecordReader, prefix: str) -> None:
        self._reader, self._prefix = reader, prefix
        self._subscription = reader.subscription(prefix, None, leases=False)

    def is_reachable(self) -> bool:
        dispatcher = self._reader.dispatcher
        return dispatcher.is_ready and not dispatcher.feed.is_stale

    def is_open(self) -> bool:
        return self._reader.dispatcher.is_open

    async def pages(self) -> AsyncIterator[tuple[list[Entry], int]]:
        after: str | None = ""
        while after is not None:
            records, after, revision = await self._reader.records_page(self._prefix, None, after)
            yield [self._entry(record.key, record) for record in records], revision or 0

    async def subscribe(self) -> int:
        self.unsubscribe()
        self._subscription = self._reader.subscription(self._prefix, None, leases=False)
        self._subscription.wants_progress = True
        return await self._subscription.started()

    def unsubscribe(self) -> None:
        self._subscription.close()

    async def next_changes(self) -> tuple[list[Change], int]:
        while (page := self._subscription.take_page()) is None:
            await self._subscription.wait()
        return [
            self._change(each) for each in page.events if each.kind in _OF_RECORDS
        ], page.revision

    def hurry(self) -> AbstractContextManager[None]:
        return self._reader.dispatcher.feed.hurry()

    def _change(self, event: pb.Event) -> Change:
        entry = self._entry(event.key, event.record) if event.kind == pb.Event.PUT else None
        return Change(event.revision, event.key, entry)

    def _entry(self, key: str, wire: pb.Record) -> Entry:
        wire.time_left_ms = 0  # it would soon be wrong
        try:
            return self._reader.record(wire, key)
        except BrokenSeal as error:
            return Unopened(key, wire.revision, str(error))
