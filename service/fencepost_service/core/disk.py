"""A replica's log and state: when each is saved, and how much of the log is kept."""

import sys
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

from fencepost_service.core.catch_up import CatchUp
from fencepost_service.core.settings import Settings
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log
from fencepost_storage.state import State

FLUSH_BYTES = 12 * 1024 * 1024
UNFLUSHED_BYTES = 2 * FLUSH_BYTES
"""Past this, entries wait to be applied until the disk has caught up."""
STUCK_DISK_S = 3.0
PINNING_FREE_BYTES = 32 * 1024 * 1024
"""With less than this beyond the reserve, no log is kept for followers."""


class Sync(NamedTuple):
    write: Callable[[], None]
    only_appends: bool
    """Otherwise it may have entries to delete."""


class Flush(NamedTuple):
    write: Callable[[], None]
    wants_digest: bool


class Disk:
    """Gives out jobs, whose `write` may run on any thread, and is told when each has run."""

    def __init__(self, folder: Folder, log: Log, settings: Settings, random: Random) -> None:
        self.state = State(folder.state_path)
        self.catch_up: CatchUp | None = None
        """While this voter leads. It keeps log for followers."""
        self.is_flushing = False
        self.free_bytes = self.spare_bytes = sys.maxsize
        """Beyond the reserve: on the disk, and for the state, which has free pages too."""
        self._folder, self._log, self._settings, self._random = folder, log, settings, random
        self._is_syncing = self._is_trimming = False
        self._synced_changes, self._synced_at = 0, 0.0
        self._flush_at, self._wanted_index, self._wants_digest = 0.0, 0, False

    @property
    def may_apply(self) -> bool:
        """Not before a digest's flush has begun, since a digest is of one exact index."""
        return not (self._wants_digest or self._is_behind)

    @property
    def has_saved_what_is_wanted(self) -> bool:
        return self.state.durable_index >= self._wanted_index

    def note_free_bytes(self, free_bytes: int) -> None:
        self.free_bytes = free_bytes
        self.spare_bytes = free_bytes + self.state.reusable_bytes - self.state.changed_bytes

    def flush_soon(self, with_digest: bool = False) -> None:
        self._wanted_index, self._wants_digest = self.state.head.index, with_digest

    def keeps_up(self, now: float) -> bool:
        """A leader whose disk hangs would go on sending heartbeats, and commit nothing."""
        log = self._log
        if log.synced_changes > self._synced_changes or log.synced_changes == log.changes:
            self._synced_changes, self._synced_at = log.synced_changes, now
        state_is_stuck = now > self._flush_at + STUCK_DISK_S and self._is_behind
        return now < self._synced_at + STUCK_DISK_S and not state_is_stuck

    def begin_sync(self) -> Sync | None:
        """The job that syncs the log, if one is due."""
        if self._is_syncing:
            return None
        if self._is_trimming:
            self._trim_slice()
        if not self._log.needs_sync:
            return None
        self._is_syncing, only_appends = True, self._log.sync_only_appends
        return Sync(self._log.begin_sync(), only_appends)

    def end_sync(self) -> None:
        self._log.end_sync()
        self._is_syncing = False

    def begin_flush(self, now: float) -> Flush | None:
        """The job that saves the state, if one is due."""
        state = self.state
        if self.is_flushing or state.head.index == state.durable_index:
            return None
        is_due = now >= self._flush_at or state.changed_bytes >= FLUSH_BYTES
        if not is_due and self.has_saved_what_is_wanted:
            return None
        wants_digest, self._wants_digest = self._wants_digest, False
        # At uneven intervals, so that the voters are not all slow at the same moment.
        self._flush_at = now + self._settings.flush_s * self._random.uniform(0.5, 1)
        self.is_flushing = True
        return Flush(state.begin_flush(), wants_digest)

    def end_flush(self) -> None:
        self.is_flushing = False
        self.state.end_flush()
        if self.catch_up:
            self.catch_up.note_state_size(self.state.size_bytes)
        self._trim_slice()

    def replace_state(self, image: Path) -> None:
        assert not self.is_flushing
        self.state.close()
        self._folder.install(image)
        self.state, self._wants_digest = State(self._folder.state_path, is_checked=True), False

    @property
    def _is_behind(self) -> bool:
        return self.is_flushing and self.state.changed_bytes >= UNFLUSHED_BYTES

    def _trim_slice(self) -> None:
        """If there is more to drop, each sync takes another slice."""
        index = self.state.durable_index
        if self.catch_up and self.free_bytes >= PINNING_FREE_BYTES:
            index = min(index, self.catch_up.pinned_index())
        self._is_trimming = self._log.trim(index, self._settings.log_keep_bytes)
