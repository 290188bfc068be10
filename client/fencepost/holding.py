"""A lease that is being held, and how its holder learns that it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fencepost._process import clock, forks
from fencepost.arguments import Duration
from fencepost.steps import Guard


class Lost:
    """A flag that is set, for good, before the cluster could grant the key to anyone else."""

    def __init__(self, until: float) -> None:
        self._until = until
        self._is_set = self._lingers = self._has_ended = False
        self._waiters: asyncio.Event | None = None
        self._fork_generation = forks.generation

    def is_set(self) -> bool:
        """Whether the lease may be lost. It reads the clock, so it is right after a freeze too."""
        is_inherited = self._fork_generation != forks.generation  # the parent may release it
        if is_inherited or clock.lease_now() >= self._until:
            self._is_set = True
        return self._is_set

    def time_left(self) -> float:
        """Seconds until it is set, unless a renewal comes first."""
        return 0.0 if self.is_set() else max(0.0, self._until - clock.lease_now())

    async def wait(self) -> None:
        """Wait until it is set."""
        self._waiters = self._waiters or asyncio.Event()
        while not self.is_set():
            with suppress(TimeoutError):
                # Not `wait_for`: before Python 3.12, it can swallow a cancellation.
                async with asyncio.timeout(self.time_left()):
                    await self._waiters.wait()

    def __await__(self) -> Generator[Any, None, None]:
        return self.wait().__await__()

    def _postpone(self, until: float) -> None:
        if not self.is_set():
            self._until = max(self._until, until)

    def _set(self) -> None:
        self._is_set = True
        if self._waiters:
            self._waiters.set()


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    """A lease that the client keeps alive. Write with `guard`, and stop once `lost` is set."""

    guard: Guard
    lost: Lost

    def linger(self) -> None:
        """If the lease is broken, free its key on leaving the block, not as soon as `lost` is set.

        That gives work the rest of the time that was last promised in which to stop.
        """
        self.lost._lingers = True


@dataclass(frozen=True, slots=True, eq=False)
class Lock(Held):
    """A lease from `Client.acquire`. It is kept alive until it is released, from anywhere."""

    _release: Callable[[Guard, Duration | None], Awaitable[bool]] = field(repr=False)

    async def release(self, timeout: Duration | None = None) -> bool:
        """As `Client.release`."""
        return await self._release(self.guard, timeout)
