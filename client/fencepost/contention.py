"""Waiting for a key. The leader hands out turns, so waiting uses no history."""

import asyncio
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from fencepost import request
from fencepost.arguments import Duration, seconds, ttl_ms
from fencepost.dispatch import Dispatcher, Room
from fencepost.errors import Blocked, OutcomeUnknown
from fencepost.execution import Executor
from fencepost.holding import lease_clock
from fencepost.request import Request
from fencepost.results import outcome_from_wire
from fencepost.steps import Acquire, Guard, Step, guard_to_wire
from fencepost_model import validation
from fencepost_model.errors import FencepostError, LeaseHeld, Overloaded, StaleFence, Unavailable
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.errors_pb2 import Done
from fencepost_proto.lanes_pb2 import AWAIT_TURN, KEEP_ALIVE, RELEASE, VOID
from fencepost_proto.sessions_pb2 import KeepAliveRequest, Key, LeaseReply, Turn

POLLS_IN_FLIGHT = 1024
POLL_S = 1.0
"""How long the leader sits on a poll."""
_MOST_RUN_OUTS = 5
_TTL_TOO_SHORT = "the cluster takes longer to answer than this TTL allows"


class Contender:
    def __init__(self, dispatcher: Dispatcher, executor: Executor) -> None:
        self._dispatcher, self._executor = dispatcher, executor
        self._tidying: set[asyncio.Task[None]] = set()
        self._polls = asyncio.Semaphore(POLLS_IN_FLIGHT)

    async def win(
        self, key: str, owner: str, ttl: Duration, wait: Duration | None
    ) -> tuple[Guard, float]:
        """The guard, and when its TTL is counted from. Most of that TTL is still to come."""
        steps = (Step(key, Acquire(owner, ttl)),)
        transition = request.encode(steps)
        validation.check_transition(transition)
        give_up_at = math.inf if wait is None else time.monotonic() + seconds(wait, "wait")
        ran_out = 0
        while True:
            with suppress(TimeoutError):  # then one last try, which says who is in the way
                await self._await_turn(key, give_up_at)
            await self._dispatcher.wait_for_room(Room.PACED)
            sent_at = lease_clock()
            try:
                guard = await self._acquire(
                    request.prepare(transition, steps, self._executor.epoch)
                )
            except (LeaseHeld, Blocked):
                if time.monotonic() >= give_up_at:
                    raise
                continue
            try:
                return guard, await self.freshen(guard, ttl, sent_at)
            except StaleFence:  # it ran out on its way here
                ran_out += 1
                if ran_out >= _MOST_RUN_OUTS:
                    raise Unavailable(_TTL_TOO_SHORT) from None
            except BaseException:
                self._in_the_background(self._release(guard))
                raise

    async def close(self) -> None:
        if self._tidying:
            await asyncio.wait(self._tidying, timeout=POLL_S)

    async def _acquire(self, prepared: Request) -> Guard:
        executor, deadline = self._executor, self._dispatcher.deadline(None)
        try:
            outcome = await executor.execute(prepared, deadline, Room.PACED, may_renumber=True)
        except asyncio.CancelledError:  # `execute` has just listed it, perhaps under a new ID
            self._in_the_background(self._undo(executor.cancelled.pop()))
            raise
        except OutcomeUnknown as doubt:
            self._in_the_background(self._undo(doubt.request))
            raise
        return outcome_from_wire(prepared, outcome).guard

    async def _undo(self, acquire: Request) -> None:
        """Nobody is left to use the lease, so it must not keep others out for a whole TTL."""
        if journal := self._executor.journal:
            journal.remove(acquire)
        with suppress(FencepostError):
            query = pb.Request.FromString(acquire.to_bytes())
            receipt = await self._dispatcher.ask(VOID, query, pb.Receipt, room=Room.RESERVED)
            if receipt.outcome.fences:
                await self._release(outcome_from_wire(acquire, receipt.outcome).guard)

    async def _release(self, guard: Guard) -> None:
        with suppress(FencepostError):
            await self._dispatcher.ask(RELEASE, guard_to_wire(guard), Done, room=Room.RESERVED)

    def _in_the_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tidying.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tidying.remove)

    async def freshen(self, guard: Guard, ttl: Duration, sent_at: float = -math.inf) -> float:
        """Renew unless half of the TTL is surely left. Returns when it is now counted from."""
        renewal = KeepAliveRequest(guard=guard_to_wire(guard), ttl_ms=ttl_ms(ttl))
        give_up_at = self._dispatcher.deadline(None)
        while lease_clock() - sent_at > renewal.ttl_ms / 2000:
            if time.monotonic() > give_up_at:
                raise Unavailable(_TTL_TOO_SHORT)
            sent_at = lease_clock()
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
