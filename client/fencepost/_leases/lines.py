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
)
from fencepost_proto.lanes_pb2 import TAKE_TURN
from fencepost_proto.sessions_pb2 import Turn, TurnRequest

POLL_S, PATIENT_POLL_S = 1.0, 30.0
"""How long the leader sits on a call without a ticket, and on one with."""


class Place:
    def __init__(
        self, dispatcher: Dispatcher, arrivals: asyncio.Semaphore, request: TurnRequest
    ) -> None:
        """`arrivals` paces those of a client's calls that have no ticket."""
        self._dispatcher, self._arrivals, self._request = dispatcher, arrivals, request

    async def await_turn(self, give_up_at: float) -> str:
        """The key to acquire. Raises what is in the way, if anything still is at `give_up_at`."""
        while (left := give_up_at - clock.now()) > 0:
            # A first call is answered at once. To cut it short would leave a place that we do not
            # know of, and cannot give up.
            may_wait = self._request.ticket and left < math.inf
            try:
                async with asyncio.timeout(left if may_wait else None):
                    if (turn := await self._ask()).granted:
                        return turn.key
            except (TimeoutError, Unavailable, Overloaded):
                if not self._dispatcher.is_open:  # an outage does not end a wait
                    raise
        return await self._last_try()

    def leave(self) -> None:
        """Gives up the place, so that those behind need not wait to find that we have gone."""
        if self._request.ticket:
            self._request.leave = True
            with suppress(FencepostError):
                leaving = self._dispatcher.begin(TAKE_TURN, self._request, POLL_S, Room.PARKED)
                self._dispatcher.shutdown.see_through(leaving)
            self._request.ticket, self._request.leave = 0, False

    async def _last_try(self) -> str:
        """Asks as a newcomer, which is told at once who is in the way."""
        self.leave()
        try:
            turn = await self._ask()
        except Unavailable as error:
            raise NotTransmitted(str(error)) from None
        if not turn.granted:
            raise errors.from_wire(turn.obstacle)
        return turn.key

    async def _ask(self) -> Turn:
        request, ask = self._request, self._dispatcher.ask
        timeout = self._dispatcher.timeout + (PATIENT_POLL_S if request.ticket else POLL_S)
        async with nullcontext() if request.ticket else self._arrivals:
            turn = await ask(TAKE_TURN, request, Turn, timeout, Room.PARKED)
        request.ticket = turn.ticket
        return turn
