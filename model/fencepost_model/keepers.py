"""Which clients count on a lease, so that nobody else can free its key while they do.

A keeper is one run of one client. It is noted on the lease at each renewal, with the time that it
was promised. One that keeps a child is noted on the parent too, since the child would end with it.
"""

from collections.abc import Iterable, MutableSequence

from fencepost_model import leases
from fencepost_model.formats import KEEPERS_FORMAT
from fencepost_model.limits import KEEPERS
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto.state_pb2 import Keeper, Reason, Session


def of(context: Context, session: Session) -> list[Keeper]:
    """Those that count on a live lease now, or on one of its children."""
    return _current(context, [*session.keepers, *session.child_keepers], _fence(context, session))


def has_others(context: Context, session: Session, keeper: int) -> bool:
    return any(each.id != keeper for each in of(context, session))


def note(context: Context, session: Session, keeper: int, ttl_ms: int) -> None:
    """The keeper is promised a live lease for this long. It says no before it changes anything."""
    if not keeper or context.store.head.format < KEEPERS_FORMAT:
        return
    until_us, fence = context.now_us + ttl_ms * 1000, _fence(context, session)
    is_new = all(each.id != keeper for each in _current(context, session.keepers, fence))
    _promise(context, session.keepers, keeper, fence, until_us)
    if parent := _parent(context, session):
        _promise(context, parent.child_keepers, keeper, parent.fence, until_us).children += is_new
        context.store.sessions.put(session.parent_path, parent)


def forget(context: Context, session: Session, keeper: int) -> None:
    """The keeper has stopped counting on a live lease, and so on its children."""
    _uncount(context, session, [each for each in session.keepers if each.id == keeper])
    for noted in (session.keepers, session.child_keepers):
        for each in [each for each in noted if each.id == keeper]:
            noted.remove(each)


def leave_parent(context: Context, child: Session) -> None:
    """Its keepers no longer count on its parent."""
    _uncount(context, child, child.keepers)


def _uncount(context: Context, child: Session, leaving: Iterable[Keeper]) -> None:
    """A keeper whose time ran out stays counted, which only leaves it noted until its time ends."""
    ids = {each.id for each in _current(context, leaving, _fence(context, child))}
    if ids and (parent := _parent(context, child)):
        for noted in [each for each in parent.child_keepers if each.id in ids]:
            noted.children -= 1
            if not noted.children:
                parent.child_keepers.remove(noted)
        context.store.sessions.put(child.parent_path, parent)


def _promise(
    context: Context, noted: MutableSequence[Keeper], keeper: int, fence: int, until_us: int
) -> Keeper:
    for each in list(noted):
        if not _is_current(context, each, fence):
            noted.remove(each)
        elif each.id == keeper:
            each.until_us = max(each.until_us, until_us)
            return each
    if len(noted) >= KEEPERS:
        raise Rejection(Reason.TOO_MANY_KEEPERS, number=KEEPERS)
    noted.append(Keeper(id=keeper, fence=fence, until_us=until_us))
    return noted[-1]


def _current(context: Context, noted: Iterable[Keeper], fence: int) -> list[Keeper]:
    return [each for each in noted if _is_current(context, each, fence)]


def _is_current(context: Context, keeper: Keeper, fence: int) -> bool:
    return keeper.fence == fence and keeper.until_us > context.now_us


def _fence(context: Context, session: Session) -> int:
    return leases.fence_of(session, leases.source_of(context, session) or session)


def _parent(context: Context, session: Session) -> Session | None:
    return context.store.sessions.get(session.parent_path) if session.parent_path else None
