"""Telling the operator, in the voter's log, how catching up goes."""

import logging
import math

from fencepost_proto.admin_pb2 import VoterStatus

logger = logging.getLogger(__name__)

PROGRESS_S = 5.0


class CatchUpLog:
    def __init__(self) -> None:
        self._before = VoterStatus()
        self._progress_at = math.inf
        self._has_told_progress = False

    def review(self, status: VoterStatus, now: float) -> None:
        self._tell_progress(status.activity, now)
        self._tell_of_slowing(status)
        self._before = status

    def _tell_progress(self, activity: str, now: float) -> None:
        """What is over in a moment gets no line."""
        if not activity:
            if self._has_told_progress:
                logger.info("up to date")
            self._has_told_progress = False
        elif not self._before.activity:
            self._progress_at = now + PROGRESS_S
        elif now >= self._progress_at:
            logger.info("%s", activity)
            self._progress_at, self._has_told_progress = now + PROGRESS_S, True

    def _tell_of_slowing(self, status: VoterStatus) -> None:
        before = self._before
        for name in set(status.slowed_for).difference(before.slowed_for):
            logger.warning("slowing writers until %s has caught up", name)
        for name in set(status.given_up_on).difference(before.given_up_on):
            logger.error(
                "%s does not catch up even with writers slowed; check its disk and link", name
            )
        if before.slowed_for and not status.slowed_for:
            logger.info("writers are no longer slowed")
