"""Writes to the client's own files that outlast a power cut."""

import os
from pathlib import Path
from typing import IO


def append(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    """Until this, a power cut can undo a rename in the folder."""
    if os.name != "posix":  # elsewhere, a folder cannot be opened
        return
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
