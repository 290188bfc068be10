"""One term as the leader: where admitted calls go, and what the leader does by itself."""

from collections.abc import Callable, Mapping

from google.protobuf.message import Message

from fencepost_consensus.leader import Leader
from fencepost_consensus.raft import Raft
from fencepost_model.errors import Failure
from fencepost_model.identity import name_of
from fencepost_model.methods import Route
from fencepost_model.store import Change
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import peer_pb2
from fencepost_proto.admin_pb2 import Capabilities, Member
from fencepost_proto.lanes_pb2 import CHANGE_MEMBERS, KEEP_ALIVE, KEEP_ALIVE_MANY, RELEASE
from fencepost_service.core.calls import NOT_LEADER, OVERLOADED, Call
from fencepost_service.core.catch_up import CatchUp
from fencepost_service.core.clean_up import CleanUp
from fencepost_service.core.disks import Disks
from fencepost_service.core.maintenance import Maintenance
from fencepost_service.core.membership import MemberChanges
from fencepost_service.core.pacing import Pacing
from fencepost_service.core.reads import Reads
from fencepost_service.core.settings import Settings
from fencepost_service.core.takers import Takers
from fencepost_service.core.watches import Watches
from fencepost_service.core.writes import Flight, Writes
from fencepost_storage.log import Log
from fencepost_storage.state import State


class Leadership:
    def __init__(
        self,
        raft: Raft,
        leader: Leader,
        log: Log,
        state: State,
        watches: Watches,
        settings: Settings,
        supported: Mapping[str, Capabilities],
        clock_us: Callable[[], int],
        now: float,
    ) -> None:
        self.leader = leader
        self.catch_up = CatchUp(leader, log, settings, now)
        self.disks = Disks(leader)
        self.members = MemberChanges(raft, leader)
        self._raft, self._log, self._state, self._supported = raft, log, state, supported
        self._clean_up = CleanUp(state)
        self._writes = Writes(raft, self.catch_up, self._clean_up, clock_us, now)
        self.pacing = Pacing(state.head, self._writes, self.disks, now)
        self._takers = Takers(state, self._writes.ordinary, leader.term)
        self._reads = Reads(leader, state, watches)
        self.traffic = self._reads.traffic
        self._maintenance = Maintenance(
            raft, state, settings, supported, self.disks, self.pacing.history
        )
        self._now, self._is_handing_over = now, False

    @property
    def waiter_count(self) -> int:
        return self._reads.turns.waiter_count + self._takers.count

    @property
    def answering(self) -> Flight | None:
        return self._writes.answering

    def serves_for(self, leader: Leader | None) -> bool:
        """True while that is our term, once the state holds all that earlier leaders committed."""
        return leader is self.leader and self._state.head.index >= self.leader.first_index

    def accept(self, route: Route, call: Call) -> None:
        if route is Route.LEADER:
            call.reply(self._act(call))
        elif route is Route.READ:
            self._reads.accept(call)
            self._writes.note_bystander(self._now)
        elif route is Route.LINE:
            self._takers.accept(call)
        elif call.method not in (KEEP_ALIVE, KEEP_ALIVE_MANY, RELEASE):
            self.pacing.accept(call)
        elif not self._writes.urgent.offer(call):
            call.reply(OVERLOADED)

    def on_answer(self, peer: str, answer: peer_pb2.Message) -> None:
        self.catch_up.note_unapplied(peer, answer.unapplied_bytes)
        if answer.HasField("spare_bytes"):
            self.disks.spare_bytes[peer] = answer.spare_bytes

    def admit_empty_voter(self, request: peer_pb2.JoinRequest, now: float) -> str:
        """Returns what stands in the way, if anything does."""
        name = name_of(request.hello.id)
        new = next((member for member in request.listed if member.name == name), Member())
        new.id = request.hello.id
        try:
            self.members.rejoin(new, now)
        except Failure as failure:
            return "" if failure.error.code == errors.OVERLOADED else failure.error.message
        return ""

    def applied(self, index: int, replies: list[bytes], events: list[Change], now: float) -> None:
        self._writes.applied(index, replies, now)
        self._reads.turns.on_events(events)
        self._takers.on_events(events)

    def advance(self, now: float, spare_bytes: float) -> bool:
        """True if there is more to do at once. `spare_bytes` are those of our own disk."""
        self._now, self.disks.spare_bytes[self._raft.me] = now, spare_bytes
        if not self.serves_for(self.leader):
            return False
        self.catch_up.advance(now)
        self.pacing.advance(now)
        has_more = self._clean_up.advance(now) | self._takers.advance(now)
        writes, format_ = self._writes, self._state.head.format
        if not self.members.successor:
            self._maintenance.advance(now, writes.urgent)
            writes.want_time(now, self._takers.next_due_us - self._state.head.now_us)
            proposed = writes.propose(now, format_)
            for call in proposed if self._reads.turns else ():
                if call.method == RELEASE:
                    self._reads.turns.on_release_in_log(call)
        elif not self._is_handing_over:
            writes.append(now, format_)  # so that even the shortest term's time is counted
        self._is_handing_over = bool(self.members.successor)
        self.members.advance(now, self._log.last_index if writes.is_idle else None, self._supported)
        return self._reads.advance(now, self._raft.commit) or has_more

    def serve_reads(self, now: float) -> bool:
        return self._reads.serve_quick(now, self._raft.commit)

    def close(self) -> None:
        self._writes.abandon()
        self._reads.abandon()
        for call in (*self.pacing, *self._takers.close()):
            call.reply(NOT_LEADER)

    def _act(self, call: Call) -> bytes:
        act = self.members.change if call.method == CHANGE_MEMBERS else self.members.move
        try:
            reply: Message = act(call.request, self._now)
        except Failure as failure:
            return failure.reply()
        return reply.SerializeToString()
