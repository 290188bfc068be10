"""The bounded log of changes that watches read: one block per log entry that had any."""

from fencepost_model.errors import fail
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.paging import PAGE_BYTES
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, EventPage, Record, WatchRequest
from fencepost_proto.state_pb2 import EventBlock

_PAGE_BLOCKS = 256
_EVENT_BYTES = 16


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


def watch(context: Context, request: WatchRequest) -> EventPage:
    head, after = context.store.head, request.after
    found = EventPage(revision=head.revision)
    if after > head.revision:
        raise fail(errors.WATCH_GAP, f"revision {after} is ahead of the cluster's")
    if not request.HasField("after") or after >= head.event_revision:
        return found

    prefix, tenant_length = context.path(request.prefix), len(context.path(""))
    reached, scanned_bytes, found_bytes = after, 0, 0
    for blocks, (_, block) in enumerate(context.store.events.scan("", block_path(after))):
        if block.previous_revision > reached:
            break
        if blocks >= _PAGE_BLOCKS or scanned_bytes >= FRAME_BYTES // 2:
            found.revision = reached
            return found
        for at, (path, revision) in enumerate(zip(block.paths, block.revisions, strict=True)):
            if revision > after and path.startswith(prefix):
                kind = block.kinds[at]
                if kind == Event.LEASE_GRANTED and not request.leases:
                    continue
                if found_bytes >= PAGE_BYTES and revision > found.events[-1].revision:
                    found.revision = revision - 1
                    return found
                event = found.events.add(kind=kind, revision=revision)
                event.key = path[tenant_length:]
                if kind == Event.LEASE_GRANTED:
                    grant = Record.FromString(block.records[at])
                    event.owner, event.fence = grant.owner, grant.fence
                elif record := block.records[at]:
                    event.record.ParseFromString(record)
                found_bytes += event.ByteSize()
        reached = block.revisions[-1]
        scanned_bytes += block.ByteSize()
    if reached < head.event_revision:
        raise fail(errors.WATCH_GAP, f"the events after revision {after} are no longer kept")
    return found


def block_path(last_revision: int) -> str:
    return f"{last_revision:016x}"
