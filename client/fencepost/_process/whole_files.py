"""Files that appear whole or not at all, however their writer ends."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

from fencepost_files.syncing import sync_path


def open_unnamed(folder: Path) -> IO[bytes]:
    """A file that only its owner may read, and that even SIGKILL does not leave behind."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    except (AttributeError, OSError):  # only Linux has that flag, and not on every file system
        return tempfile.TemporaryFile(dir=folder)


def give_name(file: IO[bytes], path: Path) -> None:
    """Puts a synced file from `open_unnamed` in the place of whatever has this path."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        whole = Path(folder) / path.name
        try:  # Python follows the link in /proc only if it is given a descriptor, which is not used
            os.link(f"/proc/self/fd/{file.fileno()}", whole, src_dir_fd=file.fileno())
        except (NotImplementedError, OSError):
            _copy(file, whole)
        whole.replace(path)
    sync_path(path.parent)


def _copy(file: IO[bytes], path: Path) -> None:
    file.seek(0)
    path.touch(0o600)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())
