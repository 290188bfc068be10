"""The single commands that a leader proposes by itself: activation, history's steps, and room."""

from collections.abc import Callable, Hashable, Mapping

from google.protobuf.message import Message

from fencepost_consensus.raft import Raft
from fencepost_model import formats, lifecycle
from fencepost_proto.admin_pb2 import AdvanceRequest, Capabilities
from fencepost_proto.lanes_pb2 import ACTIVATE, ADVANCE, MARK_ROOM
from fencepost_proto.state_pb2 import Activation, ShortOfRoom
from fencepost_service.core.calls import THE_LEADER, Call, FairQueue
from fencepost_service.core.disks import Disks
from fencepost_service.core.history_pace import HistoryPace
from fencepost_service.core.settings import Settings
from fencepost_storage.state import State

ACTIVATION_S = 0.1
ROOM_S = 0.01
RECLAIM_ROWS_PER_S = 100_000

Job = Callable[[], tuple[Message | None, float]]
"""Gives its command if one is due, and the seconds until it is to be asked again."""


class Maintenance:
    """A `Caller` with at most one command of each job on its way."""

    identity = THE_LEADER
    queue: Hashable = "maintenance"
    is_backlogged = False

    def __init__(
        self,
        raft: Raft,
        state: State,
        settings: Settings,
        supported: Mapping[str, Capabilities],
        disks: Disks,
        pace: HistoryPace,
    ) -> None:
        self._raft, self._head, self._settings = raft, state.head, settings
        self._supported, self._disks, self._pace = supported, disks, pace
        self._jobs: dict[int, Job] = {
            ACTIVATE: self._activation,
            ADVANCE: self._history_step,
            MARK_ROOM: self._room,
        }
        self._ask_at = dict.fromkeys(self._jobs, 0.0)
        self._on_its_way: set[int] = set()

    def advance(self, now: float, writes: FairQueue) -> None:
        for method, job in self._jobs.items():
            if now >= self._ask_at[method] and method not in self._on_its_way:
                command, pause_s = job()
                self._ask_at[method] = now + pause_s
                if command and writes.offer(
                    Call(self, method, method, command.SerializeToString())
                ):
                    self._on_its_way.add(method)

    def reply(self, tag: int, data: bytes) -> None:
        self._on_its_way.remove(tag)

    def _activation(self) -> tuple[Activation | None, float]:
        """A voter with another profile is refused before it can advertise anything."""
        head, members = self._head, self._raft.members
        everyone = members.voters + members.learners  # a learner applies the log too
        if not all(each in self._supported for each in everyone):
            return None, ACTIVATION_S
        format_, features = formats.in_common([self._supported[each] for each in everyone])
        activation = Activation(format=format_, features=features, profile=self._settings.profile)
        if format_ >= formats.GROWTH_FORMAT and not head.lifecycle.HasField("history_bytes"):
            activation.history_bytes = self._settings.history_bytes
            return activation, ACTIVATION_S
        is_news = format_ > head.format or not set(features).issubset(head.features)
        return activation if is_news or not head.lifecycle.active.epoch else None, ACTIVATION_S

    def _history_step(self) -> tuple[AdvanceRequest | None, float]:
        history, is_pressed = self._head.lifecycle, self._pace.is_near_limit
        if history.limits.manual_maintenance or not lifecycle.next_step(self._head, is_pressed):
            return None, 0
        rows = min(history.limits.reclaim_batch, history.reclaim_remaining)
        step = AdvanceRequest(generation=history.generation, is_pressed=is_pressed)
        return step, rows / RECLAIM_ROWS_PER_S

    def _room(self) -> tuple[ShortOfRoom | None, float]:
        marked = self._head.short_of_room[:]
        short = self._disks.short_of_room(marked)
        is_news = short != marked and self._head.format >= formats.GROWTH_FORMAT
        return ShortOfRoom(voters=short) if is_news else None, ROOM_S
