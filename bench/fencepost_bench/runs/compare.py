"""fencepost beside etcd: the same jobs, from the same driver, in turns on fresh clusters."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil
from rich.console import Console
from rich.progress import track

from fencepost_bench.figures import (
    Figure,
    Figures,
    enough_turns,
    rate_of,
    rate_over_turns,
)
from fencepost_bench.measuring import Latencies, percentile_ms
from fencepost_bench.peers import etcd
from fencepost_bench.peers.jobs import JOBS, PACKED, Job, grouped_sessions
from fencepost_bench.peers.stores import ComparedStore, Fencepost, StoreClient
from fencepost_bench.peers.watchers import watching
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session
from fencepost_testing.harness.processes import founded

STORES = ("fencepost", "etcd")
ROUNDS, SECONDS, WARM_UP_S = 5, 3.0, 0.15
LOADERS = 8
"""How many calls are in flight while sessions are written in bulk, off the clock."""


async def run(scale: float, parent: Path | None, etcd_program: Path) -> Counts:
    samples: dict[str, dict[str, list[Counts]]] = {
        job: {name: [] for name in STORES} for job in JOBS
    }
    counts: Counts = {"samples": samples}
    for name in turns(scale):
        async with fresh(name, etcd_program, parent) as contender:
            counts |= contender.description
            for job in JOBS:
                samples[job][name].append(await contender.measure(JOBS[job], SECONDS * scale))
    return counts


def turns(scale: float) -> Iterable[str]:
    """The stores' names, round after round. They take it in turn to go first."""
    rounds = range(ROUNDS if scale == 1 else 1)
    order = [name for number in rounds for name in sorted(STORES, reverse=bool(number % 2))]
    return track(order, "Comparing", console=Console(stderr=True), auto_refresh=False)


async def sample(
    store: str, job: str, etcd_program: Path, seconds: float = SECONDS, parent: Path | None = None
) -> Counts:
    """One turn of one job, on a fresh cluster of one store."""
    async with fresh(store, etcd_program, parent) as contender:
        return await contender.measure(JOBS[job], seconds)


class Contender:
    """A store, and the sessions that it holds."""

    def __init__(self, store: ComparedStore, description: Counts) -> None:
        self.store, self.description = store, description
        self._sessions = grouped_sessions()

    async def load(self) -> None:
        async with self.store.calling_client() as client:
            await _write_in_bulk(client, self._sessions)

    async def measure(self, job: Job, seconds: float) -> Counts:
        """The clock runs until every call is answered and every event is delivered."""
        store, sessions = self.store, self._sessions
        await store.compact()
        async with AsyncExitStack() as stack:
            leader = await store.leader_pid()
            clients = [
                await stack.enter_async_context(store.calling_client()) for _ in range(job.clients)
            ]
            after = await clients[0].revision()
            watchers = await stack.enter_async_context(watching(store, job, sessions, after))
            await _write_in_bulk(clients[0], watchers.sessions_that_reach_all())
            await watchers.receive_everything()
            await self._call(clients, job, WARM_UP_S)
            await watchers.receive_everything()

            events_before, events_per_write = watchers.events, watchers.watches_of(sessions[0])
            stopwatch = Stopwatch(store, leader, os.getpid())
            latencies = await self._call(clients, job, seconds)
            operations = latencies.count * job.sessions_per_call
            await watchers.receive(events_before + operations * events_per_write)
            spent = stopwatch.spent()
            await watchers.receive_everything()
        return {
            **spent,
            "operations": operations,
            "events": watchers.events - events_before,
            "median_ms": percentile_ms(latencies.histogram(), 0.5),
            "p99_ms": percentile_ms(latencies.histogram(), 0.99),
        }

    async def _call(self, clients: Sequence[StoreClient], job: Job, seconds: float) -> Latencies:
        """Each caller goes round its own sessions, and makes at least one call."""
        latencies = Latencies()

        async def call(client: StoreClient, own: Sequence[Session]) -> None:
            for batch in cycle(_batches(own, job.sessions_per_call)):
                began = time.monotonic()
                await (client.read(batch[0]) if job.is_reading else client.write(batch))
                latencies.add(began)
                if time.monotonic() >= latencies.began + seconds:
                    return

        shares = [self._sessions[number :: job.callers] for number in range(job.callers)]
        await asyncio.gather(*map(call, cycle(clients), shares))
        return latencies


@asynccontextmanager
async def fresh(name: str, etcd_program: Path, parent: Path | None) -> AsyncIterator[Contender]:
    """A new cluster of the named store, with its sessions written."""
    async with started(name, etcd_program, parent) as (store, description):
        contender = Contender(store, description)
        await contender.load()
        yield contender


@asynccontextmanager
async def started(
    name: str, etcd_program: Path, parent: Path | None
) -> AsyncIterator[tuple[ComparedStore, Counts]]:
    """An empty cluster of the named store, and what a report says of it. The other does not run."""
    with founded("--epochs", 64, parent=parent) as cluster:
        if name == "etcd":
            async with etcd.running(etcd_program, cluster) as members:
                yield members, {"etcd_version": members.version}
        else:
            cluster.start()
            await cluster.settled()
            yield Fencepost(cluster), {"settings": cluster.settings()}


async def _write_in_bulk(client: StoreClient, sessions: Sequence[Session]) -> None:
    async def write(own: Sequence[Session]) -> None:
        for batch in _batches(own, PACKED):
            await client.write(batch)

    await asyncio.gather(*(write(sessions[number::LOADERS]) for number in range(LOADERS)))


def _batches(sessions: Sequence[Session], size: int) -> list[Sequence[Session]]:
    return [sessions[at : at + size] for at in range(0, len(sessions), size)]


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


def figures(counts: Counts) -> Figures:
    yield from each_job(jobs := counts["samples"])

    def rate(job: str, store: str, of: str = "operations") -> float:
        return median_rate(jobs[job][store], of)

    def latency_ratio(job: str, which: str) -> float:
        ours, theirs = (median(s[which] for s in jobs[job][each]) for each in ("fencepost", "etcd"))
        return float(ours / theirs)

    for ours, theirs, least in (
        ("write-64", "write-64", 3),
        ("write-1024", "write-1024", 5),
        ("write-1024", "packed", 0.8),
        ("read-64", "read-64", 4),
        ("clients-200", "clients-200", 2),
        ("watches-1024", "watches-1024", 3),
    ):
        ratio = rate(ours, "fencepost") / rate(theirs, "etcd")
        yield Figure(f"{ours} over etcd's {theirs}", ratio, least=least)
    yield Figure("watches-1024: p99 over etcd's", latency_ratio("watches-1024", "p99_ms"), most=1)
    events = rate("fan-out-50", "fencepost", "events") / rate("fan-out-50", "etcd", "events")
    yield Figure("fan-out-50: events over etcd's", events, least=6)
    for store, share in (("fencepost", 85), ("etcd", -math.inf)):
        kept = 100 * rate("idle-5000", store) / rate("write-64", store)
        yield Figure(f"idle-5000, {store}, % of its write-64", kept, least=share)
    yield Figure(
        "a lone caller's median over etcd's", latency_ratio("write-1", "median_ms"), most=1
    )


def median_rate(samples: list[Counts], of: str = "operations") -> float:
    return median(rate_of(sample, of) for sample in samples)


def each_job(jobs: Counts) -> Figures:
    for job, stores in jobs.items():
        for store, samples in stores.items():
            yield from _turns(f"{job}, {store}", samples)
    yield from enough_turns([samples for stores in jobs.values() for samples in stores.values()])


def _turns(name: str, samples: list[Counts]) -> Figures:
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
