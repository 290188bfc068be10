"""Reading records and leases."""

from fencepost_model import children, leases, obligations, records
from fencepost_model.paging import page, page_of
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, key_of
from fencepost_proto.errors_pb2 import Error
from fencepost_proto.sessions_pb2 import (
    CountPage,
    Key,
    LeasePage,
    LeaseQuery,
    LeaseReply,
    ListRequest,
    Record,
    RecordPage,
    RecordReply,
)
from fencepost_proto.state_pb2 import Mark, Session
from fencepost_proto.transitions_pb2 import Step


def get_record(context: Context, request: Key) -> RecordReply:
    path = context.path(request.key)
    session = context.store.sessions.get(path)
    return RecordReply(record=records.live_record(context, path, session) if session else None)


def get_lease(context: Context, request: Key) -> LeaseReply:
    return leases.describe(context, context.store.sessions.get(context.path(request.key)))


def obstacle(context: Context, path: str) -> Error | None:
    """What an Acquire would meet now, found out without using history."""
    try:
        obligations.check_unblocked(context, Step(), path)
        leases.check_free(context, context.store.sessions.get(path) or Session())
    except Rejection as rejection:
        return rejection.error
    return None


def list_records(context: Context, request: ListRequest) -> RecordPage:
    def show(path: str, session: Session) -> Record | None:
        return records.live_record(context, path, session) if _is_by(request, session) else None

    found, resume = page(context, context.store.sessions, request.prefix, request.after, show)
    return RecordPage(records=found, resume_after=resume, revision=context.store.head.revision)


def count_records(context: Context, request: ListRequest) -> CountPage:
    def show(_path: str, session: Session) -> Mark | None:
        is_counted = records.generation_of(context, session) and _is_by(request, session)
        return Mark() if is_counted else None

    found, resume = page(context, context.store.sessions, request.prefix, request.after, show)
    return CountPage(count=len(found), resume_after=resume)


def list_leases(context: Context, query: LeaseQuery) -> LeasePage:
    store = context.store

    def show(key: str, session: Session | None) -> LeaseReply | None:
        lease = leases.describe(context, session)
        lease.key = key
        is_wanted = not query.HasField("owner") or lease.owner == query.owner
        return lease if lease.fence and is_wanted else None

    if not query.HasField("under"):
        rows = store.sessions.scan(context.path(query.prefix), context.path(query.after))
        found, resume = page_of(((key_of(path), row) for path, row in rows), show)
    else:
        keys = children.keys_under(context, query.under, query.prefix, query.after)
        found, resume = page_of(
            ((key, store.sessions.get(context.path(key))) for key in keys), show
        )
    return LeasePage(leases=found, resume_after=resume, revision=store.head.revision)


def _is_by(request: ListRequest, session: Session) -> bool:
    return not request.HasField("owner") or session.record.owner == request.owner
