"""The quiet tenant. It holds leases, takes a lock, writes, reads and watches, at a steady rate."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_bench.measuring import Latencies
from fencepost_bench.report import Counts
from fencepost_bench.workload import write_open_loop
from fencepost_testing.harness.expectations import eventually, expect

LEASES, TTL_S = 8, 3
READS_PER_S, WRITES_PER_S, LOCKS_PER_S = 40, 10, 4


class Quiet:
    def __init__(self, client: fp.Client, held: list[fp.Held]) -> None:
        self._client, self._held = client, held
        self._written: set[int] = set()  # revisions, as are the next
        self._seen: deque[int] = deque()
        self._is_over = False

    async def watch(self, events: fp.Watch) -> None:
        async for event in events:
            self._seen.append(event.revision)

    async def begin(self) -> None:
        self._is_over, self._calls, self._reads = False, Latencies(), Latencies()
        writes = [partial(self._write, held.guard) for held in self._held]
        locks = [partial(self._lock, f"lock/{number}") for number in range(LEASES)]
        reads = [partial(self._read, held.guard.key) for held in self._held]
        self._work = asyncio.gather(
            *(
                write_open_loop(cycle(calls), rate, latencies, is_over=lambda: self._is_over)
                for calls, rate, latencies in (
                    (writes, WRITES_PER_S, self._calls),
                    (locks, LOCKS_PER_S, self._calls),
                    (reads, READS_PER_S, self._reads),
                )
            )
        )

    async def end(self) -> Counts:
        """What it saw since `begin`."""
        self._is_over = True
        await self._work

        async def the_watch_catches_up() -> bool:
            return len(self._seen) >= len(self._written)

        await eventually(the_watch_catches_up)
        expect(list(self._seen) == sorted(self._written), "a watch has no gap and no repeat")
        return Latencies.merged([self._calls, self._reads]).counts(of="calls") | {
            "read_latency_us": self._reads.histogram(),
            "leases_lost": sum(held.lost.is_set() for held in self._held),
        }

    async def _write(self, guard: fp.Guard) -> None:
        step = fp.Step(guard.key, guard, fp.Put(b"%20d" % time.time_ns()))
        self._written.add((await self._client.transition(step)).revision)

    async def _lock(self, key: str) -> None:
        async with self._client.hold(key, "quiet", TTL_S):
            pass

    async def _read(self, key: str) -> None:
        expect(await self._client.get(key), "the quiet tenant's records stay")


@asynccontextmanager
async def connected(config: Path) -> AsyncIterator[Quiet]:
    async with fp.connect(config) as client, AsyncExitStack() as stack:
        held = []
        for number in range(LEASES):
            await client.put(key := f"held/{number}", b"")
            held.append(await stack.enter_async_context(client.hold(key, "quiet", TTL_S)))
        quiet, events = Quiet(client, held), client.watch("held/")
        await events.started()
        async with in_tasks(quiet.watch(events)):
            yield quiet
