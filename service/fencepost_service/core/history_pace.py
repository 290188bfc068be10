"""How fast a growing history may be written, so that it never reaches its limit."""

import math

from fencepost_model import lifecycle
from fencepost_model.limits import RECEIPT_BYTES
from fencepost_proto.state_pb2 import Head

DISK_SHARE = 1 / 3
"""History's, of what the fullest disk could give it. A copy of the state needs as much again."""
FULL_DISK_PER_S = 400
"""Overwrites and deletes need receipts too, so even a disk with nothing to spare takes these."""
RECLAIM_S = 1.0
"""From the end of an epoch's retention until its slot is free."""


class HistoryPace:
    def __init__(self) -> None:
        self.unslowed = math.inf
        """Receipts that may be bound as fast as they come: those that fill half of the limit."""
        self.rate = math.inf
        """For those after them, a second."""
        self.is_near_limit = False

    def review(self, head: Head, spare_disk_bytes: float, on_their_way: int) -> None:
        history = lifecycle.describe(head)
        if not history.history_bytes:
            self.unslowed, self.rate, self.is_near_limit = math.inf, math.inf, False
            return
        used = history.used_bytes
        disk_room = max(0, (spare_disk_bytes + used) * DISK_SHARE - used) / RECEIPT_BYTES
        room = min(history.room, disk_room)
        beyond_half = (room - history.bound_entries) / 2
        self.is_near_limit = beyond_half <= 0
        self.unslowed = beyond_half - on_their_way
        gone = max(on_their_way, beyond_half)  # by the time that the rate applies
        self.rate = min(
            _lasting_rate(head, history.room - gone),
            max(FULL_DISK_PER_S, _lasting_rate(head, disk_room - gone)),
        )
        if not history.room:  # the limit was lowered, and `HistoryFull` says so best
            self.unslowed = math.inf


def _lasting_rate(head: Head, room: float) -> float:
    """At which the room lasts, as the retention frees one epoch after another."""
    rate, room = math.inf, max(room, 1)
    for ledger in head.lifecycle.replay:
        rate = min(rate, room / (lifecycle.us_until_retired(head, ledger) / 1e6 + RECLAIM_S))
        room += ledger.entries
    return min(rate, room / (head.lifecycle.limits.retention_ms / 1000 + RECLAIM_S))
