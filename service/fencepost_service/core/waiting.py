"""Reads that wait for a change: watches, and those that want a key. None waits for long."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from fencepost_model import reads
from fencepost_model.store import Change, Context
from fencepost_proto.sessions_pb2 import Event, Turn
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_storage.state import State

WAIT_S = 1.0
MOST_WAITING = 16_384
TURN_S = 0.25
"""How long one waiter has a free key to itself, so that the rest waste no receipts."""


class _Places:
    """Counts waiting calls per tenant, so that none takes more than half of the free places."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def take(self, call: Call) -> bool:
        """If there is none, the caller is told."""
        tenant = call.caller.identity.tenant
        if self._taken[tenant] >= MOST_WAITING - self._taken.total():
            call.reply(OVERLOADED)
            return False
        self._taken[tenant] += 1
        return True

    def give_back(self, call: Call) -> None:
        self._taken[call.caller.identity.tenant] -= 1


class Watchers:
    def __init__(self, state: State) -> None:
        self._state = state
        self._parked: deque[tuple[float, str, Call]] = deque()
        self._woken: list[Call] = []
        self._places = _Places()

    def park(self, call: Call, now: float) -> bool:
        """False if the watch has something to read already."""
        caller, request = call.caller, call.request
        head = self._state.head
        if not (
            request.HasField("after") and head.event_revision <= request.after <= head.revision
        ):
            return False
        if self._places.take(call):
            self._parked.append((now + WAIT_S, f"{caller.identity.tenant}/{request.prefix}", call))
        return True

    def on_events(self, changes: list[Change]) -> None:
        if not self._parked or not changes:
            return
        paths = sorted(path for _, path, _, _ in changes)
        parked, self._parked = self._parked, deque()
        for watcher in parked:
            _, prefix, call = watcher
            at = bisect_left(paths, prefix)
            if at < len(paths) and paths[at].startswith(prefix):
                self._woken.append(call)
            else:
                call.request.after = self._state.head.revision
                self._parked.append(watcher)

    def take_due(self, now: float) -> list[Call]:
        due, self._woken = self._woken, []
        while self._parked and self._parked[0][0] <= now:
            due.append(self._parked.popleft()[2])
        for call in due:
            self._places.give_back(call)
        return due

    def __iter__(self) -> Iterator[Call]:
        yield from self._woken
        yield from (call for _, _, call in self._parked)


@dataclass(slots=True)
class _Waiter:
    call: Call
    path: str
    until: float
    is_answered: bool = False


class Turns:
    def __init__(self, state: State) -> None:
        self._state = state
        self._lines: dict[str, deque[_Waiter]] = {}
        self._by_deadline: deque[_Waiter] = deque()
        self._promised_until: dict[str, float] = {}
        self._freed: list[str] = []
        self._places = _Places()

    def join(self, call: Call, now: float) -> None:
        caller, request = call.caller, call.request
        if not self._places.take(call):
            return
        waiter = _Waiter(call, f"{caller.identity.tenant}/{request.key}", now + WAIT_S)
        self._lines.setdefault(waiter.path, deque()).append(waiter)
        self._offer(waiter.path, now)
        if not waiter.is_answered:
            self._by_deadline.append(waiter)

    def on_events(self, changes: list[Change]) -> None:
        if self._lines or self._promised_until:
            self._freed += [path for kind, path, _, _ in changes if kind == Event.LEASE_ENDED]

    def advance(self, now: float) -> None:
        freed, self._freed = self._freed, []
        for path, until in self._promised_until.items():
            if until > now:
                break
            freed.append(path)
        for path in freed:
            self._promised_until.pop(path, None)
            self._offer(path, now)
        while self._by_deadline and self._by_deadline[0].until <= now:
            waiter = self._by_deadline.popleft()
            if not waiter.is_answered:
                self._offer(waiter.path, now, must_answer=True)

    def __iter__(self) -> Iterator[Call]:
        for line in self._lines.values():
            yield from (waiter.call for waiter in line)

    def _offer(self, path: str, now: float, must_answer: bool = False) -> None:
        """Give the first in line its turn, if the key is free and promised to nobody."""
        line = self._lines.get(path)
        if not line:
            return
        caller, tag, _, _, request, _ = line[0].call
        context = Context(self._state, self._state.head.now_us, caller.identity.tenant)
        turn = Turn() if path in self._promised_until else reads.try_turn(context, request)
        if turn.granted:
            self._promised_until[path] = now + TURN_S
        if turn.granted or must_answer:
            self._places.give_back(line[0].call)
            line.popleft().is_answered = True
            caller.reply(tag, turn.SerializeToString())
            if not line:
                del self._lines[path]
