"""When calls run out of time, and when a wait gives up on an outage."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fencepost._process import clock
from fencepost._transport.calls import PendingCall
from fencepost._transport.frames import Frames


class Deadlines:
    def __init__(self, frames: Frames, unsent: Sequence[deque[PendingCall]]) -> None:
        """A call that has no answer yet is in `frames`, or in one of the queues of `unsent`."""
        self.soonest = math.inf
        """No call is due before this, so most ticks look at none."""
        self._frames, self._unsent = frames, unsent
        self._outage_limits: dict[asyncio.Timeout, float] = {}

    def take_overdue(self, now: float) -> list[PendingCall]:
        overdue = self._frames.recall(due_by=now)
        for queue in self._unsent:
            calls = list(queue)
            queue.clear()
            for call in calls:
                (overdue if call.deadline <= now else queue).append(call)
        left = (self._frames.unanswered.values(), *self._unsent)
        self.soonest = min((call.deadline for calls in left for call in calls), default=math.inf)
        return overdue

    @asynccontextmanager
    async def no_outage_after(self, deadline: float) -> AsyncIterator[None]:
        """Raises TimeoutError if no leader is in reach at any time past the deadline."""
        async with asyncio.timeout(None) as interruption:
            if deadline < math.inf:
                self._outage_limits[interruption] = deadline
            try:
                yield
            finally:
                self._outage_limits.pop(interruption, None)

    def note_outage(self) -> None:
        now = clock.now()
        for interruption, deadline in self._outage_limits.items():
            if deadline <= now and not interruption.expired():
                interruption.reschedule(0)
