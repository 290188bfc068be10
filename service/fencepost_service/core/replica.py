"""One voter's log, state, Raft and rules, joined. It has no clock, socket or thread of its own.

The voter process drives it with real ones, and the simulator with its own.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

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
from fencepost_proto.lanes_pb2 import ACTIVATE, CHECKPOINT, LIMIT_TENANT, REVOKE, Notice
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest, Message
from fencepost_proto.state_pb2 import Batch, Head
from fencepost_service.core import admin_log
from fencepost_service.core.activation import ActiveFeatures
from fencepost_service.core.calls import NOT_LEADER, Call, Caller
from fencepost_service.core.disk import Disk
from fencepost_service.core.empty import LEADER_IS_UNLISTED, NO_LEADER
from fencepost_service.core.following import APPLY_SLICE_BYTES, Following
from fencepost_service.core.handshake import Handshakes
from fencepost_service.core.leadership import Leadership
from fencepost_service.core.revocations import Revocations
from fencepost_service.core.settings import Settings
from fencepost_service.core.watches import Watches
from fencepost_service.core.writes import Flight
from fencepost_storage import audit, images
from fencepost_storage.database import StateDamaged
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log

ENTRY_OVERHEAD_BYTES = 128
"""Even an empty entry costs about as much to apply as this many bytes of commands."""

_ADMIN = Role.ADMIN


class Replica:
    """Give it calls and messages, `advance` it, then send its messages and run its disk's jobs."""

    def __init__(
        self,
        folder: Folder,
        log: Log,
        settings: Settings,
        random: Random,
        clock_us: Callable[[], int],
    ) -> None:
        """`clock_us` reads the wall clock, which decides nothing. Events carry it for people."""
        self._log, self._settings, self._clock_us = log, settings, clock_us
        self._visits = admin_log.Visits(clock_us)
        head = audit.check(folder.state_path)
        self._check_fits(head)
        if head.index < log.first_index:
            raise StateDamaged(f"{folder.state_path} is older than the start of the log")
        self.id = log.header.id
        self.disk = Disk(folder, log, settings, random)
        position = head.index, head.term
        self._raft = Raft(self.id, log, *position, head.membership, settings.timing, random)
        self.handshakes = Handshakes(log, self._raft, settings, lambda: self.head)
        self._following = Following(self._raft, log)
        self._leadership: Leadership | None = None
        self.is_current = False
        """It hears a leader and keeps up with it, so it knows who is revoked."""
        self.watches = Watches(self.disk.state, lambda: self.is_current)
        self.revocations = Revocations(settings.identities.revoked, lambda: self.members.members)
        self.revocations.suspect(log.body(at + 1) for at in range(head.index, log.last_index))
        self._follow_state()
        self._last_entry_at_start = log.last_index, log.term_at(log.last_index) or log.term
        self._notice, self._notice_of = Notice(), tuple[object, ...]()

    # What it knows

    @property
    def head(self) -> Head:
        """Of the applied state. For reading only."""
        return self.disk.state.head

    @property
    def members(self) -> Membership:
        """The newest in the log, committed or not."""
        return self._raft.members.current

    @property
    def leader(self) -> str:
        """The leader's ID, if it is known to be alive."""
        return self._raft.leader

    @property
    def is_sole_voter(self) -> bool:
        return len(self._raft.members.voters) == 1

    @property
    def is_serving(self) -> bool:
        leadership = self._leadership
        return leadership is not None and leadership.serves_for(self._raft.as_leader)

    @property
    def is_ready(self) -> bool:
        """It votes, has a leader, has caught up, and has checked its state."""
        votes = self.id in self._raft.members.voters
        is_caught_up = not (self._raft.snapshot_wanted or self.entries_behind)
        return votes and bool(self.leader) and is_caught_up and self.disk.state.is_checked

    @property
    def entries_behind(self) -> int:
        return self._following.entries_behind(self.head)

    @property
    def has_replayed(self) -> bool:
        """The state holds all that it did before this start.

        That was in the log, and committed, so it also comes before any entry of a later term.
        """
        index, term = self._last_entry_at_start
        return self.head.index >= index or self.head.term > term

    @property
    def waiter_count(self) -> int:
        return self._leadership.waiter_count if self._leadership else 0

    @property
    def answering(self) -> Flight | None:
        """Of the entry whose calls are being given their replies just now."""
        return self._leadership.answering if self._leadership else None

    def notice(self) -> Notice:
        """For clients. It is the same object until something in it changes."""
        epoch, term = self.head.lifecycle.active.epoch, self._log.term
        is_serving, is_current = self.is_serving, self.is_current
        format_, members_index = self._active.expected_format, self._raft.members.index
        sources = self.leader, is_serving, is_current, term, epoch, format_, members_index
        if sources != self._notice_of:
            self._notice_of = sources
            members = self._settings.with_listed_addresses(self.members).members
            members.sort(key=lambda member: member.voting)  # a voter hides its successor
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
            short_of_room=head.short_of_room,
            backed_up_at=head.backed_up_at if head.format >= 3 else None,
            tenants_slowed=self._leadership.pacing.tenants_slowed if self._leadership else 0,
        )

    # Calls and messages

    def submit(self, caller: Caller, tag: int, method: int, data: bytes) -> int:
        """Each call but a subscription gets exactly one reply, now or later. Returns its work."""
        leadership = self._leadership if self.is_serving else None
        identity = caller.identity
        is_visit = identity.role is _ADMIN and identity.tenant
        role = methods.role_of_visitor(method) if is_visit else identity.role
        try:
            # Only a leader knows what is active.
            features = self._active.features_for(method) if leadership else formats.ALL_FEATURES
            route, request, work = methods.admit(method, data, role, features)
            if method == REVOKE:
                self._settings.identities.check_revocable(request.name, identity)
        except FencepostError as error:
            caller.reply(tag, self._active.refusal(method, error))
            return limits.STEPS  # the fault may have been in the last
        if identity.role is _ADMIN and (leadership or route is methods.Route.VOTER):
            self._visits.note(identity, method, request)
        if route is methods.Route.VOTER:
            self.watches.accept(Call(caller, tag, method, data, request))
        elif leadership:
            if identity.role is _ADMIN:
                caller = admin_log.logged(caller, method, request)
            if leadership.traffic.is_on:
                leadership.traffic.count(identity, request)
            kept = None if route is methods.Route.LOG else request
            leadership.accept(route, Call(caller, tag, method, data, kept, work))
        else:
            caller.reply(tag, NOT_LEADER)
        return work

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
            reply.has_place = self.disk.has_saved_what_is_wanted
        elif self._leadership and self.is_serving and not reply.id_is_spent:
            reply.problem = self._leadership.admit_empty_voter(request, now)
        elif not self.leader:
            reply.problem = NO_LEADER
        elif name_of(self.leader) not in [member.name for member in request.listed]:
            reply.problem = f"{name_of(self.leader)} {LEADER_IS_UNLISTED}"
        return reply

    def receive(self, peer: str, message: Message) -> None:
        self._raft.receive(peer, message)
        if message.kind == Message.APPEND:
            self._following.on_append(peer, message)
        elif self._leadership:
            self._leadership.on_answer(peer, message)

    def hand_over(self, now: float) -> bool:
        """Starts giving the lead to another voter. False if there is no lead, or no other."""
        if self._leadership:
            with suppress(Failure):
                self._leadership.members.move(LeaderChoice(), now)
                return True
        return False

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        self._raft.advance(now, self.handshakes.may_lead(now) and self.disk.keeps_up(now))
        if leadership := self._take_or_leave_office(now):
            more = self._apply_slice(now)
            more |= leadership.advance(now, self.disk.spare_bytes)
            self.is_current = self.is_serving
        else:
            more, following = False, self._following
            if self.watches.has_subscriptions or following.is_time_to_apply(now, self.head):
                following.has_applied(now, more := self._apply_slice(now))
            self.is_current = following.keeps_up(now, self.head)
        if self.is_current:
            self.revocations.drop_suspects()
        self._raft.is_watched = self.watches.has_subscriptions
        return self.watches.advance(now) or more

    def serve_reads(self, now: float) -> bool:
        """The quick part of `advance`. True if a read may be answered in a moment."""
        leadership = self._leadership
        return bool(leadership and self.is_serving and leadership.serve_reads(now))

    def take_messages(self) -> list[tuple[str, Message]]:
        messages = self._raft.take_messages()
        if not self._leadership:
            for _, message in messages:
                message.unapplied_bytes = self._log.bytes_after(self.head.index)
                message.spare_bytes = self.disk.spare_bytes
        return messages

    # Snapshots

    @property
    def wants_snapshot(self) -> bool:
        """The leader no longer has the entries that we lack."""
        return bool(self._raft.snapshot_wanted and self.leader)

    def install(self, image: Path) -> bool:
        """Replace the state with a checked snapshot, unless the log has got there by itself."""
        head = images.head_of(image)
        self._check_fits(head)
        if self._leadership or not self._raft.wants_state_at(head.index):
            return False
        self.disk.replace_state(image)
        self._follow_state()
        self.watches.adopt(self.disk.state)
        self._raft.adopt_state(head.index, head.term, head.membership)
        return True

    def close(self) -> None:
        """The log and the folder are the caller's to close."""
        self.disk.state.close()

    def _take_or_leave_office(self, now: float) -> Leadership | None:
        leader = self._raft.as_leader
        if self._leadership and self._leadership.leader is not leader:
            self._leadership.close()
            self._leadership = self.disk.catch_up = None
        if leader and not self._leadership:
            state, supported = self.disk.state, self.handshakes.supported
            self._leadership = Leadership(
                self._raft,
                leader,
                self._log,
                state,
                self.watches,
                self._settings,
                supported,
                self._clock_us,
                now,
            )
            self.disk.catch_up = self._leadership.catch_up
        return self._leadership

    def _apply_slice(self, now: float) -> bool:
        head, size = self.head, 0
        last = min(self._raft.commit, self._log.synced_index)
        while head.index < last and self.disk.may_apply:
            if size >= APPLY_SLICE_BYTES:
                return True
            self.handshakes.note_commit()
            head.index += 1
            head.term, body = self._log.term_at(head.index) or 0, self._log.body(head.index)
            if body[:1] == MEMBERSHIP:
                head.membership.ParseFromString(body[1:])
                self.disk.flush_soon()  # an empty voter may be waiting for a snapshot that has it
            elif body[:1] == COMMANDS:
                self._apply(Batch.FromString(body[1:]), now)
            size += ENTRY_OVERHEAD_BYTES + len(body)
        return False

    def _apply(self, batch: Batch, now: float) -> None:
        replies, events = machine.apply(self.disk.state, batch)
        numbers = batch.methods[:]
        if ACTIVATE in numbers or REVOKE in numbers:
            self._check_fits(self.head)
            self._follow_state()
        if CHECKPOINT in numbers:
            self.disk.flush_soon(_asks_for_digest(batch))
        self.watches.on_events(events)
        if self._leadership:
            self._leadership.applied(self.head.index, replies, events, now)
            if LIMIT_TENANT in numbers:
                self._leadership.pacing.on_limits_changed()

    def _follow_state(self) -> None:
        """Takes up what the state says of features and revocations."""
        self._active = ActiveFeatures(self.head, self._settings.supported)
        self._log.raise_format(self.head.format)
        self.revocations.update(self.head.revoked)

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
