"""Who waits for which key, in order of ticket. `turns` decides when each is served."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from fencepost_model.limits import SLOTS
from fencepost_service.core.calls import Call

_SLOT_DIGITS = len(str(SLOTS))
IDLE_LINES = 256
"""Lines for slots are kept when their last waiter leaves, with what they know of the slots."""


@dataclass(slots=True, eq=False)
class Waiter:
    line: "Line"
    ticket: int
    owner: str = ""
    call: Call | None = None
    """None between an answer and its next call."""
    promised: str = ""
    """The path that it has to itself."""
    was_told: bool = False
    """Of that promise."""
    until: float = 0.0
    """When its call is answered or, if it has none, when it loses its place."""

    def promise(self, path: str) -> None:
        self.line.unserved.remove(self.ticket)
        self.promised = path

    def take_promise_back(self) -> None:
        insort(self.line.unserved, self.ticket)
        self.promised, self.was_told = "", False


@dataclass(slots=True, eq=False)
class Line:
    """All who wait for one key, or for any of one set of slots."""

    tenant: str
    path: str
    """With `slots`, the prefix of theirs."""
    slots: int
    is_contended: bool = False
    """A ticket from an earlier leader was shown, so an older one may be on its way."""
    called_at: float = -math.inf
    """When its waiters were last asked whether they are still there."""
    waiters: dict[int, Waiter] = field(default_factory=dict)
    unserved: list[int] = field(default_factory=list)
    """The tickets of those with no promise, in order."""
    _ruled_out: int = 0
    """A bit for each slot that is known not to be free."""

    def paths(self) -> Iterator[str]:
        if not self.slots:
            yield self.path
        for slot in range(self.slots):
            yield f"{self.path}{slot}"

    def paths_to_try(self) -> Iterator[str]:
        """Lowest first. A slot is given once, and again only after `may_be_free`."""
        if not self.slots:
            yield self.path
        while (slot := (~self._ruled_out & self._ruled_out + 1).bit_length() - 1) < self.slots:
            self._ruled_out |= 1 << slot
            yield f"{self.path}{slot}"

    def may_be_free(self, path: str) -> None:
        if self.slots:
            self._ruled_out &= ~(1 << int(path.removeprefix(self.path)))

    def first_unserved(self) -> Waiter | None:
        return self.waiters[self.unserved[0]] if self.unserved else None


class Lines:
    def __init__(self) -> None:
        self._by_path: dict[str, dict[int, Line]] = {}
        self._idle: dict[Line, None] = {}  # as a set, but in order

    def __bool__(self) -> bool:
        return bool(self._by_path)

    def __iter__(self) -> Iterator[Line]:
        for by_slots in self._by_path.values():
            yield from by_slots.values()

    def find(self, path: str, slots: int) -> Line | None:
        return self._by_path.get(path, {}).get(slots)

    def wanting(self, path: str) -> Iterator[Line]:
        """The key's own line, and those for sets of slots that it is one of."""
        if line := self.find(path, 0):
            yield line
        for digits in range(1, _SLOT_DIGITS + 1):
            prefix, slot = path[:-digits], path[-digits:]
            if prefix in self._by_path and slot.isdecimal() and slot == str(int(slot)):
                yield from (
                    line for line in self._by_path[prefix].values() if int(slot) < line.slots
                )

    def join(self, tenant: str, path: str, slots: int, ticket: int) -> Waiter:
        line = self.find(path, slots) or Line(tenant, path, slots)
        self._by_path.setdefault(path, {})[slots] = line
        self._idle.pop(line, None)
        line.waiters[ticket] = Waiter(line, ticket)
        insort(line.unserved, ticket)
        return line.waiters[ticket]

    def leave(self, waiter: Waiter) -> None:
        line = waiter.line
        del line.waiters[waiter.ticket]
        if not waiter.promised:
            del line.unserved[bisect_left(line.unserved, waiter.ticket)]
        if line.waiters:
            return
        if line.slots:
            self._idle[line] = None
            if len(self._idle) <= IDLE_LINES:
                return
            del self._idle[line := next(iter(self._idle))]
        del self._by_path[line.path][line.slots]
        if not self._by_path[line.path]:
            del self._by_path[line.path]
