"""Waiting for a job. The leader holds the call until one is due, and leases its key to us."""

import asyncio
import math
from contextlib import suppress

from fencepost import request
from fencepost._leases.renewer import MOST_RUN_OUTS, TTL_TOO_SHORT, Renewer
from fencepost._process import clock
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.dispatch import Dispatcher
from fencepost.arguments import Duration, build, seconds, ttl_ms
from fencepost.holding import Held
from fencepost.steps import Guard
from fencepost_model.errors import FencepostError, Overloaded, StaleFence, Unavailable
from fencepost_model.limits import TAKE_WAIT_MS
from fencepost_proto import sessions_pb2 as pb
from fencepost_proto.lanes_pb2 import TAKE_JOB

ANSWER_S = 1.5
"""Beyond its wait, a call allows this long for its answer, so it outlasts one failover."""


class Taking:
    """One caller's wait."""

    record: pb.Record
    """Of the job, once `win` has returned."""

    def __init__(
        self, dispatcher: Dispatcher, renewer: Renewer, queue: str, owner: str, ttl: Duration
    ) -> None:
        self._dispatcher, self._renewer = dispatcher, renewer
        self._request = build(pb.TakeRequest, queue=queue, owner=owner, ttl_ms=ttl_ms(ttl))
        self._request.taker = int.from_bytes(request.new_nonce()[-8:])

    async def win(self, wait: Duration | None) -> Held:
        give_up_at = math.inf if wait is None else clock.now() + seconds(wait, "wait")
        run_outs = 0
        while True:
            sent_at = clock.lease_now()
            if job := await self._ask(give_up_at):
                self.record, guard = job.record, self._guard_of(job)
                try:
                    return await self._renewer.keep(guard, self._request.ttl_ms, sent_at)
                except StaleFence:  # it ran out on its way here
                    if (run_outs := run_outs + 1) == MOST_RUN_OUTS:
                        raise Unavailable(TTL_TOO_SHORT) from None
                except BaseException:
                    self._renewer.release(guard)
                    raise
            elif clock.now() >= give_up_at:
                raise TimeoutError("no job was taken in time")

    async def _ask(self, give_up_at: float) -> pb.Job | None:
        dispatcher, asking = self._dispatcher, self._request
        left = max(0, give_up_at - clock.now())
        asking.wait_ms = math.ceil(min(left * 1000, TAKE_WAIT_MS))
        asking.keeper = self._renewer.keeper
        timeout = min(left + ANSWER_S, asking.wait_ms / 1000 + dispatcher.timeout)
        call = dispatcher.begin(TAKE_JOB, asking, timeout, Room.PARKED)
        try:
            await asyncio.shield(call)
            job = dispatcher.answer_to(call, pb.Job)
        except asyncio.CancelledError:
            self._leave(call)
            raise
        except (Unavailable, Overloaded):
            if not dispatcher.is_open:  # an outage does not end a wait
                raise
            self._leave(call)
            return None
        asking.ticket = job.ticket
        return job if job.fence else None

    def _leave(self, call: PendingCall) -> None:
        """A job that is on its way all the same is released, and is due again after its pause."""
        dispatcher = self._dispatcher
        if call.is_out or call.done():
            call.add_done_callback(self._release_if_taken)
            leaving = pb.TakeRequest.FromString(call.data)
            leaving.leave = True
            with suppress(FencepostError):
                dispatcher.shutdown.see_through(
                    dispatcher.begin(TAKE_JOB, leaving, ANSWER_S, Room.PARKED)
                )
        else:
            dispatcher.withdraw(call)

    def _release_if_taken(self, call: PendingCall) -> None:
        with suppress(FencepostError):
            if (job := self._dispatcher.answer_to(call, pb.Job)).fence:
                self._renewer.release(self._guard_of(job))

    def _guard_of(self, job: pb.Job) -> Guard:
        return Guard(job.record.key, self._request.owner, job.fence)
