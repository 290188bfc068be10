"""Running requests exactly once: what may be retried, under which ID, and what is then known."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from fencepost import errors, request
from fencepost.arguments import Duration
from fencepost.dispatch import TICK_S, Call, Dispatcher, Room
from fencepost.errors import OutcomeUnknown
from fencepost.journal import Journal
from fencepost.request import Request
from fencepost.results import Outcome, outcome_from_wire
from fencepost_model import request_id
from fencepost_model.errors import (
    EpochNotActive,
    FencepostError,
    NotTransmitted,
    Overloaded,
    Retired,
)
from fencepost_proto import errors_pb2 as codes
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.lanes_pb2 import EXECUTE

KEPT_CANCELLED = 1024
_BULK_SLICE = 128

Item = TypeVar("Item")


class _V2NotStarted(EpochNotActive):
    """Not every voter has been up yet. The same request can run later."""


class Executor:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.journal: Journal | None = None
        self.cancelled: deque[Request] = deque(maxlen=KEPT_CANCELLED)
        self._dispatcher = dispatcher

    @property
    def epoch(self) -> int:
        return self._dispatcher.pool.active_epoch or 1

    async def execute(self, prepared: Request, deadline: float, room: Room) -> pb.Outcome:
        """Retry the same ID until the deadline."""
        try:
            if self.journal:
                await self.journal.add([prepared])
            while True:
                if room is Room.PACED:
                    await self._dispatcher.wait_for_room(room)
                call = self._start(prepared, deadline, room)
                try:
                    return self._conclude(prepared, call, await call)
                except _V2NotStarted:
                    if time.monotonic() >= deadline:
                        raise
                    await asyncio.sleep(4 * TICK_S)
        except asyncio.CancelledError:
            self.cancelled.append(prepared)
            raise
        except (FencepostError, OSError) as error:
            await self._close_entry(prepared, error)
            raise

    async def transition(self, prepared: Request, deadline: float, room: Room) -> pb.Outcome:
        """Execute, under a new ID whenever history proves that the last one never runs."""
        while True:
            try:
                return await self.execute(prepared, deadline, room)
            except FencepostError as error:
                if not (_needs_new_id(error) and await self._next_epoch(prepared, deadline)):
                    raise
            prepared = request.renumber(prepared, self.epoch)

    async def run_many(
        self,
        items: Iterable[Item],
        prepare: Callable[[Item], Request],
        timeout: Duration | None,
        may_renumber: bool,
    ) -> list[Outcome | FencepostError]:
        """No task per request, except for the few that meet a rotation."""
        dispatcher, source = self._dispatcher, iter(items)
        results: dict[int, Outcome | FencepostError] = {}
        started: deque[tuple[int, Request, Call]] = deque()
        stragglers: list[tuple[int, Request, float]] = []
        total = 0

        async def collect() -> None:
            position, prepared, call = started[0]
            data = await call
            started.popleft()
            try:
                wire = self._conclude(prepared, call, data)
                results[position] = outcome_from_wire(prepared, wire)
            except FencepostError as error:
                results[position] = error
                if isinstance(error, _V2NotStarted) or (may_renumber and _needs_new_id(error)):
                    stragglers.append((position, prepared, dispatcher.deadline(timeout)))
                else:
                    await self._close_entry(prepared, error)

        async def finish(position: int, prepared: Request, deadline: float) -> None:
            run = self.transition if may_renumber else self.execute
            try:
                wire = await run(prepared, deadline, Room.PACED)
                results[position] = outcome_from_wire(prepared, wire)
            except FencepostError as error:
                results[position] = error

        dispatcher.deadline(timeout)  # a bad one is refused before anything is sent
        try:
            while chunk := list(islice(source, _BULK_SLICE)):
                ready = []
                for position, item in enumerate(chunk, start=total):
                    try:
                        ready.append((position, prepare(item)))
                    except FencepostError as error:
                        results[position] = error
                total += len(chunk)
                if self.journal:
                    await self.journal.add([prepared for _, prepared in ready])
                for position, prepared in ready:
                    await dispatcher.wait_for_room(Room.PACED)
                    call = self._start(prepared, dispatcher.deadline(timeout), Room.PACED)
                    started.append((position, prepared, call))
                while started and started[0][2].done():
                    await collect()
                if len(chunk) == _BULK_SLICE:
                    await asyncio.sleep(0)  # let the lane send, and renewals through
            while started:
                await collect()
        except asyncio.CancelledError:
            for _, prepared, call in started:
                call.cancel()
                self.cancelled.append(prepared)
            raise
        await asyncio.gather(*(finish(*straggler) for straggler in stragglers))
        return [results[position] for position in range(total)]

    def _start(self, prepared: Request, deadline: float, room: Room) -> Call:
        wire = request.wire_of(prepared)
        try:
            call = self._dispatcher.submit(EXECUTE, wire.data, deadline, room)
        except Overloaded as error:
            if wire.doubts:
                raise _unknown(prepared, error) from None
            raise
        wire.doubts += 1
        return call

    def _conclude(self, prepared: Request, call: Call, data: bytes | None) -> pb.Outcome:
        if data is not None:
            outcome = pb.Outcome.FromString(data)
            if not outcome.HasField("error"):
                if self.journal:
                    self.journal.remove(prepared)
                return outcome
            error, code = errors.from_wire(outcome.error), outcome.error.code
            pool = self._dispatcher.pool
            pool.active_epoch = max(pool.active_epoch, outcome.error.active_epoch)
            if code == codes.EPOCH_NOT_ACTIVE and not outcome.error.active_epoch:
                error = _V2NotStarted(*error.args)
            if code < codes.REQUEST_CONFLICT:
                raise error  # it ran, and this is its outcome
        else:
            error, code = self._dispatcher.explain(call, NotTransmitted), codes.OVERLOADED

        wire = request.wire_of(prepared)
        wire.doubts -= not call.in_doubt
        if isinstance(error, Retired):
            error.never_ran = not wire.doubts
        # A refusal of this attempt says nothing of an earlier one.
        if wire.doubts and (data is None or (call.in_doubt and code >= codes.INVALID_REQUEST)):
            raise _unknown(prepared, error)
        raise error

    async def _close_entry(self, prepared: Request, error: Exception) -> None:
        """Before the caller hears that a request did not run, no restart may still run it."""
        if self.journal and not isinstance(error, OutcomeUnknown):
            self.journal.remove(prepared)
            await self.journal.flush()

    async def _next_epoch(self, stale: Request, deadline: float) -> bool:
        pause = 0.002  # a successor usually opens with the next entry
        while time.monotonic() < deadline and self._dispatcher.is_open:
            if self.epoch > request_id.epoch_of(stale.id):
                return True
            await asyncio.sleep(pause)
            pause = min(2 * pause, TICK_S * 4)
        return False


def _needs_new_id(error: FencepostError) -> bool:
    return error.never_ran and error.code != codes.VOIDED


def _unknown(prepared: Request, cause: FencepostError) -> OutcomeUnknown:
    error = OutcomeUnknown(f"the request may have run ({cause}); execute it again, or void it")
    error.request = prepared
    return error
