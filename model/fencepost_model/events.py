"""The bounded log of changes that watches read: one block per log entry that had any."""

from typing import NamedTuple

from fencepost_model import limits
from fencepost_model.errors import fail
from fencepost_model.paging import PAGE_BYTES
from fencepost_model.store import Change, Context, Stamp, Store, key_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, EventPage, Record, WatchRequest
from fencepost_proto.state_pb2 import Batch, EventBlock, Head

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
    kinds, paths, revisions, records, stamps = zip(*context.changes, strict=True)
    head.event_bytes += sum(map(len, records)) + sum(map(len, paths)) + _EVENT_BYTES * len(kinds)
    block = EventBlock(kinds=kinds, paths=paths, revisions=revisions, records=records)
    if context.stamp.time_ms:
        callers, numbers = numbered([stamp.caller for stamp in stamps])
        block.time_ms, block.callers[:], block.caller_numbers[:] = (
            stamps[0].time_ms,
            callers,
            numbers,
        )
        head.event_bytes += sum(map(len, callers))
    block.previous_revision, block.position = head.event_revision, head.event_bytes
    head.event_revision = revisions[-1]
    context.store.events.put(block_path(head.event_revision), block)


def numbered(callers: list[str]) -> tuple[list[str], list[int]]:
    """Each name once, and the position of each caller's among those."""
    numbers = {name: at for at, name in enumerate(dict.fromkeys(callers))}
    return list(numbers), [numbers[name] for name in callers]


def stamps_in(source: Batch | EventBlock, count: int) -> list[Stamp]:
    """Of each of its commands or events."""
    stamps = [Stamp(source.time_ms, caller) for caller in source.callers[:]]
    return [stamps[at] for at in source.caller_numbers[:]] or [Stamp()] * count


def limit_of(head: Head) -> int:
    return head.event_limit or limits.EVENT_LOG_BYTES


def dropped_through(head: Head) -> int:
    """The position up to which blocks are deleted, by each voter when it next saves its state."""
    return max(head.events_dropped_through, head.event_bytes - limit_of(head))


def set_limit(head: Head, limit_bytes: int) -> None:
    """A higher limit must not save what some voters have dropped already."""
    head.events_dropped_through, head.event_limit = dropped_through(head), limit_bytes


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
        columns = block.kinds, block.paths, block.revisions, block.records
        changes += zip(*columns, stamps_in(block, len(block.kinds)), strict=True)
        reached, size = block.revisions[-1], size + block.ByteSize()
        if reached < head.event_revision and (
            len(changes) >= _STRETCH_EVENTS or size >= _STRETCH_BYTES
        ):
            return Stretch(after, changes, reached)
    if reached < head.event_revision:  # the cluster was restored, and skipped some revisions
        return Stretch(head.event_revision, [], head.revision)
    return Stretch(after, changes, head.revision)


def encode(change: Change) -> Encoded:
    kind, path, revision, details, (time_ms, caller) = change
    page = EventPage()
    event = page.events.add(
        kind=kind, key=key_of(path), revision=revision, time_ms=time_ms, caller=caller
    )
    if kind == Event.PUT:
        event.record.ParseFromString(details)
    elif kind == Event.LEASE_GRANTED:
        grant = Record.FromString(details)
        event.owner, event.fence, event.parent = grant.owner, grant.fence, grant.key
    else:
        event.MergeFromString(details)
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


def gap_after(revision: int, kept: Stretch) -> bytes:
    gap = fail(errors.WATCH_GAP, f"the events after revision {revision} are no longer kept")
    gap.error.oldest = kept.after + 1
    gap.error.oldest_time_ms = kept.changes[0][-1].time_ms if kept.changes else 0
    return gap.reply()


def block_path(last_revision: int) -> str:
    return f"{last_revision:016x}"
