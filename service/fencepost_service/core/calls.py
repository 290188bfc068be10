"""Calls that wait at the leader, in bounded queues that take turns."""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

from fencepost_model.errors import fail
from fencepost_model.identity import Identity, Role
from fencepost_model.limits import FRAME_BYTES
from fencepost_proto import errors_pb2 as errors

QUEUE_CALLS = 8192
QUEUE_BYTES = 8 * 1024 * 1024
TOTAL_BYTES = 32 * 1024 * 1024
_CALL_OVERHEAD_BYTES = 256
_SMALL_CALL_BYTES = 4096

THE_LEADER = Identity("", Role.VOTER, "", "")
"""As the caller of its own commands."""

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
    """Tenants take turns, and within a tenant its callers do."""

    def __init__(self) -> None:
        self.size_bytes = self._calls = self._callers = 0
        self._by_tenant: dict[str, dict[Hashable, _Queue]] = {}

    def __len__(self) -> int:
        return self._calls

    def __iter__(self) -> Iterator[Call]:
        for queues in self._by_tenant.values():
            for queue in queues.values():
                yield from queue

    def ahead_of(self, caller: Caller) -> int:
        """About how many calls would be taken before this caller's next."""
        queues = self._by_tenant.get(caller.identity.tenant, {})
        return min(self._calls, len(queues.get(caller.queue, ())) * self._callers)

    def offer(self, call: Call) -> bool:
        """False if there is no room."""
        tenant, key = call.caller.identity.tenant, call.caller.queue
        queues = self._by_tenant.get(tenant)
        queue = queues.get(key) if queues else None
        size = len(call.data) + _CALL_OVERHEAD_BYTES
        # However full it is, a tenant's first call fits, and a caller's first if that is small.
        if self.size_bytes > TOTAL_BYTES and queues and (queue or size > _SMALL_CALL_BYTES):
            return False
        if queue is None:
            queue = self._by_tenant.setdefault(tenant, {})[key] = _Queue()
            self._callers += 1
        elif len(queue) >= QUEUE_CALLS or queue.size >= QUEUE_BYTES:
            return False
        queue.append(call)
        queue.size += size
        self.size_bytes += size
        self._calls += 1
        return True

    def take(self, most_work: int, most_bytes: float = FRAME_BYTES) -> list[Call]:
        """An equal share at each turn, ending with the call that passes a limit."""
        taken: list[Call] = []
        work = size = 0
        while self._by_tenant and work < most_work and size < most_bytes:
            share_ends = work + max(1, (most_work - work) // self._callers)
            queues = self._by_tenant.pop(tenant := next(iter(self._by_tenant)))
            queue = queues.pop(key := next(iter(queues)))
            size_before = size
            while queue and work < share_ends and size < most_bytes:
                taken.append(call := queue.popleft())
                work += call.work
                size += len(call.data) + _CALL_OVERHEAD_BYTES
            queue.size -= size - size_before
            if queue:
                queues[key] = queue
            else:
                self._callers -= 1
            if queues:
                self._by_tenant[tenant] = queues
        self.size_bytes -= size
        self._calls -= len(taken)
        return taken
