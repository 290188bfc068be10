"""Who waits for which key, in order of ticket. `turns` decides when each is served."""

from bisect import insort
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from fencepost_model.limits import SLOTS
from fencepost_service.core.calls import Call

_SLOT_DIGITS = len(str(SLOTS))


@dataclass(slots=True, eq=False)
class Waiter:
    line: "Line"
    ticket: int
    caller: Hashable = None
    owner: str = ""
    call: Call | None = None
    """None between an answer and its next call."""
    promised: str = ""
    """The path that it has to itself."""
    until: float = 0.0
    """When its call is answered or, if it has none, when it loses its place."""


@dataclass(slots=True, eq=False)
class Line:
    """All who wait for one key, or for any of one set of slots."""

    tenant: str
    path: str
    """With `slots`, the prefix of theirs."""
    slots: int
    is_contended: bool = False
    """A ticket from an earlier leader was shown, so an older one may be on its way."""
    waiters: dict[int, Waiter] = field(default_factory=dict)
    tickets: list[int] = field(default_factory=list)

    def paths(self) -> Iterator[str]:
        if not self.slots:
            yield self.path
        for slot in range(self.slots):
            yield f"{self.path}{slot}"

    def first_unserved(self) -> Waiter | None:
        waiters = (self.waiters[ticket] for ticket in self.tickets)
        return next((waiter for waiter in waiters if not waiter.promised), None)


class Lines:
    def __init__(self) -> None:
        self._by_path: dict[str, dict[int, Line]] = {}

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
        line.waiters[ticket] = Waiter(line, ticket)
        insort(line.tickets, ticket)
        return line.waiters[ticket]

    def leave(self, waiter: Waiter) -> None:
        line = waiter.line
        del line.waiters[waiter.ticket]
        line.tickets.remove(waiter.ticket)
        if not line.waiters:
            del self._by_path[line.path][line.slots]
            if not self._by_path[line.path]:
                del self._by_path[line.path]
