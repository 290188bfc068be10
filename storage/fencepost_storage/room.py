"""Making sure that a copy of the state leaves a voter's disk room to go on."""

import shutil
from pathlib import Path

from fencepost_storage.database import StorageError

LEAST_SPARE_BYTES = 64_000_000
SPARE_SHARE = 1 / 4
"""Of the copy, for the log and the state, which both grow while it is made and sent."""
_MB = 1_000_000


class NoRoom(StorageError):
    """Trying again may work once space has been freed."""


def check(folder: Path, size_bytes: int, what: str) -> None:
    needed = size_bytes + max(LEAST_SPARE_BYTES, int(size_bytes * SPARE_SHARE))
    if (free := shutil.disk_usage(folder).free) < needed:
        raise NoRoom(f"{what} needs {needed // _MB:,} MB free, and the disk has {free // _MB:,} MB")
