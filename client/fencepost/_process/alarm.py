"""One timer for whatever falls due first, and none while nothing will."""

import asyncio
import math
from collections.abc import Callable

from fencepost._process import clock


class Alarm:
    """A timer and not a task, so that it outlives a program's cancelling of all its tasks."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self.timer: asyncio.TimerHandle | None = None
        self._ring, self._rings_at = ring, math.inf

    def ring_within(self, seconds: float) -> None:
        """Sets it to ring once, unless it is set to ring sooner."""
        if (rings_at := clock.now() + seconds) < self._rings_at:
            self.cancel()
            self.timer = asyncio.get_running_loop().call_later(seconds, self._go_off)
            self._rings_at = rings_at

    def cancel(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer, self._rings_at = None, math.inf

    def _go_off(self) -> None:
        self.timer, self._rings_at = None, math.inf
        self._ring()
