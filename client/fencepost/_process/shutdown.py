"""Noticing that a program has cancelled all its tasks, as `asyncio.run` does on its way out."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

_NAME = "fencepost shutdown"


class Sentinel:
    """A task that only waits to be cancelled.

    Whoever cancels every task goes on to wait for them, so this one can keep the event loop
    running while the client finishes what it has begun.
    """

    def __init__(self, wind_down: Callable[[list[asyncio.Task[Any]]], Awaitable[None]]) -> None:
        """`wind_down` is given the other tasks that were cancelled."""
        self._wind_down = wind_down
        self._task: asyncio.Task[None] | None = None
        self._stopped = asyncio.Event()

    def start(self) -> None:
        if self._task is None or self._task.done():
            self._stopped = asyncio.Event()
            self._task = asyncio.create_task(self._wait(), name=_NAME)

    def stop(self) -> None:
        self._stopped.set()

    async def _wait(self) -> None:
        try:
            await self._stopped.wait()
        except asyncio.CancelledError:
            others = [task for task in asyncio.all_tasks() if task.get_name() != _NAME]
            await self._wind_down([task for task in others if task.cancelling()])
            raise
