"""Running requests exactly once: what may be retried, under which ID, and what is then known."""

import asyncio
import math
from typing import Protocol

from fencepost import request
from fencepost._process import clock
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.dispatch import Dispatcher, error_for
from fencepost._transport.journal import Journal
from fencepost.errors import OutcomeUnknown
from fencepost.request import RecentRequests, Request, Wire
from fencepost.steps import Step, Transfer
from fencepost_model import lifecycle, request_id
from fencepost_model.errors import (
    EpochNotActive,
    FencepostError,
    HistoryFull,
    InvalidRequest,
    NotTransmitted,
    Overloaded,
    PermissionDenied,
    Rejected,
    Retired,
    Unsupported,
)
from fencepost_proto import errors_pb2 as codes
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.lanes_pb2 import EXECUTE

CANCELLED_BYTES = 64 * 1024 * 1024
_REFUSALS = (InvalidRequest, PermissionDenied, Unsupported)


class V2NotStarted(EpochNotActive):
    """Not every voter has been up yet. The same request can run later."""


class Releases(Protocol):
    """Whoever keeps leases must know of every release and transfer that may run."""

    @property
    def keeper(self) -> int: ...
    def before_release(self, step: Step, request: Request) -> None: ...
    def after_release(self, request: Request) -> None: ...


