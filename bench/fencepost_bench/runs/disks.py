"""Found a cluster on empty folders with openssl's certificates, and lose each disk under load."""

import asyncio
import tempfile
import time
from itertools import cycle
from pathlib import Path

import fencepost as fp
from fencepost import admin
from fencepost_bench import workload
from fencepost_bench.figures import (
    Figure,
    Figures,
    exactly,
    latency_figures,
    rate_of,
)
from fencepost_bench.measuring import Latencies, showing
from fencepost_bench.report import Counts
from fencepost_testing.harness import outside_ca
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import Cluster

SESSIONS, CALLERS = 50_000, 64
BETWEEN_LOSSES_S = 10.0


async def run(scale: float, parent: Path | None) -> Counts:
    sessions = workload.make_sessions(round(SESSIONS * scale))
    with tempfile.TemporaryDirectory() as vault:
        authority = outside_ca.Authority(Path(vault))
        with outside_ca.prepared(authority, parent) as cluster:
            authority.key.unlink()
            cluster.start()
            expect(await admin.found(cluster.admin_file), "the empty voters are founded")
            await cluster.settled()
            async with fp.connect(cluster.client_file, timeout=30) as client:
                await workload.write_closed_loop(client, sessions, len(sessions), 1024, Latencies())
                counts = await _lose_each_disk(cluster, client, sessions, BETWEEN_LOSSES_S * scale)
                counts["read_back"] = await workload.read_back(client, "ue/", sessions)
            async with admin.connect(cluster.admin_file) as operator:
                expect((await operator.verify()).is_equal, "the voters' states are equal")
            return {"settings": cluster.settings(), **counts}


async def _lose_each_disk(
    cluster: Cluster, client: fp.Client, sessions: list[workload.Session], pause_s: float
) -> Counts:
    latencies, losses = Latencies(), []
    is_running = True

    async def write(own: list[workload.Session]) -> None:
        for session in cycle(own):
            if not is_running:
                return
            began = time.monotonic()
            session.took(await client.transition(session.next_step()))
            latencies.add(began)

    async with showing("Losing disks", None, latencies), asyncio.TaskGroup() as callers:
        for number in range(CALLERS):
            callers.create_task(write(sessions[number::CALLERS]))
        for name in cluster.names:
            await asyncio.sleep(pause_s)
            kind = "leader's disk" if name == await cluster.leader() else "follower's disk"
            began = time.monotonic() - latencies.began
            cluster.lose_disk(name)
            cluster.start(name)
            await cluster.settled()
            losses.append((kind, began, time.monotonic() - latencies.began))
        await asyncio.sleep(pause_s)
        is_running = False
    return {
        "faults": losses,
        "transitions": latencies.count,
        "seconds": time.monotonic() - latencies.began,
        "latency_us": latencies.histogram(),
        "timeline": latencies.timeline(),
    }


def figures(counts: Counts) -> Figures:
    yield exactly("sessions read back", counts["read_back"], 50_000)
    yield exactly("disks lost", len(counts["faults"]), 3)
    for number, (kind, began, ended) in enumerate(counts["faults"], start=1):
        yield Figure(f"voter-{number} votes again, s", ended - began, most=30, note=f"a {kind}")
    yield Figure("writes a second meanwhile", rate_of(counts, "transitions"))
    yield from latency_figures(counts, counts["transitions"])
