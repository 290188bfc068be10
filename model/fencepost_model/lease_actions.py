"""What each of a step's lease actions needs, what it does, and how a lease ends."""

from functools import lru_cache

from fencepost_model import children, keepers, leases, obligations, records, timers
from fencepost_model.formats import GRANTS_FORMAT, STORY_FORMAT
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState, key_of
from fencepost_proto.sessions_pb2 import Event, Record
from fencepost_proto.state_pb2 import Reason, Session

_LEASE_GRANTED, _LEASE_ENDED = Event.LEASE_GRANTED, Event.LEASE_ENDED


def check_free(context: Context, state: StepState) -> None:
    step, session = state.step, state.session
    obligations.check_unblocked(context, step, state.path)
    leases.check_free(context, session)
    if step.HasField("expected_fence"):
        found = session.record.fence if records.generation_of(context, session) else 0
        if found != step.expected_fence:
            raise Rejection(Reason.FENCE_DIFFERS, number=found)


def check_free_under_parent(context: Context, state: StepState) -> None:
    leases.check_parent(context, state.step.parent)
    check_free(context, state)


def check_under(context: Context, state: StepState) -> None:
    """For a child of that parent, it gives the step the child's guard."""
    parent, session = state.step.parent, state.session
    leases.check_parent(context, parent)
    source = leases.source_of(context, session)
    if source and session.parent_path == context.path(parent.key):
        state.owner, state.fence = parent.owner, leases.fence_of(session, source)
        state.keeper = 0  # its sender did not know that guard, so it may still count on the child
    else:
        check_free(context, state)


def check_writable(context: Context, state: StepState) -> None:
    """Without a lease. A taker shuts out other takers, but not writers."""
    if leases.is_a_takers(context, state.session):
        obligations.check_unblocked(context, state.step, state.path)
    else:
        check_free(context, state)


def check_held(context: Context, state: StepState) -> None:
    if not leases.is_held_by(context, state.session, state.owner, state.fence):
        raise Rejection(Reason.GUARD_IS_STALE)


def check_transferable(context: Context, state: StepState) -> None:
    check_held(context, state)
    obligations.check_transferable(context, state.path, state.session)
    if keepers.has_others(context, state.session, state.keeper):
        raise leases.in_the_way(context, state.session, Reason.LEASE_IS_KEPT)


def take_none(context: Context, state: StepState) -> None:
    """The step runs under its revision as its fence."""
    if state.session.fence and not leases.is_a_takers(context, state.session):  # it has ended
        lapse(context, state.path, state.session)
    state.fence = context.store.head.revision


def acquire(context: Context, state: StepState) -> None:
    grant(context, state, state.step.lease_ttl_ms)


def grant(context: Context, state: StepState, ttl_ms: int) -> None:
    take_none(context, state)
    session = state.session
    session.owner, session.fence = state.owner, state.fence
    leases.extend(context, session, ttl_ms)
    if state.keeps:
        keepers.note(context, session, state.keeper, ttl_ms)
    _announce_grant(context, state)


def acquire_under(context: Context, state: StepState) -> None:
    take_none(context, state)
    step = state.step
    state.owner, state.session.fence = step.parent.owner, state.fence
    children.attach(context, step.key, state.session, context.path(step.parent.key))
    _announce_grant(context, state)


def under(context: Context, state: StepState) -> None:
    if not state.fence:
        acquire_under(context, state)


def renew(context: Context, state: StepState) -> None:
    leases.extend(context, state.session, state.step.lease_ttl_ms)


def transfer(context: Context, state: StepState) -> None:
    """The key is never free, so an ephemeral record stays, and so do a parent's children."""
    session = state.session
    _announce_end(context, state.path, session, Event.TRANSFERRED)
    keepers.forget(context, session, state.keeper)
    if session.parent_path:
        _leave_parent(context, state.path, session)
    else:
        session.first_fence = leases.first_fence(session)
    state.owner, state.fence = state.step.new_owner, context.store.head.revision
    session.owner, session.fence = state.owner, state.fence
    leases.extend(context, session, state.step.lease_ttl_ms)
    _announce_grant(context, state)


def release(context: Context, state: StepState) -> None:
    give_up(context, state.path, state.session, state.keeper)


def give_up(
    context: Context, path: str, session: Session, keeper: int, *, breaks: bool = False
) -> None:
    """Ends a live lease, or breaks it while another keeps it.

    A broken lease has no good guard, but holds its key for as long as its keepers were promised.
    """
    if session.keepers or session.child_keepers:
        keepers.forget(context, session, keeper)
        if others := keepers.of(context, session):
            if session.parent_path:
                _leave_parent(context, path, session)
            _mark_broken(context, session)
            session.lease_expires_us = max(each.until_us for each in others)
            return
    if breaks:
        _mark_broken(context, session)
    _end(context, path, session, Event.RELEASED)


def lapse(context: Context, path: str, session: Session) -> None:
    """Ends a lease by no caller's doing, as when its time or its parent has ended."""
    reason = Event.PARENT_ENDED if session.parent_path else Event.EXPIRED
    _end(context, path, session, reason, caller="")


def _mark_broken(context: Context, session: Session) -> None:
    if not session.is_broken:
        session.is_broken, session.broken_by = True, context.stamp.caller


def _end(
    context: Context, path: str, session: Session, reason: Event.Reason, caller: str | None = None
) -> None:
    if session.is_broken:
        reason, caller = Event.BROKEN, session.broken_by
    if session.record.ephemeral:
        records.drop(context, path, session, Event.EXPIRE, caller)
    _announce_end(context, path, session, reason, caller)
    if session.has_children:
        children.parent_ends(context, path, session)
    if session.parent_path:
        children.detach(context, path, session)
    if session.is_a_takers:
        timers.back_off(context, path, session)
    leases.clear(session)


def _leave_parent(context: Context, path: str, child: Session) -> None:
    """It becomes an ordinary lease, with the guard and the time that it had."""
    keepers.leave_parent(context, child)
    parent = leases.source_of(context, child)
    assert parent
    children.detach(context, path, child)
    child.parent_path, child.parent_first_fence = "", 0
    child.owner, child.fence = parent.owner, leases.fence_of(child, parent)
    child.lease_expires_us, child.longest_ttl_ms = parent.lease_expires_us, parent.longest_ttl_ms


def _announce_grant(context: Context, state: StepState) -> None:
    if (format_ := context.store.head.format) >= GRANTS_FORMAT:
        parent_path = state.session.parent_path if format_ >= STORY_FORMAT else ""
        context.announce(_LEASE_GRANTED, state.path, _grant(state.owner, state.fence, parent_path))


def _announce_end(
    context: Context, path: str, session: Session, reason: Event.Reason, caller: str | None = None
) -> None:
    details = b""
    if context.store.head.format >= STORY_FORMAT:
        owner, fence = session.owner, session.fence
        if session.parent_path:
            owner, fence = children.last_guard(context, session)
        details = Event(owner=owner, fence=fence, reason=reason).SerializeToString()
    context.announce(_LEASE_ENDED, path, details, caller)


@lru_cache(1)
def _grant(owner: str, fence: int, parent_path: str) -> bytes:
    """What the event holds. The steps of one transition mostly share it."""
    return Record(key=key_of(parent_path), owner=owner, fence=fence).SerializeToString()
