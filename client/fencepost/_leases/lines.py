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


class Place:
    def __init__(
        self, dispatcher: Dispatcher, arrivals: asyncio.Semaphore, request: TurnRequest
    ) -> None:
        """`arrivals` paces those of a client's calls that have no ticket."""
        self._dispatcher, self._arrivals, self._request = dispatcher, arrivals, request
        self._has_tickets = True

    async def await_turn(self, give_up_at: float) -> str:
        """The key to acquire. Raises what is in the way, if anything still is at `give_up_at`."""
        while (left := give_up_at - clock.now()) > 0:
            # A first call is answered at once. To cut it short would leave a place that we do not
            # know of, and cannot give up.
            may_wait = self._request.ticket or not self._has_tickets
            try:
                async with asyncio.timeout(left if may_wait and left < math.inf else None):
                    if (turn := await self._ask()).granted:
                        return turn.key or self._request.key
            except (TimeoutError, Unavailable, Overloaded):
                if not self._dispatcher.is_open:  # an outage does not end a wait
                    raise
        return await self._last_try()

    def leave(self) -> None:
        """So that those behind need not wait to find that we have gone."""
        if self._request.ticket:
            self._request.leave = True
            with suppress(FencepostError):
                leaving = self._dispatcher.begin(TAKE_TURN, self._request, POLL_S, Room.PARKED)
                self._dispatcher.see_through(leaving)
            self._request.ticket, self._request.leave = 0, False

    async def _last_try(self) -> str:
        """As a newcomer, which is told at once who is in the way."""
        self.leave()
        try:
            turn = await self._ask() if self._has_tickets else Turn()
        except Unavailable as error:
            raise NotTransmitted(str(error)) from None
        if self._has_tickets and not turn.granted:
            raise errors.from_wire(turn.obstacle)
        return turn.key or self._request.key  # without tickets, the Acquire says who is in the way

    async def _ask(self) -> Turn:
        request, ask = self._request, self._dispatcher.ask
        timeout = self._dispatcher.timeout + (PATIENT_POLL_S if request.ticket else POLL_S)
        async with nullcontext() if request.ticket else self._arrivals:
            if not self._has_tickets:
                return await ask(AWAIT_TURN, Key(key=request.key), Turn, timeout, Room.PARKED)
            try:
                turn = await ask(TAKE_TURN, request, Turn, timeout, Room.PARKED)
            except Unsupported:  # before format 2
                if request.slots:
                    raise
                self._has_tickets, turn = False, Turn()
            request.ticket = turn.ticket
            return turn
