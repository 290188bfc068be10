"""Phases on clusters of their own: one with slow links, and one with small disks."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from functools import partial
from itertools import count, cycle
from pathlib import Path

from rich.console import Console

import fencepost as fp
from fencepost import admin, diagnosis
from fencepost_bench import workload
from fencepost_bench.background import in_tasks
from fencepost_bench.measuring import Latencies
from fencepost_bench.report import Counts
from fencepost_bench.runs.neighbours.stage import PATIENCE_S, Stage
from fencepost_testing.harness import proxy, small_disks
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, founded

LINK_BYTES_PER_S, LARGE_BYTES = 1_000_000, 1024 * 1024
FAR_S, WRITES_PER_S = 0.3, 100
DISK_BYTES, RECORD_BYTES, FULL_SHARE = 600_000_000, 64 * 1024, 0.72
CALLERS, RETRYING_S = 4, 10


async def on_slow_links(phases: Counts, scale: float, parent: Path | None) -> None:
    with founded("--shared", parent=parent) as cluster:
        stage = Stage(cluster, phases, scale)
        async with proxy.in_front_of(cluster) as network:
            cluster.start()
            await admin.found(cluster.admin_file)
            await cluster.settled()
            async with stage.set():
                await _a_large_put(stage, network)
                await _a_far_voter_loses_its_disk(stage, network)


async def on_small_disks(phases: Counts, scale: float, parent: Path | None) -> None:
    with founded(parent=parent) as cluster:
        stage = Stage(cluster, phases, scale)
        size = stage.scaled(DISK_BYTES, DISK_BYTES / 2)
        try:
            with small_disks.mounted(cluster, size):
                cluster.start()
                await cluster.settled()
                async with stage.set():
                    await _full_disks(stage, size)
        except small_disks.CannotMount as error:
            Console(stderr=True).print(f"The phase with full disks is left out: {error}.")


async def _a_large_put(stage: Stage, network: proxy.Network) -> None:
    async with stage.phase("a slow link") as counts:
        for link in network.between_voters():
            link.bytes_per_s = LINK_BYTES_PER_S
        began = time.monotonic()
        await stage.client.put("large", payload := os.urandom(LARGE_BYTES), timeout=10)
        counts["put_s"] = time.monotonic() - began
        record = await stage.client.get("large")
        expect(record and record.payload == payload, "the large record is whole")
        await asyncio.sleep(1)
    network.heal()


async def _a_far_voter_loses_its_disk(stage: Stage, network: proxy.Network) -> None:
    cluster, is_over = stage.cluster, asyncio.Event()
    far = await _a_follower(cluster)
    writes = cycle(partial(each.write, stage.client) for each in workload.make_sessions(100))
    for link in network.between_voters(far):
        link.delay_s = FAR_S
    async with stage.phase("a far voter") as counts:
        writing = workload.write_open_loop(
            writes, WRITES_PER_S, Latencies(), is_over=is_over.is_set
        )
        load, began = asyncio.create_task(writing), time.monotonic()
        cluster.lose_disk(far)
        cluster.start(far)
        await cluster.settled()
        counts["votes_s"] = time.monotonic() - began
        is_over.set()
        await load


async def _full_disks(stage: Stage, size: int) -> None:
    cluster, client, numbers = stage.cluster, stage.client, count()
    behind, fullest = await _a_follower(cluster), 0.0

    def used_share() -> float:
        return max(shutil.disk_usage(cluster.data(name)).used for name in cluster.names) / size

    async def sample() -> None:
        nonlocal fullest
        while True:
            fullest = max(fullest, used_share())
            await asyncio.sleep(0.05)

    async def write_some(keys: list[int]) -> None:
        await asyncio.gather(*(client.put(f"data/{key}", os.urandom(RECORD_BYTES)) for key in keys))

    async def status_says_what_is_needed() -> bool:
        return any("MB free" in each for each in diagnosis.problems(await cluster.status()))

    async with stage.phase("full disks") as counts, in_tasks(sample()):
        cluster.kill(behind)
        with suppress(fp.QuotaExceeded):
            while used_share() < FULL_SHARE:
                await write_some([next(numbers) for _ in range(CALLERS)])
        cluster.start(behind)
        await eventually(status_says_what_is_needed, PATIENCE_S, every=0.5)
        await asyncio.sleep(stage.scaled(RETRYING_S, 1))
        with suppress(fp.QuotaExceeded):
            while True:
                await write_some([next(numbers) for _ in range(CALLERS)])
        for first in range(0, stage.scaled(2000, 100), CALLERS):
            await write_some(list(range(first, first + CALLERS)))  # overwrites go on
        await client.delete("data/0")
        expect(all(map(cluster.is_running, cluster.names)), "no voter stops")
        counts["fullest_share"] = fullest
    for name in cluster.names:
        small_disks.resize(cluster, name, 4 * size)
    await cluster.verify()


async def _a_follower(cluster: Cluster) -> str:
    leader = await cluster.leader()
    return next(name for name in cluster.names if name != leader)
