"""Reading records and their changes, a page at a time, with sealed payloads opened."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager

from fencepost._process import clock
from fencepost._transport.dispatch import Dispatcher
from fencepost._transport.subscription import RevisionReader, Subscription
from fencepost._unfrozen import maker_of
from fencepost.arguments import Duration, build, check_lengths
from fencepost.encoding import texts_of
from fencepost.errors import BrokenSeal
from fencepost.listing import Page
from fencepost.mirror import Change, Entry, Unopened
from fencepost.results import EndReason, Event, EventKind, Record
from fencepost.sealing import Keyring
from fencepost.steps import Due, generation_seen_at
from fencepost_model.limits import READ_KEYS
from fencepost_model.validation import too_many_keys
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import sessions_pb2 as pb

LIMIT_FORMAT = 3
"""Before it, a listing with a limit is sent whole pages."""
_KINDS = {kind.value: kind for kind in EventKind}  # quicker than calling the enum
_REASONS = {reason.value: reason for reason in EndReason}
_PUT = EventKind.PUT
_OF_RECORDS = (pb.Event.PUT, pb.Event.DELETE, pb.Event.EXPIRE)
_make_record, _make_event = maker_of(Record), maker_of(Event)


class RecordReader:
    def __init__(self, dispatcher: Dispatcher, keyring: Keyring | None) -> None:
        self.dispatcher, self._keyring = dispatcher, keyring
        self._revisions = RevisionReader(dispatcher)

    async def records_page(
        self, query: pb.ListRequest, after: str, timeout: Duration | None = None
    ) -> Page:
        """`after` is where the last page ended. The first starts where the query says."""
        query = pb.ListRequest.FromString(query.SerializeToString())
        query.after = after or query.after
        if self.dispatcher.pool.format < LIMIT_FORMAT:
            query.limit = 0
        page = await self.dispatcher.ask(methods.LIST_RECORDS, query, pb.RecordPage, timeout)
        return Page(page.records, page.resume_after or None, page.revision)

    async def read(self, keys: Sequence[str], timeout: Duration | None) -> list[Record | None]:
        """A reply has every key's revision, but only as many records as fit.

        So it asks for those that it lacks until it has the very ones that a reply names.
        """
        if len(keys) > READ_KEYS:
            raise too_many_keys(len(keys))
        for key in keys:
            check_lengths({"key": key})
        query, deadline = build(pb.ReadRequest, keys=keys), self.dispatcher.deadline(timeout)
        held: dict[str, pb.Record] = {}
        while True:
            left = max(0, deadline - clock.now())
            reply = await self.dispatcher.ask(methods.READ_RECORDS, query, pb.ReadReply, left)
            held |= {record.key: record for record in reply.records}
            wanted = list(zip(query.keys, reply.revisions, strict=True))
            query.revisions[:] = [
                held[key].revision if at and key in held else 0 for key, at in wanted
            ]
            if query.revisions == reply.revisions:
                return [self.record(held[key]) if at else None for key, at in wanted]

    def subscription(
        self, prefix: str, after: int | None, *, leases: bool, exact: bool = False
    ) -> Subscription:
        return Subscription(self.dispatcher, self._revisions, prefix, after, leases, exact)

    def record(self, wire: pb.Record, key: str | None = None) -> Record:
        key, payload = key or wire.key, wire.payload
        value = wire.value if not payload and wire.HasField("value") else None
        if self._keyring and value is None:
            payload = self._keyring.open(self.dispatcher.pool.identity.tenant, key, payload)
        unique, tags, revision = wire.unique, wire.tags, wire.revision
        due = Due(wire.due.queue, wire.due.after_ms / 1000) if wire.HasField("due") else None
        return _make_record(
            key,
            payload,
            generation_seen_at(wire.generation, revision),
            wire.fence,
            wire.owner,
            revision,
            wire.ephemeral,
            wire.time_left_ms / 1000 or None,
            texts_of(unique) if unique else {},
            texts_of(tags) if tags else {},
            value,
            due,
            wire.attempts if due else 0,
        )

    def event(self, wire: pb.Event, is_last: bool) -> Event:
        kind, key = _KINDS[wire.kind], wire.key
        when, who = wire.time_ms / 1000 or None, wire.caller or None
        if kind is _PUT:
            record = self.record(wire.record, key)
            return _make_event(
                kind, key, record, wire.revision, is_last, None, None, when, who, None, None
            )
        guard = wire.owner or None, wire.fence or None
        why, parent = _REASONS.get(wire.reason), wire.parent or None
        return _make_event(kind, key, None, wire.revision, is_last, *guard, when, who, why, parent)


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
        query = build(pb.ListRequest, prefix=self._prefix)
        after: str | None = ""
        while after is not None:
            records, after, revision = await self._reader.records_page(query, after)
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
        wire.time_left_ms = 0  # these would soon be wrong
        wire.ClearField("due")
        try:
            return self._reader.record(wire, key)
        except BrokenSeal as error:
            return Unopened(key, wire.revision, str(error))
