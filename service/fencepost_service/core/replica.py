"""One voter's log, state, Raft and rules, joined. It has no clock, socket or thread of its own.

The voter process drives it with real ones, and the simulator with its own.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

from fencepost_consensus.log import COMMANDS, MEMBERSHIP
from fencepost_consensus.raft import Raft
from fencepost_model import formats, lifecycle, limits, machine, methods
from fencepost_model.errors import Failure, FencepostError
from fencepost_model.identity import Identity, Role, name_of
from fencepost_proto.admin_pb2 import (
    Capabilities,
    CheckpointRequest,
    LeaderChoice,
    Membership,
    VoterStatus,
)
from fencepost_proto.lanes_pb2 import ACTIVATE, CHECKPOINT, REVOKE, Notice
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest, Message
from fencepost_proto.state_pb2 import Batch, Head
from fencepost_service.core import admin_log
from fencepost_service.core.activation import ActiveFeatures
from fencepost_service.core.calls import NOT_LEADER, Call, Caller
from fencepost_service.core.census import Census
from fencepost_service.core.empty import LEADER_IS_UNLISTED, NO_LEADER
from fencepost_service.core.handshake import Handshakes
from fencepost_service.core.lag import Lag
from fencepost_service.core.leadership import Leadership
from fencepost_service.core.revocations import Revocations, revoked_in
from fencepost_service.core.settings import Settings
from fencepost_service.core.watches import Watches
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
APPLY_PAUSE_S = 0.03
"""A follower without watches lets small entries gather: run together, they cost a fraction."""

READY_LAG_ENTRIES = 100
STALE_S = 1.0
"""A follower that is this far behind tells its clients to watch elsewhere."""

_ADMIN = Role.ADMIN


class Sync(NamedTuple):
    write: Callable[[], None]
    only_appends: bool
    """Otherwise it may have entries to delete."""


class Flush(NamedTuple):
    write: Callable[[], None]
    wants_digest: bool


class Replica:
    """Give it calls and messages, then `advance` it, then do the sending and writing that it asks.

    A `write` may run on any thread. Everything else belongs to one.
    """

    def __init__(self, folder: Folder, log: Log, settings: Settings, random: Random) -> None:
        self._folder, self._log, self._settings, self._random = folder, log, settings, random
        head = audit.check(folder.state_path)
        self._check_fits(head)
        if head.index < log.first_index:
            raise StateDamaged(f"{folder.state_path} is older than the start of the log")
        self.id = log.header.id
        self._state = State(folder.state_path)
        self._raft = Raft(self.id, log, head.index, head.term, head.membership, random)
        self.handshakes = Handshakes(log, self._raft, settings, lambda: self._state.head)
        self._leadership: Leadership | None = None
        self._lag, self._is_current, self._has_heard_commit = Lag(), False, False
        self._watches = Watches(self._state, lambda: self._is_current)
        self.revocations = Revocations(settings.identities.revoked, lambda: self.members.members)
        # The state is saved lazily, and without a quorum the log is never replayed.
        self._revoked_in_log = list(revoked_in(log, head.index))
        self._follow_revocations()
        self._supported = {self.id: settings.supported}  # by each linked voter
        self._follow_activation()
        self._last_entry_at_start = log.last_index, log.term_at(log.last_index) or log.term
        self._notice, self._notice_of = Notice(), tuple[object, ...]()
        self._is_syncing = self._is_flushing = self._wants_flush = self._wants_digest = False
        self._flush_at = self._synced_at = self._apply_at = 0.0
        self._synced_changes = 0
        self._is_trimming = False
        self._members_applied_at = head.index
        self.census = Census()
        self._leader_commit = 0  # as last heard, and good only for saying how far behind we are

    # What it knows

    @property
    def head(self) -> Head:
        """Of the applied state. For reading only."""
        return self._state.head

    @property
    def members(self) -> Membership:
        """The newest in the log, committed or not."""
        return self._raft.members.current

    @property
    def leader(self) -> str:
        """The leader's ID, if it is known to be alive."""
        return self._raft.leader

    @property
    def is_serving(self) -> bool:
        leadership = self._leadership
        return leadership is not None and leadership.serves_for(self._raft.as_leader)

    @property
    def is_ready(self) -> bool:
        """It votes, has a leader, has caught up, and has checked its state."""
        votes = self.id in self._raft.members.voters
        is_caught_up = not (self._raft.snapshot_wanted or self.entries_behind)
        return votes and bool(self.leader) and is_caught_up and self._state.is_checked

    @property
    def is_current(self) -> bool:
        """It hears a leader and keeps up with it, so it knows who is revoked."""
        return self._is_current

    @property
    def entries_behind(self) -> int:
        """Of the leader's commits, or 0 if they are too few to matter."""
        lag = max(self._raft.commit, self._leader_commit) - self.head.index
        return lag if lag >= READY_LAG_ENTRIES else 0

    @property
    def has_replayed(self) -> bool:
        """The state holds all that it did before this start.

        That was in the log, and committed, so it also comes before any entry of a later term.
        """
        index, term = self._last_entry_at_start
        return self.head.index >= index or self.head.term > term

    @property
    def saved_index(self) -> int:
        return self._state.durable_index

    @property
    def watch_count(self) -> int:
        return self._watches.count

    @property
    def waiter_count(self) -> int:
        return self._leadership.waiter_count if self._leadership else 0

    def count_slice(self) -> bool:
        """Takes the census a step further. True if that ends a pass."""
        return self.census.count_slice(self._state)

    def notice(self) -> Notice:
        """For clients. It is the same object until something in it changes."""
        epoch, term = self.head.lifecycle.active.epoch, self._log.term
        is_serving, is_current = self.is_serving, self._is_current
        format_, members_index = self._active.expected_format, self._raft.members.index
        sources = self.leader, is_serving, is_current, term, epoch, format_, members_index
        if sources != self._notice_of:
            self._notice_of = sources
            members = self._settings.with_listed_addresses(self.members).members
            self._notice = Notice(
                leader=name_of(self.leader),
                leading=is_serving,
                is_current=is_current,
                term=term,
                active_epoch=epoch,
                voters={member.name: member.client_address for member in members},
                lineage=self.head.lineage,
                format=format_,
            )
        return self._notice

    def status(self) -> VoterStatus:
        """The part of a voter's status that the replica knows."""
        head = self.head
        catch_up = self._leadership.catch_up if self._leadership else None
        return VoterStatus(
            name=name_of(self.id),
            cluster=head.cluster,
            role=self._raft.role,
            leader=name_of(self.leader),
            term=self._log.term,
            applied_index=head.index,
            revision=head.revision,
            lineage=head.lineage,
            membership=self._settings.with_listed_addresses(self.members),
            history=lifecycle.describe(head),
            supported=self._settings.supported,
            newest_format=formats.FORMAT,
            active=Capabilities(formats=[head.format], features=head.features),
            blocking_obligations=head.blocking_obligations,
            slowed_for=map(name_of, catch_up.slowed_for if catch_up else ()),
            given_up_on=map(name_of, catch_up.given_up_on if catch_up else ()),
            grace_left_ms=max(0, head.grace_until_us - head.now_us) // 1000,
            has_shared_file=bool(self._settings.listed),
        )

    # Calls and messages

    def submit(self, caller: Caller, tag: int, method: int, data: bytes) -> int:
        """Each call but a subscription gets exactly one reply, now or later. Returns its work."""
        leadership = self._leadership if self.is_serving else None
        try:
            # Only a leader knows what is active.
            features = self._active.features_for(method) if leadership else formats.ALL_FEATURES
            route, request, work = methods.admit(method, data, caller.identity.role, features)
            if method == REVOKE:
                self._settings.identities.check_revocable(request.name, caller.identity)
        except FencepostError as error:
            caller.reply(tag, self._active.refusal(method, error))
            return limits.STEPS  # the fault may have been in the last
        if route is methods.Route.VOTER:
            self._watches.accept(Call(caller, tag, method, data, request))
        elif leadership:
            if caller.identity.role is _ADMIN:
                caller = admin_log.logged(caller, method, request)
            kept = None if route is methods.Route.LOG else request
            leadership.accept(route, Call(caller, tag, method, data, kept, work))
        else:
            caller.reply(tag, NOT_LEADER)
        return work

    def forget(self, caller: Caller) -> None:
        """Ends the subscriptions of a caller that has gone."""
        self._watches.forget(caller)

    def answer_empty_voter(self, request: JoinRequest, caller: Identity, now: float) -> JoinReply:
        """A leader also takes the next step towards admitting it. See `empty.py`."""
        head, hello = self.head, request.hello
        reply = JoinReply(name=name_of(self.id), lineage=head.lineage)
        reply.is_founded = hello.cluster == head.cluster
        reply.id_is_spent = hello.id in (*head.membership.removed, *self._log.header.incarnations)
        hello.lineage = head.lineage  # it has none yet
        if refusal := self.handshakes.check_caller(hello, caller):
            reply.problem = refusal.reason
        elif hello.id in [member.id for member in head.membership.members]:
            reply.has_place = self.saved_index >= self._members_applied_at
        elif self._leadership and self.is_serving and not reply.id_is_spent:
            reply.problem = self._leadership.admit_empty_voter(request, now)
        elif not self.leader:
            reply.problem = NO_LEADER
        elif name_of(self.leader) not in [member.name for member in request.listed]:
            reply.problem = f"{name_of(self.leader)} {LEADER_IS_UNLISTED}"
        return reply

    def on_linked(self, peer: str, supported: Capabilities) -> None:
        self._supported[peer] = supported

    def on_unlinked(self, peer: str) -> None:
        del self._supported[peer]

    def receive(self, peer: str, message: Message) -> None:
        self._raft.receive(peer, message)
        if message.kind == Message.APPEND:
            self._leader_commit = message.commit
            self._has_heard_commit |= peer == self.leader
        elif self._leadership:
            self._leadership.catch_up.note_unapplied(peer, message.unapplied_bytes)

    def hand_over(self, now: float) -> bool:
        """Starts giving the lead to another voter. False if there is no lead, or no other."""
        if self._leadership:
            with suppress(Failure):
                self._leadership.members.move(LeaderChoice(), now)
                return True
        return False

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        may_lead = self.handshakes.may_lead(now) and self._disk_keeps_up(now)
        self._raft.advance(now, may_lead)
        leader = self._raft.as_leader
        if self._leadership and self._leadership.leader is not leader:
            self._leadership.close()
            self._leadership = None
        if leader and not self._leadership:
            self._leadership = Leadership(
                self._raft, leader, self._log, self._state, self._watches, self._settings, now
            )
        more = False
        if self._is_time_to_apply(now):
            more = self._apply_slice()
            self._apply_at = now if more else now + APPLY_PAUSE_S
        if self._leadership:
            more |= self._leadership.advance(now, self._log.last_index, self._supported)
        self._has_heard_commit &= bool(self.leader)
        self._is_current = self._keeps_up_with_leader(now)
        if self._is_current and self._revoked_in_log:  # any that the state lacks never committed
            self._revoked_in_log = []
            self._follow_revocations()
        self._raft.is_watched = self._watches.has_subscriptions
        return self._watches.advance(now) or more

    def take_messages(self) -> list[tuple[str, Message]]:
        messages = self._raft.take_messages()
        if not self._leadership:
            for _, message in messages:
                message.unapplied_bytes = self._log.bytes_after(self.head.index)
        return messages

    # The disk

    def begin_sync(self) -> Sync | None:
        """The job that syncs the log, if one is due. Call `end_sync` after it has run."""
        if self._is_syncing:
            return None
        if self._is_trimming:
            self._trim_slice()
        if not self._log.needs_sync:
            return None
        self._is_syncing, only_appends = True, self._log.sync_only_appends
        return Sync(self._log.begin_sync(), only_appends)

    def end_sync(self) -> bool:
        """True if there is more to do at once, because no follower's answer is needed."""
        self._log.end_sync()
        self._is_syncing = False
        return len(self._raft.members.voters) == 1

    def begin_flush(self, now: float) -> Flush | None:
        """The job that saves the state, if one is due. Call `end_flush` after it has run."""
        state = self._state
        if self._is_flushing or state.head.index == state.durable_index:
            return None
        if not (self._wants_flush or now >= self._flush_at or state.changed_bytes >= FLUSH_BYTES):
            return None
        wants_digest = self._wants_digest
        self._wants_flush = self._wants_digest = False
        # At uneven intervals, so that the voters are not all slow at the same moment.
        self._flush_at = now + self._settings.flush_s * self._random.uniform(0.5, 1)
        self._is_flushing = True
        return Flush(state.begin_flush(), wants_digest)

    def end_flush(self) -> None:
        self._is_flushing = False
        self._state.end_flush()
        if self._leadership:
            self._leadership.catch_up.note_state_size(self._state.size_bytes)
        self._trim_slice()

    @property
    def wants_snapshot(self) -> bool:
        """The leader no longer has the entries that we lack."""
        return bool(self._raft.snapshot_wanted and self.leader)

    @property
    def may_install(self) -> bool:
        return not self._is_flushing

    def install(self, image: Path) -> bool:
        """Replace the state with a checked snapshot, unless the log has got there by itself."""
        assert self.may_install
        head = images.head_of(image)
        self._check_fits(head)
        if self._leadership or not self._raft.wants_state_at(head.index):
            return False
        self._state.close()
        self._folder.install(image)
        self._state = State(self._folder.state_path, is_checked=True)
        self._follow_revocations()
        self._watches.adopt(self._state)
        self._raft.adopt_state(head.index, head.term, head.membership)
        self._follow_activation()
        self._wants_digest = False
        return True

    def close(self) -> None:
        """The log and the folder are the caller's to close."""
        self._state.close()

    def _trim_slice(self) -> None:
        """If there is more to drop, each sync takes another slice."""
        index = self._state.durable_index
        if self._leadership:
            index = min(index, self._leadership.catch_up.pinned_index())
        self._is_trimming = self._log.trim(index, self._settings.log_keep_bytes)

    def _disk_keeps_up(self, now: float) -> bool:
        """A leader whose disk hangs would go on sending heartbeats, and commit nothing."""
        log = self._log
        if log.synced_changes > self._synced_changes or log.synced_changes == log.changes:
            self._synced_changes, self._synced_at = log.synced_changes, now
        flush_is_late = self._is_flushing and now > self._flush_at + STUCK_DISK_S
        state_is_stuck = flush_is_late and self._state.changed_bytes >= UNFLUSHED_BYTES
        return now < self._synced_at + STUCK_DISK_S and not state_is_stuck

    def _keeps_up_with_leader(self, now: float) -> bool:
        raft = self._raft
        if raft.as_leader:
            return self.is_serving
        # A leader's word on what is committed is whole only once it has committed in its own term.
        if not self._has_heard_commit or self.head.term < self._log.term or raft.snapshot_wanted:
            return False
        return self._lag.measure(now, raft.leader_commit, self.head.index) < STALE_S

    def _is_time_to_apply(self, now: float) -> bool:
        if self._leadership or self._watches.has_subscriptions or now >= self._apply_at:
            return True
        return self._log.bytes_after(self.head.index) >= APPLY_SLICE_BYTES

    def _apply_slice(self) -> bool:
        head, size = self.head, 0
        last = min(self._raft.commit, self._log.synced_index)
        while head.index < last and not self._wants_digest:  # a digest is of one exact index
            if size >= APPLY_SLICE_BYTES:
                return True
            if self._is_flushing and self._state.changed_bytes >= UNFLUSHED_BYTES:
                break
            self.handshakes.note_commit()
            head.index += 1
            head.term, body = self._log.term_at(head.index) or 0, self._log.body(head.index)
            if body[:1] == MEMBERSHIP:
                head.membership.ParseFromString(body[1:])
                # Saved at once, since an empty voter may be waiting for a snapshot that has it.
                self._members_applied_at, self._wants_flush = head.index, True
            elif body[:1] == COMMANDS:
                self._apply(Batch.FromString(body[1:]))
            size += ENTRY_OVERHEAD_BYTES + len(body)
        return False

    def _apply(self, batch: Batch) -> None:
        replies, events = machine.apply(self._state, batch)
        numbers = set(batch.methods)
        if ACTIVATE in numbers:
            self._check_fits(self.head)
            self._follow_activation()
        if REVOKE in numbers:
            self._follow_revocations()
        if CHECKPOINT in numbers:
            self._wants_flush, self._wants_digest = True, _asks_for_digest(batch)
        self._watches.on_events(events)
        if self._leadership:
            self._leadership.applied(self.head.index, replies, events)

    def _follow_revocations(self) -> None:
        self.revocations.update([*self.head.revoked, *self._revoked_in_log])

    def _follow_activation(self) -> None:
        self._active = ActiveFeatures(self.head, self._settings.supported)
        self._log.raise_format(self.head.format)

    def _check_fits(self, head: Head) -> None:
        header = self._log.header
        if (head.cluster, head.lineage) != (header.cluster, header.lineage):
            raise StateDamaged("the state is from another cluster, or from before a restore")
        self._settings.check_fits(head)


def _asks_for_digest(batch: Batch) -> bool:
    return any(
        method == CHECKPOINT and CheckpointRequest.FromString(request).digest
        for method, request in zip(batch.methods, batch.requests, strict=True)
    )
