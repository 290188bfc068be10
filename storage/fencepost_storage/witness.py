"""A number kept beside a database, to notice a database that has gone back in time.

One flipped byte in a WAL makes SQLite drop every later commit without a word. The witness is
written after each commit and never synced: a power cut can leave it behind, but never ahead.
"""

import os
import struct
from pathlib import Path
from zlib import crc32

from fencepost_files.syncing import sync_path
from fencepost_storage.database import Damaged

_FORM = struct.Struct(">QI")


class Witness:
    def __init__(self, database: Path, damage: type[Damaged], found: int) -> None:
        path = path_for(database)
        data = path.read_bytes() if path.is_file() else b""
        if len(data) != _FORM.size or data != _encode(seen := _FORM.unpack(data)[0]):
            raise damage(f"{path} is missing or damaged")
        if found < seen:
            raise damage(f"{database} has lost its latest commits")
        self._descriptor = os.open(path, os.O_WRONLY)

    def saw(self, number: int) -> None:
        os.pwrite(self._descriptor, _encode(number), 0)

    def close(self) -> None:
        os.close(self._descriptor)


def reset(database: Path) -> None:
    path = path_for(database)
    with path.open("r+b" if path.exists() else "wb") as file:
        file.write(_encode(0))
        file.truncate()
    sync_path(path)


def path_for(database: Path) -> Path:
    return database.with_suffix(".witness")


def _encode(number: int) -> bytes:
    return _FORM.pack(number, crc32(number.to_bytes(8)))
