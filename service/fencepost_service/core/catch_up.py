"""What a leader does for followers that are far behind: it keeps log for them, and slows writers.

A follower's *lag* is the bytes of log that it has yet to apply. Once that is large, the follower
runs up a *debt*: all that is written, less half of what it makes up. The nearer the debt is to the
limit of pinned log, the slower writers go. So a slow snapshot still finds its log, and afterwards
writers settle at half the follower's speed until it has caught up.
"""

import math
from dataclasses import dataclass

from fencepost_consensus.leader import Leader
from fencepost_service.core.settings import Settings
from fencepost_storage.log import Log

BEHIND_SHARE, CAUGHT_UP_SHARE = 1 / 8, 1 / 32
"""Of the limit: the lag at which slowing starts, and that at which it ends."""
SLOWEST_SHARE = 1 / 400
"""Of the slowed rate. Writers never stop, so a follower that gets nowhere does reach the limit."""
STATE_SHARE = 1 / 8
"""The limit is at least this much of the state, since a larger one takes longer to send."""
AWAY_S = 10.0
"""A follower that is behind keeps its log through a silence this long, but slows nobody in it."""
RETRY_S = 3600.0
"""After a follower has reached the limit, writers are not slowed for it again for this long."""
REVIEW_S = 0.05
BURST_S = 0.2
"""Writers can save up their allowance for this long."""


@dataclass
class _Laggard:
    """A follower that is far behind, and where the log stood when that was first seen."""

    first_appended_bytes: int
    heard_at: float
    retry_at: float = math.inf

    @property
    def is_given_up(self) -> bool:
        return self.retry_at < math.inf


class CatchUp:
    def __init__(self, leader: Leader, log: Log, settings: Settings, now: float) -> None:
        self._leader, self._log, self._settings = leader, log, settings
        self._limit_bytes = settings.pinned_log_bytes
        self.allowance_bytes = math.inf
        """What writers may add to the log now. One large call can take it below zero."""
        self.slowed_for: list[str] = []
        self._laggards: dict[str, _Laggard] = {}
        self._unapplied_bytes: dict[str, int] = {}
        self._reviewed_at = now

    @property
    def given_up_on(self) -> list[str]:
        return [peer for peer, each in self._laggards.items() if each.is_given_up]

    @property
    def _most_debt_bytes(self) -> float:
        """The rest of the limit was taken by the lag that came before the debt."""
        return self._limit_bytes * (1 - BEHIND_SHARE)

    def pinned_index(self) -> int:
        """The log from here on is kept for followers that are alive, as far as the limit goes."""
        leader, log = self._leader, self._log
        alive = leader.reachable().union(self._laggards).intersection(leader.followers)
        needed = min(map(leader.match_index, alive), default=log.last_index)
        return max(needed, log.index_with(self._limit_bytes))

    def note_unapplied(self, peer: str, size: int) -> None:
        """A follower can take entries faster than it applies them."""
        self._unapplied_bytes[peer] = size

    def note_state_size(self, size: int) -> None:
        self._limit_bytes = max(self._settings.pinned_log_bytes, int(size * STATE_SHARE))

    def spend(self, size: int) -> None:
        self.allowance_bytes -= size

    def advance(self, now: float) -> None:
        elapsed = now - self._reviewed_at
        if elapsed < REVIEW_S:
            return
        self._reviewed_at = now
        reachable = self._leader.reachable()
        debts = {
            peer: debt
            for peer in self._leader.followers
            if peer in reachable and (debt := self._review(peer, now)) is not None
        }
        self._laggards = {
            peer: each for peer, each in self._laggards.items() if now < each.heard_at + AWAY_S
        }
        self.slowed_for = list(debts)
        if debts:
            rate = self._rate_at(max(debts.values()))
            self.allowance_bytes = min(self.allowance_bytes + rate * elapsed, rate * BURST_S)
        else:
            self.allowance_bytes = math.inf

    def _review(self, peer: str, now: float) -> float | None:
        """Returns the follower's debt in bytes, or None if writers are not to be slowed for it."""
        log = self._log
        unsent = log.bytes_after(self._leader.match_index(peer))
        lag = unsent + self._unapplied_bytes.get(peer, 0)
        laggard = self._laggards.get(peer)
        if lag <= self._limit_bytes * (CAUGHT_UP_SHARE if laggard else BEHIND_SHARE):
            self._laggards.pop(peer, None)
            return None
        if not laggard or now >= laggard.retry_at:
            laggard = self._laggards[peer] = _Laggard(log.appended_bytes, now)
        laggard.heard_at = now
        if laggard.is_given_up:
            return None
        written = log.appended_bytes - laggard.first_appended_bytes
        # Not from its real first lag, or trimming the log that it lacks would look like progress.
        made_up = self._limit_bytes * BEHIND_SHARE + written - lag
        debt = max(0, written - max(0, made_up) / 2)
        if debt < self._most_debt_bytes:
            return debt
        if peer in self.slowed_for:
            laggard.retry_at = now + RETRY_S
            return None
        # The room ran out while it was away, and nobody was slowed for it. It has had no chance.
        self._laggards[peer] = _Laggard(log.appended_bytes, now)
        return 0

    def _rate_at(self, debt: float) -> float:
        """In bytes a second. With the square, each halving of the room takes twice as long."""
        room = 1 - debt / self._most_debt_bytes
        return self._settings.slowed_bytes_per_s * max(room**2, SLOWEST_SHARE)
