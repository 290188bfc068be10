"""One term as the leader: where admitted calls go, and what the leader does by itself."""

from collections.abc import Mapping

from google.protobuf.message import Message

from fencepost_consensus.leader import Leader
from fencepost_consensus.raft import Raft
from fencepost_model.errors import Failure
from fencepost_model.identity import name_of
from fencepost_model.methods import Route
from fencepost_model.store import Change
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.admin_pb2 import Capabilities, Member
from fencepost_proto.lanes_pb2 import CHANGE_MEMBERS, RELEASE, TAKE_TURN
from fencepost_proto.peer_pb2 import JoinRequest
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_service.core.catch_up import CatchUp
from fencepost_service.core.maintenance import Maintenance
from fencepost_service.core.membership import MemberChanges
from fencepost_service.core.reads import Reads
from fencepost_service.core.settings import Settings
from fencepost_service.core.watches import Watches
from fencepost_service.core.writes import Writes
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
        now: float,
    ) -> None:
        self.leader = leader
        self.catch_up = CatchUp(leader, log, settings, now)
        self.members = MemberChanges(raft, leader)
        self._raft, self._state, self._settings, self._now = raft, state, settings, now
        self._writes = Writes(raft, self.catch_up, now)
        self._reads = Reads(leader, state, watches)
        self._maintenance = Maintenance(state, self._writes.queue, settings.profile)
        self._is_handing_over = False

    @property
    def waiter_count(self) -> int:
        return self._reads.turns.waiter_count

    def serves_for(self, leader: Leader | None) -> bool:
        """True while that is our term, once the state holds all that earlier leaders committed."""
        return leader is self.leader and self._state.head.index >= self.leader.first_index

    def accept(self, route: Route, call: Call) -> None:
        if route is Route.LEADER:
            call.reply(self._act(call))
        elif call.method == TAKE_TURN and self._reads.turns.may_take_at_once(call.request):
            self._reads.turns.take(call)
        elif not (self._writes if route is Route.LOG else self._reads).queue.offer(call):
            call.reply(OVERLOADED)

    def admit_empty_voter(self, request: JoinRequest, now: float) -> str:
        """Returns what stands in the way, if anything does."""
        name = name_of(request.hello.id)
        new = next((member for member in request.listed if member.name == name), Member())
        new.id = request.hello.id
        try:
            self.members.rejoin(new, now)
        except Failure as failure:
            return "" if failure.error.code == errors.OVERLOADED else failure.error.message
        return ""

    def applied(self, index: int, replies: list[bytes], events: list[Change]) -> None:
        self._writes.applied(index, replies)
        self._reads.turns.on_events(events)

    def advance(self, now: float, last_index: int, supported: Mapping[str, Capabilities]) -> bool:
        """True if there is more to do at once."""
        self._now = now
        if not self.serves_for(self.leader):
            return False
        self.catch_up.advance(now)
        writes, format_ = self._writes, self._state.head.format
        if not self.members.successor:
            self._maintenance.advance(now, self._raft.members, supported)
            proposed = writes.propose(now, format_)
            for call in proposed if self._reads.turns else ():
                if call.method == RELEASE:
                    self._reads.turns.on_release_in_log(call)
        elif not self._is_handing_over:
            writes.append(now, format_)  # so that even the shortest term's time is counted
        self._is_handing_over = bool(self.members.successor)
        self.members.advance(now, last_index if writes.is_idle else None, supported)
        return self._reads.advance(now, self._raft.commit)

    def close(self) -> None:
        self._writes.abandon()
        self._reads.abandon()

    def _act(self, call: Call) -> bytes:
        act = self.members.change if call.method == CHANGE_MEMBERS else self.members.move
        try:
            reply: Message = act(call.request, self._now)
        except Failure as failure:
            return failure.reply()
        return reply.SerializeToString()
