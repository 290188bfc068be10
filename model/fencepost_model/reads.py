"""Reading records and leases."""

from collections.abc import Iterator
from itertools import zip_longest

from fencepost_model import children, indexes, leases, obligations, records
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.paging import page_of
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
    ReadReply,
    ReadRequest,
    Record,
    RecordPage,
    RecordReply,
)
from fencepost_proto.state_pb2 import Mark, Session
from fencepost_proto.transitions_pb2 import Attribute, Step


def record_of(context: Context, key: str) -> Record | None:
    session = context.store.sessions.get(path := context.path(key))
    return records.live_record(context, path, session) if session else None


def get_record(context: Context, request: Key) -> RecordReply:
    return RecordReply(record=record_of(context, request.key))


def find_record(context: Context, wanted: Attribute) -> RecordReply:
    key = indexes.claimant(context, wanted.name, wanted.value)
    return RecordReply(record=record_of(context, key) if key else None)


def read_records(context: Context, request: ReadRequest) -> ReadReply:
    """Every key's revision, and as many as fit of the records that the caller lacks."""
    reply, size = ReadReply(), 0
    for key, known in zip_longest(request.keys, request.revisions):
        session = context.store.sessions.get(path := context.path(key)) or Session()
        revision = session.record.revision if records.generation_of(context, session) else 0
        reply.revisions.append(revision)
        is_wanted = revision != known and size < FRAME_BYTES
        if is_wanted and (record := records.live_record(context, path, session)):
            reply.records.append(record)
            size += record.ByteSize()
    return reply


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

    found, last = page_of(_listed(context, request), show, request.limit)
    return RecordPage(
        records=found, resume_after=key_of(last), revision=context.store.head.revision
    )


def count_records(context: Context, request: ListRequest) -> CountPage:
    def show(_path: str, session: Session) -> Mark | None:
        is_counted = records.generation_of(context, session) and _is_by(request, session)
        return Mark() if is_counted else None

    found, last = page_of(_listed(context, request), show)
    return CountPage(count=len(found), resume_after=key_of(last))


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


def _listed(context: Context, request: ListRequest) -> Iterator[tuple[str, Session]]:
    sessions, tag = context.store.sessions, request.tag
    if not tag.name:
        return sessions.scan(context.path(request.prefix), context.path(request.after))
    keys = indexes.tagged(context, tag.name, tag.value, request.prefix, request.after)
    return ((path, sessions.get(path) or Session()) for path in map(context.path, keys))


def _is_by(request: ListRequest, session: Session) -> bool:
    return not request.HasField("owner") or session.record.owner == request.owner
