"""The replicated state machine: log entries and reads go in, replies come out."""

from google.protobuf.message import Message

from fencepost_model import events, formats
from fencepost_model.errors import Failure
from fencepost_model.methods import METHODS
from fencepost_model.rejections import Rejection
from fencepost_model.store import Change, Context, Store
from fencepost_proto.state_pb2 import Batch

ENTRY_TIME_US = 1_000_000
"""The most that one entry adds to cluster time, so that an outage pauses every TTL."""


def apply(store: Store, batch: Batch) -> tuple[list[bytes], list[Change]]:
    """Add an entry's time, then run its commands. Returns their replies and its events."""
    formats.require_format(batch.format, "the log")
    store.head.now_us += min(batch.elapsed_us, ENTRY_TIME_US)
    context = Context(store, store.head.now_us)
    context.usages = {usage.quota.tenant: usage for usage in store.head.usages[:]}
    replies = []
    # Going through a slice is quicker than going through a repeated field itself.
    columns = batch.tenants[:], batch.reconcilers[:], batch.methods[:], batch.requests[:]
    stamps = events.stamps_in(batch, len(columns[0]))
    for tenant, reconciler, number, data, stamp in zip(*columns, stamps, strict=True):
        method = METHODS.get(number)
        if method is None:
            raise formats.TooNew(f"the log holds command {number}; upgrade fencepost")
        context.tenant, context.reconciler, context.stamp = tenant, reconciler, stamp
        replies.append(answer(context, number, method.request.FromString(data)))
    events.save_block(context)
    return replies, context.changes


def answer(context: Context, number: int, request: Message) -> bytes:
    """A rule says no before it changes anything. Any other exception stops the voter."""
    rule = METHODS[number].rule
    assert rule is not None
    try:
        reply = rule(context, request)
    except (Failure, Rejection) as failure:
        return failure.reply()
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
