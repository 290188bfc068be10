"""How much of a voter's disk it may use, so that it always has room to go on."""

import shutil
from pathlib import Path

from fencepost_storage.database import StorageError

RESERVE_BYTES, RESERVE_SHARE = 256_000_000, 1 / 4
"""The less of these is kept free, for the log, the events and the write-ahead logs."""
LEAST_MARGIN_BYTES, MARGIN_SHARE = 64_000_000, 1 / 4
"""Beside a copy, and of its size: the log and the state both grow while it is made and sent."""
MB = 1_000_000


class NoRoom(StorageError):
    """Trying again may work once space has been freed."""


def spare_bytes(folder: Path) -> int:
    """What is free beyond the reserve. It is negative once that is being used."""
    disk = shutil.disk_usage(folder)
    return disk.free - _reserve(disk.total)


def needed_for_copy(folder: Path, size_bytes: int) -> int:
    reserve = _reserve(shutil.disk_usage(folder).total)
    return size_bytes + max(reserve, LEAST_MARGIN_BYTES, int(size_bytes * MARGIN_SHARE))


def check(folder: Path, size_bytes: int, what: str) -> None:
    needed, free = needed_for_copy(folder, size_bytes), shutil.disk_usage(folder).free
    if free < needed:
        raise NoRoom(f"{what} needs {needed // MB:,} MB free, and the disk has {free // MB:,} MB")


def _reserve(total_bytes: int) -> int:
    return min(RESERVE_BYTES, int(total_bytes * RESERVE_SHARE))
