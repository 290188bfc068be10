"""A voter's data folder: making it, locking it, and replacing the state in it."""

import fcntl
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from fencepost_files.syncing import sync_path
from fencepost_model import formats
from fencepost_proto.state_pb2 import Enlistment
from fencepost_storage import database, images, log, witness
from fencepost_storage.database import Damaged, StorageError
from fencepost_storage.log import LogHeader


class Folder:
    """Holds the folder's lock until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log_path = path / "log.db"
        self.state_path = path / "state.db"
        self._enlistment_path = path / "enlistment"
        self.replaced_path = self.image_path("replaced")
        self._descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise StorageError(f"a running voter has {path} open; stop it first") from None
        for leftover in path.glob("*.image*"):
            leftover.unlink()

    @property
    def is_empty(self) -> bool:
        """A state that has lost its log does not count as empty: it may be the last copy."""
        is_half_filled = self._enlistment_path.exists()
        return not self.log_path.exists() and (is_half_filled or not self.state_path.exists())

    def enlistment(self) -> Enlistment:
        """Of an empty folder. One that is damaged counts as none, which only costs its ID."""
        with suppress(FileNotFoundError, DecodeError):
            return Enlistment.FromString(self._enlistment_path.read_bytes())
        return Enlistment()

    def save_enlistment(self, enlistment: Enlistment) -> None:
        with database.blame(self._enlistment_path, Damaged):
            (new := self.image_path("enlistment")).write_bytes(enlistment.SerializeToString())
            sync_path(new)
            new.rename(self._enlistment_path)
            sync_path(self.path)

    def fill(self, header: LogHeader, image: Path) -> None:
        """Make an empty folder a member's. It stays empty until the log has its name."""
        head, new_log = images.head_of(image), self.image_path("log")
        self.save_enlistment(self.enlistment())
        with database.blame(self.log_path, Damaged):
            self.install(image)
            database.remove(self.replaced_path)
            database.remove(self.log_path)
            log.create(new_log, header, head.index, head.term, head.format)
            sync_path(self.path)
            new_log.rename(self.log_path)
            sync_path(self.path)

    def forget_enlistment(self) -> None:
        """Must come before a filled folder's first vote, or losing its log would revive its ID."""
        self._enlistment_path.unlink(missing_ok=True)
        sync_path(self.path)

    def format(self) -> int:
        """The higher of its files'. It writes nothing, and leaves damage for others to find."""
        found = formats.FOUNDING_FORMAT
        for path in (self.log_path, self.state_path):
            with suppress(Damaged), closing(database.open_reader(path, Damaged)) as reader:
                found = max(found, database.format_of(reader))
        return found

    def set_aside(self, target: Path) -> None:
        """Move the files to a new folder. This one stays, since it may be a link or a mount."""
        files = [entry for entry in self.path.iterdir() if entry.is_file()]
        if not files:
            return
        target.mkdir(mode=0o700)
        # The log goes first, so a folder that is half moved cannot start.
        for file in sorted(files, key=lambda file: file != self.log_path):
            sync_path(Path(shutil.move(file, target)))
        for folder in (target, target.parent, self.path):
            sync_path(folder)

    def image_path(self, purpose: str) -> Path:
        return self.path / f"{purpose}.image"

    def install(self, image: Path) -> None:
        """Replace the state, which must be closed. A crash in here leaves one to be repaired.

        Freeing a large file is slow, so the old state is left at `replaced_path` for the caller.
        """
        sync_path(image)
        with suppress(FileNotFoundError):
            self.state_path.rename(self.replaced_path)
        self.discard_state()
        witness.reset(self.state_path)
        image.rename(self.state_path)
        sync_path(self.path)

    def discard_state(self) -> None:
        database.remove(self.state_path)
        sync_path(self.path)

    def size_bytes(self) -> int:
        total = 0
        for entry in os.scandir(self.path):
            try:
                total += entry.stat().st_size
            except FileNotFoundError:  # an image that has just been sent
                continue
        return total

    def close(self) -> None:
        os.close(self._descriptor)
