"""Hostile loads, slow links and full disks, one after another, beside a quiet tenant."""

from pathlib import Path

from fencepost_bench.report import Counts
from fencepost_bench.runs.neighbours import crowds, hardware, history, loads
from fencepost_bench.runs.neighbours.stage import Stage
from fencepost_bench.runs.neighbours.targets import figures as figures
from fencepost_testing.harness.processes import serving

ON_ONE_CLUSTER = (
    loads.oversized_calls,
    loads.a_tenants_rate,
    loads.short_lived_parents,
    loads.expiring_together,
    loads.bulk,
    crowds.slots,
    crowds.dead_waiters,
    crowds.a_watched_follower_is_killed,
    crowds.lanes,
    history.flat_out,
)


async def run(scale: float, parent: Path | None) -> Counts:
    phases: Counts = {}
    await hardware.on_slow_links(phases, scale, parent)
    await hardware.on_small_disks(phases, scale, parent)
    async with serving(parent=parent) as cluster:
        async with Stage(cluster, phases, scale).set() as stage:
            for scene in ON_ONE_CLUSTER:
                await scene(stage)
        return {"settings": cluster.settings(), "phases": phases}
