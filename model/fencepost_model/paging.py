"""Bounded pages of a tenant's rows."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from google.protobuf.message import Message

from fencepost_model.limits import PAGE_ROWS
from fencepost_model.store import Context, Row, Rows, key_of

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
    items, last_path = page_of(rows.scan(context.path(prefix), context.path(after)), show)
    return items, key_of(last_path)


def page_of(
    rows: Iterable[tuple[str, Row]], show: Callable[[str, Row], Item | None], limit: int = 0
) -> tuple[list[Item], str]:
    """The same for any named rows. It gives the last name, unless the rows ran out."""
    items: list[Item] = []
    size = 0
    for seen, (name, row) in enumerate(rows, start=1):
        if (item := show(name, row)) is not None:
            items.append(item)
            size += item.ByteSize()
        if seen >= PAGE_ROWS or size >= PAGE_BYTES or 0 < limit <= len(items):
            return items, name
    return items, ""
