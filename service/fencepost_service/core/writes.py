"""Group commit: whatever queued up while the last entry was in flight goes into the next."""

from collections.abc import Callable
from typing import NamedTuple

from fencepost_consensus.raft import Raft
from fencepost_model import events
from fencepost_model.formats import STORY_FORMAT
from fencepost_model.identity import Role
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.machine import ENTRY_TIME_US
from fencepost_proto.state_pb2 import Batch
from fencepost_service.core.calls import NOT_LEADER, OUTCOME_UNKNOWN, Call, FairQueue
from fencepost_service.core.catch_up import CatchUp
from fencepost_service.core.clean_up import CleanUp

ENTRY_WORK = 1024
"""512 transitions of one step, or 31 of 32 steps. Applying them takes some 20 ms."""
SHARED_ENTRY_WORK, SHARED_S = 128, 1.0
"""For a while after a read, or after a second tenant's write. Each waits for a few entries."""
CLEAN_UP_SHARE = 5 / 8
"""Of an entry. It is more than writers are left with, so they cannot outrun the clean-up."""
ENTRIES_IN_FLIGHT = 2
TICK_S = 0.25

FLIGHT_S = 0.5
"""No more is put in flight than the links carry in this time: a renewal would queue behind it."""
LEAST_FLIGHT_BYTES = 256 * 1024
TIMED_ENTRY_BYTES = 64 * 1024
"""A smaller entry says little about the speed of the links."""

_RECONCILER = Role.RECONCILER


class _Entry(NamedTuple):
    calls: list[Call]
    size: int
    sent_at: float


class Flight(NamedTuple):
    """An entry's way to a majority."""

    sent_at: float
    committed_at: float


class Writes:
    def __init__(
        self,
        raft: Raft,
        catch_up: CatchUp,
        clean_up: CleanUp,
        clock_us: Callable[[], int],
        now: float,
    ) -> None:
        self.answering: Flight | None = None
        """Of the entry whose calls are being given their replies just now."""
        self._clock_us = clock_us
        self.urgent = FairQueue()
        """Renewals, releases and the leader's own commands, which nothing slows."""
        self.ordinary = FairQueue()
        self._raft, self._catch_up, self._clean_up = raft, catch_up, clean_up
        self._in_flight: dict[int, _Entry] = {}
        self._flight_bytes, self._most_flight_bytes = 0, float(LEAST_FLIGHT_BYTES)
        self._has_given_way = self._is_time_wanted = False
        self._tenant, self._shared_until = "", 0.0
        self._stamped_us = _microseconds(now)

    @property
    def is_idle(self) -> bool:
        return not self._in_flight

    @property
    def unapplied_calls(self) -> int:
        return len(self.ordinary) + sum(len(entry.calls) for entry in self._in_flight.values())

    def note_bystander(self, now: float) -> None:
        self._shared_until = now + SHARED_S

    def want_time(self, now: float, microseconds: float) -> None:
        """Cluster time moves only with entries, and a taker waits for this much more of it."""
        self._is_time_wanted = (
            self.is_idle and 0 < microseconds <= _microseconds(now) - self._stamped_us
        )

    def propose(self, now: float, format_: int) -> list[Call]:
        """Returns the calls that it has put in the log."""
        tick_is_due = self._is_time_wanted or _microseconds(now - TICK_S) >= self._stamped_us
        proposed = []
        while len(self._in_flight) < ENTRIES_IN_FLIGHT and (tick_is_due or self._is_wanted(now)):
            proposed += self.append(now, format_)
            tick_is_due = False
            if self._has_given_way:  # or both entries would travel in one message
                break
        return proposed

    def append(self, now: float, format_: int) -> list[Call]:
        """Stamped as it is appended, so no stretch of time is ever counted twice."""
        calls = self._take(now)
        now_us = _microseconds(now)
        tenants = [call.caller.identity.tenant for call in calls]
        for tenant in sorted(set(tenants) - {"", self._tenant}):
            if self._tenant:
                self.note_bystander(now)
            self._tenant = tenant
        batch = Batch(
            format=format_,
            elapsed_us=self._elapsed_us(now_us),
            tenants=tenants,
            reconcilers=[call.caller.identity.role is _RECONCILER for call in calls],
            methods=[call.method for call in calls],  # type: ignore[misc]
            requests=[call.data for call in calls],
        )
        if calls and format_ >= STORY_FORMAT:
            batch.time_ms = self._clock_us() // 1000
            names = [call.caller.identity.name for call in calls]
            batch.callers[:], batch.caller_numbers[:] = events.numbered(names)
        body, self._stamped_us = batch.SerializeToString(), now_us
        self._in_flight[self._raft.propose(body)] = _Entry(calls, len(body), now)
        self._flight_bytes += len(body)
        return calls

    def applied(self, index: int, replies: list[bytes], now: float) -> None:
        if entry := self._in_flight.pop(index, None):
            self._flight_bytes -= entry.size
            if entry.size >= TIMED_ENTRY_BYTES and now > entry.sent_at:
                bytes_per_s = entry.size / (now - entry.sent_at)
                self._most_flight_bytes = max(LEAST_FLIGHT_BYTES, bytes_per_s * FLIGHT_S)
            self.answering = Flight(entry.sent_at, now)
            for call, reply in zip(entry.calls, replies, strict=True):
                call.caller.reply(call.tag, reply)
            self.answering = None

    def abandon(self) -> None:
        for entry in self._in_flight.values():
            for call in entry.calls:
                call.reply(OUTCOME_UNKNOWN)
        for call in (*self.urgent, *self.ordinary):
            call.reply(NOT_LEADER)

    def _is_wanted(self, now: float) -> bool:
        has_calls = self.urgent or (self.ordinary and self._ordinary_bytes() > 0)
        return bool(has_calls) or self._clean_up.wants_entry(now)

    def _ordinary_bytes(self) -> float:
        """How many the links, and any follower that is far behind, can take now."""
        room = self._most_flight_bytes - self._flight_bytes
        return min(FRAME_BYTES, room, self._catch_up.allowance_bytes)

    def _take(self, now: float) -> list[Call]:
        has_writers = bool(self.urgent or self.ordinary)
        work = SHARED_ENTRY_WORK if now < self._shared_until else ENTRY_WORK
        calls = self._clean_up.take(now, int(work * CLEAN_UP_SHARE), has_writers)
        work -= _work_of(calls)
        urgent = self.urgent.take(work // 2 if self.ordinary else work)
        # On a slow link, urgent calls go ahead in an entry of their own, but not twice in a row.
        would_be_slow = min(self.ordinary.size_bytes, FRAME_BYTES) > self._most_flight_bytes
        self._has_given_way = bool(urgent) and would_be_slow and not self._has_given_way
        if self._has_given_way:
            return calls + urgent
        ordinary = self.ordinary.take(work - _work_of(urgent), self._ordinary_bytes())
        if self._catch_up.slowed_for:
            self._catch_up.spend(sum(len(call.data) for call in ordinary))
        return calls + urgent + ordinary

    def _elapsed_us(self, now_us: int) -> int:
        """The cluster time that the next entry adds."""
        return min(now_us - self._stamped_us, ENTRY_TIME_US)


def _work_of(calls: list[Call]) -> int:
    return sum([call.work for call in calls])


def _microseconds(seconds: float) -> int:
    return int(seconds * 1_000_000)
