"""Callers that wait for a job. The leader pairs each, in order, with the record that is due next.

Only that pair enters the log, where the rules judge it again. So waiting costs no entry.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count

from fencepost_model import leases, timers
from fencepost_model.store import Change, Context
from fencepost_proto.sessions_pb2 import Event, Job
from fencepost_service.core.calls import OVERLOADED, Call, FairQueue
from fencepost_service.core.due import Front
from fencepost_service.core.places import Places
from fencepost_storage.state import State

MOST_TAKERS = 131_072
IDLE_QUEUES = 1024
"""These are kept when their last taker leaves, with what is known of their records."""
SLICE = 256
"""Rows and deadlines that are seen to in one pass of the event loop."""
BLOCKED_S = 1.0
"""How often keys that an obligation blocks are looked at: no event tells of its end."""
LEAST_WAIT_S = 0.1
"""For an entry to bring cluster time up to date, before anyone is told that nothing is due."""
TAKE_WORK = 2

_TICKETS_PER_TERM = 1 << 32


@dataclass(slots=True, eq=False)
class _Queue:
    front: Front
    takers: list["_Taker"] = field(default_factory=list)
    wake_us: float = math.inf


class _Taker:
    """One call of `TakeJob`. It stands in for its caller while a job for it is in the log."""

    is_backlogged = False

    def __init__(self, takers: "Takers", call: Call, ticket: int, until: float) -> None:
        self.call, self.ticket, self.until = call, ticket, until
        self.identity = call.caller.identity
        self.queue: Hashable = call.caller.queue
        self.line: _Queue | None = None
        """While it waits."""
        self.row = ""
        self._takers = takers

    def reply(self, tag: int, data: bytes) -> None:
        self._takers.on_reply(self, data)


class Takers:
    def __init__(self, state: State, writes: FairQueue, term: int) -> None:
        self._state, self._writes = state, writes
        self._tickets = count(term * _TICKETS_PER_TERM + 1)
        self._places = Places(MOST_TAKERS)
        self._queues: dict[str, _Queue] = {}  # by the prefix of their rows
        self._idle: dict[_Queue, None] = {}  # as a set, but in order, as is the next
        self._to_serve: dict[_Queue, None] = {}
        self._named: dict[tuple[str, int], _Taker] = {}  # by tenant, and the number that it gave
        self._being_taken: set[str] = set()  # rows
        self._held: dict[str, str] = {}  # rows that are due, by the path whose lease is in the way
        self._blocked: list[str] = []
        self._wakes: list[tuple[float, int, _Queue]] = []  # in cluster time
        self._deadlines: list[tuple[float, int, _Taker]] = []
        self._order, self._now, self._unblock_at = count(), 0.0, 0.0
        state.tell_of_timers(self._add_row)

    @property
    def count(self) -> int:
        return self._places.taken

    @property
    def next_due_us(self) -> float:
        """The cluster time at which a taker may be served next."""
        return self._wakes[0][0] if self._wakes else math.inf

    def close(self) -> Iterator[Call]:
        """Gives the calls that are waiting."""
        self._state.tell_of_timers(None)
        return (taker.call for queue in self._queues.values() for taker in queue.takers)

    def accept(self, call: Call) -> None:
        request, tenant = call.request, call.caller.identity.tenant
        # One that calls again has left its lane, and its first call with it.
        if earlier := self._named.get((tenant, request.taker)):
            earlier.until = -math.inf
            self._send_away(earlier)
        if request.leave:
            call.reply(b"")
        elif not self._places.take(tenant):
            call.reply(OVERLOADED)
        else:
            until = self._now + max(request.wait_ms / 1000, LEAST_WAIT_S)
            taker = _Taker(self, call, request.ticket or next(self._tickets), until)
            if request.taker:
                self._named[tenant, request.taker] = taker
            self._line_up(taker)

    def on_reply(self, taker: _Taker, data: bytes) -> None:
        """An empty one says that the job was changed, or held, before it could be taken."""
        self._being_taken.remove(taker.row)
        if data:
            self._answer(taker, data)
        else:
            self._line_up(taker)
        if not Job.FromString(data).fence:
            self._add_row(taker.row)

    def on_events(self, changes: list[Change]) -> None:
        for kind, path, *_ in changes if self._held else ():
            if kind == Event.LEASE_ENDED and (row := self._held.pop(path, None)):
                self._add_row(row)

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        self._now = now
        if not self._queues:
            return False
        if self._blocked and now >= self._unblock_at and not self._to_serve:
            self._unblock_at, blocked, self._blocked = now + BLOCKED_S, self._blocked, []
            for row in blocked:
                self._add_row(row)
        for _ in range(SLICE):
            if self._wakes and self._wakes[0][0] <= self._state.head.now_us:
                wake_us, _, queue = heapq.heappop(self._wakes)
                if wake_us == queue.wake_us:
                    queue.wake_us, self._to_serve[queue] = math.inf, None
            elif self._deadlines and self._deadlines[0][0] <= now:
                self._send_away(heapq.heappop(self._deadlines)[2])
            elif self._to_serve:
                self._serve(next(iter(self._to_serve)))
            else:
                return False
        return True

    def _serve(self, queue: _Queue) -> None:
        """One step for one queue, which then goes to the back if there may be more."""
        del self._to_serve[queue]
        head = self._state.head
        if not queue.takers:
            self._rest(queue)
        elif (due_us := max(queue.front.due_us, head.grace_until_us)) > head.now_us:
            self._wake_at(queue, due_us)
        elif (taker := queue.takers[0]).call.caller.is_backlogged:  # or it has gone
            self._leave_line(taker)
            self._answer(taker, OVERLOADED)
        else:
            self._to_serve[queue] = None
            context = Context(self._state, head.now_us, queue.front.tenant)
            if (row := queue.front.next_row(context)) and self._is_free(context, row):
                self._propose(taker, row)

    def _is_free(self, context: Context, row: str) -> bool:
        """If its key is not, the row comes back later."""
        state, path = self._state, context.path(timers.Row.at(row).key)
        if (session := state.sessions.get(path)) and leases.source_of(context, session):
            self._held[path] = row
        elif state.head.blocking_obligations and state.blocks.get(path):
            self._blocked.append(row)
        else:
            return row not in self._being_taken
        return False

    def _propose(self, taker: _Taker, row: str) -> None:
        self._leave_line(taker)
        self._being_taken.add(row)
        taker.row, request = row, taker.call.request
        request.key = timers.Row.at(row).key
        command = Call(taker, 0, taker.call.method, request.SerializeToString(), work=TAKE_WORK)
        if not self._writes.offer(command):
            command.reply(OVERLOADED)

    def _add_row(self, row: str) -> None:
        if self._queues and (queue := self._queues.get(row[: row.index("\0") + 1])):
            queue.front.add(row)
            if queue.takers and queue.front.due_us < queue.wake_us:
                self._to_serve[queue] = None

    def _wake_at(self, queue: _Queue, due_us: float) -> None:
        if due_us < min(queue.wake_us, timers.TAKEN):
            queue.wake_us = due_us
            heapq.heappush(self._wakes, (due_us, next(self._order), queue))
            if len(self._wakes) > 2 * len(self._queues) + SLICE:  # a far timer's is set many times
                current = {each[2]: each for each in self._wakes if each[0] == each[2].wake_us}
                self._wakes = sorted(current.values())

    def _queue_for(self, tenant: str, name: str) -> _Queue:
        if (prefix := f"{tenant}/{name}\0") not in self._queues:
            self._queues[prefix] = _Queue(Front(tenant, name))
        return self._queues[prefix]

    def _rest(self, queue: _Queue) -> None:
        self._idle[queue] = None
        if len(self._idle) > IDLE_QUEUES:
            del self._idle[oldest := next(iter(self._idle))]
            del self._queues[oldest.front.prefix]
            oldest.wake_us = math.inf
            self._to_serve.pop(oldest, None)

    def _line_up(self, taker: _Taker) -> None:
        queue = taker.line = self._queue_for(taker.identity.tenant, taker.call.request.queue)
        insort(queue.takers, taker, key=_ticket_of)
        self._idle.pop(queue, None)
        self._to_serve[queue] = None
        heapq.heappush(self._deadlines, (taker.until, next(self._order), taker))
        if len(self._deadlines) > 2 * self.count + SLICE:  # most are served long before theirs
            self._deadlines = sorted(each for each in self._deadlines if each[2].line)

    def _leave_line(self, taker: _Taker) -> None:
        assert taker.line
        takers = taker.line.takers
        del takers[takers.index(taker, bisect_left(takers, taker.ticket, key=_ticket_of))]
        self._to_serve[taker.line], taker.line = None, None

    def _send_away(self, taker: _Taker) -> None:
        if taker.line:
            self._leave_line(taker)
            self._answer(taker, Job(ticket=taker.ticket).SerializeToString())

    def _answer(self, taker: _Taker, data: bytes) -> None:
        name = taker.identity.tenant, taker.call.request.taker
        if self._named.get(name) is taker:
            del self._named[name]
        self._places.give_back(taker.identity.tenant)
        taker.call.reply(data)


def _ticket_of(taker: _Taker) -> int:
    return taker.ticket
