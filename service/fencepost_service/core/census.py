"""Counting records and leases a slice at a time, so that writes pay nothing for the figures."""

from itertools import islice
from typing import NamedTuple

from fencepost_storage.state import State

SLICE_ROWS = 512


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
