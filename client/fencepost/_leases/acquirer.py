"""Waiting for a key. The leader hands out turns, so waiting uses no history."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fencepost import request
from fencepost._leases.lines import Place
from fencepost._leases.renewer import MOST_RUN_OUTS, TTL_TOO_SHORT, Renewer
from fencepost._process import clock
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.dispatch import Dispatcher
from fencepost._transport.execution import Executor
from fencepost.arguments import Duration, build, seconds, ttl_ms
from fencepost.errors import Blocked, OutcomeUnknown
from fencepost.holding import Held
from fencepost.request import Request
from fencepost.results import outcome_from_wire
from fencepost.steps import Acquire, Guard, Put, Step
from fencepost_model.errors import (
    FencepostError,
    LeaseHeld,
    NotTransmitted,
    Retired,
    StaleFence,
    Unavailable,
)
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.lanes_pb2 import VOID
from fencepost_proto.sessions_pb2 import TurnRequest

ARRIVALS_IN_FLIGHT = 1024
LEAST_PATIENCE_S = 1.5
"""However short its `wait`, a hold outlasts one failover or one change of epoch."""


class Acquirer:
    def __init__(
        self, dispatcher: Dispatcher, renewer: Renewer, prepare: Callable[[Step], Request]
    ) -> None:
        self._dispatcher, self._renewer, self._prepare = dispatcher, renewer, prepare
        # Its own, with no journal: after a crash, nobody is left to use the lease.
        self._executor = Executor(dispatcher, renewer, keeps=True)
        self._arrivals = asyncio.Semaphore(ARRIVALS_IN_FLIGHT)

    async def win(
        self,
        key: str,
        slots: int,
        acquire: Acquire,
        wait: Duration | None,
        publish: bytes | None,
    ) -> Held:
        """Waits for the key's lease. With `slots`, it takes the first free key of that many.

        Most of the lease's TTL is still to come when it returns.
        """
        self._dispatcher.home.check_caller()
        give_up_at = math.inf if wait is None else clock.now() + seconds(wait, "wait")
        asking = build(TurnRequest, key=key, slots=slots, owner=acquire.owner, patient=True)
        step = Step(key, acquire, None if publish is None else Put(publish, ephemeral=True))
        self._prepare(replace(step, key=key or "0") if slots else step)  # refuse before waiting
        place = Place(self._dispatcher, self._arrivals, asking)
        try:
            for _ in range(MOST_RUN_OUTS):
                with suppress(StaleFence):  # it ran out on its way here
                    return await self._win_once(place, step, acquire.ttl, give_up_at)
            raise Unavailable(TTL_TOO_SHORT)
        except BaseException:
            place.leave()
            raise

    async def _win_once(self, place: Place, step: Step, ttl: Duration, give_up_at: float) -> Held:
        dispatcher, key = self._dispatcher, None
        patience_ends = max(give_up_at, clock.now() + LEAST_PATIENCE_S)
        try:
            async with dispatcher.deadlines.no_outage_after(patience_ends):
                while True:
                    key = await place.await_turn(give_up_at)
                    await dispatcher.rooms.wait_for_paced()
                    dispatcher.frames.hurry()  # the last release may be ours, and unanswered
                    sent_at, prepared = clock.lease_now(), self._prepare(replace(step, key=key))
                    try:
                        guard = await self._acquire(prepared, patience_ends)
                        break
                    except (LeaseHeld, Blocked):  # a plain Acquire came first
                        if clock.now() >= give_up_at:
                            raise
        except TimeoutError:
            why = f"no quorum while the lease was being taken: {dispatcher.pool.why_no_leader}"
            raise NotTransmitted(why) if key is None else Unavailable(why) from None
        timeout = max(self._dispatcher.timeout, give_up_at - clock.now())
        try:
            return await self._renewer.keep(guard, ttl_ms(ttl), sent_at, timeout)
        except BaseException:
            self._renewer.release(guard)
            raise

    async def _acquire(self, prepared: Request, give_up_at: float) -> Guard:
        """Runs the request, and settles any doubt, which a caller would take for one of a write."""
        executor, usual = self._executor, self._dispatcher.deadline(None)
        deadline, history_deadline = max(give_up_at, usual), min(give_up_at, usual)
        try:
            outcome = await executor.execute(
                prepared, deadline, Room.PACED, may_renumber=True, history_deadline=history_deadline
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
        """Voids it, or releases what it won, so that it does not keep others out for a TTL."""
        if request.wire_of(acquire).doubts:
            query = pb.Request.FromString(request.wire_of(acquire).data)
            voiding = self._dispatcher.begin(VOID, query, None, Room.RESERVED)
            voiding.add_done_callback(partial(self._release_if_granted, acquire))
            self._dispatcher.shutdown.see_through(voiding)

    def _release_if_granted(self, acquire: Request, voiding: PendingCall) -> None:
        with suppress(FencepostError):
            outcome = self._dispatcher.answer_to(voiding, pb.Receipt).outcome
            if outcome.fences:
                self._renewer.release(outcome_from_wire(acquire, outcome).guard)
