"""Many requests at once, paced, and with no task for each."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from fencepost.arguments import Duration, each_of
from fencepost.dispatch import Call, Room
from fencepost.execution import KEPT_CANCELLED, Executor, unknown, waits_for_epoch
from fencepost.request import Request
from fencepost.results import Outcome, outcome_from_wire
from fencepost_model.errors import FencepostError, NotTransmitted

_SLICE = 128

Item = TypeVar("Item")


class Bulk(Generic[Item]):
    def __init__(
        self,
        executor: Executor,
        prepare: Callable[[Item], Request],
        timeout: Duration | None,
        may_renumber: bool,
    ) -> None:
        executor.dispatcher.deadline(timeout)  # a bad one is refused before anything is sent
        self._executor, self._prepare = executor, prepare
        self._timeout, self._may_renumber = timeout, may_renumber
        self._results: dict[int, Outcome | FencepostError] = {}
        self._ready: deque[tuple[int, Request]] = deque()
        self._started: deque[tuple[int, Request, Call]] = deque()
        self._sent: deque[Request] = deque(maxlen=KEPT_CANCELLED)
        self._turned_away: list[tuple[int, Request, FencepostError]] = []
        self._has_given_up = False

    async def run(self, items: Iterable[Item]) -> list[Outcome | FencepostError]:
        executor, source = self._executor, enumerate(each_of(items))
        executor.running += 1
        try:
            while self._take(source) or self._started or self._turned_away:
                is_more_to_come = len(self._ready) >= _SLICE
                await self._send()
                while self._started and not (is_more_to_come and self._may_leave_oldest()):
                    await self._collect()
                if self._turned_away:
                    await self._follow_up()
                elif is_more_to_come:
                    await asyncio.sleep(0)  # let the lane send, and renewals through
        except BaseException:
            for _, _, call in self._started:
                call.cancel()
            executor.cancelled.extend([*self._sent, *(unsent for _, unsent in self._ready)])
            raise
        finally:
            executor.running -= 1
        return [self._results[position] for position in range(len(self._results))]

    def _may_leave_oldest(self) -> bool:
        """It has no reply yet, and nothing waits for all the replies to be in."""
        return not self._started[0][2].done() and not self._turned_away

    def _take(self, source: Iterator[tuple[int, Item]]) -> bool:
        while len(self._ready) < _SLICE and (
            items := list(islice(source, _SLICE - len(self._ready)))
        ):
            for position, item in items:
                try:
                    self._ready.append((position, self._prepare(item)))
                except FencepostError as error:
                    self._results[position] = error
        return bool(self._ready)

    async def _send(self) -> None:
        executor, dispatcher = self._executor, self._executor.dispatcher
        try:
            await executor.record([prepared for _, prepared in self._ready])
        except NotTransmitted as error:
            self._results.update({at: unknown(prepared, error) for at, prepared in self._ready})
            self._ready.clear()
        while self._ready:
            await dispatcher.wait_for_room(Room.PACED)
            position, prepared = self._ready.popleft()
            call = executor.start(prepared, dispatcher.deadline(self._timeout), Room.PACED)
            self._started.append((position, prepared, call))
            self._sent.append(prepared)

    async def _collect(self) -> None:
        position, prepared, call = self._started[0]
        data = await call
        self._started.popleft()
        try:
            wire = self._executor.conclude(prepared, call, data)
            self._results[position] = outcome_from_wire(prepared, wire)
        except FencepostError as error:
            self._results[position] = error = await self._executor.close_entry(prepared, error)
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
