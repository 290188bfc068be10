"""One voter's log, state, Raft and rules, joined. It has no clock, socket or thread of its own.

The voter process drives it with real ones, and the simulator with its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from fencepost_consensus.log import COMMANDS, MEMBERSHIP
from fencepost_consensus.raft import Raft
from fencepost_model import formats, lifecycle, limits, machine, methods
from fencepost_model.errors import FencepostError, InvalidRequest, fail
from fencepost_proto.admin_pb2 import Capabilities, CheckpointRequest
from fencepost_proto.history_pb2 import Profile
from fencepost_proto.lanes_pb2 import ACTIVATE, CHECKPOINT
from fencepost_proto.state_pb2 import Batch, Head
from fencepost_service.calls import NOT_LEADER, Call, Caller
from fencepost_service.desk import Desk
from fencepost_storage import audit, images
from fencepost_storage.database import StateDamaged
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log
from fencepost_storage.state import State

FLUSH_BYTES = 12 * 1024 * 1024
UNFLUSHED_BYTES = 2 * FLUSH_BYTES
"""Past this, entries wait to be applied until the disk has caught up."""
STUCK_DISK_S = 3.0
APPLY_SLICE_BYTES = 16 * 1024
"""Of entries applied in one pass of the event loop. Their size stands in for their work."""
ENTRY_OVERHEAD_BYTES = 128
"""Even an empty entry costs about as much as this many bytes of commands."""
PINNED_LOG_BYTES = 1024 * 1024 * 1024
"""The most log that a leader keeps for a follower that is catching up."""


@dataclass(frozen=True)
class Settings:
    profile: Profile
    supported: Capabilities
    log_keep_bytes: int
    flush_s: float = 4.0


class Replica:
    def __init__(self, folder: Folder, log: Log, settings: Settings, random: Random) -> None:
        self.folder, self.log, self.settings = folder, log, settings
        head = audit.check(folder.state_path)
        self._check_fits(head)
        if head.index < log.first_index:
            raise StateDamaged(f"{folder.state_path} is older than the start of the log")
        self.state = State(folder.state_path)
        self.raft = Raft(log.seat.id, log, head.index, head.term, head.membership, random)
        self.desk: Desk | None = None
        self.adverts = {log.seat.id: settings.supported}
        """What each linked voter supports."""
        self.is_flushing = False
        self._random = random
        self._features = frozenset(head.features)
        self._wants_flush = self._wants_digest = False
        self._flush_at = self._synced_at = 0.0
        self._synced_changes = 0

    @property
    def is_serving(self) -> bool:
        desk = self.desk
        return desk is not None and desk.office is self.raft.office and desk.is_open

    def submit(self, caller: Caller, tag: int, method: int, data: bytes) -> int:
        """The caller gets exactly one reply, now or later. Returns the call's work."""
        try:
            serving = self.is_serving
            features = self._features if serving else formats.FEATURES  # only a leader knows
            route, request, work = methods.admit(method, data, caller.identity.role, features)
        except FencepostError as error:
            caller.reply(tag, fail(error.code, str(error)).reply())
            return limits.STEPS  # the fault may have been in the last
        if self.desk and serving:
            kept = None if route is methods.Route.LOG else request
            self.desk.accept(route, Call(caller, tag, method, data, kept, work))
        else:
            caller.reply(tag, NOT_LEADER)
        return work

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        raft = self.raft
        raft.advance(now, may_lead=self._disk_keeps_up(now))
        if self.desk and self.desk.office is not raft.office:
            self.desk.close()
            self.desk = None
        if raft.office and not self.desk:
            self.desk = Desk(raft, raft.office, self.state, self.settings.profile, now)
        more = self._apply_slice()
        if self.desk:
            more |= self.desk.advance(now, self.log.last_index, self.adverts)
        return more

    def begin_flush(self, now: float) -> tuple[Callable[[], None], bool] | None:
        """The job that saves the state, if one is due, and whether what it saves is to be digested.

        Call `end_flush` after it has run.
        """
        state = self.state
        if self.is_flushing or state.head.index == state.durable_index:
            return None
        if not (self._wants_flush or now >= self._flush_at or state.changed_bytes >= FLUSH_BYTES):
            return None
        wants_digest = self._wants_digest
        self._wants_flush = self._wants_digest = False
        # At uneven intervals, so that the voters are not all slow at the same moment.
        self._flush_at = now + self.settings.flush_s * self._random.uniform(0.5, 1)
        self.is_flushing = True
        return state.begin_flush(), wants_digest

    def end_flush(self) -> None:
        self.is_flushing = False
        self.state.end_flush()
        most, office = self.state.durable_index, self.raft.office
        if office and self.log.bytes_after(self.log.first_index) < PINNED_LOG_BYTES:
            followers = office.reachable().intersection(office.followers)
            most = min([most, *map(office.match_index, followers)])
        self.log.trim(most, self.settings.log_keep_bytes)

    def install(self, image: Path) -> bool:
        """Replace the state with a checked snapshot, unless the log has got there by itself."""
        assert not self.is_flushing
        head = images.head_of(image)
        self._check_fits(head)
        if self.desk or not self.raft.wants_state_at(head.index):
            return False
        self.state.close()
        self.folder.install(image)
        self.state = State(self.folder.state_path, is_checked=True)
        self.raft.adopt_state(head.index, head.term, head.membership)
        self._features, self._wants_digest = frozenset(head.features), False
        return True

    def _disk_keeps_up(self, now: float) -> bool:
        """A leader whose disk hangs would go on sending heartbeats, and commit nothing."""
        log = self.log
        if log.synced_changes > self._synced_changes or log.synced_changes == log.changes:
            self._synced_changes, self._synced_at = log.synced_changes, now
        flush_is_late = self.is_flushing and now > self._flush_at + STUCK_DISK_S
        state_is_stuck = flush_is_late and self.state.changed_bytes >= UNFLUSHED_BYTES
        return now < self._synced_at + STUCK_DISK_S and not state_is_stuck

    def _apply_slice(self) -> bool:
        head, size = self.state.head, 0
        last = min(self.raft.commit, self.log.synced_index)
        while head.index < last and not self._wants_digest:  # a digest is of one exact index
            if size >= APPLY_SLICE_BYTES:
                return True
            if self.is_flushing and self.state.changed_bytes >= UNFLUSHED_BYTES:
                break
            size += ENTRY_OVERHEAD_BYTES + self._apply(head.index + 1)
        return False

    def _apply(self, index: int) -> int:
        """Returns the size of the entry's commands."""
        head, body = self.state.head, self.log.body(index)
        head.index, head.term = index, self.log.term_at(index) or 0
        if body[:1] == MEMBERSHIP:
            head.membership.ParseFromString(body[1:])
        if body[:1] != COMMANDS:
            return 0
        batch = Batch.FromString(body[1:])
        replies, events = machine.apply(self.state, batch)
        numbers = set(batch.methods)
        if ACTIVATE in numbers:
            self._check_fits(head)
            self._features = frozenset(head.features)
        if CHECKPOINT in numbers:
            self._wants_flush, self._wants_digest = True, _asks_for_digest(batch)
        if self.desk:
            self.desk.applied(index, replies, events)
        return len(body)

    def _check_fits(self, head: Head) -> None:
        seat = self.log.seat
        if (head.cluster, head.lineage) != (seat.cluster, seat.lineage):
            raise StateDamaged("the state is from another cluster, or from before a restore")
        formats.require_format(head.format, "the state")
        if missing := set(head.features) - set(self.settings.supported.features):
            raise formats.TooNew(
                f"the cluster uses {', '.join(sorted(missing))}, which this voter does not support;"
                " upgrade fencepost, or take it out of `without_features`"
            )
        if head.lifecycle.active.epoch and (
            differences := lifecycle.differences(head.lifecycle.profile, self.settings.profile)
        ):
            raise InvalidRequest(
                f"[history] differs from the cluster's founding profile: {differences};"
                " put it back, and use `fencepost history resize` to change it"
            )


def _asks_for_digest(batch: Batch) -> bool:
    return any(
        method == CHECKPOINT and CheckpointRequest.FromString(request).digest
        for method, request in zip(batch.methods, batch.requests, strict=True)
    )
