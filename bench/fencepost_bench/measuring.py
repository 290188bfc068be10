"""Latencies, rates and memory, kept as raw counts."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import Progress

from fencepost_bench.background import in_tasks
from fencepost_bench.report import Counts
from fencepost_testing.harness.processes import Cluster

Histogram = Mapping[str, int]
"""How many calls took up to each number of microseconds."""

_BUCKETS_PER_DOUBLING = 64


class Latencies:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.count = 0
        self._by_second: defaultdict[int, Counter[int]] = defaultdict(Counter)

    @classmethod
    def merged(cls, parts: list["Latencies"]) -> "Latencies":
        """Of processes on one machine, which share the monotonic clock."""
        whole = cls()
        whole.began = min(part.began for part in parts)
        for part in parts:
            whole.count += part.count
            for second, buckets in part._by_second.items():
                whole._by_second[second + round(part.began - whole.began)].update(buckets)
        return whole

    def add(self, since: float) -> None:
        now = time.monotonic()
        bucket = math.ceil(math.log2((now - since) * 1e6 + 1) * _BUCKETS_PER_DOUBLING)
        self._by_second[int(now - self.began)][bucket] += 1
        self.count += 1

    def counts(self, of: str = "transitions") -> Counts:
        """What a report keeps of them, for a phase that ends now."""
        return {
            of: self.count,
            "seconds": time.monotonic() - self.began,
            "latency_us": self.histogram(),
            "timeline": self.timeline(),
        }

    def histogram(self) -> Histogram:
        total: Counter[int] = Counter()
        for second in self._by_second.values():
            total.update(second)
        return _in_microseconds(total)

    def timeline(self) -> list[tuple[int, float]]:
        """For each second: the calls that ended in it, and their p99 in milliseconds."""
        seconds = [self._by_second[at] for at in range(max(self._by_second, default=0) + 1)]
        return [(each.total(), percentile_ms(_in_microseconds(each), 0.99)) for each in seconds]


def percentile_ms(histogram: Histogram, share: float) -> float:
    """Rounded up, by about 1% at most."""
    left = share * sum(histogram.values())
    for microseconds in sorted(histogram, key=int):
        left -= histogram[microseconds]
        if left <= 0:
            return int(microseconds) / 1000
    return 0.0


@dataclass
class Peaks:
    voter_bytes: int = 0
    all_voters_bytes: int = 0
    disk_bytes: int = 0


@asynccontextmanager
async def watching(cluster: Cluster) -> AsyncIterator[Peaks]:
    """Samples the voters' memory and data folders twice a second."""
    peaks = Peaks()

    def sample() -> None:
        memory = [cluster.memory_bytes(name) for name in cluster.names]
        peaks.voter_bytes = max(peaks.voter_bytes, *memory)
        peaks.all_voters_bytes = max(peaks.all_voters_bytes, sum(memory))
        peaks.disk_bytes = max(peaks.disk_bytes, *map(cluster.disk_bytes, cluster.names))

    async def keep_sampling() -> None:
        while True:
            await asyncio.to_thread(sample)
            await asyncio.sleep(0.5)

    async with in_tasks(keep_sampling()):
        yield peaks
    sample()


@asynccontextmanager
async def showing(title: str, total: int | None, latencies: Latencies) -> AsyncIterator[None]:
    """A progress bar that follows a count without costing each call anything."""
    with Progress(console=Console(stderr=True), auto_refresh=False) as bar:
        task, before = bar.add_task(title, total=total), latencies.count

        async def follow() -> None:
            while True:
                bar.update(task, completed=latencies.count - before, refresh=True)
                await asyncio.sleep(0.5)

        async with in_tasks(follow()):
            yield
        bar.update(task, completed=latencies.count - before)


def _in_microseconds(buckets: Counter[int]) -> Histogram:
    histogram: Counter[str] = Counter()
    for bucket in sorted(buckets):
        histogram[str(math.ceil(2 ** (bucket / _BUCKETS_PER_DOUBLING)))] += buckets[bucket]
    return dict(histogram)
