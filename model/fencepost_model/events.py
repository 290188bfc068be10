"""The bounded log of changes that watches read: one block per log entry that had any."""

from fencepost_model.errors import fail
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import EventPage, WatchRequest

_PAGE_BLOCKS = 256


def save_block(context: Context) -> None:
    block, head = context.block, context.store.head
    if block.events:
        head.event_bytes += block.ByteSize()
        block.previous_revision, block.position = head.event_revision, head.event_bytes
        head.event_revision = block.events[-1].revision
        context.store.events.put(_block_path(head.event_revision), block)


def watch(context: Context, request: WatchRequest) -> EventPage:
    head, after = context.store.head, request.after
    found = EventPage(revision=head.revision)
    if after > head.revision:
        raise fail(errors.WATCH_GAP, f"revision {after} is ahead of the cluster's")
    if not request.HasField("after") or after >= head.event_revision:
        return found

    prefix, tenant_length = context.path(request.prefix), len(context.path(""))
    reached, scanned_bytes = after, 0
    for blocks, (_, block) in enumerate(context.store.events.scan("", _block_path(after))):
        if block.previous_revision > reached:
            break
        if blocks >= _PAGE_BLOCKS or scanned_bytes >= FRAME_BYTES // 2:
            found.revision = reached
            return found
        for event in block.events:
            if event.revision > after and event.key.startswith(prefix):
                event.key = event.key[tenant_length:]
                found.events.append(event)
        reached = block.events[-1].revision
        scanned_bytes += block.ByteSize()
    if reached < head.event_revision:
        raise fail(errors.WATCH_GAP, f"the events after revision {after} are no longer kept")
    return found


def _block_path(last_revision: int) -> str:
    return f"{last_revision:016x}"
