"""The bounded log of changes that watches read: one block per log entry that had any."""

from typing import NamedTuple

from fencepost_model.errors import fail
from fencepost_model.paging import PAGE_BYTES
from fencepost_model.store import Change, Context, Store, key_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, EventPage, Record, WatchRequest
from fencepost_proto.state_pb2 import EventBlock

_STRETCH_EVENTS, _STRETCH_BYTES = 2048, 2 * 1024 * 1024
_EVENT_BYTES = 16


class Stretch(NamedTuple):
    """Every change after one revision, up to another. The first few may be older."""

    after: int
    changes: list[Change]
    reached: int


class Encoded(NamedTuple):
    kind: Event.Kind
    revision: int
    data: bytes
    """An `EventPage` of this event alone. Serialised messages merge when they are joined."""


def save_block(context: Context) -> None:
    if not context.changes:
        return
    head = context.store.head
    kinds, paths, revisions, records = zip(*context.changes, strict=True)
    head.event_bytes += sum(map(len, records)) + sum(map(len, paths)) + _EVENT_BYTES * len(kinds)
    block = EventBlock(kinds=kinds, paths=paths, revisions=revisions, records=records)
    block.previous_revision, block.position = head.event_revision, head.event_bytes
    head.event_revision = revisions[-1]
    context.store.events.put(block_path(head.event_revision), block)


def start(context: Context, request: WatchRequest) -> EventPage:
    """The revision that a watch without `after` starts from."""
    revision = context.store.head.revision
    if request.after > revision:
        raise fail(errors.WATCH_GAP, f"revision {request.after} is ahead of the cluster's")
    return EventPage(revision=revision)


def read_after(store: Store, after: int) -> Stretch:
    """The next stretch of the log. It starts later if what follows `after` is no longer kept."""
    head, size = store.head, 0
    changes: list[Change] = []
    reached = after
    for _, block in store.events.scan("", block_path(after)):
        if block.previous_revision > reached:
            if changes:
                return Stretch(after, changes, reached)
            after = block.previous_revision
        changes += zip(block.kinds, block.paths, block.revisions, block.records, strict=True)
        reached, size = block.revisions[-1], size + block.ByteSize()
        if reached < head.event_revision and (
            len(changes) >= _STRETCH_EVENTS or size >= _STRETCH_BYTES
        ):
            return Stretch(after, changes, reached)
    if reached < head.event_revision:  # the cluster was restored, and skipped some revisions
        return Stretch(head.event_revision, [], head.revision)
    return Stretch(after, changes, head.revision)


def encode(change: Change) -> Encoded:
    kind, path, revision, record = change
    page = EventPage()
    event = page.events.add(kind=kind, key=key_of(path), revision=revision)
    if kind == Event.LEASE_GRANTED:
        grant = Record.FromString(record)
        event.owner, event.fence = grant.owner, grant.fence
    elif record:
        event.record.ParseFromString(record)
    return Encoded(kind, revision, page.SerializeToString())


def pages(found: list[Encoded], leases: bool, after: int, reached: int) -> list[bytes]:
    """The events that a watch wants, in pages of whole revisions. No page if it wants none."""
    full: list[bytes] = []
    parts: list[bytes] = []
    size = last_revision = 0
    for kind, revision, data in found:
        if revision <= after or (kind == Event.LEASE_GRANTED and not leases):
            continue
        if size >= PAGE_BYTES and revision > last_revision:
            full.append(b"".join([*parts, empty_page(revision - 1)]))
            parts, size = [], 0
        parts.append(data)
        size, last_revision = size + len(data), revision
    return [*full, b"".join([*parts, empty_page(reached)])] if parts else []


def empty_page(revision: int) -> bytes:
    return EventPage(revision=revision).SerializeToString()


def gap_after(revision: int) -> bytes:
    why = f"the events after revision {revision} are no longer kept"
    return fail(errors.WATCH_GAP, why).reply()


def block_path(last_revision: int) -> str:
    return f"{last_revision:016x}"
