"""How far a follower is behind its leader, in time."""

import math


class Lag:
    """Times one index at a time: the newest committed one, when the last was reached."""

    def __init__(self) -> None:
        self._awaited, self._awaited_since = 0, -math.inf
        self._current_at = -math.inf

    def measure(self, now: float, committed: int, applied: int) -> float:
        """Seconds since the latest moment whose committed entries are known to be applied."""
        if applied >= self._awaited:
            self._current_at = now if applied >= committed else self._awaited_since
            self._awaited, self._awaited_since = committed, now
        return now - self._current_at
