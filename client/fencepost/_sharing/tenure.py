"""One shard, from when a member has it until it has handed it over or lost it."""

import asyncio
from collections.abc import Awaitable, Callable

from fencepost.shards import Shard

Work = Callable[[Shard], Awaitable[object]]


def cancel_once(task: asyncio.Task[None]) -> None:
    """At a program's end every task has been cancelled, and may be saving what it has."""
    if not task.cancelling():
        task.cancel()


class Tenure:
    def __init__(
        self, shard: Shard, on_error: Callable[[Shard, Exception], Awaitable[None]]
    ) -> None:
        self._shard, self._on_error = shard, on_error
        self._work: asyncio.Task[None] | None = None

    async def serve(self, work: Work | None, grace: float) -> None:
        """Until the shard is leaving or lost, and its work has stopped or has had its grace."""
        shard = self._shard
        watching = asyncio.create_task(self._stop_once_lost())
        if work and not shard.leaving.is_set():
            self._work = asyncio.create_task(self._run(work))
        try:
            await shard.leaving.wait()
        finally:
            shard.leaving.set()
            try:
                if self._work:
                    cancel_once(self._work)
                    await asyncio.wait([self._work], timeout=grace)
            finally:
                watching.cancel()
                if self._work:
                    self._work.cancel()

    async def end(self) -> None:
        """Work that has outlasted its grace must not meet its own successor in this member."""
        if self._work:
            await asyncio.wait([self._work])

    async def _run(self, work: Work) -> None:
        try:
            await work(self._shard)
        except Exception as error:
            await self._on_error(self._shard, error)

    async def _stop_once_lost(self) -> None:
        await self._shard.lost
        if self._shard.leaving.is_set() and self._work:  # in the middle of its saving
            self._work.cancel()
        self._shard.leaving.set()
