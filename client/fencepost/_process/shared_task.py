"""Work that outlives the callers that wait for it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class SharedTask:
    """One task at a time. A caller that gives up leaves it running for the next one."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    async def join(self, start: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Starts the task unless it runs, waits for its end, and raises its error."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(start())
            self._task.add_done_callback(_dismiss_error)
        await asyncio.wait([task := self._task])
        if not task.cancelled():
            task.result()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()


def _dismiss_error(task: asyncio.Task[None]) -> None:
    """If nobody was waiting, asyncio need not log it: the next caller starts again."""
    if not task.cancelled():
        task.exception()
