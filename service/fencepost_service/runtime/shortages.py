"""Telling the log that history or a disk is short of room, and what to do about it."""

import logging
from collections.abc import Iterator

from fencepost_model import lifecycle
from fencepost_proto.admin_pb2 import VoterStatus
from fencepost_proto.state_pb2 import Head

logger = logging.getLogger(__name__)

_ADD_SLOTS = "add slots with `fencepost history resize --epochs N`"
_RAISE_LIMIT = "raise its limit with `fencepost history resize --history-bytes SIZE`"
_ADVANCE = "open the next epoch with `fencepost history advance`"


class ShortageLog:
    """Logs each shortage when it begins, and not again until it has ended."""

    def __init__(self) -> None:
        self._logged: dict[str, set[str]] = {"history": set(), "the disk": set()}

    def review(self, head: Head, status: VoterStatus) -> None:
        for what, found in (("history", _of_history(head, status)), ("the disk", _of_disk(status))):
            shortages, logged = set(found), self._logged[what]
            for shortage in sorted(shortages - logged):
                logger.warning(shortage)
            if logged and not shortages:
                logger.info("%s has room again", what)
            self._logged[what] = shortages


def _of_history(head: Head, status: VoterStatus) -> Iterator[str]:
    active, history = head.lifecycle.active, lifecycle.describe(head)
    if not active.epoch:
        return
    if head.v1.entries >= head.v1.capacity:
        yield "V1's ledger is full for good, so new V1 requests are refused; use V2"
    if status.tenants_slowed:
        yield f"history is near its limit, so its busiest tenants are slowed; {_RAISE_LIMIT}"
    has_free_slot = history.room > active.capacity - active.entries
    if has_free_slot and not head.lifecycle.limits.manual_maintenance:
        return  # the leader is about to open it
    advice = _ADVANCE if has_free_slot else _RAISE_LIMIT if history.history_bytes else _ADD_SLOTS
    if active.entries >= active.capacity:
        yield f"history is full, so transitions are refused; {advice}"
    else:
        for tenant in active.spent:
            yield f"history is full for the tenant {tenant}, which has used its share; {advice}"


def _of_disk(status: VoterStatus) -> Iterator[str]:
    for name in status.short_of_room:
        yield f"{name}'s disk is nearly full, so nothing may grow; delete records, or enlarge it"
    if status.disk_free_bytes < status.snapshot_needs_bytes:
        yield "the disk has no room for a snapshot; `fencepost status` says how much that needs"
