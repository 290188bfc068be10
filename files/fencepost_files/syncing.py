"""Writes that outlast a power cut."""

import os
from pathlib import Path
from typing import IO


def append(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def sync_path(path: Path) -> None:
    """Syncs a folder, so that a power cut cannot undo a rename in it, or a file that is closed.

    Never give it a live database: closing that would drop its locks.
    """
    if os.name != "posix":  # only a client runs elsewhere, and there a folder cannot be opened
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
