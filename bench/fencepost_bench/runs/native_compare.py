"""The write jobs of `compare`, from a driver in Rust: our crate beside the crate `etcd-client`."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from fencepost_bench.figures import Figure, Figures
from fencepost_bench.peers import native, side_by_side
from fencepost_bench.peers.jobs import Job, grouped_sessions
from fencepost_bench.peers.side_by_side import STORES, WARM_UP_S, Measure, Stopwatch
from fencepost_bench.peers.stores import ComparedStore
from fencepost_bench.report import Counts

NAMES = ("write-1", "write-64", "clients-200", "write-1024")
TARGETS = {"write-1": -math.inf, "write-64": 1, "write-1024": 2, "clients-200": 1}


async def run(scale: float, parent: Path | None, etcd_program: Path, program: Path) -> Counts:
    @asynccontextmanager
    async def rust_driver(store: ComparedStore) -> AsyncIterator[Measure]:
        async with native.running(program) as driver:
            driver.write([session.key for session in grouped_sessions()])
            yield partial(_measure, driver, store)

    return await side_by_side.in_turns(
        dict.fromkeys(STORES, NAMES), rust_driver, scale, parent, etcd_program
    )


async def _measure(
    driver: native.Program, store: ComparedStore, job: Job, seconds: float
) -> Counts:
    leader = await store.leader_pid()
    await store.compact()
    driver.write(
        {
            "store": store.for_native_driver(),
            "callers": job.callers,
            "clients": job.clients,
            "warm_up_seconds": WARM_UP_S,
            "seconds": seconds,
        }
    )
    await driver.read()
    stopwatch = Stopwatch(store, leader, driver.pid)
    driver.write("start")
    counts = await driver.read()
    spent = stopwatch.spent()
    driver.write("read back")
    await driver.read()
    return {**counts, "events": 0, **spent}


def figures(counts: Counts) -> Figures:
    yield from side_by_side.each_job(jobs := counts["samples"])
    for job, least in TARGETS.items():
        ours, theirs = (side_by_side.median_rate(jobs[job][store]) for store in STORES)
        yield Figure(f"{job} over etcd's", ours / theirs, least=least)
