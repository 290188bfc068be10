"""Giving callers that wait for a key their turns, in order of arrival.

A turn is only advice: the caller goes on to send an Acquire, which the rules judge like any other.
So nothing here is in the log, and waiting uses no history. A waiter's place is its ticket, which
it shows again to each later leader.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from itertools import count

from fencepost_model import keepers, leases, reads
from fencepost_model.events import block_path
from fencepost_model.store import Change, Context, key_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, Record, Turn, TurnRequest
from fencepost_proto.transitions_pb2 import Guard
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_service.core.lines import Line, Lines, Waiter
from fencepost_service.core.places import Places
from fencepost_storage.state import State

MOST_WAITERS = 131_072
POLL_S, PATIENT_POLL_S = 1.0, 30.0
"""The longest that a call waits for its answer."""
RETURN_S = 1.0
"""How long a place is kept after an answer, and how long a new leader waits for tickets."""
TURN_S = 0.9
"""How long one waiter has a free key to itself. With RETURN_S, the most that it delays the rest."""
RECHECK_S = 0.25
"""For keys that an obligation or a restore's grace holds: no event tells of their end."""
RECENT_REVISIONS = 2048
"""A key that was freed this recently before a change of leader may have waiters on their way."""
SLICE = 512
"""Timers and free keys that are seen to in one pass of the event loop."""

_TICKETS_PER_TERM = 1 << 32
_OTHERS_FIRST = errors.Error(code=errors.LEASE_HELD, message="others are ahead in line for the key")


