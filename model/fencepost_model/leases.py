"""When a lease lives, and whose it is."""

from fencepost_model.formats import KEEPERS_FORMAT
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, key_of
from fencepost_proto.sessions_pb2 import LeaseReply
from fencepost_proto.state_pb2 import Reason, Session
from fencepost_proto.transitions_pb2 import Guard


def source_of(context: Context, session: Session) -> Session | None:
    """The session with a live lease's owner and expiry: its own, or its parent's.

    None if the key has no live lease. So a child ends at the instant that its parent does, though
    its row goes later. A parent's session is for reading only.
    """
    if session.lease_expires_us > context.now_us:
        return session
    if not (parent_path := session.parent_path):
        return None
    parent = context.store.sessions.peek(parent_path)
    if parent is None or parent.lease_expires_us <= context.now_us:
        return None
    # The parent's key may have been acquired again since, and that lease has no children.
    return parent if first_fence(parent) == session.parent_first_fence else None


def first_fence(session: Session) -> int:
    """What a lease is known by through all its transfers."""
    return session.first_fence or session.fence


def fence_of(session: Session, source: Session) -> int:
    """A parent's transfer raises every child's fence, without a write to any."""
    return max(session.fence, source.fence)


def is_named_by(context: Context, session: Session, owner: str, fence: int) -> bool:
    """Whether that is the guard of the key's live lease, or was until the lease was broken."""
    source = source_of(context, session)
    return source is not None and source.owner == owner and fence_of(session, source) == fence


def is_held_by(context: Context, session: Session, owner: str, fence: int) -> bool:
    if session.lease_expires_us > context.now_us:
        return session.fence == fence and session.owner == owner and not session.is_broken
    source = source_of(context, session)
    if source is None or source.is_broken:
        return False
    return source.owner == owner and fence_of(session, source) == fence


def is_a_takers(context: Context, session: Session) -> bool:
    return session.is_a_takers and session.lease_expires_us > context.now_us


def guarded(context: Context, guard: Guard) -> Session:
    """The session whose live lease the guard names."""
    session = context.store.sessions.get(context.path(guard.key))
    if session is None or not is_held_by(context, session, guard.owner, guard.fence):
        raise Rejection(Reason.GUARD_IS_STALE)
    return session


def check_parent(context: Context, guard: Guard) -> None:
    parent = context.store.sessions.peek(context.path(guard.key))
    if parent is None or not is_held_by(context, parent, guard.owner, guard.fence):
        raise Rejection(Reason.PARENT_IS_STALE)
    if parent.parent_path:
        raise Rejection(Reason.PARENT_IS_CHILD)


def check_free(context: Context, session: Session) -> None:
    """After a restore, every key counts as held until holders from before it have run out."""
    if source := source_of(context, session):
        reason = Reason.LEASE_IS_BROKEN if source.is_broken else Reason.KEY_IS_LEASED
        raise in_the_way(context, session, reason)
    if (grace_until_us := context.store.head.grace_until_us) > context.now_us:
        raise Rejection(Reason.KEY_IS_IN_GRACE, time_left_ms=context.ms_until(grace_until_us))


def in_the_way(context: Context, session: Session, reason: Reason) -> Rejection:
    lease = describe(context, session)
    return Rejection(reason, owner=lease.owner, fence=lease.fence, time_left_ms=lease.time_left_ms)


def extend(context: Context, session: Session, ttl_ms: int) -> None:
    """Never shortens: a delayed renewal must not undo what a later one promised.

    A child's renewal extends its parent, or its holder would count on time that it does not have.
    """
    if session.parent_path:
        parent = context.store.sessions.get(session.parent_path)
        assert parent
        extend(context, parent, ttl_ms)
        context.store.sessions.put(session.parent_path, parent)
        return
    expires_us = context.now_us + ttl_ms * 1000
    if expires_us > session.lease_expires_us:
        session.lease_expires_us = expires_us
    if ttl_ms > session.longest_ttl_ms and context.store.head.format >= KEEPERS_FORMAT:
        session.longest_ttl_ms = ttl_ms


def longest_promise_us(context: Context, session: Session) -> int:
    """How long after any one renewal the holder of a session's own lease may count on it.

    Where the row does not have the TTL, two thirds of it are left, if it was renewed on time.
    """
    left_us = session.lease_expires_us - context.now_us
    return (session.longest_ttl_ms * 1000 or left_us * 3 // 2) if left_us > 0 else 0


def clear(session: Session) -> None:
    session.owner, session.fence, session.lease_expires_us = "", 0, 0
    session.is_broken, session.broken_by = False, ""
    session.ClearField("keepers")
    if session.parent_path:
        session.parent_path, session.parent_first_fence = "", 0
    else:
        session.first_fence, session.longest_ttl_ms = 0, 0
        session.has_children = session.is_a_takers = False
        session.ClearField("child_keepers")


def describe(context: Context, session: Session | None) -> LeaseReply:
    if session is None or (source := source_of(context, session)) is None:
        return LeaseReply()
    left_ms = context.ms_until(source.lease_expires_us)
    owner = "" if source.is_broken else source.owner
    lease = LeaseReply(owner=owner, fence=fence_of(session, source), time_left_ms=left_ms)
    if source is not session:
        key = key_of(session.parent_path)
        lease.parent.CopyFrom(Guard(key=key, owner=owner, fence=source.fence))
    return lease
