"""Finding what has ended but still has rows, and proposing its removal as fast as it is owed.

The leader only suggests: every voter checks each path again.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Hashable
from itertools import chain, islice

from fencepost_model import children
from fencepost_model.children import CLEAN_UP_SLICE
from fencepost_model.store import Context, tenant_of
from fencepost_proto.lanes_pb2 import EXPIRE
from fencepost_proto.state_pb2 import Expiry
from fencepost_service.core.calls import THE_LEADER, Call
from fencepost_storage.state import State

LOOK_S = 0.1
SEARCH_ROWS = 4096
"""Of the index of expiries, in one pass of the event loop."""
MOST_EXPIRED = 500_000
"""Paths that are held in memory. The search waits while there are more."""

MOST_PARENTS = 4096
QUIET_CHILDREN_PER_S, QUIET_CHILDREN_PER_BUSY_S = 10_000, 1500
"""For children whose records stay. Their keys are free already, so there is no hurry."""
BUSY_S = 0.02
"""For this long after another's write, those wait for the next one, to share its entry.

An entry's messages and syncs cost more than a slice does, and would keep that write waiting.
"""


class CleanUp:
    def __init__(self, state: State) -> None:
        self._head, self._expired, self._orphans = state.head, _Expired(state), _Orphans(state)

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        if self._head.ended_parents:
            self._orphans.search()
        return self._expired.search(now)

    def wants_entry(self, now: float) -> bool:
        """Whether it has work that should not wait for another's entry."""
        return bool(self._expired) or self._orphans.wants_entry(now)

    def take(self, now: float, most_work: int, has_writers: bool) -> list[Call]:
        calls = self._orphans.take(now, most_work // 2 if self._expired else most_work, has_writers)
        return calls + self._expired.take(most_work - sum(call.work for call in calls))


class _Job:
    """A `Caller` for the commands of one part of the clean-up."""

    identity = THE_LEADER
    queue: Hashable = None
    is_backlogged = False

    def reply(self, tag: int, data: bytes) -> None:
        pass


class _Expired(_Job):
    """Sessions whose record or lease has run out. Their tenants take turns."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._by_tenant: dict[str, OrderedDict[str, None]] = {}
        self._look_at, self._looked_through_us = 0.0, 0
        self._place, self._is_searching = (0, 0), False

    def __bool__(self) -> bool:
        return bool(self._by_tenant)

    def search(self, now: float) -> bool:
        """The search of the disk never passes the time up to which memory was looked through.

        So a row that is flushed behind the place that it has got to was found before.
        """
        expiries = self._state.expiries
        if now >= self._look_at:
            self._look_at, self._looked_through_us = now + LOOK_S, self._state.head.now_us
            self._add(expiries.changed_at_most(self._looked_through_us))
            self._is_searching = True
        if not self._is_searching or sum(map(len, self._by_tenant.values())) > MOST_EXPIRED:
            return False
        paths, place = expiries.saved_at_most(self._looked_through_us, self._place, SEARCH_ROWS)
        self._add(paths)
        self._place, self._is_searching = place, place != self._place
        return self._is_searching

    def take(self, most_work: int) -> list[Call]:
        taken: list[str] = []
        while self._by_tenant and len(taken) < most_work:
            share = max(1, (most_work - len(taken)) // len(self._by_tenant))
            paths = self._by_tenant.pop(tenant := next(iter(self._by_tenant)))
            taken += [paths.popitem(last=False)[0] for _ in range(min(share, len(paths)))]
            if paths:
                self._by_tenant[tenant] = paths
        if not taken:
            return []
        return [Call(self, 0, EXPIRE, Expiry(paths=taken).SerializeToString(), work=len(taken))]

    def _add(self, paths: list[str]) -> None:
        for path in paths:
            if (tenant := tenant_of(path)) not in self._by_tenant:
                self._by_tenant[tenant] = OrderedDict()
            self._by_tenant[tenant][path] = None


class _Orphans(_Job):
    """The children of ended parents. Parents take turns, so a small family waits for no large one.

    A parent is hurried while its children leave something that a mirror shows or a quota counts.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._hurried: OrderedDict[str, None] = OrderedDict()
        self._quiet: OrderedDict[str, None] = OrderedDict()
        self._in_flight: Counter[str] = Counter()
        self._parents: dict[int, str] = {}  # by the tag of a command in flight
        self._last_found, self._last_tag = "", 0
        self._quiet_at = self._busy_until = 0.0

    def search(self) -> None:
        hurried, quiet, in_flight = self._hurried, self._quiet, self._in_flight
        known = len(hurried) + len(quiet) + len(in_flight)
        if (unknown := min(self._state.head.ended_parents, MOST_PARENTS) - known) > 0:
            table = self._state.ended_parents
            rows = chain(table.scan("", self._last_found), table.scan("", ""))
            new = (row for row, _ in rows if not (row in hurried or row in quiet or in_flight[row]))
            for self._last_found in islice(new, unknown):
                hurried[self._last_found] = None

    def wants_entry(self, now: float) -> bool:
        is_quiet_due = self._quiet and now >= max(self._quiet_at, self._busy_until)
        return bool(self._hurried or is_quiet_due)

    def take(self, now: float, most_work: int, has_writers: bool) -> list[Call]:
        if has_writers:
            self._busy_until = now + BUSY_S
        calls: list[Call] = []
        while self._hurried and most_work > 0:
            share = max(CLEAN_UP_SLICE, most_work // len(self._hurried))
            calls += (slices := self._hurry(self._hurried.popitem(last=False)[0], share))
            most_work -= sum(call.work for call in slices) or CLEAN_UP_SLICE
        if self._quiet and now >= self._quiet_at:
            rate = QUIET_CHILDREN_PER_BUSY_S if now < self._busy_until else QUIET_CHILDREN_PER_S
            # From when this one was due, so that its wait for an entry does not lower the rate.
            self._quiet_at = max(now, self._quiet_at + CLEAN_UP_SLICE / rate)
            calls.append(self._slice_of(self._quiet.popitem(last=False)[0], CLEAN_UP_SLICE))
        return calls

    def reply(self, tag: int, data: bytes) -> None:
        parent = self._parents.pop(tag)
        self._in_flight[parent] -= 1
        if not self._in_flight[parent]:
            del self._in_flight[parent]
            if self._state.ended_parents.get(parent) is not None:
                (self._quiet if self._is_quiet(parent) else self._hurried)[parent] = None

    def _hurry(self, parent: str, most_children: int) -> list[Call]:
        if self._is_quiet(parent):
            self._quiet[parent] = None
            return []
        count = len(self._next_children(parent, most_children))
        slices = max(1, math.ceil(count / CLEAN_UP_SLICE))
        return [self._slice_of(parent, 1 + count // slices) for _ in range(slices)]

    def _is_quiet(self, parent: str) -> bool:
        """Whether it has a whole slice of children next, whose records all stay."""
        rows = [self._state.sessions.get(path) for path in self._next_children(parent)]
        stays = [row for row in rows if row and row.HasField("record") and not row.record.ephemeral]
        return len(stays) == CLEAN_UP_SLICE

    def _next_children(self, parent: str, most: int = CLEAN_UP_SLICE) -> list[str]:
        return children.left_to_clean_up(Context(self._state, 0), parent, most)

    def _slice_of(self, parent: str, work: int) -> Call:
        self._last_tag += 1
        self._parents[self._last_tag] = parent
        self._in_flight[parent] += 1
        command = Expiry(ended_parent=parent).SerializeToString()
        return Call(self, self._last_tag, EXPIRE, command, work=work)
