"""Which numbers are taken under a name, so that the next free one is found in a few looks.

A row has a bit for each of 256 numbers. Each level above has a bit for each full row below it.
"""

from fencepost_model.store import Context
from fencepost_proto.state_pb2 import Bits

_WIDTH = 256
_FULL = (1 << _WIDTH) - 1


def mark(context: Context, name: str, number: int, is_taken: bool, level: int = 0) -> None:
    row, bit = divmod(number, _WIDTH)
    path = _path(context, name, level, row)
    before = _read(context, path)
    after = before | 1 << bit if is_taken else before & ~(1 << bit)
    if after:
        context.store.pool_bits.put(path, Bits(little_endian=after.to_bytes(_WIDTH // 8, "little")))
    else:
        context.store.pool_bits.delete(path)
    if (before == _FULL) != (after == _FULL):
        mark(context, name, row, is_taken, level + 1)


def first_free(context: Context, name: str, least: int, level: int = 0) -> int:
    row, bit = divmod(least, _WIDTH)
    free = (_FULL & ~_read(context, _path(context, name, level, row))) >> bit
    if free:
        return least + (free & -free).bit_length() - 1
    return first_free(context, name, first_free(context, name, row + 1, level + 1) * _WIDTH, level)


def _read(context: Context, path: str) -> int:
    bits = context.store.pool_bits.get(path)
    return int.from_bytes(bits.little_endian, "little") if bits else 0


def _path(context: Context, name: str, level: int, row: int) -> str:
    return context.path(f"{name}\0{level}{row:06x}")
