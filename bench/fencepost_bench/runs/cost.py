"""The functions that each write calls, counted in the simulator. It needs a checkout."""

import asyncio
import json
import sys
from pathlib import Path

from fencepost_bench.figures import Figure, Figures
from fencepost_bench.report import CHECKOUT, Counts
from fencepost_testing.harness.expectations import expect

WRITES = {1: 1000, 64: 12_800}
"""By the number of callers."""
RECORDED = {
    1: {"leader": 695.2, "followers": 451.5, "client": 150.2},
    64: {"leader": 137.0, "followers": 144.0, "client": 114.0},
}
"""Calls for each write. Lower these after a gain, so that it is kept."""
MOST_RISE = 1.03


async def run(scale: float, _parent: Path | None) -> Counts:
    expect((CHECKOUT / "tests/simulator").is_dir(), "it runs in a checkout, with the simulator")
    counts: Counts = {}
    for callers, writes in WRITES.items():
        program = "-m", "tests.simulator.cost", str(callers), str(max(callers, int(writes * scale)))
        counting = await asyncio.create_subprocess_exec(
            sys.executable, *program, cwd=CHECKOUT, stdout=asyncio.subprocess.PIPE
        )
        output, _ = await counting.communicate()
        expect(not counting.returncode, "the simulated writes succeed")
        counts[str(callers)] = json.loads(output)
    return counts


def figures(counts: Counts) -> Figures:
    for callers, recorded in RECORDED.items():
        counted = counts[str(callers)]
        for party, calls in recorded.items():
            name = f"write-{callers}, {party}: calls for each write"
            yield Figure(name, counted[party] / counted["writes"], most=round(calls * MOST_RISE, 1))
