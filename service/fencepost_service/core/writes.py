"""Group commit: whatever queued up while the last entry was in flight goes into the next."""

from math import ceil

from fencepost_consensus.raft import Raft
from fencepost_model.identity import Role
from fencepost_model.limits import FRAME_BYTES
from fencepost_model.machine import ENTRY_TIME_US
from fencepost_proto.state_pb2 import Batch
from fencepost_service.core.calls import NOT_LEADER, OUTCOME_UNKNOWN, Call, FairQueue
from fencepost_service.core.catch_up import CatchUp

ENTRY_WORK = 1024
"""512 transitions of one step, or 31 of 32 steps. Applying them takes some 20 ms."""
ENTRIES_IN_FLIGHT = 2
TICK_S = 0.25

_RECONCILER = Role.RECONCILER


class Writes:
    def __init__(self, raft: Raft, catch_up: CatchUp, now: float) -> None:
        self.queue = FairQueue()
        self._raft, self._catch_up = raft, catch_up
        self._in_flight: dict[int, list[Call]] = {}
        self._stamped_us = _microseconds(now)

    @property
    def is_idle(self) -> bool:
        return not self._in_flight

    def propose(self, now: float, format_: int) -> list[Call]:
        """Returns the calls that it has put in the log."""
        tick_is_due = _microseconds(now - TICK_S) >= self._stamped_us
        proposed = []
        while len(self._in_flight) < ENTRIES_IN_FLIGHT and (tick_is_due or self._has_calls_due()):
            proposed += self.append(now, format_)
            tick_is_due = False
        return proposed

    def append(self, now: float, format_: int) -> list[Call]:
        """Stamped as it is appended, so no stretch of time is ever counted twice."""
        calls = self._take()
        now_us = _microseconds(now)
        batch = Batch(
            format=format_,
            elapsed_us=self._elapsed_us(now_us),
            tenants=[call.caller.identity.tenant for call in calls],
            reconcilers=[call.caller.identity.role is _RECONCILER for call in calls],
            methods=[call.method for call in calls],  # type: ignore[misc]
            requests=[call.data for call in calls],
        )
        self._stamped_us = now_us
        self._in_flight[self._raft.propose(batch.SerializeToString())] = calls
        return calls

    def applied(self, index: int, replies: list[bytes]) -> None:
        if calls := self._in_flight.pop(index, None):
            for call, reply in zip(calls, replies, strict=True):
                call.caller.reply(call.tag, reply)

    def abandon(self) -> None:
        for calls in self._in_flight.values():
            for call in calls:
                call.reply(OUTCOME_UNKNOWN)
        for call in self.queue:
            call.reply(NOT_LEADER)

    def _has_calls_due(self) -> bool:
        return bool(self.queue) if self._catch_up.allowance_bytes > 0 else self.queue.has_urgent

    def _take(self) -> list[Call]:
        """While writers are slowed and have spent their allowance, only urgent calls go."""
        catch_up = self._catch_up
        if not catch_up.slowed_for:
            return self.queue.take(ENTRY_WORK, FRAME_BYTES)
        if catch_up.allowance_bytes <= 0:
            return self.queue.take_urgent(ENTRY_WORK, FRAME_BYTES)
        calls = self.queue.take(ENTRY_WORK, ceil(min(FRAME_BYTES, catch_up.allowance_bytes)))
        catch_up.spend(sum(len(call.data) for call in calls))
        return calls

    def _elapsed_us(self, now_us: int) -> int:
        """The cluster time that the next entry adds."""
        return min(now_us - self._stamped_us, ENTRY_TIME_US)


def _microseconds(seconds: float) -> int:
    return int(seconds * 1_000_000)
