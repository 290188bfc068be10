"""Lines of callers that wait for a key, served in order of arrival.

A turn is only advice: the caller goes on to send an Acquire, which the rules judge like any other.
So nothing here is in the log, and waiting uses no history. A waiter's place is its ticket, which
it shows again to each later leader.
"""

import heapq
from bisect import insort
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice

from fencepost_model import leases, reads
from fencepost_model.events import block_path
from fencepost_model.store import Change, Context, key_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, Key, Record, Turn
from fencepost_proto.transitions_pb2 import Guard
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_service.core.places import Places
from fencepost_storage.state import State

MOST_WAITERS = 131_072
POLL_S, PATIENT_POLL_S = 1.0, 30.0
"""The longest that a call waits for its answer."""
RETURN_S = 1.0
"""How long a place is kept after an answer, and how long a new leader waits for tickets."""
TURN_S = 0.9
"""How long one waiter has a free key to itself. With RETURN_S, the most that it delays the rest."""
PLAIN_TURN_S = 0.25
"""Both of those for `AwaitTurn`, which has no ticket."""
RECHECK_S = 0.25
"""For keys that an obligation or a restore's grace holds: no event tells of their end."""
RECENT_REVISIONS = 2048
"""A key that was freed this recently before a change of leader may have waiters on their way."""
SLICE = 512
"""Timers and free keys that are seen to in one pass of the event loop."""

_TICKETS_PER_TERM = 1 << 32
_OTHERS_FIRST = errors.Error(code=errors.LEASE_HELD, message="others are ahead in line for the key")


@dataclass(slots=True, eq=False)
class _Line:
    """All who wait for one key, or for any of one set of slots."""

    tenant: str
    name: tuple[str, int]
    paths: list[str]
    tickets: list[int] = field(default_factory=list)
    waiters: dict[int, "_Waiter"] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class _Waiter:
    line: _Line
    ticket: int
    caller: Hashable = None
    owner: str = ""
    """Empty for a caller of `AwaitTurn`."""
    call: Call | None = None
    """None between an answer and its next call."""
    promised: str = ""
    """The path that it has to itself."""
    until: float = 0.0
    """When its call is answered or, if it has none, when it loses its place."""


