"""Linearizable reads: answered once a majority has confirmed, after they came, who leads."""

from collections import deque
from dataclasses import dataclass

from fencepost_consensus.leader import Leader
from fencepost_model import machine
from fencepost_model.store import Context
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.sessions_pb2 import WatchRequest
from fencepost_service.core.calls import NOT_LEADER, OVERLOADED, Call, FairQueue
from fencepost_service.core.traffic import TrafficMeter
from fencepost_service.core.turns import Turns
from fencepost_service.core.watches import Watches
from fencepost_storage.state import State

GROUP_CALLS = 512
GROUPS_IN_FLIGHT = 2
SLICE_COST = 1024
"""How much is answered before the event loop gets a turn. A look-up costs 1."""
_QUICK_KEYS = 32
_PAGED = {
    methods.LIST_RECORDS,
    methods.COUNT_RECORDS,
    methods.LIST_LEASES,
    methods.LIST_FACTS,
    methods.LIST_OBLIGATIONS,
    methods.LIST_JOBS,
    methods.LIST_QUEUES,
    methods.BROWSE,
    methods.LIST_WAITERS,
    methods.GET_TRAFFIC,
}


@dataclass(slots=True)
class _Group:
    round: int
    index: int
    calls: deque[Call]


class Reads:
    def __init__(self, leader: Leader, state: State, watches: Watches) -> None:
        self.turns = Turns(state, leader.term)
        self.traffic = TrafficMeter()
        self._leader, self._state, self._watches = leader, state, watches
        self._unconfirmed = FairQueue()
        self._groups: deque[_Group] = deque()
        self._pages = FairQueue()
        """Confirmed, and long to read. One is answered in each pass of the event loop."""

    def accept(self, call: Call) -> None:
        if call.method == methods.TAKE_TURN and self.turns.may_take_at_once(call):
            self.turns.take(call)
        elif not self._unconfirmed.offer(call):
            call.reply(OVERLOADED)

    def advance(self, now: float, commit: int) -> bool:
        """True if more could be answered at once."""
        has_more = self.turns.advance(now)
        self.traffic.advance(now)
        self.serve_quick(now, commit)
        for call in self._pages.take(most_work=1) if self._pages else ():
            self._answer(self._context(), call, now)
        if self._groups and (self._is_confirmed(self._groups[0]) or not self._leader.followers):
            has_more |= self._groups[0].index <= self._state.head.index
        return has_more or bool(self._pages)

    def serve_quick(self, now: float, commit: int) -> bool:
        """Answers look-ups, and has new reads confirmed. True while any wait for that alone."""
        if self._groups:
            self._answer_confirmed(self._context(), now)
        if self._unconfirmed and len(self._groups) < GROUPS_IN_FLIGHT:
            calls = deque(self._unconfirmed.take(GROUP_CALLS))
            self._groups.append(_Group(self._leader.request_round(), commit, calls))
        return bool(self._groups) and self._groups[0].index <= self._state.head.index

    def abandon(self) -> None:
        grouped = [call for group in self._groups for call in group.calls]
        for call in (*self._unconfirmed, *grouped, *self._pages, *self.turns):
            call.reply(NOT_LEADER)

    def _answer_confirmed(self, context: Context, now: float) -> None:
        cost = 0
        while self._groups and self._is_confirmed(self._groups[0]):
            calls = self._groups[0].calls
            while calls:
                if cost >= SLICE_COST:
                    return
                if (call := calls.popleft()).method not in _PAGED and call.work <= _QUICK_KEYS:
                    cost += self._answer(context, call, now)
                elif not self._pages.offer(call):
                    call.reply(OVERLOADED)
            self._groups.popleft()

    def _context(self) -> Context:
        return Context(self._state, self._state.head.now_us)

    def _is_confirmed(self, group: _Group) -> bool:
        applied = self._state.head.index >= group.index
        return applied and self._leader.confirmed_round() >= group.round

    def _answer(self, context: Context, call: Call, now: float) -> int:
        caller, tag, method, request = call.caller, call.tag, call.method, call.request
        context.tenant = caller.identity.tenant
        if caller.is_backlogged:
            caller.reply(tag, OVERLOADED)
        elif method == methods.TAKE_TURN:
            return self.turns.take(call)
        elif method == methods.WATCH and self._may_wait(request):
            self._watches.poll(call, now)
        elif method == methods.LIST_WAITERS:
            call.reply(self.turns.waiters_for(context.path(request.key)).SerializeToString())
        elif method == methods.GET_TRAFFIC:
            lines = self.turns.line_lengths(context.tenant)
            call.reply(self.traffic.report(context.tenant, lines, now).SerializeToString())
        else:
            caller.reply(tag, reply := machine.answer(context, method, request))
            return call.work + len(reply) // 8192
        return 1

    def _may_wait(self, request: WatchRequest) -> bool:
        return request.HasField("after") and request.after <= self._state.head.revision
