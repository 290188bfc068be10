"""Finishing what a client has begun, when it is closed or its program cancels every task."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from fencepost._process import clock

CLOSING_S = 3.0
"""How long closing waits for releases that have begun. It covers a failover."""
_SENTINEL = "fencepost shutdown"


class Shutdown:
    """Its sentinel is a task that only waits to be cancelled, as by `asyncio.run` on its way out.

    Whoever cancels every task goes on to wait for them, so the sentinel can keep the event loop
    running while the client finishes.
    """

    def __init__(self, patience_s: float, end_lanes: Callable[[], Awaitable[None]]) -> None:
        """`patience_s` is how long the program's cancelled tasks may take to clean up."""
        self._patience_s, self._end_lanes = patience_s, end_lanes
        self._work: set[asyncio.Future[Any]] = set()
        self._sentinel: asyncio.Task[None] | None = None
        self._dismissed = asyncio.Event()

    def see_through(self, work: asyncio.Future[Any]) -> None:
        """Neither closing nor the end of the program cuts the work short, within reason."""
        if work not in self._work:
            self._work.add(work)
            work.add_done_callback(self._work.remove)

    async def let_work_finish(self) -> None:
        await self._wait_until(lambda: not self._work, CLOSING_S)

    def post_sentinel(self) -> None:
        if self._sentinel is None or self._sentinel.done():
            self._dismissed = asyncio.Event()
            self._sentinel = asyncio.create_task(self._stand_guard(), name=_SENTINEL)

    def dismiss_sentinel(self) -> None:
        self._dismissed.set()

    async def _stand_guard(self) -> None:
        try:
            await self._dismissed.wait()
        except asyncio.CancelledError:
            others = [task for task in asyncio.all_tasks() if task.get_name() != _SENTINEL]
            cancelled = [task for task in others if task.cancelling()]
            await self._wait_until(lambda: all(task.done() for task in cancelled), self._patience_s)
            await self.let_work_finish()
            await self._end_lanes()
            raise

    async def _wait_until(self, holds: Callable[[], bool], most_s: float) -> None:
        deadline = clock.now() + most_s
        while not (holds() or self._dismissed.is_set()) and clock.now() < deadline:
            await asyncio.sleep(clock.POLL_S)
