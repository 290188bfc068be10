"""Which leases hang from which parent: an index, so that nothing has to search for them."""

from collections.abc import Iterator
from itertools import islice

from fencepost_model import leases
from fencepost_model.store import Context, key_of
from fencepost_proto.state_pb2 import EndedParent, Mark, Session

CLEAN_UP_SLICE = 64
"""Children of an ended parent that one command ends."""
_NUMBERS_LENGTH = 16 + 4


def prefix_of(parent_path: str, first_fence: int) -> str:
    """Of the index rows of one lease's children. The length keeps `a` apart from `ab`."""
    return f"{first_fence:016x}{len(parent_path):04x}{parent_path}"


def attach(context: Context, path: str, child: Session, parent_path: str) -> None:
    parent = context.store.sessions.get(parent_path)
    assert parent
    child.parent_path, child.parent_first_fence = parent_path, leases.first_fence(parent)
    context.store.children.put(_row_of(path, child), Mark())
    if not parent.has_children:
        parent.has_children = True
        context.store.sessions.put(parent_path, parent)


def detach(context: Context, path: str, child: Session) -> None:
    context.store.children.delete(_row_of(path, child))
    if context.store.head.blocking_obligations:
        mark_blocked(context, path, child, False)


def mark_blocked(context: Context, path: str, session: Session, is_blocked: bool) -> None:
    """So that a transfer can tell in one look whether an obligation blocks any child."""
    if session.parent_path and is_blocked:
        context.store.blocked_children.put(_row_of(path, session), Mark())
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
    context.store.ended_parents.put(prefix_of(path, leases.first_fence(parent)), EndedParent())
    context.store.head.ended_parents += 1


def next_to_clean_up(context: Context, prefix: str) -> list[str]:
    """The paths of an ended parent's next children, which the caller must end."""
    ended = context.store.ended_parents.get(prefix)
    if ended is None:
        return []
    found = context.store.children.scan(prefix, ended.cleaned_through)
    rows = [row for row, _ in islice(found, CLEAN_UP_SLICE)]
    if len(rows) < CLEAN_UP_SLICE:
        context.store.ended_parents.delete(prefix)
        context.store.head.ended_parents -= 1
    else:  # or the next slice would step over every row that is deleted but not yet flushed
        context.store.ended_parents.put(prefix, EndedParent(cleaned_through=rows[-1]))
    tenant = prefix[_NUMBERS_LENGTH:].partition("/")[0]
    return [f"{tenant}/{row.removeprefix(prefix)}" for row in rows]


def _row_of(path: str, child: Session) -> str:
    return prefix_of(child.parent_path, child.parent_first_fence) + key_of(path)
