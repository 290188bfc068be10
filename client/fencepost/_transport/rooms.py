"""The bounds on a client's calls: a room for each kind, and who waits for a place in one."""

import asyncio
from collections import deque
from collections.abc import Callable

from fencepost._transport.calls import PendingCall, Room
from fencepost_model.errors import Overloaded

RESERVED_CALLS = 2048

# Looking a member up in its enum costs as much as a function call does.
_SHARED, _PACED, _RESERVED, _KEPT = Room.SHARED, Room.PACED, Room.RESERVED, Room.KEPT


class Rooms:
    def __init__(self, shared_calls: int, admit: Callable[[PendingCall], None]) -> None:
        """`admit` is given each call once it has a place."""
        self.overloads = 0
        self.overflow: deque[PendingCall] = deque()
        """The calls that wait for a place in the reserved room."""
        self._shared_calls, self._admit = shared_calls, admit
        self._taken = [0] * len(Room)
        self._wanting_paced: deque[asyncio.Future[None]] = deque()

    @property
    def has_calls(self) -> bool:
        return any(self._taken)

    @property
    def queued(self) -> int:
        """The calls that are on their way, without those that are parked at the leader."""
        taken = self._taken
        return taken[_SHARED] + taken[_PACED] + taken[_RESERVED] + taken[_KEPT]

    def enter(self, call: PendingCall) -> None:
        taken, room = self._taken, call.room
        if room is _SHARED and taken[_SHARED] + taken[_PACED] >= self._shared_calls:
            self.overloads += 1
            raise Overloaded(f"the client's queue of {self._shared_calls} calls is full")
        taken[room] += 1
        if room is _RESERVED and (self.overflow or taken[room] > RESERVED_CALLS):
            self.overflow.append(call)
        else:
            self._admit(call)

    def leave(self, call: PendingCall) -> None:
        self._taken[call.room] -= 1

    async def wait_for_paced(self) -> None:
        """Waits for a paced place; first come, first served. Submit before the next `await`."""
        join = self._wanting_paced.append
        while self._paced_places() <= 0:
            join(turn := asyncio.Future[None]())
            await turn
            join = self._wanting_paced.appendleft

    def offer_places(self) -> None:
        while self.overflow and self._taken[_RESERVED] - len(self.overflow) < RESERVED_CALLS:
            self._admit(self.overflow.popleft())
        if self._wanting_paced:
            self._wake(self._paced_places())

    def wake_all(self) -> None:
        """For a closed client, whose calls take no place and so would never pass one on."""
        self._wake(len(self._wanting_paced))

    def _wake(self, places: int) -> None:
        while places > 0 and self._wanting_paced:
            if not (turn := self._wanting_paced.popleft()).done():
                turn.set_result(None)
                places -= 1

    def _paced_places(self) -> int:
        size, shared, paced = self._shared_calls, self._taken[_SHARED], self._taken[_PACED]
        return min((size + 1) // 2 - paced, size - shared - paced)
