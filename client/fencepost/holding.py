"""A lease that is being held, and how its holder learns that it is lost."""

import asyncio
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fencepost._process import clock, forks
from fencepost.steps import Guard


class Lost:
    """Set before the cluster could grant the key to anyone else, and then for good."""

    def __init__(self, until: float) -> None:
        self._until = until
        self._is_set = False
        self._waiters: asyncio.Event | None = None
        self._fork_generation = forks.generation

    def is_set(self) -> bool:
        """Reads the clock, so it is right even just after the process was frozen."""
        is_inherited = self._fork_generation != forks.generation  # the parent may release it
        if is_inherited or clock.lease_now() >= self._until:
            self._is_set = True
        return self._is_set

    def time_left(self) -> float:
        """Seconds until it is set, unless a renewal comes first."""
        return 0.0 if self.is_set() else max(0.0, self._until - clock.lease_now())

    async def wait(self) -> None:
        self._waiters = self._waiters or asyncio.Event()
        while not self.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._waiters.wait(), self.time_left())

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
    guard: Guard
    lost: Lost
