"""When a record is there, what a mutation needs, and what it does."""

from fencepost_model import indexes, leases, pools, timers
from fencepost_model.formats import STORY_FORMAT
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState, key_of
from fencepost_proto.sessions_pb2 import Event, Record
from fencepost_proto.state_pb2 import Payload, Reason, Session

INLINE_PAYLOAD_BYTES = 2048
"""A larger payload has a row of its own, so that renewing its lease does not rewrite it."""

_PUT_EVENT = Event.PUT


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
    if session.payload_apart:
        record.payload = payload_apart(context, path)
    return _with_times(context, session, record)


def _with_times(context: Context, session: Session, record: Record) -> Record:
    if session.record_expires_us:
        record.time_left_ms = context.ms_until(session.record_expires_us)
    if session.is_indexed and (timer := session.timer).queue:
        record.due.queue, record.attempts = timer.queue, timer.attempts
        if timer.due_us != timers.TAKEN:
            record.due.after_ms = max(0, context.ms_until(timer.due_us))
    return record


def payload_apart(context: Context, path: str) -> bytes:
    payload = context.store.payloads.get(path)
    assert payload is not None, "a record has lost its payload"
    return payload.data


def check_absent(context: Context, state: StepState) -> None:
    if generation_of(context, state.session):
        raise Rejection(Reason.RECORD_EXISTS)


def check_generation(context: Context, state: StepState) -> None:
    generation = generation_of(context, state.session)
    if not generation:
        raise Rejection(Reason.RECORD_IS_ABSENT)
    if generation != state.step.expected_generation:
        raise Rejection(Reason.GENERATION_DIFFERS, number=generation)


def check_unwritten(_context: Context, state: StepState) -> None:
    """Generations start again after a delete, so a later record may have the one that was seen."""
    if state.session.record.revision > state.step.seen_revision:
        raise Rejection(Reason.RECORD_IS_NEWER)


def check_revision(context: Context, state: StepState) -> None:
    step, session = state.step, state.session
    if step.HasField("if_revision"):
        revision = session.record.revision if generation_of(context, session) else 0
        if revision != step.if_revision:
            raise Rejection(Reason.REVISION_DIFFERS, number=revision)


def check_indexable(_context: Context, state: StepState) -> None:
    """Unique values are checked for all steps together, once each has passed its own checks."""
    state.is_indexed = True


def check_queued(context: Context, state: StepState) -> None:
    check_revision(context, state)
    if not (generation_of(context, state.session) and state.session.timer.queue):
        raise Rejection(Reason.RECORD_IS_IN_NO_QUEUE)


def put(context: Context, state: StepState) -> None:
    """Nothing but its generation is left of a record that it replaces."""
    state.session.record_expires_us = 0
    state.session.record.ephemeral = state.step.ephemeral
    if state.is_indexed or state.session.is_indexed:
        _index(context, state)
    update(context, state)


def update(context: Context, state: StepState) -> None:
    if state.step.record_ttl_ms:
        refresh_ttl(context, state)
    state.session.record.ClearField("value")
    write(context, state, state.step.payload)


def write(context: Context, state: StepState, payload: bytes) -> None:
    path, session = state.path, state.session
    record, revision = session.record, context.store.head.revision
    record.payload = payload
    record.generation += 1
    record.fence, record.owner, record.revision = state.fence, state.owner, revision
    details = record.SerializeToString()
    is_timed = session.record_expires_us or session.is_indexed
    if is_timed and context.store.head.format >= STORY_FORMAT:
        details += _with_times(context, session, Record()).SerializeToString()  # they merge
    context.changes.append((_PUT_EVENT, path, revision, details, context.stamp))
    if len(payload) > INLINE_PAYLOAD_BYTES:
        context.store.payloads.put(path, Payload(data=payload))
        record.payload, session.payload_apart = b"", True
        if context.tenant in context.usages:
            session.apart_bytes = len(payload)
    elif session.payload_apart:
        _delete_payload(context, path, session)


def refresh_ttl(context: Context, state: StepState) -> None:
    state.session.record_expires_us = context.now_us + state.step.record_ttl_ms * 1000


def reschedule(context: Context, state: StepState) -> None:
    due, state.session.is_indexed = state.step.due, True
    timers.reschedule(context, state.path, state.session, due.queue, due.after_ms)


def remove(context: Context, state: StepState) -> None:
    if state.session.HasField("record"):
        drop(context, state.path, state.session, Event.DELETE)


def expire(context: Context, path: str, session: Session) -> None:
    """Its TTL has run out, which is nobody's doing, whoever's step comes upon it."""
    drop(context, path, session, Event.EXPIRE, caller="")


def drop(
    context: Context, path: str, session: Session, why: Event.Kind, caller: str | None = None
) -> None:
    if session.payload_apart:
        _delete_payload(context, path, session)
    if session.is_indexed:
        indexes.set_unique(context, path, session.record, {})
        indexes.set_tags(context, path, session.record, {})
        timers.stop(context, path, session)
        session.is_indexed = False
    session.ClearField("record")
    session.record_expires_us = 0
    context.announce(why, path, caller=caller)


def _index(context: Context, state: StepState) -> None:
    step, path, session = state.step, state.path, state.session
    record, unique = session.record, state.unique or {}
    picks = [each.name for each in step.unique if each.pick]
    if picks:
        kept = {each.name for each in record.unique}
        for name in picks:
            if name not in kept:
                pools.note_picked(context, name, int(unique[name]))
    indexes.set_unique(context, path, record, unique)
    indexes.set_tags(context, path, record, {each.name: each.value for each in step.tags})
    if queue := step.due.queue:
        timers.start(context, path, session, queue, step.due.after_ms)
    else:
        timers.stop(context, path, session)
    session.is_indexed = state.is_indexed


def _delete_payload(context: Context, path: str, session: Session) -> None:
    context.store.payloads.delete(path)
    session.payload_apart, session.apart_bytes = False, 0