class Executor:
    def __init__(self, dispatcher: Dispatcher, releases: Releases, *, keeps: bool = False) -> None:
        """With `keeps`, the client goes on to keep each lease that these requests acquire."""
        self.dispatcher = dispatcher
        self.journal: Journal | None = None
        self.cancelled = RecentRequests(CANCELLED_BYTES)
        self.running = 0
        """Calls that may still have something to write in the journal."""
        self._releases, self._keeps = releases, keeps

    @property
    def epoch(self) -> int:
        return self.dispatcher.pool.active_epoch or 1

    async def execute(
        self,
        prepared: Request,
        deadline: float,
        room: Room,
        *,
        may_renumber: bool = False,
        history_deadline: float = math.inf,
    ) -> pb.Outcome:
        """Retry until the deadline: the same ID, unless history proves that it never runs.

        Waiting for room in history ends at `history_deadline`, if that comes first.
        """
        self.dispatcher.home.check_caller()
        self.running += 1
        try:
            while True:
                try:
                    return await self._attempt(prepared, deadline, room)
                except FencepostError as failure:
                    error = await self.close_entry(prepared, failure)
                until = deadline
                if isinstance(error, HistoryFull):
                    until = min(deadline, history_deadline)
                may_retry = waits_for_epoch(error, may_renumber)
                if not (may_retry and await self.next_epoch(prepared, error, until)):
                    raise error
                prepared = self.follow_up(prepared, error)
        except asyncio.CancelledError:
            self.cancelled.add(prepared)
            raise
        finally:
            self.running -= 1

    async def close(self) -> None:
        if self.journal:
            while self.running:
                await asyncio.sleep(0.001)
            if not await self.journal.close():
                for prepared in self.cancelled:  # the next start may find it, and send it
                    request.wire_of(prepared).doubts += 1

    async def record(self, requests: list[Request]) -> None:
        """Writes them in the journal. If that fails it may still hold them, so each is in doubt."""
        if not (self.journal and self.dispatcher.is_open):
            return
        wires = [request.wire_of(prepared) for prepared in requests]
        _add_doubts(wires, 1)  # so that no other call says meanwhile that one never runs
        try:
            await self.journal.add(requests)
        except OSError as error:
            _add_doubts(wires, 1)
            raise NotTransmitted(f"the journal cannot be written: {error.strerror}") from None
        finally:
            _add_doubts(wires, -1)

    async def close_entry(self, prepared: Request, error: FencepostError) -> FencepostError:
        """What to tell the caller, once no restart could run a request that it hears did not."""
        if self.journal and not isinstance(error, OutcomeUnknown):
            self.journal.remove(prepared)
            try:
                await self.journal.flush()
            except OSError:
                return unknown(prepared, NotTransmitted("the journal still holds it"))
        return error

    async def next_epoch(self, prepared: Request, error: FencepostError, deadline: float) -> bool:
        """Wait for an epoch that could take the request. False if none comes in time."""
        refused = 0 if isinstance(error, V2NotStarted) else request_id.epoch_of(prepared.id)
        began, pause = clock.now(), 0.002  # a successor usually opens with the next entry
        while self.dispatcher.is_open and clock.now() < deadline:
            if self.dispatcher.pool.active_epoch > refused:
                return True
            await asyncio.sleep(pause)
            pause = min(2 * pause, clock.TICK_S * 4)
        if isinstance(error, HistoryFull):
            error.time_left = max(0.0, error.time_left - (clock.now() - began))
            error.args = (f"history is full; {lifecycle.advice_when_full(error.time_left)}",)
        return False

    def follow_up(self, prepared: Request, error: FencepostError) -> Request:
        return request.renumber(prepared, self.epoch) if error.never_ran else prepared

    def start(self, prepared: Request, deadline: float, room: Room) -> PendingCall:
        """Submits one attempt. Follow it with `conclude` or `abandon`."""
        wire = request.wire_of(prepared)
        steps, data = prepared.steps, wire.data
        giving_up = [step for step in steps if step.release or type(step.lease) is Transfer]
        if (giving_up or self._keeps) and (keeper := self._releases.keeper):
            data += pb.Request(keeper=keeper, keeps=self._keeps).SerializeToString()  # they merge
        try:
            call = self.dispatcher.submit(EXECUTE, data, deadline, room)
        except Overloaded as error:
            if wire.doubts:
                raise unknown(prepared, error) from None
            raise
        wire.doubts += 1
        for step in giving_up:
            self._releases.before_release(step, prepared)
        return call

    def conclude(self, prepared: Request, call: PendingCall, data: bytes | None) -> pb.Outcome:
        if data is None:
            error = self.dispatcher.explain(call, NotTransmitted)
        else:
            outcome = pb.Outcome.FromString(data)
            if not outcome.HasField("error"):
                self.settled(prepared)
                return outcome
            error = self._learn_from(call, outcome.error)
            if isinstance(error, Rejected):
                self.settled(prepared)
                raise error  # it ran, and this is its outcome

        wire = request.wire_of(prepared)
        if not call.in_doubt:
            wire.doubts -= 1
        if isinstance(error, Retired):
            error.never_ran = not wire.doubts
        if error.never_ran or not wire.doubts:
            self._releases.after_release(prepared)
        # The refusal of one attempt says nothing of an earlier one.
        was_refused_in_doubt = call.in_doubt and isinstance(error, _REFUSALS)
        if was_refused_in_doubt or (data is None and wire.doubts):
            raise unknown(prepared, error)
        raise error

    def abandon(self, prepared: Request, call: PendingCall | None) -> None:
        """Withdraws a cancelled caller's request. If it never went, no later start may send it."""
        wire = request.wire_of(prepared)
        if call is not None and self.dispatcher.withdraw(call):
            wire.doubts -= 1
        if not wire.doubts:
            self.settled(prepared)
            if self.journal:
                self.dispatcher.shutdown.see_through(self.journal.flush_soon())

    def settled(self, prepared: Request) -> None:
        """Forgets a request that has run, or is not going to."""
        self._releases.after_release(prepared)
        if self.journal:
            self.journal.remove(prepared)

    async def _attempt(self, prepared: Request, deadline: float, room: Room) -> pb.Outcome:
        call = None
        try:
            if self.journal:
                await self._record_one(prepared)
            if room is Room.PACED:
                await self.dispatcher.rooms.wait_for_paced()
            call = self.start(prepared, deadline, room)
            data = await call
        except asyncio.CancelledError:
            self.abandon(prepared, call)
            raise
        return self.conclude(prepared, call, data)

    async def _record_one(self, prepared: Request) -> None:
        try:
            await self.record([prepared])
        except NotTransmitted as error:
            raise unknown(prepared, error) from None

    def _learn_from(self, call: PendingCall, reply: codes.Error) -> FencepostError:
        pool = self.dispatcher.pool
        pool.active_epoch = max(pool.active_epoch, reply.active_epoch)
        if reply.code == codes.EPOCH_NOT_ACTIVE and not reply.active_epoch:
            return V2NotStarted(reply.message)
        return error_for(call, reply)


def _add_doubts(wires: list[Wire], count: int) -> None:
    for wire in wires:
        wire.doubts += count


def waits_for_epoch(error: FencepostError, may_renumber: bool) -> bool:
    is_turned_away = error.never_ran and error.code != codes.VOIDED
    return isinstance(error, V2NotStarted) or (may_renumber and is_turned_away)


def unknown(prepared: Request, cause: FencepostError) -> OutcomeUnknown:
    error = OutcomeUnknown(f"the request may have run ({cause}); execute it again, or void it")
    error.request = prepared
    return error
