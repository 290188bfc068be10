"""The commands that a leader proposes by itself: activation, maintenance and expiry."""

from collections.abc import Hashable, Mapping
from itertools import chain

from google.protobuf.message import Message

from fencepost_consensus.members import Members
from fencepost_model import children, formats, lifecycle
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import AdvanceRequest, Capabilities
from fencepost_proto.history_pb2 import Profile
from fencepost_proto.lanes_pb2 import ACTIVATE, ADVANCE, EXPIRE
from fencepost_proto.state_pb2 import Activation, Expiry
from fencepost_service.core.calls import Call, FairQueue
from fencepost_storage.state import State

EXPIRY_BATCH = 256
EXPIRY_SEARCH = 4096
"""Each search steps over all that was deleted since the last flush, so it finds many at once."""
LOOK_AROUND_S = 0.1
RECLAIM_ROWS_PER_S = 100_000
ENDED_CHILDREN_PER_S, ENDED_CHILDREN_PER_BUSY_S = 10_000, 1500
"""Their keys are free already, so while others are writing there is no hurry."""
BUSY_S = 0.02
"""For this long after another's write, a clean-up waits for the next one, to share its entry.

An entry's messages and syncs cost more than a slice does, and would keep that write waiting.
"""


class Maintenance:
    """A `Caller` with at most one command of each kind on its way."""

    identity = Identity("", Role.VOTER, "", "")
    queue: Hashable = "maintenance"
    is_backlogged = False

    def __init__(self, state: State, writes: FairQueue, profile: Profile) -> None:
        self._state, self._writes, self._profile = state, writes, profile
        self._on_its_way: set[int] = set()
        self._look_at = self._maintain_at = self._clean_up_at = 0.0
        self._expired: list[str] = []
        self._last_cleaned, self._busy_until = "", 0.0
        self._more_have_expired = False

    def advance(self, now: float, members: Members, supported: Mapping[str, Capabilities]) -> None:
        if self._writes:
            self._busy_until = now + BUSY_S
        head = self._state.head
        limits = head.lifecycle.limits
        may_maintain = now >= self._maintain_at and not limits.manual_maintenance
        if may_maintain and ADVANCE not in self._on_its_way and lifecycle.next_step(head):
            self._propose(ADVANCE, AdvanceRequest(generation=head.lifecycle.generation))
            rows = min(limits.reclaim_batch, head.lifecycle.reclaim_remaining)
            self._maintain_at = now + rows / RECLAIM_ROWS_PER_S

        looks_around = now >= self._look_at
        if EXPIRE not in self._on_its_way:
            if not self._expired and (looks_around or self._more_have_expired):
                self._expired = self._state.expired_paths(EXPIRY_SEARCH)
                self._more_have_expired = len(self._expired) == EXPIRY_SEARCH
            ended_parent = self._next_ended_parent(now) if head.ended_parents else ""
            if self._expired or ended_parent:
                paths = self._expired[:EXPIRY_BATCH]
                self._propose(EXPIRE, Expiry(paths=paths, ended_parent=ended_parent))
                del self._expired[:EXPIRY_BATCH]
        if looks_around:
            self._look_at = now + LOOK_AROUND_S
            everyone = members.voters + members.learners  # a learner applies the log too
            if ACTIVATE not in self._on_its_way and all(each in supported for each in everyone):
                self._activate([supported[each] for each in everyone])

    def reply(self, tag: int, data: bytes) -> None:
        self._on_its_way.remove(tag)

    def _next_ended_parent(self, now: float) -> str:
        """They take turns, so that a small family does not wait for a large one."""
        is_busy = now < self._busy_until
        if now < self._clean_up_at or (is_busy and not self._writes):
            return ""
        rate = ENDED_CHILDREN_PER_BUSY_S if is_busy else ENDED_CHILDREN_PER_S
        # From when this one was due, so that its wait for an entry does not lower the rate.
        self._clean_up_at = max(now, self._clean_up_at + children.CLEAN_UP_SLICE / rate)
        table = self._state.ended_parents
        self._last_cleaned, _ = next(chain(table.scan("", self._last_cleaned), table.scan("", "")))
        return self._last_cleaned

    def _activate(self, supported: list[Capabilities]) -> None:
        """A voter with another profile is refused before it can advertise anything."""
        head = self._state.head
        format_, features = formats.in_common(supported)
        is_news = format_ > head.format or not set(features).issubset(head.features)
        if is_news or not head.lifecycle.active.epoch:
            activation = Activation(format=format_, features=features, profile=self._profile)
            self._propose(ACTIVATE, activation)

    def _propose(self, method: int, request: Message) -> None:
        if self._writes.offer(Call(self, method, method, request.SerializeToString())):
            self._on_its_way.add(method)
