"""Reading records and leases."""

from functools import partial

from fencepost_model import leases, obligations, sessions
from fencepost_model.paging import page
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto.sessions_pb2 import Key, LeaseReply, ListRequest, RecordPage, RecordReply, Turn
from fencepost_proto.state_pb2 import Session
from fencepost_proto.transitions_pb2 import Step


def get_record(context: Context, request: Key) -> RecordReply:
    path = context.path(request.key)
    session = context.store.sessions.get(path)
    return RecordReply(record=sessions.live_record(context, path, session) if session else None)


def get_lease(context: Context, request: Key) -> LeaseReply:
    return leases.describe(context, context.store.sessions.get(context.path(request.key)))


def try_turn(context: Context, request: Key) -> Turn:
    """Whether an Acquire would succeed now, found out without using history."""
    path = context.path(request.key)
    try:
        obligations.check_unblocked(context, Step(), path)
        leases.check_free(context, context.store.sessions.get(path) or Session())
    except Rejection as rejection:
        return Turn(obstacle=rejection.error)
    return Turn(granted=True)


def list_records(context: Context, request: ListRequest) -> RecordPage:
    show = partial(sessions.live_record, context)
    records, resume = page(context, context.store.sessions, request.prefix, request.after, show)
    return RecordPage(records=records, resume_after=resume, revision=context.store.head.revision)
