"""When a record is there, what a mutation needs, and what it does."""

from fencepost_model import leases
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, key_of
from fencepost_proto.sessions_pb2 import Event, Record
from fencepost_proto.state_pb2 import Payload, Reason, Session
from fencepost_proto.transitions_pb2 import CREATE, DELETE, PUT, REFRESH_TTL, REMOVE, UPDATE, Step

INLINE_PAYLOAD_BYTES = 2048
"""A larger payload has a row of its own, so that renewing its lease does not rewrite it."""

_PUT_EVENT = Event.PUT
_BY_GENERATION = frozenset({UPDATE, DELETE, REFRESH_TTL})


def generation_of(context: Context, session: Session) -> int:
    """0 if the record is absent: never written, past its TTL, or ephemeral with its lease ended."""
    record = session.record
    if 0 < session.record_expires_us <= context.now_us:
        return 0
    if record.ephemeral and leases.source_of(context, session) is None:
        return 0
    return record.generation


def live_record(context: Context, path: str, session: Session) -> Record | None:
    """The record as a reader sees it."""
    if not generation_of(context, session):
        return None
    record = session.record
    record.key = key_of(path)
    if session.record_expires_us:
        record.time_left_ms = context.ms_until(session.record_expires_us)
    if session.payload_apart:
        record.payload = payload_apart(context, path)
    return record


def payload_apart(context: Context, path: str) -> bytes:
    payload = context.store.payloads.get(path)
    assert payload is not None, "a record has lost its payload"
    return payload.data


def check(step: Step, session: Session, generation: int) -> None:
    mutation = step.mutation
    if mutation in _BY_GENERATION:
        if not generation:
            raise Rejection(Reason.RECORD_IS_ABSENT)
        if generation != step.expected_generation:
            raise Rejection(Reason.GENERATION_DIFFERS, number=generation)
    elif mutation == CREATE and generation:
        raise Rejection(Reason.RECORD_EXISTS)
    elif step.HasField("if_revision"):
        revision = session.record.revision if generation else 0
        if revision != step.if_revision:
            raise Rejection(Reason.REVISION_DIFFERS, number=revision)


def mutate(
    context: Context, step: Step, path: str, session: Session, owner: str, fence: int
) -> None:
    """The step is checked, and what had expired is dropped."""
    mutation = step.mutation
    if mutation in (DELETE, REMOVE):
        if session.HasField("record"):
            drop(context, path, session, Event.DELETE)
        return
    if ttl_ms := step.record_ttl_ms:
        session.record_expires_us = context.now_us + ttl_ms * 1000
    elif mutation == PUT:
        session.record_expires_us = 0
    if mutation == REFRESH_TTL:
        return

    record, payload, revision = session.record, step.payload, context.store.head.revision
    record.payload = payload
    record.generation += 1
    record.fence, record.owner, record.revision = fence, owner, revision
    if mutation != UPDATE:
        record.ephemeral = step.ephemeral
    context.changes.append((_PUT_EVENT, path, revision, record.SerializeToString()))
    if len(payload) > INLINE_PAYLOAD_BYTES:
        context.store.payloads.put(path, Payload(data=payload))
        record.payload, session.payload_apart = b"", True
        if context.tenant in context.usages:
            session.apart_bytes = len(payload)
    elif session.payload_apart:
        _delete_payload(context, path, session)


def drop(context: Context, path: str, session: Session, why: Event.Kind) -> None:
    if session.payload_apart:
        _delete_payload(context, path, session)
    session.ClearField("record")
    session.record_expires_us = 0
    context.changes.append((why, path, context.store.head.revision, b""))


def _delete_payload(context: Context, path: str, session: Session) -> None:
    context.store.payloads.delete(path)
    session.payload_apart, session.apart_bytes = False, 0
