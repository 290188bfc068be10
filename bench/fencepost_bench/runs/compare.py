"""fencepost beside etcd and a bare echo: the same jobs and driver, in turns on fresh clusters."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from fencepost_bench.figures import Figure, Figures
from fencepost_bench.measuring import Latencies, percentile_ms
from fencepost_bench.peers import floor, side_by_side
from fencepost_bench.peers.jobs import JOBS, PACKED, Job, grouped_sessions
from fencepost_bench.peers.side_by_side import WARM_UP_S, Measure, Stopwatch
from fencepost_bench.peers.stores import ComparedStore, StoreClient
from fencepost_bench.peers.watchers import watching
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session, in_groups

LOADERS = 8
"""How many calls are in flight while sessions are written in bulk, off the clock."""


async def run(scale: float, parent: Path | None, etcd_program: Path) -> Counts:
    jobs = {"fencepost": tuple(JOBS), "etcd": tuple(JOBS), "floor": floor.JOBS}
    return await side_by_side.in_turns(jobs, _python_driver, scale, parent, etcd_program)


@asynccontextmanager
async def _python_driver(store: ComparedStore) -> AsyncIterator[Measure]:
    sessions = grouped_sessions()
    async with store.calling_client() as client:
        await _write_in_bulk(client, sessions)
    yield partial(_measure, store, sessions)


async def _measure(
    store: ComparedStore, sessions: list[Session], job: Job, seconds: float
) -> Counts:
    """The clock runs until every call is answered and every event is delivered."""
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
        await _call(clients, sessions, job, WARM_UP_S)
        await watchers.receive_everything()

        events_before, events_per_write = watchers.events, watchers.watches_of(sessions[0])
        stopwatch = Stopwatch(store, leader, os.getpid())
        latencies = await _call(clients, sessions, job, seconds)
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


async def _call(
    clients: list[StoreClient], sessions: list[Session], job: Job, seconds: float
) -> Latencies:
    """Each caller goes round its own sessions, and makes at least one call."""
    latencies = Latencies()

    async def call(client: StoreClient, own: Sequence[Session]) -> None:
        for batch in cycle(in_groups(own, job.sessions_per_call)):
            began = time.monotonic()
            await (client.read(batch[0]) if job.is_reading else client.write(batch))
            latencies.add(began)
            if time.monotonic() >= latencies.began + seconds:
                return

    shares = [sessions[number :: job.callers] for number in range(job.callers)]
    await asyncio.gather(*map(call, cycle(clients), shares))
    return latencies


async def _write_in_bulk(client: StoreClient, sessions: Sequence[Session]) -> None:
    async def write(own: Sequence[Session]) -> None:
        for batch in in_groups(own, PACKED):
            await client.write(batch)

    await asyncio.gather(*(write(sessions[number::LOADERS]) for number in range(LOADERS)))


def figures(counts: Counts) -> Figures:
    yield from side_by_side.each_job(jobs := counts["samples"])

    def rate(job: str, store: str, of: str = "operations") -> float:
        return side_by_side.median_rate(jobs[job][store], of)

    def latency_ratio(job: str, which: str) -> float:
        ours, theirs = (median(s[which] for s in jobs[job][each]) for each in ("fencepost", "etcd"))
        return float(ours / theirs)

    for ours, theirs, least in (
        ("write-64", "write-64", 3.5),
        ("write-1024", "write-1024", 5),
        ("write-1024", "packed", 1),
        ("read-64", "read-64", 4),
        ("clients-200", "clients-200", 2),
        ("watches-1024", "watches-1024", 3),
    ):
        ratio = rate(ours, "fencepost") / rate(theirs, "etcd")
        yield Figure(f"{ours} over etcd's {theirs}", ratio, least=least)
    for job in floor.JOBS:
        share = 100 * rate(job, "fencepost") / rate(job, "floor")
        yield Figure(
            f"{job}, % of the floor", share, least=60 if job == "clients-200" else -math.inf
        )
    yield Figure("watches-1024: p99 over etcd's", latency_ratio("watches-1024", "p99_ms"), most=1)
    events = rate("fan-out-50", "fencepost", "events") / rate("fan-out-50", "etcd", "events")
    yield Figure("fan-out-50: events over etcd's", events, least=6)
    for store, share in (("fencepost", 90), ("etcd", -math.inf)):
        kept = 100 * rate("idle-5000", store) / rate("write-64", store)
        yield Figure(f"idle-5000, {store}, % of its write-64", kept, least=share)
    yield Figure(
        "a lone caller's median over etcd's", latency_ratio("write-1", "median_ms"), most=1
    )
