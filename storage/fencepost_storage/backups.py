"""A backup's file: an image of the state, its SHA-256, and a mark."""

import hashlib
import os
import time
from pathlib import Path

from fencepost_model.errors import InvalidRequest
from fencepost_model.formats import BACKUP_MARK
from fencepost_proto.state_pb2 import Head
from fencepost_storage import audit, images

LINEAGE_GAP = 1 << 40
"""Added to a known revision if the wall clock has gone back: more than one lineage ever issues."""
_TRAILER_BYTES = hashlib.sha256().digest_size + len(BACKUP_MARK)


def unpack(copy: Path, name: str) -> Head:
    """Checks a copy of a backup in full, and makes it an image. Errors call it by `name`."""
    with copy.open("r+b") as file:
        size = max(0, os.fstat(file.fileno()).st_size - _TRAILER_BYTES)
        file.seek(size)
        trailer = file.read()
        if not trailer.endswith(BACKUP_MARK):
            raise InvalidRequest(f"{name} is cut short, or is not a backup; nothing was replaced")
        file.truncate(size)
        file.seek(0)
        if trailer != hashlib.file_digest(file, "sha256").digest() + BACKUP_MARK:
            raise InvalidRequest(f"{name} does not match its digest; nothing was replaced")
    audit.digest(copy)
    return images.head_of(copy)


def next_lineage(now_us: int, highest_revision: int) -> int:
    """The wall clock, unless the data is from a cluster whose clock was ahead of it."""
    return now_us if now_us >= highest_revision else highest_revision + LINEAGE_GAP


def wall_clock_us() -> int:
    return time.time_ns() // 1000
