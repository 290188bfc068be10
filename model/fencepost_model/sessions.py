"""A key's lease and record together: what a transition checks, and what it changes."""

from collections.abc import Sequence
from functools import lru_cache

from fencepost_model import children, leases, obligations, quotas, records
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, KeepAliveRequest, LeaseReply, Record
from fencepost_proto.state_pb2 import Expiry, Reason, Session
from fencepost_proto.transitions_pb2 import (
    ACQUIRE,
    ACQUIRE_UNDER,
    GUARD,
    RENEW,
    TRANSFER,
    Guard,
    Outcome,
    Step,
)

Checked = tuple[Step, str, Session]
"""A step, its key's path, and that key's session as the step found it."""

_LEASE_GRANTED, _LEASE_ENDED = Event.LEASE_GRANTED, Event.LEASE_ENDED
_GUARDED = frozenset({GUARD, RENEW, TRANSFER})
_GRANTING = frozenset({ACQUIRE, ACQUIRE_UNDER, TRANSFER})


def transition(context: Context, steps: Sequence[Step]) -> Outcome:
    """Check every step, then apply them all at one revision."""
    store = context.store
    checked: list[Checked] = []
    for step in steps:
        path = context.path(step.key)
        session = store.sessions.get(path) or Session()
        _record = session.record  # held, as each look-up would build a wrapper
        try:
            _check(context, step, path, session)
        except Rejection as rejection:
            rejection.details.step = len(checked)
            raise
        checked.append((step, path, session))
    if context.tenant in context.usages:
        quotas.check(context, [(step, session) for step, _, session in checked])
    if len(checked) > 1:
        return _apply_together(context, checked)

    store.head.revision = revision = store.head.revision + 1
    outcome = Outcome()
    outcome.revision = revision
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
        end_lease(context, path, session)
        save(context, path, session)
    return errors.Done()


def expire(context: Context, expiry: Expiry) -> errors.Done:
    """Delete what has expired. The leader only suggests the paths: every voter checks them."""
    orphans = children.next_to_clean_up(context, expiry.ended_parent) if expiry.ended_parent else []
    for path in (*expiry.paths, *orphans):
        session = context.store.sessions.get(path)
        if session is None:
            continue
        has_expired = _record_has_expired(context, session)
        has_ended = session.fence and leases.source_of(context, session) is None
        if has_expired or has_ended:
            context.store.head.revision += 1
            if has_expired:
                records.drop(context, path, session, Event.EXPIRE)
            if has_ended:
                end_lease(context, path, session)
            save(context, path, session)
    return errors.Done()


def due_us(session: Session) -> int:
    """When the first of its record and its own lease expires; 0 if neither does."""
    record, lease = session.record_expires_us, session.lease_expires_us
    return record if not lease or 0 < record < lease else lease


def end_lease(context: Context, path: str, session: Session) -> None:
    if session.record.ephemeral:
        records.drop(context, path, session, Event.EXPIRE)
    if session.has_children:
        children.parent_ends(context, path, session)
    if session.parent_path:
        children.detach(context, path, session)
    leases.clear(session)
    context.changes.append((_LEASE_ENDED, path, context.store.head.revision, b""))


def save(context: Context, path: str, session: Session) -> None:
    if context.usages:
        quotas.account(context, path, session)
    if session.fence or session.HasField("record"):
        context.store.sessions.put(path, session)
    else:
        context.store.sessions.delete(path)


def _check(context: Context, step: Step, path: str, session: Session) -> None:
    action = step.lease
    if action in _GUARDED:
        if not leases.is_held_by(context, session, step.owner, step.fence):
            raise Rejection(Reason.GUARD_IS_STALE)
        if action == TRANSFER:
            obligations.check_transferable(context, path, session)
        if step.HasField("oblige"):
            obligations.check_unblocked(context, step, path)
            obligations.check_new(context, step.oblige, step.key)
    else:
        if action == ACQUIRE_UNDER:
            leases.check_parent(context, step.parent)
        claims_successor = obligations.check_unblocked(context, step, path)
        leases.check_free(context, session)
        if step.HasField("expected_fence"):
            found = session.record.fence if records.generation_of(context, session) else 0
            if found != step.expected_fence:
                raise Rejection(Reason.FENCE_DIFFERS, number=found)
        if step.HasField("oblige") and not claims_successor:
            obligations.check_new(context, step.oblige, step.key)
    if step.mutation:
        records.check(step, session, records.generation_of(context, session))


