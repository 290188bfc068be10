"""Bounded pages of a tenant's rows."""

from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import Message

from fencepost_model.limits import PAGE_ROWS
from fencepost_model.store import Context, Row, Rows

PAGE_BYTES = 256 * 1024
"""A page ends once it is past this: a second at 2 Mbit/s, for which a renewal's reply can wait."""

Item = TypeVar("Item", bound=Message)


def page(
    context: Context,
    rows: Rows[Row],
    prefix: str,
    after: str,
    show: Callable[[str, Row], Item | None],
) -> tuple[list[Item], str]:
    """The items that `show` makes of the next rows, and the key to resume after, if any."""
    items: list[Item] = []
    size = 0
    found = rows.scan(context.path(prefix), context.path(after))
    for seen, (path, row) in enumerate(found, start=1):
        if (item := show(path, row)) is not None:
            items.append(item)
            size += item.ByteSize()
        if seen >= PAGE_ROWS or size >= PAGE_BYTES:
            return items, path.partition("/")[2]
    return items, ""
