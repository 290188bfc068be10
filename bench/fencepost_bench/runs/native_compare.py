"""The write jobs of `compare`, from a driver in Rust: our crate beside the crate `etcd-client`."""

import math
from pathlib import Path

from fencepost_bench.figures import (
    Figure,
    Figures,
)
from fencepost_bench.peers import native
from fencepost_bench.peers.jobs import JOBS, Job, grouped_sessions
from fencepost_bench.peers.stores import ComparedStore
from fencepost_bench.report import Counts
from fencepost_bench.runs import compare

NAMES = ("write-1", "write-64", "clients-200", "write-1024")


async def run(scale: float, parent: Path | None, etcd_program: Path, program: Path) -> Counts:
    samples: dict[str, dict[str, list[Counts]]] = {
        job: {name: [] for name in compare.STORES} for job in NAMES
    }
    counts: Counts = {"samples": samples}
    for name in compare.turns(scale):
        async with (
            compare.started(name, etcd_program, parent) as (store, description),
            native.running(program) as driver,
        ):
            counts |= description
            driver.write([session.key for session in grouped_sessions()])
            for job in NAMES:
                sample = await _measure(driver, store, JOBS[job], compare.SECONDS * scale)
                samples[job][name].append(sample)
    return counts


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
            "warm_up_seconds": compare.WARM_UP_S,
            "seconds": seconds,
        }
    )
    await driver.read()
    stopwatch = compare.Stopwatch(store, leader, driver.pid)
    driver.write("start")
    counts = await driver.read()
    spent = stopwatch.spent()
    driver.write("read back")
    await driver.read()
    return {**counts, "events": 0, **spent}


def figures(counts: Counts) -> Figures:
    yield from compare.each_job(jobs := counts["samples"])
    targets = {"write-1": -math.inf, "write-64": 1, "write-1024": 2, "clients-200": 1}
    for job, least in targets.items():
        ours, theirs = (compare.median_rate(jobs[job][store]) for store in compare.STORES)
        yield Figure(f"{job} over etcd's", ours / theirs, least=least)
