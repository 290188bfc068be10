"""Calls that wait at the leader, in bounded queues that take turns."""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

from fencepost_model.errors import fail
from fencepost_model.identity import Identity, Role
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.lanes_pb2 import KEEP_ALIVE, RELEASE

QUEUE_CALLS = 8192
QUEUE_BYTES = 8 * 1024 * 1024
TOTAL_BYTES = 32 * 1024 * 1024
TOTAL_WITH_URGENT_BYTES = 2 * TOTAL_BYTES
_CALL_OVERHEAD_BYTES = 256
_SMALL_CALL_BYTES = 4096
_VOTER = Role.VOTER

NOT_LEADER = fail(errors.NOT_LEADER, "this voter does not lead").reply()
OVERLOADED = fail(errors.OVERLOADED, "the voter's queue is full").reply()
OUTCOME_UNKNOWN = fail(errors.OUTCOME_UNKNOWN, "the leader changed under the request").reply()


class Caller(Protocol):
    identity: Identity

    @property
    def queue(self) -> Hashable:
        """Callers with the same value share one turn."""

    @property
    def is_backlogged(self) -> bool:
        """It has not read its replies, so it is given no more large ones."""

    def reply(self, tag: int, data: bytes) -> None: ...


class Call(NamedTuple):
    caller: Caller
    tag: int
    method: int
    data: bytes
    request: Any = None
    """The parsed data. A write does without, as it may wait a while and the log takes bytes."""
    work: int = 1
    """See `methods.admit`."""

    def reply(self, data: bytes) -> None:
        self.caller.reply(self.tag, data)


class _Queue(deque[Call]):
    size = 0


class FairQueue:
    def __init__(self) -> None:
        self._queues: dict[tuple[Hashable, bool], _Queue] = {}  # by caller, and urgency
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def has_urgent(self) -> bool:
        return any(is_urgent for _, is_urgent in self._queues)

    def offer(self, call: Call) -> bool:
        """False if there is no room.

        Renewals, releases and the leader's own commands are urgent: they have queues and room of
        their own.
        """
        caller, method, data = call.caller, call.method, call.data
        is_urgent = method in (KEEP_ALIVE, RELEASE) or caller.identity.role is _VOTER
        key = caller.queue, is_urgent
        queue = self._queues.get(key)
        size = len(data) + _CALL_OVERHEAD_BYTES
        is_full = self._size > (TOTAL_WITH_URGENT_BYTES if is_urgent else TOTAL_BYTES)
        if is_full and (queue or size > _SMALL_CALL_BYTES):  # a lane's first small call still fits
            return False
        if queue is None:
            queue = self._queues[key] = _Queue()
        elif len(queue) >= QUEUE_CALLS or queue.size >= QUEUE_BYTES:
            return False
        queue.append(call)
        queue.size += size
        self._size += size
        return True

    def take(self, most_work: int, most_bytes: int) -> list[Call]:
        """An equal share from each queue in turn, ending with the call that passes a limit."""
        taken: list[Call] = []
        work = size = 0
        while self._queues and work < most_work and size < most_bytes:
            share_ends = work + max(1, (most_work - work) // len(self._queues))
            key = next(iter(self._queues))
            queue = self._queues.pop(key)
            size_before = size
            while queue and work < share_ends and size < most_bytes:
                taken.append(call := queue.popleft())
                work += call.work
                size += len(call.data) + _CALL_OVERHEAD_BYTES
            queue.size -= size - size_before
            if queue:
                self._queues[key] = queue
        self._size -= size
        return taken

    def take_urgent(self, most_work: int, most_bytes: int) -> list[Call]:
        """As `take`, but the other queues only keep their places."""
        others = {key: queue for key, queue in self._queues.items() if not key[1]}
        self._queues = {key: queue for key, queue in self._queues.items() if key[1]}
        taken = self.take(most_work, most_bytes)
        self._queues |= others
        return taken

    def __iter__(self) -> Iterator[Call]:
        for queue in self._queues.values():
            yield from queue
