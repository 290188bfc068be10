"""Logging slow calls, at a bounded rate, with where the time went."""

import logging
import math

from fencepost_model.identity import Identity
from fencepost_proto.lanes_pb2 import TAKE_JOB, TAKE_TURN, WATCH, Method
from fencepost_service.core.replica import Replica

logger = logging.getLogger(__name__)

SLOW_S = 0.5
PAUSE_S = 5.0
"""Between two lines. The slow calls meanwhile are counted in the next."""
_WAIT_BY_DESIGN = TAKE_TURN, TAKE_JOB, WATCH


class SlowCalls:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._logged_at, self._unlogged = -math.inf, 0

    def note(self, caller: Identity, method: int, came_at: float, now: float) -> None:
        """Call it as the reply is given."""
        if method in _WAIT_BY_DESIGN or method not in Method.values():
            return
        if now - self._logged_at < PAUSE_S:
            self._unlogged += 1
            return
        logger.warning(
            "slow call: %s by %s%s took %.2f s: %s%s",
            Method.Name(method).lower(),
            caller.name,
            caller.tenant and f" of {caller.tenant}",
            now - came_at,
            self._account(came_at, now),
            f"; {self._unlogged:,} more were slow since the last line" if self._unlogged else "",
        )
        self._logged_at, self._unlogged = now, 0

    def _account(self, came_at: float, now: float) -> str:
        if not (flight := self._replica.answering):
            return "all of it waiting for its turn, or for a majority to confirm the leader"
        return (
            f"{max(0, flight.sent_at - came_at):.2f} s waiting for its turn,"
            f" {flight.committed_at - flight.sent_at:.2f} s until a majority had synced it,"
            f" {now - flight.committed_at:.2f} s applying"
        )
