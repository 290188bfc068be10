"""Stores take turns at the same jobs, on fresh clusters, and each turn is timed."""

import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from statistics import median
from typing import TypeVar

import psutil
from rich.console import Console
from rich.progress import track

from fencepost_bench.figures import Figure, Figures, enough_turns, rate_of, rate_over_turns
from fencepost_bench.peers import etcd, floor
from fencepost_bench.peers.jobs import JOBS, Job
from fencepost_bench.peers.stores import ComparedStore, Fencepost
from fencepost_bench.report import Counts
from fencepost_testing.harness.processes import founded

STORES = ("fencepost", "etcd")
ROUNDS, SECONDS, WARM_UP_S = 5, 3.0, 0.15

Name = TypeVar("Name", str, tuple[str, str])
Measure = Callable[[Job, float], Awaitable[Counts]]
"""One turn of a job, for that many seconds."""
Driver = Callable[[ComparedStore], AbstractAsyncContextManager[Measure]]


async def in_turns(
    jobs: Mapping[str, Sequence[str]],
    driver: Driver,
    scale: float,
    parent: Path | None,
    etcd_program: Path,
) -> Counts:
    """`jobs` has the names of each store's."""
    samples: Counts = {}
    counts: Counts = {"samples": samples}
    for name in turns(jobs, scale):
        async with _started(name, etcd_program, parent) as store, driver(store) as measure:
            counts |= store.description()
            for job in jobs[name]:
                sample = await measure(JOBS[job], SECONDS * scale)
                samples.setdefault(job, {}).setdefault(name, []).append(sample)
    return counts


def turns(contenders: Collection[Name], scale: float) -> Iterable[Name]:
    """Round after round. They take it in turn to go first."""
    rounds = range(ROUNDS if scale == 1 else 1)
    order = [name for number in rounds for name in sorted(contenders, reverse=bool(number % 2))]
    return track(order, "Comparing", console=Console(stderr=True), auto_refresh=False)


@asynccontextmanager
async def _started(
    name: str, etcd_program: Path, parent: Path | None
) -> AsyncIterator[ComparedStore]:
    """An empty cluster of the named store. The others do not run."""
    with founded("--epochs", 64, parent=parent) as cluster:
        if name == "etcd":
            async with etcd.running(etcd_program, cluster) as members:
                yield members
        elif name == "floor":
            async with floor.running(cluster) as echo:
                yield echo
        else:
            cluster.start()
            await cluster.settled()
            yield Fencepost(cluster)


class Stopwatch:
    """The time since it was made, and the CPU time that the driver and the store have spent."""

    def __init__(self, store: ComparedStore, leader_pid: int, driver_pid: int) -> None:
        self._store, self._leader_pid, self._driver_pid = store, leader_pid, driver_pid
        self._began = self._clocks()

    def spent(self) -> dict[str, float]:
        return {name: now - self._began[name] for name, now in self._clocks().items()}

    def _clocks(self) -> dict[str, float]:
        members = {pid: _cpu_seconds(pid) for pid in self._store.pids}
        return {
            "seconds": time.monotonic(),
            "driver_cpu_seconds": _cpu_seconds(self._driver_pid),
            "store_cpu_seconds": sum(members.values()),
            "leader_cpu_seconds": members[self._leader_pid],
        }


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def median_rate(samples: list[Counts], of: str = "operations") -> float:
    return median(rate_of(sample, of) for sample in samples)


def each_job(jobs: Counts) -> Figures:
    for job, stores in jobs.items():
        for store, samples in stores.items():
            yield from _medians(f"{job}, {store}", samples)
    yield from enough_turns([samples for stores in jobs.values() for samples in stores.values()])


def _medians(name: str, samples: list[Counts]) -> Figures:
    """The medians of one job on one store."""
    yield rate_over_turns(f"{name}, a second", samples, "operations")
    if events := median_rate(samples, "events"):
        yield Figure(f"{name}, events a second", events)
    middle, p99 = (median(sample[which] for sample in samples) for which in ("median_ms", "p99_ms"))
    yield Figure(f"{name}, p99, ms", p99, note=f"median {middle:.2f}")
    driver, members = (
        median(rate_of(sample, f"{whose}_cpu_seconds") for sample in samples)
        for whose in ("driver", "store")
    )
    cost = median(1e6 * sample["leader_cpu_seconds"] / sample["operations"] for sample in samples)
    note = f"cores: driver {driver:.2f}, all members {members:.2f}"
    yield Figure(f"{name}, leader's CPU per call, µs", cost, note=note)
