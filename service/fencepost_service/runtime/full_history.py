"""Telling the log that history is full, and what to do about it."""

import logging
from collections.abc import Iterator

from fencepost_model import lifecycle
from fencepost_proto.state_pb2 import Head

logger = logging.getLogger(__name__)

_ADD_SLOTS = "add slots with `fencepost history resize --epochs N`"
_ADVANCE = "open the next epoch with `fencepost history advance`"


class FullHistoryLog:
    """Logs each shortage when it begins, and not again until it has ended."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def review(self, head: Head) -> None:
        shortages = set(_shortages(head))
        for shortage in sorted(shortages - self._logged):
            logger.warning(shortage)
        if self._logged and not shortages:
            logger.info("history has room again")
        self._logged = shortages


def _shortages(head: Head) -> Iterator[str]:
    active = head.lifecycle.active
    if not active.epoch:
        return
    if head.v1.entries >= head.v1.capacity:
        yield "V1's ledger is full for good, so new V1 requests are refused; use V2"
    has_free_slot = lifecycle.describe(head).room > active.capacity - active.entries
    if has_free_slot and not head.lifecycle.limits.manual_maintenance:
        return  # the leader is about to open it
    advice = _ADVANCE if has_free_slot else _ADD_SLOTS
    if active.entries >= active.capacity:
        yield f"history is full, so transitions are refused; {advice}"
    else:
        for tenant in active.spent:
            yield f"history is full for the tenant {tenant}, which has used its share; {advice}"
