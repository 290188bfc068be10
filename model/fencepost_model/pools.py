"""Pools: the unique values under one name that are numbers, and which of them `Pick` takes next.

Numbers that were never picked go first, from a mark that only rises. Then come those that were
freed, from a line. A number that a caller gave in so many words counts as taken like any other.
"""

from collections.abc import Iterator

from fencepost_model import bitmaps
from fencepost_model.limits import POOL_SIZE
from fencepost_model.store import Context
from fencepost_proto.state_pb2 import Number, Pool

_LOOKS = 64
"""Into a line. Past that many gaps, or numbers of a once larger pool, the lowest free one goes."""
LONGEST_LINE = 65_536
"""No quota counts a line's rows. A number that finds no room waits until the line is empty."""
_MOST_DIGITS = len(str(POOL_SIZE))


def number_in(value: str) -> int | None:
    """None unless `Pick` could have written it."""
    if len(value) > _MOST_DIGITS or not value.isdecimal() or str(number := int(value)) != value:
        return None
    return number if number < POOL_SIZE else None


def free_numbers(context: Context, name: str, size: int) -> Iterator[int]:
    """In the order in which they are to be taken. Some come twice."""
    pool = context.store.pools.get(context.path(name)) or Pool()
    yield from _free_from(context, name, pool.mark, size)
    for place in range(pool.front, min(pool.back, pool.front + _LOOKS)):
        freed = context.store.pool_lines.get(_place_path(context, name, place))
        if freed is not None and freed.value < size:
            yield freed.value
    yield from _free_from(context, name, 0, size)


def note_picked(context: Context, name: str, number: int) -> None:
    pool = context.store.pools.get(path := context.path(name)) or Pool()
    if number >= pool.mark:
        pool.mark = number + 1
        context.store.pools.put(path, pool)


def note_taken(context: Context, name: str, value: str) -> None:
    if (number := number_in(value)) is None:
        return
    bitmaps.mark(context, name, number, is_taken=True)
    pool, lines = context.store.pools.get(path := context.path(name)), context.store.pool_lines
    if (
        pool
        and pool.front < pool.back
        and (place := lines.get(_number_path(context, name, number)))
    ):
        lines.delete(_number_path(context, name, number))
        lines.delete(_place_path(context, name, place.value))
        last = min(pool.back, pool.front + _LOOKS)
        while pool.front < last and lines.get(_place_path(context, name, pool.front)) is None:
            pool.front += 1
        context.store.pools.put(path, pool)


def note_freed(context: Context, name: str, value: str) -> None:
    if (number := number_in(value)) is None:
        return
    bitmaps.mark(context, name, number, is_taken=False)
    pool, lines = context.store.pools.get(path := context.path(name)), context.store.pool_lines
    if pool and number < pool.mark and pool.back - pool.front < LONGEST_LINE:
        lines.put(_place_path(context, name, pool.back), Number(value=number))
        lines.put(_number_path(context, name, number), Number(value=pool.back))
        pool.back += 1
        context.store.pools.put(path, pool)


def _free_from(context: Context, name: str, least: int, size: int) -> Iterator[int]:
    while least < size and (number := bitmaps.first_free(context, name, least)) < size:
        yield number
        least = number + 1


def _place_path(context: Context, name: str, place: int) -> str:
    return context.path(f"{name}\0p{place:016x}")


def _number_path(context: Context, name: str, number: int) -> str:
    return context.path(f"{name}\0n{number:08x}")
