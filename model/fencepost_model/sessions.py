"""Leases and records: what a transition checks, and what it changes."""

from collections.abc import Sequence

from fencepost_model import leases, obligations
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, KeepAliveRequest, LeaseReply, Record
from fencepost_proto.state_pb2 import Expiry, Payload, Reason, Session
from fencepost_proto.transitions_pb2 import (
    ACQUIRE,
    CREATE,
    DELETE,
    REFRESH_TTL,
    RENEW,
    Guard,
    Outcome,
    Step,
)

_PUT = Event.PUT

INLINE_PAYLOAD_BYTES = 2048
"""A larger payload has a row of its own, so that renewing its lease does not rewrite it."""


def transition(context: Context, steps: Sequence[Step]) -> Outcome:
    """Check every step, then apply them all at one revision."""
    store = context.store
    checked: list[tuple[Step, str, Session, Record]] = []
    for step in steps:
        path = context.path(step.key)
        session = store.sessions.get(path) or Session()
        record = session.record  # held, as each look-up would build a wrapper
        try:
            _check(context, step, path, session)
        except Rejection as rejection:
            rejection.details.step = len(checked)
            raise
        checked.append((step, path, session, record))
    store.head.revision = revision = store.head.revision + 1
    outcome = Outcome()
    outcome.revision = revision
    for step, path, session, _ in checked:
        outcome.fences.append(_apply(context, step, path, session, revision))
        outcome.generations.append(session.record.generation)
    return outcome


def keep_alive(context: Context, request: KeepAliveRequest) -> LeaseReply:
    session = leases.guarded(context, request.guard)
    leases.extend(context, session, request.ttl_ms)
    context.store.sessions.put(context.path(request.guard.key), session)
    return leases.describe(context, session)


def release(context: Context, guard: Guard) -> errors.Done:
    path = context.path(guard.key)
    session = context.store.sessions.get(path)
    if session and leases.is_held_by(context, session, guard.owner, guard.fence):
        context.store.head.revision += 1
        _end_lease(context, path, session)
        _save(context, path, session)
    return errors.Done()


def expire(context: Context, expiry: Expiry) -> errors.Done:
    """Delete what has expired. The leader only suggests the paths: every voter checks them."""
    for path in expiry.paths:
        session = context.store.sessions.get(path)
        if session and 0 < due_us(session) <= context.now_us:
            context.store.head.revision += 1
            _drop_expired(context, path, session)
            _save(context, path, session)
    return errors.Done()


def due_us(session: Session) -> int:
    """When the first of its record and lease expires; 0 if neither does."""
    record, lease = session.record_expires_us, session.lease_expires_us
    return record if not lease or 0 < record < lease else lease


def live_record(context: Context, path: str, session: Session) -> Record | None:
    """The record as a reader sees it."""
    if not _generation(context, session):
        return None
    record = session.record
    record.key = path.partition("/")[2]
    if session.payload_apart:
        payload = context.store.payloads.get(path)
        assert payload is not None, "a record has lost its payload"
        record.payload = payload.data
    return record


def _generation(context: Context, session: Session) -> int:
    """0 if the record is absent or expired."""
    return 0 if 0 < session.record_expires_us <= context.now_us else session.record.generation


def _check(context: Context, step: Step, path: str, session: Session) -> None:
    generation = _generation(context, session)
    if step.lease == ACQUIRE:
        claims_successor = obligations.check_unblocked(context, step, path)
        leases.check_free(context, session)
        if step.HasField("expected_fence"):
            found = session.record.fence if generation else 0
            if found != step.expected_fence:
                raise Rejection(Reason.FENCE_DIFFERS, number=found)
        if step.HasField("oblige") and not claims_successor:
            obligations.check_new(context, step.oblige, step.key)
    else:
        if not leases.is_held_by(context, session, step.owner, step.fence):
            raise Rejection(Reason.GUARD_IS_STALE)
        if step.HasField("oblige"):
            obligations.check_unblocked(context, step, path)
            obligations.check_new(context, step.oblige, step.key)

    mutation = step.mutation
    if mutation == CREATE:
        if generation:
            raise Rejection(Reason.RECORD_EXISTS)
    elif mutation:
        if not generation:
            raise Rejection(Reason.RECORD_IS_ABSENT)
        if generation != step.expected_generation:
            raise Rejection(Reason.GENERATION_DIFFERS, number=generation)


def _apply(context: Context, step: Step, path: str, session: Session, revision: int) -> int:
    """Returns the fence that the step ran under."""
    _drop_expired(context, path, session)
    action = step.lease
    if action == ACQUIRE:
        session.owner, session.fence = step.owner, revision
    if action in (ACQUIRE, RENEW):
        leases.extend(context, session, step.lease_ttl_ms)
    fence = session.fence

    mutation = step.mutation
    if mutation == DELETE:
        _drop_record(context, path, session, Event.DELETE)
    elif mutation:
        if ttl_ms := step.record_ttl_ms:
            session.record_expires_us = context.now_us + ttl_ms * 1000
        if mutation != REFRESH_TTL:
            _write_record(context, path, session, step.payload, revision)

    if step.HasField("oblige"):
        obligations.declare(context, step, fence)
    if step.release:
        _end_lease(context, path, session)
    _save(context, path, session)
    return fence


def _write_record(
    context: Context, path: str, session: Session, payload: bytes, revision: int
) -> None:
    record = session.record
    record.payload = payload
    record.generation += 1
    record.fence, record.owner, record.revision = session.fence, session.owner, revision
    context.changes.append((_PUT, path, revision, record.SerializeToString()))
    if len(payload) > INLINE_PAYLOAD_BYTES:
        context.store.payloads.put(path, Payload(data=payload))
        record.payload, session.payload_apart = b"", True
    elif session.payload_apart:
        context.store.payloads.delete(path)
        session.payload_apart = False


def _drop_expired(context: Context, path: str, session: Session) -> None:
    if 0 < session.record_expires_us <= context.now_us:
        _drop_record(context, path, session, Event.EXPIRE)
    if 0 < session.lease_expires_us <= context.now_us:
        _end_lease(context, path, session)


def _drop_record(context: Context, path: str, session: Session, why: Event.Kind) -> None:
    if session.payload_apart:
        context.store.payloads.delete(path)
    session.ClearField("record")
    session.record_expires_us, session.payload_apart = 0, False
    context.changes.append((why, path, context.store.head.revision, b""))


def _end_lease(context: Context, path: str, session: Session) -> None:
    leases.clear(session)
    context.changes.append((Event.LEASE_ENDED, path, context.store.head.revision, b""))


def _save(context: Context, path: str, session: Session) -> None:
    if session.fence or session.HasField("record"):
        context.store.sessions.put(path, session)
    else:
        context.store.sessions.delete(path)
