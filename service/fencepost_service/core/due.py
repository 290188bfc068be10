"""The front of one queue, as the leader keeps it in memory: which job is to be taken next."""

import heapq
from itertools import islice

from fencepost_model import jobs, timers
from fencepost_model.store import Context

PAGE_ROWS = 256
MOST_ROWS = 16 * PAGE_ROWS
"""In memory. Past that they are read afresh, since most may be of timers that have been reset."""
_END = "\U0010ffff"
"""Above the place of any row."""


class Front:
    """Every row up to where the index has been read is here, unless it was given out."""

    def __init__(self, tenant: str, queue: str) -> None:
        self.tenant, self.queue = tenant, queue
        self.prefix = f"{tenant}/{queue}\0"
        self._rows: list[str] = []  # a heap of paths
        self._read_through = self.prefix

    @property
    def due_us(self) -> float:
        """When `next_row` may have something."""
        if self._rows:
            return timers.Row.at(self._rows[0]).due_us
        return timers.TAKEN if self._read_through == self.prefix + _END else 0

    def add(self, row: str) -> None:
        if row <= self._read_through and timers.Row.at(row).due_us != timers.TAKEN:
            heapq.heappush(self._rows, row)
            if len(self._rows) > MOST_ROWS:
                self._rows, self._read_through = self._rows[:1], self._rows[0]

    def next_row(self, context: Context) -> str | None:
        """One step, once `due_us` has come. It takes the first row, and gives it if it stands."""
        if not self._rows:
            self._read_page(context)
            return None
        path = heapq.heappop(self._rows)
        key = timers.Row.at(path).key
        session = context.store.sessions.get(context.path(key))
        if not session or not jobs.is_due(context, session, self.queue):
            return None
        return path if timers.row_path(context, key, session.timer) == path else None

    def _read_page(self, context: Context) -> None:
        found = context.store.timers.scan(self.prefix, self._read_through)
        rows = [path for path, _ in islice(found, PAGE_ROWS)]
        self._rows = [row for row in rows if timers.Row.at(row).due_us != timers.TAKEN]
        self._read_through = rows[-1] if len(self._rows) == PAGE_ROWS else self.prefix + _END
