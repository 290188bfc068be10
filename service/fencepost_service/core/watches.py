"""Watches that wait at the leader for an event. None waits for long."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator

from fencepost_model.store import Change
from fencepost_service.core.calls import OVERLOADED, Call
from fencepost_service.core.places import Places
from fencepost_storage.state import State

WAIT_S = 1.0
MOST_WAITING = 16_384


class Watchers:
    def __init__(self, state: State) -> None:
        self._state = state
        self._parked: deque[tuple[float, str, Call]] = deque()
        self._woken: list[Call] = []
        self._places = Places(MOST_WAITING)

    def park(self, call: Call, now: float) -> bool:
        """False if the watch has something to learn already."""
        caller, request = call.caller, call.request
        head = self._state.head
        if not (request.HasField("after") and request.after == head.revision):
            return False
        if not self._places.take(caller.identity.tenant):
            call.reply(OVERLOADED)
        else:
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
            self._places.give_back(call.caller.identity.tenant)
        return due

    def __iter__(self) -> Iterator[Call]:
        yield from self._woken
        yield from (call for _, _, call in self._parked)
