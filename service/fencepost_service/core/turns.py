"""Giving callers that wait for a key their turns, in order of arrival.

A turn is only advice: the caller goes on to send an Acquire, which the rules judge like any other.
So nothing here is in the log, and waiting uses no history. A waiter's place is its ticket, which
it shows again to each later leader.
"""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterator
from itertools import count

from fencepost_model import keepers, leases, reads
from fencepost_model.events import block_path
from fencepost_model.store import Change, Context, key_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import Event, Record, Turn, Waiters
from fencepost_proto.transitions_pb2 import Guard
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_service.core.lines import Line, Lines, Waiter
from fencepost_service.core.places import Places
from fencepost_storage.state import State

MOST_WAITERS = 131_072
WAITERS_SHOWN = 100
POLL_S, PATIENT_POLL_S = 1.0, 30.0
"""The longest that a call waits for its answer."""
RETURN_S = 1.0
"""How long a place is kept after an answer, and how long a new leader waits for tickets."""
TURN_S = 0.9
"""How long one waiter has a free key to itself. With RETURN_S, the most that it delays the rest."""
RECHECK_S = 0.1, 30.0
"""A key that is in the way is looked at again when its lease would end, within these bounds.

Its event may come much later, and the end of an obligation or of a restore's grace has none.
"""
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
        self._recheck_at: dict[str, float] = {}
        self._rechecks: list[tuple[float, str]] = []
        self._wanted_children: dict[str, dict[str, None]] = {}
        """By their parent's path. Their own events may come long after its end."""
        self._timers: list[tuple[float, int, Waiter]] = []
        self._order, self._looks = count(), 0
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

    def waiters_for(self, path: str) -> Waiters:
        waiting = [each for line in self._lines.wanting(path) for each in line.waiters.values()]
        first = heapq.nsmallest(WAITERS_SHOWN, waiting, key=lambda waiter: waiter.ticket)
        return Waiters(owners=[waiter.owner for waiter in first], count=len(waiting))

    def line_lengths(self, only_tenant: str) -> Counter[tuple[str, str]]:
        """By tenant and key. For every tenant if `only_tenant` is empty."""
        lengths = Counter[tuple[str, str]]()
        for line in self._lines:
            if line.waiters and only_tenant in ("", line.tenant):
                lengths[line.tenant, key_of(line.path)] += len(line.waiters)
        return lengths

    def may_take_at_once(self, call: Call) -> bool:
        """Without a read's barrier, which a waiter passed when it got its ticket."""
        request = call.request
        is_cheap = (
            request.leave or not request.slots or self._lines.find(_path_of(call), request.slots)
        )
        return bool(request.ticket and is_cheap) and self._opens_at < math.inf

    def take(self, call: Call) -> int:
        """A call of `TakeTurn`. Returns its cost: one, and one for each key that it looked at."""
        looks_before = self._looks
        self._take(call)
        return 1 + self._looks - looks_before

    def _take(self, call: Call) -> None:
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
            line = waiter.line
            if not self._is_open and any(self._is_held_back(line, path) for path in line.paths()):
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
        for kind, path, _, details, _ in changes:
            if kind == Event.LEASE_GRANTED and path in self._promises:
                self._on_granted(self._promises.pop(path), Record.FromString(details).owner)
                self._recheck(path, RECHECK_S[0])  # to learn when this lease would end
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
            elif self._rechecks and self._rechecks[0][0] <= now:
                when, path = heapq.heappop(self._rechecks)
                if when == self._recheck_at.get(path):
                    del self._recheck_at[path]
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
        waiter.call = call
        self._set_timer(waiter, poll_s)
        if waiter.promised:
            self._grant(waiter)
        else:
            self._find_key_for(waiter)

    def _on_granted(self, waiter: Waiter, owner: str) -> None:
        waiter.take_promise_back()
        if waiter.owner == owner:
            self._remove(waiter)
        else:  # a plain Acquire came first, so it stays at the front
            self._find_key_for(waiter)

    def _find_key_for(self, waiter: Waiter) -> None:
        """Behind an unserved waiter there is no need to look: each key was offered to that one."""
        if waiter.line.first_unserved() is waiter:
            for path in waiter.line.paths_to_try():
                self._offer(path)
                if waiter.promised:
                    return

    def _is_held_back(self, line: Line, path: str) -> bool:
        return not self._is_open and (line.is_contended or path in self._recently_freed)

    def _offer(self, path: str, is_free: bool = False) -> None:
        """Promise a free key to whoever has waited longest for it."""
        lines = list(self._lines.wanting(path))
        firsts = filter(None, map(Line.first_unserved, lines))
        waiter = min(firsts, key=lambda each: each.ticket, default=None)
        if waiter is None:
            for line in lines:
                line.may_be_free(path)
        elif path in self._promises or self._is_held_back(waiter.line, path):
            return
        elif is_free or self._is_free(waiter.line.tenant, path):
            waiter.promise(path)
            self._promises[path] = waiter
            if waiter.call:
                self._grant(waiter)

    def _is_free(self, tenant: str, path: str) -> bool:
        """If it is not, it will be offered again."""
        self._looks += 1
        if not (obstacle := reads.obstacle(self._context(tenant), path)):
            return True
        self._recheck(path, obstacle.time_left_ms / 1000)
        if obstacle.fence and (session := self._state.sessions.get(path)) and session.parent_path:
            self._wanted_children.setdefault(session.parent_path, {})[path] = None
        return False

    def _recheck(self, path: str, seconds: float) -> None:
        when = self._now + min(max(seconds, RECHECK_S[0]), RECHECK_S[1])
        if when < self._recheck_at.get(path, math.inf):
            self._recheck_at[path] = when
            heapq.heappush(self._rechecks, (when, path))

    def _grant(self, waiter: Waiter) -> None:
        waiter.was_told = True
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
        if waiter.was_told:
            self._call_the_roll(waiter.line)
        self._remove(waiter)

    def _call_the_roll(self, line: Line) -> None:
        """One has let its turn pass, and more may have gone. All must call again, at once, or each
        dead one would hold up the line for a turn of its own.
        """
        if self._now >= line.called_at + TURN_S / 2:
            line.called_at = self._now
            for waiter in line.waiters.values():
                if waiter.call:
                    self._set_timer(waiter, 0)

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
