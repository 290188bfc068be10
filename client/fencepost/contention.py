"""Waiting for a key. The leader hands out turns, so waiting uses no history."""

import asyncio
import math
import time
from contextlib import suppress

from fencepost import request
from fencepost.arguments import Duration, seconds, ttl_ms
from fencepost.dispatch import Dispatcher, Room
from fencepost.errors import Blocked
from fencepost.execution import Executor
from fencepost.steps import Acquire, Guard, Step, guard_to_wire
from fencepost_model import validation
from fencepost_model.errors import LeaseHeld, Overloaded, StaleFence, Unavailable
from fencepost_proto.lanes_pb2 import AWAIT_TURN, KEEP_ALIVE
from fencepost_proto.sessions_pb2 import KeepAliveRequest, Key, LeaseReply, Turn

POLLS_IN_FLIGHT = 1024
POLL_S = 1.0
"""How long the leader sits on a poll."""


class Contender:
    def __init__(self, dispatcher: Dispatcher, executor: Executor) -> None:
        self._dispatcher, self._executor = dispatcher, executor
        self._polls = asyncio.Semaphore(POLLS_IN_FLIGHT)

    async def win(
        self, key: str, owner: str, ttl: Duration, wait: Duration | None
    ) -> tuple[Guard, float]:
        """The guard, and when its TTL is counted from. Most of that TTL is still to come."""
        steps = (Step(key, Acquire(owner, ttl)),)
        transition = request.encode(steps)
        validation.check_transition(transition)
        give_up_at = math.inf if wait is None else time.monotonic() + seconds(wait, "wait")
        while True:
            with suppress(TimeoutError):  # then one last try, which says who is in the way
                await self._await_turn(key, give_up_at)
            await self._dispatcher.wait_for_room(Room.PACED)
            sent_at, deadline = time.monotonic(), self._dispatcher.deadline(None)
            prepared = request.prepare(transition, steps, self._executor.epoch)
            try:
                outcome = await self._executor.transition(prepared, deadline, Room.PACED)
            except (LeaseHeld, Blocked):
                if time.monotonic() >= give_up_at:
                    raise
                continue
            guard = Guard(key, owner, outcome.fences[0])
            with suppress(StaleFence):  # it ran out on its way here
                return guard, await self.freshen(guard, ttl, sent_at)

    async def freshen(self, guard: Guard, ttl: Duration, sent_at: float = -math.inf) -> float:
        """Renew unless half of the TTL is surely left. Returns when it is now counted from."""
        renewal = KeepAliveRequest(guard=guard_to_wire(guard), ttl_ms=ttl_ms(ttl))
        give_up_at = self._dispatcher.deadline(None)
        while time.monotonic() - sent_at > renewal.ttl_ms / 2000:
            if time.monotonic() > give_up_at:
                raise Unavailable("the cluster takes longer than half of this TTL to renew it")
            sent_at = time.monotonic()
            await self._dispatcher.ask(KEEP_ALIVE, renewal, LeaseReply, room=Room.RESERVED)
        return sent_at

    async def _await_turn(self, key: str, give_up_at: float) -> None:
        dispatcher, is_in_line = self._dispatcher, False
        left = give_up_at - time.monotonic()
        if left <= 0:
            raise TimeoutError
        async with asyncio.timeout(left if left < math.inf else None):
            while True:
                try:
                    async with self._polls:
                        turn = await dispatcher.ask(
                            AWAIT_TURN, Key(key=key), Turn, dispatcher.timeout + POLL_S, Room.PARKED
                        )
                except (Unavailable, Overloaded):
                    if is_in_line and dispatcher.is_open:  # an outage does not end a wait
                        continue
                    raise
                if turn.granted:
                    return
                is_in_line = True
