"""Which leases hang from which parent: an index, so that nothing has to search for them."""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from itertools import islice

from fencepost_model import leases
from fencepost_model.formats import STORY_FORMAT
from fencepost_model.store import Context, key_of, tenant_of
from fencepost_proto.state_pb2 import EndedParent, Mark, Session

CLEAN_UP_SLICE = 32
"""Children of an ended parent that one command ends."""
_NUMBERS_LENGTH = 16 + 4
_MARK = Mark()


@lru_cache(256)
def prefix_of(parent_path: str, first_fence: int) -> str:
    """Of the index rows of one lease's children. The length keeps `a` apart from `ab`."""
    return f"{first_fence:016x}{len(parent_path):04x}{parent_path}"


def attach(context: Context, key: str, child: Session, parent_path: str) -> None:
    sessions = context.store.sessions
    parent = sessions.peek(parent_path)
    assert parent
    first_fence = leases.first_fence(parent)
    child.parent_path, child.parent_first_fence = parent_path, first_fence
    context.store.children.put(prefix_of(parent_path, first_fence) + key, _MARK)
    if not parent.has_children:
        parent = copy(parent)
        parent.has_children = True
        sessions.put(parent_path, parent)


def detach(context: Context, path: str, child: Session) -> None:
    """The index row of an ended parent's child is left for the clean-up, which is in no hurry."""
    if leases.source_of(context, child):
        context.store.children.delete(_row_of(path, child))
    if context.store.head.blocking_obligations:
        mark_blocked(context, path, child, False)


def mark_blocked(context: Context, path: str, session: Session, is_blocked: bool) -> None:
    """So that a transfer can tell in one look whether an obligation blocks any child."""
    if session.parent_path and is_blocked:
        context.store.blocked_children.put(_row_of(path, session), _MARK)
    elif session.parent_path:
        context.store.blocked_children.delete(_row_of(path, session))


def keys_under(context: Context, parent_key: str, key_prefix: str, after: str) -> Iterator[str]:
    """Of the children of the lease that a key has now."""
    parent = context.store.sessions.get(path := context.path(parent_key))
    if parent and parent.has_children and leases.source_of(context, parent):
        prefix = prefix_of(path, leases.first_fence(parent))
        for row, _ in context.store.children.scan(prefix + key_prefix, prefix + after):
            yield row.removeprefix(prefix)


def blocked_key(context: Context, path: str, parent: Session) -> str | None:
    """The key of some child that an obligation blocks."""
    prefix = prefix_of(path, leases.first_fence(parent))
    for row, _ in context.store.blocked_children.scan(prefix, ""):
        return row.removeprefix(prefix)
    return None


def parent_ends(context: Context, path: str, parent: Session) -> None:
    """Its children have ended with it. Their rows and events follow, in slices."""
    ended = EndedParent()
    if context.store.head.format >= STORY_FORMAT:
        ended.owner, ended.fence = parent.owner, parent.fence
    context.store.ended_parents.put(prefix_of(path, leases.first_fence(parent)), ended)
    context.store.head.ended_parents += 1


def last_guard(context: Context, child: Session) -> tuple[str, int]:
    """Its owner and fence. Its parent may have ended, with or without a row left."""
    parent: Session | EndedParent | None = context.store.sessions.peek(child.parent_path)
    if not (isinstance(parent, Session) and leases.first_fence(parent) == child.parent_first_fence):
        prefix = prefix_of(child.parent_path, child.parent_first_fence)
        parent = context.store.ended_parents.peek(prefix)
    return (parent.owner, max(child.fence, parent.fence)) if parent else ("", child.fence)


def left_to_clean_up(context: Context, prefix: str, most: int) -> list[str]:
    """The paths of an ended parent's next children. Their keys may have new leases by now."""
    ended = context.store.ended_parents.get(prefix)
    found = context.store.children.scan(prefix, ended.cleaned_through) if ended else ()
    tenant = tenant_of(prefix[_NUMBERS_LENGTH:])
    return [f"{tenant}/{row.removeprefix(prefix)}" for row, _ in islice(found, most)]


def clean_up_slice(context: Context, prefix: str) -> Iterator[str]:
    """Gives the paths of an ended parent's next children, and then deletes their index rows."""
    if (ended := context.store.ended_parents.get(prefix)) is None:
        return
    yield from (paths := left_to_clean_up(context, prefix, CLEAN_UP_SLICE))
    rows = [prefix + key_of(path) for path in paths]
    for row in rows:
        context.store.children.delete(row)
    if len(rows) < CLEAN_UP_SLICE:
        context.store.ended_parents.delete(prefix)
        context.store.head.ended_parents -= 1
    else:  # or the next slice would step over every row that is deleted but not yet flushed
        ended.cleaned_through = rows[-1]
        context.store.ended_parents.put(prefix, ended)


def _row_of(path: str, child: Session) -> str:
    return prefix_of(child.parent_path, child.parent_first_fence) + key_of(path)
