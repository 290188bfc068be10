"""A limit on the bytes of writes that a client has under way, so that the rest wait unsent."""

from collections import deque
from collections.abc import Iterator

from fencepost._process import clock
from fencepost._transport.calls import PendingCall

WINDOW_BYTES = 4 * 1024 * 1024
"""Enough to fill the entries that a leader has in flight, and half of what it queues for a lane."""
REOPENED_BYTES_PER_TICK = 50 * 1024
"""2 MB a second: the most that a client goes on sending to a leader that has no room."""


class Window:
    """Holds the writes that are under way, and for a while the bytes of those that were refused.

    So the pause after a refusal grows with the size of what was refused.
    """

    def __init__(self) -> None:
        self.waiting: deque[PendingCall] = deque()
        self._answer_ticks = 0
        """How long the last write to leave was in it."""
        self._entered_at: dict[PendingCall, int] = {}
        self._entered_bytes = self._refused_bytes = 0
        self._ticks = 0

    @property
    def is_reopening(self) -> bool:
        return self._refused_bytes > 0

    def enter(self, call: PendingCall) -> bool:
        """Lets a write in. False if it must wait for `admit`."""
        if self.waiting or self._entered_bytes + self._refused_bytes >= WINDOW_BYTES:
            self.waiting.append(call)
            return False
        self._add(call)
        return True

    def admit(self) -> Iterator[PendingCall]:
        """Lets in the waiting writes that now have room, in their order."""
        while self.waiting and self._entered_bytes + self._refused_bytes < WINDOW_BYTES:
            self._add(call := self.waiting.popleft())
            yield call

    def leave(self, call: PendingCall) -> bool:
        """Gives back a write's bytes. False if it was not in the window."""
        entered_at = self._entered_at.pop(call, None)
        if entered_at is None:
            return False
        self._entered_bytes -= len(call.data)
        self._answer_ticks = self._ticks - entered_at
        return True

    def take_back(self, refused: PendingCall) -> bool:
        """Makes it the next to be admitted. False if it was not in the window."""
        if not self.leave(refused):
            return False
        self._refused_bytes += len(refused.data)
        self.waiting.appendleft(refused)
        return True

    def shed(self) -> Iterator[PendingCall]:
        """Turns away the writes that have waited until an answer might come too late.

        If they were sent, a queue that is longer than the timeout would leave every one in doubt.
        """
        margin_s = 2 * self._answer_ticks * clock.TICK_S
        while self.waiting and self.waiting[0].deadline < clock.now() + margin_s:
            self.waiting[0].overload = "the writes before it were answered too slowly"
            yield self.waiting.popleft()

    def tick(self) -> None:
        self._ticks += 1
        self._refused_bytes = max(0, self._refused_bytes - REOPENED_BYTES_PER_TICK)

    def _add(self, call: PendingCall) -> None:
        self._entered_at[call] = self._ticks
        self._entered_bytes += len(call.data)
