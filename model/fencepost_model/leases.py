"""When a lease lives, and whose it is."""

from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto.sessions_pb2 import LeaseReply
from fencepost_proto.state_pb2 import Reason, Session
from fencepost_proto.transitions_pb2 import Guard


def is_held_by(context: Context, session: Session, owner: str, fence: int) -> bool:
    return (
        session.lease_expires_us > context.now_us
        and session.fence == fence
        and session.owner == owner
    )


def guarded(context: Context, guard: Guard) -> Session:
    """The session whose live lease the guard names."""
    session = context.store.sessions.get(context.path(guard.key))
    if session is None or not is_held_by(context, session, guard.owner, guard.fence):
        raise Rejection(Reason.GUARD_IS_STALE)
    return session


def check_free(context: Context, session: Session) -> None:
    """After a restore, every key counts as held until holders from before it have run out."""
    if session.lease_expires_us > context.now_us:
        until_us, why = session.lease_expires_us, Reason.KEY_IS_LEASED
    elif context.store.head.grace_until_us > context.now_us:
        until_us, why = context.store.head.grace_until_us, Reason.KEY_IS_IN_GRACE
    else:
        return
    left_ms = _ms_until(context, until_us)
    raise Rejection(why, owner=session.owner, fence=session.fence, time_left_ms=left_ms)


def extend(context: Context, session: Session, ttl_ms: int) -> None:
    """Never shortens: a delayed renewal must not undo what a later one promised."""
    expires_us = context.now_us + ttl_ms * 1000
    if expires_us > session.lease_expires_us:
        session.lease_expires_us = expires_us


def clear(session: Session) -> None:
    session.owner, session.fence, session.lease_expires_us = "", 0, 0


def describe(context: Context, session: Session | None) -> LeaseReply:
    if session is None or session.lease_expires_us <= context.now_us:
        return LeaseReply()
    left_ms = _ms_until(context, session.lease_expires_us)
    return LeaseReply(owner=session.owner, fence=session.fence, time_left_ms=left_ms)


def _ms_until(context: Context, when_us: int) -> int:
    return (when_us - context.now_us + 999) // 1000
