"""Counters, pools, timers and jobs, each in turns with the plain call that it is compared to."""

import asyncio
import time
from pathlib import Path
from statistics import median

import fencepost as fp
from fencepost_bench.figures import MB, Figure, Figures, enough_turns, exactly, rate_over_turns
from fencepost_bench.measuring import percentile_ms, watching
from fencepost_bench.peers import etcd
from fencepost_bench.peers.side_by_side import SECONDS, turns
from fencepost_bench.report import Counts
from fencepost_bench.runs.sessions import shapes, timers
from fencepost_bench.runs.sessions.shapes import Shape
from fencepost_testing.harness.processes import serving

REST_S = 0.5
RATIOS = (
    ("adds to one counter", "adds to separate counters", 0.8),
    ("adds to one counter", "etcd's compare-and-swap", 10),
    ("indexed writes", "plain writes", 0.4),
    ("picks from a full pool", "picks from an empty pool", 0.5),
    ("finds", "gets", 0.5),
    ("writes beside timers", "plain writes", 0.85),
    ("jobs", "plain writes", 0.333),
    ("writes beside takers", "plain writes", 0.95),
)
"""The least that the first shape's rate may be, over the second's."""


async def run(scale: float, parent: Path | None, etcd_program: Path) -> Counts:
    """One cluster is small, and the other has the timers and the full pool."""
    size = max(round(timers.WAITING * scale), 10_000)
    async with (
        serving(parent=parent) as small_cluster,
        serving(parent=parent) as large_cluster,
        etcd.running(etcd_program, small_cluster) as rival,
        rival.calling_client() as rival_client,
        fp.connect(small_cluster.client_file) as small,
        fp.connect(large_cluster.client_file) as large,
        watching(large_cluster) as peaks,
    ):
        picked = await timers.fill(large, size)
        by_name: dict[str, Shape] = {
            "plain writes": shapes.Writes(small, "plain/"),
            "indexed writes": shapes.IndexedWrites(small, "indexed/"),
            "writes beside timers": shapes.Writes(large, "plain/"),
            "writes beside takers": shapes.WritesBesideTakers(small, "beside/"),
            "adds to one counter": shapes.Adds(small, "one/", counters=1),
            "adds to separate counters": shapes.Adds(small, "each/", counters=shapes.CALLERS),
            "etcd's compare-and-swap": shapes.EtcdAdds(rival_client),
            "picks from an empty pool": shapes.Picks(small, size),
            "picks from a full pool": shapes.Picks(large, size),
            "gets": shapes.LookUps(large, picked, by_value=False),
            "finds": shapes.LookUps(large, picked, by_value=True),
            "jobs": shapes.Jobs(small),
        }
        samples: Counts = {name: [] for name in by_name}
        for shape in by_name.values():
            await _turn(shape, SECONDS * scale / 3)  # to warm up
        for name in turns(by_name.keys(), scale):
            await asyncio.sleep(REST_S * scale)
            samples[name].append(await _turn(by_name[name], SECONDS * scale))
        for shape in by_name.values():
            await shape.check()
        firing = await timers.fire(small, scale)
        counts = {"samples": samples, "timers": size, "voter_bytes": peaks.voter_bytes}
        return {"settings": small_cluster.settings(), **rival.description(), **counts, **firing}


async def _turn(shape: Shape, seconds: float) -> Counts:
    done = 0

    async def call(caller: int) -> None:
        nonlocal done
        while time.monotonic() < began + seconds:
            has_worked = await shape.call(caller)
            done += has_worked

    async with shape.beside():
        began = time.monotonic()
        await asyncio.gather(*map(call, range(shape.callers)))
        return {"operations": done, "seconds": time.monotonic() - began}


def figures(counts: Counts) -> Figures:
    rates = {}
    for name, samples in counts["samples"].items():
        yield rate_over_turns(f"{name}, a second", samples, "operations")
        rates[name] = [each["operations"] / each["seconds"] for each in samples]
    yield from enough_turns(list(counts["samples"].values()))
    for name, other, least in RATIOS:
        ratio = median(rates[name]) / max(median(rates[other]), 1)
        yield Figure(f"{name}, over {other}", ratio, least=least)
    yield exactly("timers that wait", counts["timers"], timers.WAITING)
    yield Figure("a voter's peak memory beside them, MB", counts["voter_bytes"] / MB, most=300)
    yield Figure("timers that fired", counts["fired"], least=timers.RATE * timers.SECONDS)
    yield Figure("taken within, median, ms", percentile_ms(counts["latency_us"], 0.5))
    yield Figure("taken within, p99, ms", percentile_ms(counts["latency_us"], 0.99), most=250)
