"""Many requests at once, paced, and with no task for each."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.execution import Executor, unknown, waits_for_epoch
from fencepost.arguments import Duration, each_of
from fencepost.request import RecentRequests, Request, wire_of
from fencepost.results import Outcome, outcome_from_wire
from fencepost_model.errors import FencepostError, NotTransmitted

_SLICE = 128
_SLICE_BYTES = 1024 * 1024
IN_FLIGHT_BYTES = 8 * 1024 * 1024
ANSWERED_BYTES = 8 * 1024 * 1024
"""Of answered requests, which are remembered in case the caller is cancelled."""

Item = TypeVar("Item")


class Bulk(Generic[Item]):
    def __init__(
        self,
        executor: Executor,
        prepare: Callable[[Item], Request],
        timeout: Duration | None,
        *,
        may_renumber: bool,
    ) -> None:
        executor.dispatcher.home.check_caller()
        executor.dispatcher.deadline(timeout)  # a bad one is refused before anything is sent
        self._executor, self._prepare = executor, prepare
        self._timeout, self._may_renumber = timeout, may_renumber
        self._results: dict[int, Outcome | FencepostError] = {}
        self._ready: deque[tuple[int, Request]] = deque()
        self._started: deque[tuple[int, Request, PendingCall]] = deque()
        self._started_bytes = 0
        self._answered = RecentRequests(ANSWERED_BYTES)
        self._turned_away: list[tuple[int, Request, FencepostError]] = []
        self._has_given_up = False

    async def run(self, items: Iterable[Item]) -> list[Outcome | FencepostError]:
        executor, source = self._executor, enumerate(each_of(items))
        executor.running += 1
        try:
            while (may_be_more := self._take(source)) or self._has_work():
                await self._send()
                while self._started and not (may_be_more and self._may_leave_oldest()):
                    await self._collect()
                if self._turned_away:
                    await self._follow_up()
                elif may_be_more:
                    await asyncio.sleep(0)  # let the lane send, and renewals through
        except BaseException:
            self._abandon()
            raise
        finally:
            executor.running -= 1
        return [self._results[position] for position in range(len(self._results))]

    def _has_work(self) -> bool:
        return bool(self._ready or self._started or self._turned_away)

    def _may_leave_oldest(self) -> bool:
        """It has no reply yet, there is room for more, and nothing waits for all the replies."""
        has_room = self._started_bytes < IN_FLIGHT_BYTES
        return has_room and not self._started[0][2].done() and not self._turned_away

    def _take(self, source: Iterator[tuple[int, Item]]) -> bool:
        """Prepares the next slice. False once the source has run out."""
        size = 0
        while len(self._ready) < _SLICE and size < _SLICE_BYTES:
            if (numbered := next(source, None)) is None:
                return False
            position, item = numbered
            try:
                self._ready.append((position, prepared := self._prepare(item)))
                size += len(wire_of(prepared).data)
            except FencepostError as error:
                self._results[position] = _bare(error)
        return True

    async def _send(self) -> None:
        executor, dispatcher = self._executor, self._executor.dispatcher
        try:
            await executor.record([prepared for _, prepared in self._ready])
        except NotTransmitted as error:
            self._results.update({at: unknown(prepared, error) for at, prepared in self._ready})
            self._ready.clear()
        while self._ready:
            await dispatcher.rooms.wait_for_paced()
            position, prepared = self._ready.popleft()
            call = executor.start(prepared, dispatcher.deadline(self._timeout), Room.PACED)
            self._started.append((position, prepared, call))
            self._started_bytes += len(call.data)

    async def _collect(self) -> None:
        position, prepared, call = self._started[0]
        data = await call
        self._started.popleft()
        self._started_bytes -= len(call.data)
        self._answered.add(prepared)
        try:
            wire = self._executor.conclude(prepared, call, data)
            self._results[position] = outcome_from_wire(prepared, wire)
        except FencepostError as failure:
            error = await self._executor.close_entry(prepared, failure)
            self._results[position] = _bare(error)
            if waits_for_epoch(error, self._may_renumber) and not self._has_given_up:
                self._turned_away.append((position, prepared, error))

    async def _follow_up(self) -> None:
        """Nothing more is sent until there is an epoch that could take it."""
        executor, turned_away, self._turned_away = self._executor, self._turned_away, []
        deadline = executor.dispatcher.deadline(self._timeout)
        for position, prepared, error in turned_away:
            if not await executor.next_epoch(prepared, error, deadline):
                self._has_given_up = True
                return
            self._ready.append((position, executor.follow_up(prepared, error)))

    def _abandon(self) -> None:
        executor = self._executor
        for prepared in self._answered:
            executor.cancelled.add(prepared)
        unsent = [(position, prepared, None) for position, prepared in self._ready]
        for _, prepared, call in (*self._started, *unsent):
            executor.abandon(prepared, call)
            executor.cancelled.add(prepared)


def _bare(error: FencepostError) -> FencepostError:
    """Drops its traceback, whose frames would keep the request's payloads in memory."""
    error.__context__ = None
    return error.with_traceback(None)