class Turns:
    def __init__(self, state: State, term: int) -> None:
        self._state = state
        self._tickets = count(term * _TICKETS_PER_TERM)
        self._first_ticket, self._last_ticket = next(self._tickets), 0
        self._places = Places(MOST_WAITERS)
        self._lines: dict[tuple[str, int], _Line] = {}
        self._lines_of: dict[str, list[_Line]] = {}
        self._promises: dict[str, _Waiter] = {}
        self._between_polls: dict[tuple[_Line, Hashable], deque[_Waiter]] = {}  # of `AwaitTurn`
        self._to_offer: deque[str] = deque()
        self._to_recheck: dict[str, float] = {}
        self._timers: list[tuple[float, int, _Waiter]] = []
        self._order = count()
        self._now = 0.0
        self._opens_at: float | None = None
        self._contended: set[str] = set()
        """Until `_opens_at`, these go to nobody: an older ticket for them may yet be shown."""

    def __bool__(self) -> bool:
        return bool(self._lines)

    @property
    def has_begun(self) -> bool:
        return self._opens_at is not None

    def __iter__(self) -> Iterator[Call]:
        for line in self._lines.values():
            yield from (waiter.call for waiter in line.waiters.values() if waiter.call)

    def take(self, call: Call) -> None:
        """A call of `TakeTurn`."""
        request, tenant = call.request, call.caller.identity.tenant
        name = f"{tenant}/{request.key}", request.slots
        ticket = request.ticket
        waiter = self._lines[name].waiters.get(ticket) if name in self._lines else None
        if request.leave:
            if waiter:
                self._remove(waiter)
            call.reply(b"")
            return
        is_first_call = not 0 < ticket <= max(self._first_ticket, self._last_ticket)
        waiter = waiter or self._join(call, name, 0 if is_first_call else ticket)
        if waiter is None:
            return
        waiter.owner = request.owner
        self._park(waiter, call, PATIENT_POLL_S if request.patient else POLL_S)
        # A newcomer must have its ticket before the leader can change.
        if is_first_call and waiter.call and not self._contended.isdisjoint(waiter.line.paths):
            self._set_timer(waiter, (self._opens_at or 0) - self._now)
        elif is_first_call and waiter.call:
            self._turn_away(waiter)

    def await_turn(self, call: Call) -> None:
        """A call of `AwaitTurn`. It gets the place that its caller's last one left, if any."""
        name = f"{call.caller.identity.tenant}/{call.request.key}", 0
        returning = self._between_polls.get((self._lines.get(name), call.caller.queue))  # type: ignore[arg-type]
        waiter = returning[0] if returning else self._join(call, name, 0)
        if waiter:
            self._forget_poll(waiter)
            self._park(waiter, call, POLL_S)

    def on_release_in_log(self, call: Call) -> None:
        """The next waiter's Acquire can follow it in the log, with no wait for its commit."""
        guard, context = Guard.FromString(call.data), self._context(call.caller.identity.tenant)
        path, head = context.path(guard.key), self._state.head
        if path in self._lines_of and head.format > 1 and not head.blocking_obligations:
            session = self._state.sessions.get(path)
            if session and leases.is_held_by(context, session, guard.owner, guard.fence):
                self._offer(path, is_free=True)

    def on_events(self, changes: list[Change]) -> None:
        if not (self._lines or self._now < (self._opens_at or 0)):
            return
        has_grants = self._state.head.format > 1
        for kind, path, _, details in changes:
            waiter = self._promises.get(path)
            if kind == Event.LEASE_GRANTED and waiter:
                del self._promises[path]
                waiter.promised = ""
                if waiter.owner in ("", Record.FromString(details).owner):
                    self._remove(waiter)
                else:  # a plain Acquire came first, so it stays at the front
                    self._to_offer.extend(waiter.line.paths)
            elif kind == Event.LEASE_ENDED:
                if waiter and not has_grants:
                    self._remove(waiter)
                if self._now < (self._opens_at or 0):
                    self._contended.add(path)
                if path in self._lines_of:
                    self._to_offer.append(path)

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        self._now = now
        if self._opens_at is None:
            self._opens_at, self._contended = now + RETURN_S, self._recently_freed()
        if self._contended and now >= self._opens_at:
            self._to_offer.extend(sorted(self._contended.intersection(self._lines_of)))
            self._contended = set()
        for path, when in list(islice(self._to_recheck.items(), SLICE if self._to_recheck else 0)):
            if when > now:
                break
            del self._to_recheck[path]
            self._to_offer.append(path)
        for _ in range(SLICE):
            if self._to_offer:
                self._offer(self._to_offer.popleft())
            elif self._timers and self._timers[0][0] <= now:
                self._on_timer(*heapq.heappop(self._timers))
            else:
                return False
        return True

    def _join(self, call: Call, name: tuple[str, int], ticket: int) -> _Waiter | None:
        tenant = call.caller.identity.tenant
        if not self._places.take(tenant):
            call.reply(OVERLOADED)
            return None
        if name not in self._lines:
            path, slots = name
            paths = [f"{path}{slot}" for slot in range(slots)] or [path]
            self._lines[name] = _Line(tenant, name, paths)
            for path in paths:
                self._lines_of.setdefault(path, []).append(self._lines[name])
        line = self._lines[name]
        if not ticket:
            ticket = self._last_ticket = next(self._tickets)
        elif self._now < (self._opens_at or 0):
            self._contended.update(line.paths)
        line.waiters[ticket] = waiter = _Waiter(line, ticket)
        insort(line.tickets, ticket)
        return waiter

    def _park(self, waiter: _Waiter, call: Call, poll_s: float) -> None:
        if waiter.call:  # on a lane that its caller has left
            waiter.call.reply(OVERLOADED)
        waiter.call, waiter.caller = call, call.caller.queue
        self._set_timer(waiter, poll_s)
        if waiter.promised:
            self._grant(waiter)
        elif self._first_unserved(waiter.line) is waiter:
            for path in waiter.line.paths:
                if not waiter.promised:
                    self._offer(path)

    def _offer(self, path: str, is_free: bool = False) -> None:
        """Promise a free key to whoever has waited longest for it."""
        if path in self._promises or path in self._contended:
            return
        firsts = filter(None, map(self._first_unserved, self._lines_of.get(path, ())))
        waiter = min(firsts, key=lambda each: each.ticket, default=None)
        if waiter is None:
            return
        if not is_free and (obstacle := self._obstacle(waiter.line.tenant, path)):
            if not obstacle.fence:
                self._to_recheck.setdefault(path, self._now + RECHECK_S)
            return
        waiter.promised, self._promises[path] = path, waiter
        if waiter.call:
            self._grant(waiter)

    def _grant(self, waiter: _Waiter) -> None:
        turn = Turn(granted=True)
        if waiter.owner:
            turn.ticket, turn.key = waiter.ticket, key_of(waiter.promised)
        self._answer(waiter, turn, TURN_S if waiter.owner else PLAIN_TURN_S)

    def _turn_away(self, waiter: _Waiter) -> None:
        line = waiter.line
        turn = Turn(obstacle=self._obstacle(line.tenant, line.paths[0]) or _OTHERS_FIRST)
        if waiter.owner:
            turn.ticket = waiter.ticket
        else:
            self._between_polls.setdefault((line, waiter.caller), deque()).append(waiter)
        self._answer(waiter, turn, RETURN_S if waiter.owner else PLAIN_TURN_S)

    def _answer(self, waiter: _Waiter, turn: Turn, kept_s: float) -> None:
        assert waiter.call
        waiter.call.reply(turn.SerializeToString())
        waiter.call = None
        self._set_timer(waiter, kept_s)

    def _set_timer(self, waiter: _Waiter, seconds: float) -> None:
        waiter.until = self._now + seconds
        heapq.heappush(self._timers, (waiter.until, next(self._order), waiter))

    def _on_timer(self, when: float, _order: int, waiter: _Waiter) -> None:
        if when != waiter.until:
            return
        if waiter.call:
            self._turn_away(waiter)
            return
        if waiter.promised and waiter.owner:
            # Its process may have gone. Its other waiters must call again, all at once, or each
            # would hold up the line for a turn of its own.
            for other in waiter.line.waiters.values():
                if other.call and other.caller == waiter.caller:
                    self._turn_away(other)
        self._remove(waiter)

    def _remove(self, waiter: _Waiter) -> None:
        line = waiter.line
        if waiter.call:
            waiter.call.reply(Turn(ticket=waiter.ticket).SerializeToString())
        self._forget_poll(waiter)
        waiter.call, waiter.until = None, -1.0
        del line.waiters[waiter.ticket]
        line.tickets.remove(waiter.ticket)
        self._places.give_back(line.tenant)
        if waiter.promised:
            del self._promises[waiter.promised]
            self._to_offer.append(waiter.promised)
        if not line.waiters:
            del self._lines[line.name]
            for path in line.paths:
                self._lines_of[path].remove(line)
                if not self._lines_of[path]:
                    del self._lines_of[path]

    def _forget_poll(self, waiter: _Waiter) -> None:
        returning = self._between_polls.get(key := (waiter.line, waiter.caller))
        if returning and waiter in returning:
            returning.remove(waiter)
            if not returning:
                del self._between_polls[key]

    def _first_unserved(self, line: _Line) -> _Waiter | None:
        waiters = map(line.waiters.__getitem__, line.tickets)
        return next((waiter for waiter in waiters if not waiter.promised), None)

    def _obstacle(self, tenant: str, path: str) -> errors.Error | None:
        turn = reads.try_turn(self._context(tenant), Key(key=key_of(path)))
        return None if turn.granted else turn.obstacle

    def _context(self, tenant: str) -> Context:
        return Context(self._state, self._state.head.now_us, tenant)

    def _recently_freed(self) -> set[str]:
        since = max(0, self._state.head.event_revision - RECENT_REVISIONS)
        return {
            path
            for _, block in self._state.events.scan("", block_path(since))
            for kind, path in zip(block.kinds, block.paths, strict=True)
            if kind == Event.LEASE_ENDED
        }
