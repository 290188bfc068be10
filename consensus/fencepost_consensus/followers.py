"""What a leader knows about each follower, and how much it may send."""

import math
from collections import deque
from dataclasses import dataclass, field

WINDOW_BYTES = 2 * 1024 * 1024
WINDOW_MESSAGES = 64


@dataclass(slots=True)
class Follower:
    heard_at: float
    answered_round: int = 0
    rewound_round: int = 0
    """Rejections of anything sent up to this round are old news."""
    sent_round: int = 0
    sent_at: float = -math.inf
    needs_snapshot: bool = False
    is_watched: bool = False
    sent_commit: int = 0
    hurried_at: float = -math.inf
    """When it was last sent to for the sake of its watches."""
    _unanswered: deque[tuple[int, int]] = field(default_factory=deque)
    _unanswered_bytes: int = 0

    @property
    def has_room(self) -> bool:
        return self._unanswered_bytes < WINDOW_BYTES and len(self._unanswered) < WINDOW_MESSAGES

    def sent(self, round_: int, size: int) -> None:
        self._unanswered.append((round_, size))
        self._unanswered_bytes += size

    def answered(self, round_: int, now: float) -> None:
        """Links keep order, so whatever was sent earlier has arrived or never will."""
        self.heard_at = now
        self.answered_round = max(self.answered_round, round_)
        while self._unanswered and self._unanswered[0][0] <= round_:
            self._unanswered_bytes -= self._unanswered.popleft()[1]