def _apply_together(context: Context, checked: list[Checked]) -> Outcome:
    """A parent is released or transferred last, so its children's steps run as checked."""
    store, first, last = context.store, [], []
    for at, (step, path, session) in enumerate(checked):
        if session.has_children and (step.release or step.lease == TRANSFER):
            _check_no_child_declares(path, step, checked)
            last.append(at)
        else:
            first.append(at)

    store.head.revision = revision = store.head.revision + 1
    fences, generations = [0] * len(checked), [0] * len(checked)
    for at in first + last:
        step, path, session = checked[at]
        if step.lease in _GUARDED and not session.parent_path:  # a child's step may have changed it
            session = store.sessions.get(path) or session
        fences[at] = _apply(context, step, path, session, revision)
        generations[at] = session.record.generation
    return Outcome(revision=revision, fences=fences, generations=generations)


def _check_no_child_declares(parent_path: str, parent_step: Step, checked: list[Checked]) -> None:
    """Or the new owner would get a key that its last owner's obligation blocks."""
    for at, (step, _, session) in enumerate(checked):
        stays_a_child = session.parent_path == parent_path and step.lease in (GUARD, RENEW)
        if parent_step.lease == TRANSFER and stays_a_child and step.HasField("oblige"):
            raise Rejection(Reason.CHILD_DECLARES_IN_TRANSFER, step=at)


def _apply(context: Context, step: Step, path: str, session: Session, revision: int) -> int:
    """Returns the fence that the step ran under."""
    action, owner, fence = step.lease, step.owner, step.fence or revision
    if session.record_expires_us and _record_has_expired(context, session):
        records.drop(context, path, session, Event.EXPIRE)
    if action not in _GUARDED and session.fence:  # the check found that this lease has ended
        end_lease(context, path, session)
    if action == RENEW:
        leases.extend(context, session, step.lease_ttl_ms)
    elif action == ACQUIRE:
        session.owner, session.fence = owner, fence
        leases.extend(context, session, step.lease_ttl_ms)
    elif action == ACQUIRE_UNDER:
        parent = step.parent
        owner, session.fence = parent.owner, fence
        children.attach(context, step.key, session, context.path(parent.key))
    elif action == TRANSFER:
        owner, fence = step.new_owner, revision
        _transfer(context, step, path, session)
    if action in _GRANTING and context.store.head.format > 1:
        context.changes.append((_LEASE_GRANTED, path, revision, _grant(owner, fence)))

    if step.mutation:
        records.mutate(context, step, path, session, owner, fence)
    if step.HasField("oblige"):
        obligations.declare(context, step, fence)
        children.mark_blocked(context, path, session, True)
    if step.release:
        end_lease(context, path, session)
    save(context, path, session)
    return fence


@lru_cache(1)
def _grant(owner: str, fence: int) -> bytes:
    """What the event holds. The steps of one transition mostly share it."""
    return Record(owner=owner, fence=fence).SerializeToString()


def _transfer(context: Context, step: Step, path: str, session: Session) -> None:
    """The key is never free, so an ephemeral record stays, and so do a parent's children."""
    if session.parent_path:  # a child leaves its parent, with the time that it had left
        parent = leases.source_of(context, session)
        assert parent
        children.detach(context, path, session)
        leases.clear(session)
        session.lease_expires_us = parent.lease_expires_us
    else:
        session.first_fence = leases.first_fence(session)
    session.owner, session.fence = step.new_owner, context.store.head.revision
    leases.extend(context, session, step.lease_ttl_ms)
    context.changes.append((_LEASE_ENDED, path, session.fence, b""))


def _record_has_expired(context: Context, session: Session) -> bool:
    return 0 < session.record_expires_us <= context.now_us
