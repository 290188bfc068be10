"""Linearizable reads: answered once a majority has confirmed, after they came, who leads."""

from collections import deque
from dataclasses import dataclass

from fencepost_consensus.leader import Leader
from fencepost_model import machine
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.store import Context
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.sessions_pb2 import WatchRequest
from fencepost_service.core.calls import NOT_LEADER, OVERLOADED, Call, FairQueue
from fencepost_service.core.turns import Turns
from fencepost_service.core.watches import Watches
from fencepost_storage.state import State

GROUP_CALLS = 512
GROUPS_IN_FLIGHT = 2
SLICE_COST = 1024
"""How much is answered before the event loop gets a turn. A look-up costs 1."""
_PAGE_COST = 256
_PAGED = {
    methods.LIST_RECORDS,
    methods.COUNT_RECORDS,
    methods.LIST_LEASES,
    methods.LIST_FACTS,
    methods.LIST_OBLIGATIONS,
}


@dataclass(slots=True)
class _Group:
    round: int
    index: int
    calls: deque[Call]


class Reads:
    def __init__(self, leader: Leader, state: State, watches: Watches) -> None:
        self.queue = FairQueue()
        self.turns = Turns(state, leader.term)
        self._leader, self._state, self._watches = leader, state, watches
        self._groups: deque[_Group] = deque()

    def advance(self, now: float, commit: int) -> bool:
        """True if more could be answered at once."""
        has_more_turns = self.turns.advance(now)
        context = Context(self._state, self._state.head.now_us)
        cost = 0
        while self._groups and self._is_confirmed(self._groups[0]):
            group = self._groups[0]
            while group.calls:
                if cost >= SLICE_COST:
                    return True
                cost += self._answer(context, group.calls.popleft(), now)
            self._groups.popleft()
        if self.queue and len(self._groups) < GROUPS_IN_FLIGHT:
            calls = deque(self.queue.take(GROUP_CALLS, FRAME_BYTES))
            self._groups.append(_Group(self._leader.request_round(), commit, calls))
            return has_more_turns or not self._leader.followers
        return has_more_turns

    def abandon(self) -> None:
        grouped = [call for group in self._groups for call in group.calls]
        for call in (*self.queue, *grouped, *self.turns):
            call.reply(NOT_LEADER)

    def _is_confirmed(self, group: _Group) -> bool:
        applied = self._state.head.index >= group.index
        return applied and self._leader.confirmed_round() >= group.round

    def _answer(self, context: Context, call: Call, now: float) -> int:
        caller, tag, method, request = call.caller, call.tag, call.method, call.request
        context.tenant = caller.identity.tenant
        if caller.is_backlogged:
            caller.reply(tag, OVERLOADED)
        elif method == methods.TAKE_TURN:
            self.turns.take(call)
            return 1 + int(request.slots)
        elif method == methods.WATCH and self._may_wait(request):
            self._watches.poll(call, now)
        else:
            caller.reply(tag, reply := machine.answer(context, method, request))
            return _PAGE_COST if method in _PAGED else 1 + len(reply) // 8192
        return 1

    def _may_wait(self, request: WatchRequest) -> bool:
        return request.HasField("after") and request.after <= self._state.head.revision