class Turns:
    def __init__(self, state: State, term: int) -> None:
        self._state = state
        self._last_ticket = term * _TICKETS_PER_TERM
        self._places = Places(MOST_WAITERS)
        self._lines = Lines()
        self._promises: dict[str, Waiter] = {}
        self._to_offer: deque[str] = deque()
        self._to_recheck: dict[str, float] = {}
        self._wanted_children: dict[str, dict[str, None]] = {}
        """By their parent's path. Their own events may come long after its end."""
        self._timers: list[tuple[float, int, Waiter]] = []
        self._order = count()
        self._now, self._opens_at = 0.0, math.inf
        self._is_open = False
        """Until then, a key that may have had a line under the last leader goes to nobody."""
        self._recently_freed: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __iter__(self) -> Iterator[Call]:
        for line in self._lines:
            yield from (waiter.call for waiter in line.waiters.values() if waiter.call)

    @property
    def waiter_count(self) -> int:
        return self._places.taken

    def may_take_at_once(self, request: TurnRequest) -> bool:
        """Without a read's barrier, which a waiter passed when it got its ticket."""
        is_cheap = not request.slots or request.leave
        return bool(request.ticket) and is_cheap and self._opens_at < math.inf

    def take(self, call: Call) -> None:
        """A call of `TakeTurn`."""
        request, ticket = call.request, call.request.ticket
        line = self._lines.find(path := _path_of(call), request.slots)
        waiter = line.waiters.get(ticket) if line else None
        if ticket > self._last_ticket:  # we never gave it out
            waiter, ticket = None, 0
        if request.leave:
            if waiter:
                self._remove(waiter)
            call.reply(b"")
            return
        waiter = waiter or self._join(call, path, request.slots, ticket)
        if waiter is None:
            return
        waiter.owner = request.owner
        self._park(waiter, call, PATIENT_POLL_S if request.patient else POLL_S)
        if waiter.call and not ticket:  # a newcomer must have its ticket before the leader changes
            if any(self._is_held_back(waiter.line, path) for path in waiter.line.paths()):
                self._set_timer(waiter, self._opens_at - self._now)
            else:
                self._turn_away(waiter)

    def on_release_in_log(self, call: Call) -> None:
        """The next waiter's Acquire can follow it in the log, with no wait for its commit."""
        guard, context = Guard.FromString(call.data), self._context(call.caller.identity.tenant)
        path, head = context.path(guard.key), self._state.head
        if any(self._lines.wanting(path)) and not head.blocking_obligations:
            session = self._state.sessions.get(path)
            is_held = session and leases.is_held_by(context, session, guard.owner, guard.fence)
            if session and is_held and not keepers.has_others(context, session, guard.keeper):
                self._offer(path, is_free=True)

    def on_events(self, changes: list[Change]) -> None:
        if self._is_open and not (self._lines or self._wanted_children):
            return
        for kind, path, _, details in changes:
            if kind == Event.LEASE_GRANTED and path in self._promises:
                self._on_granted(self._promises.pop(path), Record.FromString(details).owner)
            elif kind == Event.LEASE_ENDED:
                if not self._is_open:
                    self._recently_freed.add(path)
                self._to_offer.append(path)
                self._to_offer.extend(self._wanted_children.pop(path, ()))

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        self._now = now
        if self._opens_at == math.inf:
            self._opens_at, self._recently_freed = now + RETURN_S, self._read_recently_freed()
        if not self._is_open and now >= self._opens_at:
            self._is_open, self._recently_freed = True, set()
            for line in self._lines:
                self._to_offer.extend(line.paths())
        for _ in range(SLICE):
            if self._to_offer:
                self._offer(self._to_offer.popleft())
            elif self._timers and self._timers[0][0] <= now:
                when, _, waiter = heapq.heappop(self._timers)
                if when == waiter.until:
                    self._on_timer(waiter)
            elif self._to_recheck and self._to_recheck[path := next(iter(self._to_recheck))] <= now:
                del self._to_recheck[path]
                self._offer(path)
            else:
                return False
        return True

    def _join(self, call: Call, path: str, slots: int, ticket: int) -> Waiter | None:
        tenant = call.caller.identity.tenant
        if not self._places.take(tenant):
            call.reply(OVERLOADED)
            return None
        if not ticket:
            self._last_ticket += 1
        waiter = self._lines.join(tenant, path, slots, ticket or self._last_ticket)
        waiter.line.is_contended |= bool(ticket)
        return waiter

    def _park(self, waiter: Waiter, call: Call, poll_s: float) -> None:
        if waiter.call:  # on a lane that its caller has left
            waiter.call.reply(OVERLOADED)
        waiter.call, waiter.caller = call, call.caller.queue
        self._set_timer(waiter, poll_s)
        if waiter.promised:
            self._grant(waiter)
        else:
            self._find_key_for(waiter)

    def _on_granted(self, waiter: Waiter, owner: str) -> None:
        waiter.promised = ""
        if waiter.owner == owner:
            self._remove(waiter)
        else:  # a plain Acquire came first, so it stays at the front
            self._find_key_for(waiter)

    def _find_key_for(self, waiter: Waiter) -> None:
        """Behind an unserved waiter there is no need to look: each key was offered to that one."""
        if waiter.line.first_unserved() is waiter:
            for path in waiter.line.paths():
                self._offer(path)
                if waiter.promised:
                    return

    def _is_held_back(self, line: Line, path: str) -> bool:
        return not self._is_open and (line.is_contended or path in self._recently_freed)

    def _offer(self, path: str, is_free: bool = False) -> None:
        """Promise a free key to whoever has waited longest for it."""
        firsts = filter(None, (line.first_unserved() for line in self._lines.wanting(path)))
        waiter = min(firsts, key=lambda each: each.ticket, default=None)
        if waiter is None or path in self._promises or self._is_held_back(waiter.line, path):
            return
        if not is_free and (obstacle := reads.obstacle(self._context(waiter.line.tenant), path)):
            session = self._state.sessions.get(path)
            if not obstacle.fence:
                self._to_recheck.setdefault(path, self._now + RECHECK_S)
            elif session and session.parent_path:
                self._wanted_children.setdefault(session.parent_path, {})[path] = None
            return
        waiter.promised, self._promises[path] = path, waiter
        if waiter.call:
            self._grant(waiter)

    def _grant(self, waiter: Waiter) -> None:
        turn = Turn(granted=True, ticket=waiter.ticket, key=key_of(waiter.promised))
        self._answer(waiter, turn, TURN_S)

    def _turn_away(self, waiter: Waiter) -> None:
        obstacle = reads.obstacle(self._context(waiter.line.tenant), next(waiter.line.paths()))
        self._answer(
            waiter, Turn(obstacle=obstacle or _OTHERS_FIRST, ticket=waiter.ticket), RETURN_S
        )

    def _answer(self, waiter: Waiter, turn: Turn, kept_s: float) -> None:
        assert waiter.call
        waiter.call.reply(turn.SerializeToString())
        waiter.call = None
        self._set_timer(waiter, kept_s)

    def _set_timer(self, waiter: Waiter, seconds: float) -> None:
        waiter.until = self._now + seconds
        heapq.heappush(self._timers, (waiter.until, next(self._order), waiter))

    def _on_timer(self, waiter: Waiter) -> None:
        if waiter.call:
            self._turn_away(waiter)
            return
        if waiter.promised:
            # Its process may have gone. Its other waiters must call again, all at once, or each
            # would hold up the line for a turn of its own.
            for other in waiter.line.waiters.values():
                if other.call and other.caller == waiter.caller:
                    self._turn_away(other)
        self._remove(waiter)

    def _remove(self, waiter: Waiter) -> None:
        if waiter.call:
            waiter.call.reply(Turn(ticket=waiter.ticket).SerializeToString())
        waiter.call, waiter.until = None, -1.0
        self._lines.leave(waiter)
        self._places.give_back(waiter.line.tenant)
        if waiter.promised:
            del self._promises[waiter.promised]
            self._to_offer.append(waiter.promised)

    def _context(self, tenant: str) -> Context:
        return Context(self._state, self._state.head.now_us, tenant)

    def _read_recently_freed(self) -> set[str]:
        since = max(0, self._state.head.event_revision - RECENT_REVISIONS)
        return {
            path
            for _, block in self._state.events.scan("", block_path(since))
            for kind, path in zip(block.kinds, block.paths, strict=True)
            if kind == Event.LEASE_ENDED
        }


def _path_of(call: Call) -> str:
    return f"{call.caller.identity.tenant}/{call.request.key}"
