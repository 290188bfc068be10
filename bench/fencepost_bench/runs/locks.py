"""Grants of one key among few waiters and among many, beside etcd's lock service, in turns."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Protocol

import fencepost as fp
from fencepost_bench.figures import Figure, Figures, enough_turns, exactly, rate_over_turns
from fencepost_bench.peers import etcd
from fencepost_bench.peers.side_by_side import SECONDS, turns
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import serving

FEW, MANY = 4, 2000
REST_S, TTL_S = 0.5, 60
LINE_UP_S = 120


class ContendedLock(Protocol):
    """One key of a store, and the numbered waiters for it."""

    def hold(self, waiter: int) -> AbstractAsyncContextManager[int]:
        """Gives the grant's fence."""

    async def has_all_in_line(self) -> bool: ...


class LineOfWaiters:
    """Waiters that each take the lock, release it, and join the line again.

    Between turns the holder keeps the lock, so every turn starts with all the others in line.
    """

    def __init__(self, lock: ContendedLock) -> None:
        self.grants = self.out_of_order = 0
        self._lock = lock
        self._is_moving, self._has_stopped = asyncio.Event(), asyncio.Event()
        self._arrivals = self._latest_served = self._fence = 0
        self._is_held = False

    async def wait_again_and_again(self, waiter: int) -> None:
        while True:
            self._arrivals += 1
            arrival = self._arrivals
            async with self._lock.hold(waiter) as fence:
                self.enter(arrival, fence)
                await asyncio.sleep(0)  # so that a second holder would show
                if not self._is_moving.is_set():
                    self._has_stopped.set()
                    await self._is_moving.wait()
                self.leave()

    def enter(self, arrival: int, fence: int) -> None:
        expect(not self._is_held, "the lock has one holder at a time")
        expect(fence > self._fence, "each grant has a higher fence")
        self._is_held, self._fence = True, fence
        self.grants += 1
        if arrival < self._latest_served:
            self.out_of_order += 1
        self._latest_served = max(self._latest_served, arrival)

    def leave(self) -> None:
        self._is_held = False

    async def move(self, seconds: float) -> Counts:
        began, before = time.monotonic(), self.grants
        self._has_stopped.clear()
        self._is_moving.set()
        while (left := began + seconds - time.monotonic()) > 0:  # a timer may fire early
            await asyncio.sleep(left)
        self._is_moving.clear()
        await asyncio.wait_for(self._has_stopped.wait(), LINE_UP_S)
        return {"grants": self.grants - before, "seconds": time.monotonic() - began}


class _FencepostLock:
    def __init__(self, client: fp.Client, key: str, waiters: int) -> None:
        self._client, self._key, self._waiters = client, key, waiters

    @asynccontextmanager
    async def hold(self, waiter: int) -> AsyncIterator[int]:
        async with self._client.hold(self._key, f"waiter-{waiter}", TTL_S) as held:
            yield held.guard.fence

    async def has_all_in_line(self) -> bool:
        """A waiter's second call follows the answer that gave it its place."""
        return self._client.stats().reuses >= 2 * self._waiters


async def run(scale: float, parent: Path | None, etcd_program: Path) -> Counts:
    sizes = {"few": FEW, "many": max(round(MANY * scale), FEW)}
    async with (
        serving(parent=parent) as cluster,
        etcd.running(etcd_program, cluster) as rival,
        rival.calling_client() as rival_client,
        AsyncExitStack() as stack,
    ):
        locks: dict[tuple[str, str], ContendedLock] = {}
        for size, waiters in sizes.items():
            client = await stack.enter_async_context(fp.connect(cluster.client_file))
            locks[size, "fencepost"] = _FencepostLock(client, size, waiters)
            locks[size, "etcd"] = await rival_client.lock(size, waiters)
        counts = {"waiters": sizes, "lines": await _measure(locks, sizes, scale)}
        return {"settings": cluster.settings(), **rival.description(), **counts}


async def _measure(
    locks: dict[tuple[str, str], ContendedLock], sizes: dict[str, int], scale: float
) -> dict[str, dict[str, Counts]]:
    lines = {name: LineOfWaiters(lock) for name, lock in locks.items()}
    samples: dict[tuple[str, str], list[Counts]] = {name: [] for name in lines}
    async with asyncio.TaskGroup() as group:
        waiting = []
        for (size, store), line in lines.items():
            waiting += [group.create_task(line.wait_again_and_again(n)) for n in range(sizes[size])]
            await eventually(locks[size, store].has_all_in_line, LINE_UP_S, every=0.2)
            await line.move(SECONDS * scale / 3)  # to warm up
        for name in turns(lines.keys(), scale):
            await asyncio.sleep(REST_S * scale)  # what a store has put off is not the next one's
            samples[name].append(await lines[name].move(SECONDS * scale))
        for task in waiting:
            task.cancel()
    counts: dict[str, dict[str, Counts]] = {size: {} for size in sizes}
    for (size, store), line in lines.items():
        counts[size][store] = {"samples": samples[size, store], "out_of_order": line.out_of_order}
    for size in sizes:
        expect(not lines[size, "fencepost"].out_of_order, "waiters are served in order of arrival")
    return counts


def figures(counts: Counts) -> Figures:
    waiters, rates, series = counts["waiters"], {}, []
    yield exactly("few waiters", waiters["few"], 4)
    yield exactly("many waiters", waiters["many"], 2000)
    for size, stores in counts["lines"].items():
        for store, line in stores.items():
            series.append(line["samples"])
            name = f"among {size}, {store}, grants a second"
            rate = rate_over_turns(name, line["samples"], "grants")
            rates[size, store] = rate.value
            yield rate
    yield from enough_turns(series)
    out_of_order = sum(stores["fencepost"]["out_of_order"] for stores in counts["lines"].values())
    yield exactly("grants out of order", out_of_order, 0)
    share = 100 * rates["many", "fencepost"] / rates["few", "fencepost"]
    yield Figure("rate among many, % of that among few", share, least=80)
    for size in waiters:
        ratio = rates[size, "fencepost"] / rates[size, "etcd"]
        yield Figure(f"among {size}, rate over etcd's", ratio, least=1)
