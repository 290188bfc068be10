"""Waiting for a key. The leader hands out turns, so waiting uses no history."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from fencepost import request
from fencepost._leases.renewer import TTL_TOO_SHORT, Renewer
from fencepost._process import clock
from fencepost._transport.calls import Call, Room
from fencepost._transport.dispatch import Dispatcher
from fencepost._transport.execution import Executor
from fencepost.arguments import Duration, seconds, ttl_ms
from fencepost.errors import Blocked, OutcomeUnknown
from fencepost.holding import Held
from fencepost.request import Request
from fencepost.results import outcome_from_wire
from fencepost.steps import Acquire, Guard, Step
from fencepost_model import validation
from fencepost_model.errors import (
    FencepostError,
    LeaseHeld,
    Overloaded,
    Retired,
    StaleFence,
    Unavailable,
)
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.lanes_pb2 import AWAIT_TURN, VOID
from fencepost_proto.sessions_pb2 import Key, Turn

POLLS_IN_FLIGHT = 1024
POLL_S = 1.0
"""How long the leader sits on a poll."""
LAST_TRY_S = 1.5
"""How long a try that begins after `wait` still waits for a leader or an epoch: one failover."""
_MOST_RUN_OUTS = 5


class Acquirer:
    def __init__(self, dispatcher: Dispatcher, renewer: Renewer) -> None:
        self._dispatcher, self._renewer = dispatcher, renewer
        # Its own, with no journal: after a crash, nobody is left to use the lease.
        self._executor = Executor(dispatcher, renewer)
        self._polls = asyncio.Semaphore(POLLS_IN_FLIGHT)

    async def win(self, key: str, owner: str, ttl: Duration, wait: Duration | None) -> Held:
        """Most of its TTL is still to come."""
        self._dispatcher.check_caller()
        steps = (Step(key, Acquire(owner, ttl)),)
        transition = request.encode(steps)
        validation.check_transition(transition)
        give_up_at = math.inf if wait is None else clock.now() + seconds(wait, "wait")
        ran_out = 0
        while True:
            with suppress(TimeoutError):  # then one last try, which says who is in the way
                await self._await_turn(key, give_up_at)
            soon = max(give_up_at, clock.now() + LAST_TRY_S)
            await self._dispatcher.wait_for_room(soon)
            sent_at = clock.lease_now()
            try:
                prepared = request.prepare(transition, steps, self._executor.epoch)
                guard = await self._acquire(prepared, soon)
            except (LeaseHeld, Blocked):
                if clock.now() >= give_up_at:
                    raise
                continue
            timeout = max(self._dispatcher.timeout, give_up_at - clock.now())
            try:
                return await self._renewer.keep(guard, ttl_ms(ttl), sent_at, timeout)
            except StaleFence:  # it ran out on its way here
                ran_out += 1
                if ran_out >= _MOST_RUN_OUTS:
                    raise Unavailable(TTL_TOO_SHORT) from None
            except BaseException:
                self._renewer.release(guard)
                raise

    async def _acquire(self, prepared: Request, give_up_at: float) -> Guard:
        """Its doubts are not the caller's, who could only take them for doubts about a write."""
        dispatcher, executor = self._dispatcher, self._executor
        usual = dispatcher.deadline(None)
        deadline = max(give_up_at, usual) if dispatcher.pool.leading else give_up_at
        try:
            outcome = await executor.execute(
                prepared, deadline, Room.PACED, True, history_deadline=min(give_up_at, usual)
            )
        except asyncio.CancelledError:  # `execute` has just listed it, perhaps under a new ID
            self._undo(executor.cancelled.pop())
            raise
        except OutcomeUnknown as doubt:
            self._undo(doubt.request)
            raise Unavailable("no quorum answered while the lease was being taken") from None
        except Retired:
            raise Unavailable("history forgot whether the lease was taken; try again") from None
        return outcome_from_wire(prepared, outcome).guard

    def _undo(self, acquire: Request) -> None:
        """Nobody is left to use the lease, so it must not keep others out for a whole TTL."""
        if request.wire_of(acquire).doubts:
            query = pb.Request.FromString(acquire.to_bytes())
            voiding = self._dispatcher.begin(VOID, query, None, Room.RESERVED)
            voiding.add_done_callback(partial(self._release_if_granted, acquire))
            self._dispatcher.see_through(voiding)

    def _release_if_granted(self, acquire: Request, voiding: Call) -> None:
        with suppress(FencepostError):
            outcome = self._dispatcher.answer_to(voiding, pb.Receipt).outcome
            if outcome.fences:
                self._renewer.release(outcome_from_wire(acquire, outcome).guard)

    async def _await_turn(self, key: str, give_up_at: float) -> None:
        dispatcher, left = self._dispatcher, give_up_at - clock.now()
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
                    if dispatcher.is_open:  # an outage does not end a wait
                        continue
                    raise
                if turn.granted:
                    return
