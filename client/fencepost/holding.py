"""Leases that are kept alive in the background, and how a holder learns that one is lost."""

import asyncio
import heapq
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from fencepost.dispatch import TICK_S, Call, Dispatcher, Room
from fencepost.steps import Acquire, Guard, Renew, Step, guard_to_wire
from fencepost_proto.lanes_pb2 import KEEP_ALIVE
from fencepost_proto.sessions_pb2 import KeepAliveRequest, LeaseReply

TRUSTED_SHARE = 0.98
"""Of a TTL, counted from when its request was first sent. Clocks may run 1% apart."""
RENEW_AT_SHARE = 1 / 3
RENEWALS_IN_FLIGHT = 1024


_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def lease_clock() -> float:
    """Goes on while the machine is suspended, as Linux's plain monotonic clock does not."""
    return time.clock_gettime(_CLOCK)


class Lost:
    """Set before the cluster could grant the key to anyone else, and then for good."""

    def __init__(self, until: float) -> None:
        self._until = until
        self._is_set = False
        self._waiters: asyncio.Event | None = None

    def is_set(self) -> bool:
        """Reads the clock, so it is right even just after the process was frozen."""
        if not self._is_set and lease_clock() >= self._until:
            self._is_set = True
        return self._is_set

    def time_left(self) -> float:
        """Seconds until it is set, unless a renewal comes first."""
        return 0.0 if self.is_set() else max(0.0, self._until - lease_clock())

    async def wait(self) -> None:
        self._waiters = self._waiters or asyncio.Event()
        while not self.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._waiters.wait(), self.time_left())

    def __await__(self) -> Generator[Any, None, None]:
        return self.wait().__await__()

    def _postpone(self, until: float) -> None:
        if not self.is_set():
            self._until = max(self._until, until)

    def _set(self) -> None:
        self._is_set = True
        if self._waiters:
            self._waiters.set()


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    guard: Guard
    lost: Lost


class Keeper:
    """One task for all of a client's leases. Renewals that fall due together share a frame."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._kept: dict[Held, tuple[bytes, float]] = {}
        self._by_guard: dict[Guard, list[Held]] = {}
        self._due: list[tuple[float, int, Held]] = []
        self._order = count()
        self._in_flight = 0
        self._task: asyncio.Task[None] | None = None

    def keep(self, guard: Guard, ttl_ms: int, sent_at: float) -> Held:
        """`sent_at` is when the request that last gave the lease its TTL was first sent."""
        ttl = ttl_ms / 1000
        held = Held(guard, Lost(sent_at + ttl * TRUSTED_SHARE))
        renewal = KeepAliveRequest(guard=guard_to_wire(guard), ttl_ms=ttl_ms)
        self._kept[held] = renewal.SerializeToString(), ttl
        heapq.heappush(self._due, (sent_at + ttl * RENEW_AT_SHARE, next(self._order), held))
        self._by_guard.setdefault(guard, []).append(held)
        self._task = self._task or asyncio.create_task(self._run())
        return held

    def on_release(self, step: Step) -> None:
        if not isinstance(lease := step.lease, Acquire):
            self.drop(lease.guard if isinstance(lease, Renew) else lease)

    def drop(self, guard: Guard) -> None:
        """Call before a release is sent."""
        for held in self._by_guard.pop(guard, ()):
            held.lost._set()
            del self._kept[held]
        if len(self._due) > 2 * len(self._kept) + RENEWALS_IN_FLIGHT:
            self._due = sorted(entry for entry in self._due if entry[2] in self._kept)

    def close(self) -> None:
        for guard in list(self._by_guard):
            self.drop(guard)
        if self._task:
            self._task.cancel()
            self._task = None

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(TICK_S / 2)
            now, dispatcher = lease_clock(), self._dispatcher
            while self._due and self._due[0][0] <= now and self._in_flight < RENEWALS_IN_FLIGHT:
                if not dispatcher.has_room(Room.RESERVED):
                    break
                held = heapq.heappop(self._due)[2]
                if held.lost.is_set():
                    held.lost._set()  # wakes its waiters, whose timers a suspend has put back
                    continue
                deadline = dispatcher.deadline(held.lost.time_left())
                call = dispatcher.submit(KEEP_ALIVE, self._kept[held][0], deadline, Room.RESERVED)
                call.add_done_callback(partial(self._on_reply, held, now))
                self._in_flight += 1

    def _on_reply(self, held: Held, sent_at: float, call: Call) -> None:
        self._in_flight -= 1
        data = call.result()
        if held not in self._kept or data is None or LeaseReply.FromString(data).HasField("error"):
            held.lost._set()
            return
        ttl = self._kept[held][1]
        held.lost._postpone(sent_at + ttl * TRUSTED_SHARE)
        heapq.heappush(self._due, (sent_at + ttl * RENEW_AT_SHARE, next(self._order), held))
