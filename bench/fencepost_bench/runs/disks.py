"""Found a cluster on empty folders with openssl's certificates, and lose each disk under load."""

import asyncio
import tempfile
import time
from pathlib import Path

import fencepost as fp
from fencepost import admin
from fencepost_bench import workload
from fencepost_bench.figures import Figure, Figures, exactly, latency_figures, rate_of
from fencepost_bench.measuring import Latencies, showing
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session, going_round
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
            await cluster.verify()
            return {"settings": cluster.settings(), **counts}


async def _lose_each_disk(
    cluster: Cluster, client: fp.Client, sessions: list[Session], pause_s: float
) -> Counts:
    latencies, losses = Latencies(), []

    async def write(session: Session) -> None:
        began = time.monotonic()
        await session.write(client)
        latencies.add(began)

    async with showing("Losing disks", None, latencies), going_round(sessions, CALLERS, write):
        for name in cluster.names:
            await asyncio.sleep(pause_s)
            kind = "leader's disk" if name == await cluster.leader() else "follower's disk"
            began = time.monotonic() - latencies.began
            cluster.lose_disk(name)
            cluster.start(name)
            await cluster.settled()
            losses.append((kind, began, time.monotonic() - latencies.began))
        await asyncio.sleep(pause_s)
    return {"faults": losses, **latencies.counts()}


def figures(counts: Counts) -> Figures:
    yield exactly("sessions read back", counts["read_back"], 50_000)
    yield exactly("disks lost", len(counts["faults"]), 3)
    for number, (kind, began, ended) in enumerate(counts["faults"], start=1):
        yield Figure(f"voter-{number} votes again, s", ended - began, most=30, note=f"a {kind}")
    yield Figure("writes a second meanwhile", rate_of(counts, "transitions"))
    yield from latency_figures(counts, counts["transitions"])
