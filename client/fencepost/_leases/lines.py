"""One caller's place in the leader's line for a key."""

import asyncio
import math
from contextlib import nullcontext, suppress

from fencepost import errors
from fencepost._process import clock
from fencepost._transport.calls import Room
from fencepost._transport.dispatch import Dispatcher
from fencepost_model.errors import (
    FencepostError,
    NotTransmitted,
    Overloaded,
    Unavailable,
    Unsupported,
)
from fencepost_proto.lanes_pb2 import AWAIT_TURN, TAKE_TURN
from fencepost_proto.sessions_pb2 import Key, Turn, TurnRequest

POLL_S, PATIENT_POLL_S = 1.0, 30.0
"""How long the leader sits on a call without a ticket, and on one with."""
LAST_TRY_S = 1.5
"""How long a call that begins after `wait` still waits for a leader or an epoch: one failover."""


class Place:
    def __init__(
        self, dispatcher: Dispatcher, arrivals: asyncio.Semaphore, request: TurnRequest
    ) -> None:
        """`arrivals` paces those of a client's calls that have no ticket."""
        self._dispatcher, self._arrivals, self._request = dispatcher, arrivals, request
        self._has_tickets = True

    async def await_turn(self, give_up_at: float) -> str:
        """The key to acquire. Raises what is in the way, if anything still is at `give_up_at`."""
        with suppress(TimeoutError):
            if (left := give_up_at - clock.now()) > 0:
                async with asyncio.timeout(left if left < math.inf else None):
                    return await self._wait()
        self.leave()
        return await self._last_try()

    def leave(self) -> None:
        """So that those behind need not wait to find that we have gone."""
        if self._request.ticket:
            self._request.leave = True
            with suppress(FencepostError):
                leaving = self._dispatcher.begin(TAKE_TURN, self._request, POLL_S, Room.PARKED)
                self._dispatcher.see_through(leaving)
            self._request.ticket, self._request.leave = 0, False

    async def _wait(self) -> str:
        while True:
            try:
                if (turn := await self._ask()).granted:
                    return turn.key or self._request.key
            except (Unavailable, Overloaded):
                if not self._dispatcher.is_open:  # an outage does not end a wait
                    raise

    async def _last_try(self) -> str:
        """As a newcomer, which is told at once who is in the way."""
        has_leader = self._dispatcher.pool.leading is not None
        try:
            async with asyncio.timeout(None if has_leader else LAST_TRY_S):
                turn = await self._ask(may_wait=False)
        except (TimeoutError, Unavailable) as error:
            why = str(error) or f"no leader: {self._dispatcher.pool.why_no_leader}"
            raise NotTransmitted(why) from None
        if not turn.granted:
            raise errors.from_wire(turn.obstacle)
        return turn.key or self._request.key

    async def _ask(self, may_wait: bool = True) -> Turn:
        request, ask = self._request, self._dispatcher.ask
        timeout = self._dispatcher.timeout + (PATIENT_POLL_S if request.ticket else POLL_S)
        async with nullcontext() if request.ticket else self._arrivals:
            try:
                if self._has_tickets:
                    turn = await ask(TAKE_TURN, request, Turn, timeout, Room.PARKED)
                    request.ticket = turn.ticket
                    return turn
            except Unsupported:
                if request.slots:
                    raise
                self._has_tickets = False
            # Before format 2 there is no order to keep, and the Acquire can say who is in the way.
            if not may_wait:
                return Turn(granted=True)
            return await ask(AWAIT_TURN, Key(key=request.key), Turn, timeout, Room.PARKED)
