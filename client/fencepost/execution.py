"""Running requests exactly once: what may be retried, under which ID, and what is then known."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from fencepost import errors, request
from fencepost.dispatch import TICK_S, Call, Dispatcher, Room
from fencepost.errors import OutcomeUnknown
from fencepost.journal import Journal
from fencepost.request import Request
from fencepost.steps import Step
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

KEPT_CANCELLED = 16_384
_REFUSALS = (InvalidRequest, PermissionDenied, Unsupported)


class V2NotStarted(EpochNotActive):
    """Not every voter has been up yet. The same request can run later."""


class Executor:
    def __init__(self, dispatcher: Dispatcher, on_release: Callable[[Step], None]) -> None:
        self.dispatcher = dispatcher
        self.journal: Journal | None = None
        self.cancelled: deque[Request] = deque(maxlen=KEPT_CANCELLED)
        self.running = 0
        """Calls that may still have something to write in the journal."""
        self._on_release = on_release

    @property
    def epoch(self) -> int:
        return self.dispatcher.pool.active_epoch or 1

    async def execute(
        self, prepared: Request, deadline: float, room: Room, may_renumber: bool = False
    ) -> pb.Outcome:
        """Retry until the deadline: the same ID, unless history proves that it never runs."""
        self.running += 1
        try:
            while True:
                if self.journal:
                    await self._record_one(prepared)
                try:
                    if room is Room.PACED:
                        await self.dispatcher.wait_for_room(room)
                    call = self.start(prepared, deadline, room)
                    return self.conclude(prepared, call, await call)
                except FencepostError as failure:
                    error = await self.close_entry(prepared, failure)
                may_retry = waits_for_epoch(error, may_renumber)
                if not (may_retry and await self.next_epoch(prepared, error, deadline)):
                    raise error
                prepared = self.follow_up(prepared, error)
        except asyncio.CancelledError:
            self.cancelled.append(prepared)
            raise
        finally:
            self.running -= 1

    async def record(self, requests: list[Request]) -> None:
        """After a failure the journal may hold them all the same, so their outcome is unknown."""
        if self.journal and self.dispatcher.is_open:
            try:
                await self.journal.add(requests)
            except OSError as error:
                raise NotTransmitted(f"the journal cannot be written: {error.strerror}") from None

    async def _record_one(self, prepared: Request) -> None:
        try:
            await self.record([prepared])
        except NotTransmitted as error:
            raise unknown(prepared, error) from None

    async def close_entry(self, prepared: Request, error: FencepostError) -> FencepostError:
        """What to tell the caller, once no restart could run a request that it hears did not."""
        if self.journal and not isinstance(error, OutcomeUnknown) and self.journal.remove(prepared):
            try:
                await self.journal.flush()
            except OSError:
                return unknown(prepared, NotTransmitted("the journal still holds it"))
        return error

    async def next_epoch(self, prepared: Request, error: FencepostError, deadline: float) -> bool:
        """Wait for an epoch that could take the request. False if none comes in time."""
        refused = 0 if isinstance(error, V2NotStarted) else request_id.epoch_of(prepared.id)
        began, pause = time.monotonic(), 0.002  # a successor usually opens with the next entry
        while self.dispatcher.is_open and time.monotonic() < deadline:
            if self.dispatcher.pool.active_epoch > refused:
                return True
            await asyncio.sleep(pause)
            pause = min(2 * pause, TICK_S * 4)
        if isinstance(error, HistoryFull):
            error.time_left = max(0.0, error.time_left - (time.monotonic() - began))
            error.args = (f"history is full; {lifecycle.mend_when_full(error.time_left)}",)
        return False

    def follow_up(self, prepared: Request, error: FencepostError) -> Request:
        return request.renumber(prepared, self.epoch) if error.never_ran else prepared

    def start(self, prepared: Request, deadline: float, room: Room) -> Call:
        wire = request.wire_of(prepared)
        try:
            call = self.dispatcher.submit(EXECUTE, wire.data, deadline, room)
        except Overloaded as error:
            if wire.doubts:
                raise unknown(prepared, error) from None
            raise
        wire.doubts += 1
        for step in prepared.steps:
            if step.release:
                self._on_release(step)
        return call

    def conclude(self, prepared: Request, call: Call, data: bytes | None) -> pb.Outcome:
        if data is None:
            error = self.dispatcher.explain(call, NotTransmitted)
        else:
            outcome = pb.Outcome.FromString(data)
            if not outcome.HasField("error"):
                if self.journal:
                    self.journal.remove(prepared)
                return outcome
            error = self._heed(outcome.error)
            if isinstance(error, Rejected):
                raise error  # it ran, and this is its outcome

        wire = request.wire_of(prepared)
        if not call.in_doubt:
            wire.doubts -= 1
        if isinstance(error, Retired):
            error.never_ran = not wire.doubts
        # The refusal of one attempt says nothing of an earlier one.
        was_refused_in_doubt = call.in_doubt and isinstance(error, _REFUSALS)
        if was_refused_in_doubt or (data is None and wire.doubts):
            raise unknown(prepared, error)
        raise error

    def _heed(self, reply: codes.Error) -> FencepostError:
        pool = self.dispatcher.pool
        pool.active_epoch = max(pool.active_epoch, reply.active_epoch)
        if reply.code == codes.EPOCH_NOT_ACTIVE and not reply.active_epoch:
            return V2NotStarted(reply.message)
        return errors.from_wire(reply)


def waits_for_epoch(error: FencepostError, may_renumber: bool) -> bool:
    is_turned_away = error.never_ran and error.code != codes.VOIDED
    return isinstance(error, V2NotStarted) or (may_renumber and is_turned_away)


def unknown(prepared: Request, cause: FencepostError) -> OutcomeUnknown:
    error = OutcomeUnknown(f"the request may have run ({cause}); execute it again, or void it")
    error.request = prepared
    return error
