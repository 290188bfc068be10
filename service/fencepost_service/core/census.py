"""Counting records, leases and queues in slices, so that writes pay nothing for the figures."""

import heapq
from itertools import islice
from typing import NamedTuple

from fencepost_model import timers
from fencepost_model.store import Context, key_of, tenant_of
from fencepost_storage.state import State

SLICE_ROWS = 128
"""About a millisecond's work, for which calls wait."""
SLICE_QUEUES = 32
MOST_QUEUES = 20
"""Only the latest are kept, and among equals the deepest."""


class QueueFigures(NamedTuple):
    late_by_s: float
    records: int
    taken: int
    tenant: str
    name: str


class Counts(NamedTuple):
    records: int
    leases: int


class Census:
    def __init__(self) -> None:
        self.counts: Counts | None = None
        """From the last whole pass. What has expired counts until it is deleted."""
        self._after, self._records, self._leases = "", 0, 0

    def count_slice(self, state: State) -> bool:
        """True if that ends a pass."""
        rows = list(islice(state.sessions.scan("", self._after), SLICE_ROWS))
        self._records += sum(session.HasField("record") for _, session in rows)
        self._leases += sum(session.fence > 0 for _, session in rows)
        if len(rows) == SLICE_ROWS:
            self._after = rows[-1][0]
            return False
        self.counts = Counts(self._records, self._leases)
        self._after, self._records, self._leases = "", 0, 0
        return True


class QueueCensus:
    def __init__(self) -> None:
        self.queues: list[QueueFigures] = []
        """From the last whole pass."""
        self._after, self._found = "", list[QueueFigures]()

    def count_slice(self, state: State) -> bool:
        """True if that ends a pass."""
        rows, now_us = (
            list(islice(state.queues.scan("", self._after), SLICE_QUEUES)),
            state.head.now_us,
        )
        for self._after, counts in rows:
            tenant, name = tenant_of(self._after), key_of(self._after)
            _, first = next(timers.rows_of(Context(state, now_us, tenant), name))
            late_by_s = max(0, now_us - first.due_us) / 1e6
            self._found.append(QueueFigures(late_by_s, counts.records, counts.taken, tenant, name))
        self._found = heapq.nlargest(MOST_QUEUES, self._found)
        if len(rows) == SLICE_QUEUES:
            return False
        self.queues, self._found, self._after = self._found, [], ""
        return True
