"""One process keeps many leases under updates; it is killed, and a standby takes them all."""

import asyncio
import multiprocessing
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path

import uvloop

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.figures import (
    MB,
    Figure,
    Figures,
    exactly,
    latency_figures,
    rate_of,
)
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import founded

LEASES, TTL_S, UPDATES_PER_S, HOLD_S = 50_000, 30, 1000, 60
_TAKERS = 1024


async def run(scale: float, parent: Path | None) -> Counts:
    count, ttl = round(LEASES * scale), max(TTL_S * scale, 3)
    updates = round(UPDATES_PER_S * HOLD_S * scale)
    spawner = multiprocessing.get_context("spawn")
    ours, theirs = spawner.Pipe()
    with founded(parent=parent) as cluster:
        cluster.start()
        await cluster.settled()
        term = await cluster.term()
        job = (cluster.client_file, count, ttl, updates, theirs)
        holder = spawner.Process(target=_hold_until_killed, args=job)
        holder.start()
        theirs.close()
        async with (
            fp.connect(cluster.client_file) as standby,
            watching(cluster) as peaks,
            AsyncExitStack() as stack,
        ):
            try:
                counts: Counts = await _follow(ours, standby, 2 * count + updates)
            finally:
                holder.kill()
            killed_at, taken = time.monotonic(), Latencies()
            async with showing("Taking over", count, taken):
                trusted_until = counts.pop("trusted_until")
                held = await _hold_all(standby, stack, trusted_until, "standby", ttl, taken)
            counts["takeover_seconds"] = time.monotonic() - killed_at
            fences = [lease.guard.fence for lease in held]
            expect(min(fences) > counts.pop("highest_fence"), "the standby's fences are higher")
            counts["takeover_timeline"] = taken.timeline()
            counts["elections"] = await cluster.term() - term
            counts["read_back"] = await workload.read_back(standby, "ue/", counts.pop("sessions"))
            await standby.close()  # so that we do not wait for each release
        settings = cluster.settings()
    return counts | {"settings": settings, "ttl": ttl, "voter_bytes": peaks.voter_bytes}


async def _follow(holder: Connection, client: fp.Client, receipts: int) -> Counts:
    progress = Latencies()
    async with showing("Holding", receipts, progress):
        while not holder.poll():
            progress.count = (await client.history()).bound_entries
            await asyncio.sleep(0.1)
    counts: Counts = holder.recv()
    return counts


async def _hold_all(
    client: fp.Client,
    stack: AsyncExitStack,
    trusted_until: Mapping[str, float],
    owner: str,
    ttl: float,
    won: Latencies,
) -> list[fp.Held]:
    """Takes each key, which an earlier holder counts on until the given moment."""
    held, left = [], iter(trusted_until)

    async def take() -> None:
        for key in left:
            held.append(await stack.enter_async_context(client.hold(key, owner, ttl)))
            expect(time.monotonic() >= trusted_until[key], "no lease ends early")
            won.add(won.began)

    await asyncio.gather(*(take() for _ in range(_TAKERS)))
    return held


def _hold_until_killed(config: Path, count: int, ttl: float, total: int, to: Connection) -> None:
    uvloop.run(_hold_and_update(config, count, ttl, total, to))


async def _hold_and_update(
    config: Path, count: int, ttl: float, total: int, to: Connection
) -> None:
    async with fp.connect(config) as client, AsyncExitStack() as stack:
        sessions = {session.key: session for session in workload.make_sessions(count)}
        held = await _hold_all(
            client, stack, dict.fromkeys(sessions, 0), "active", ttl, Latencies()
        )
        created = await client.transition_many(
            fp.Step(guard.key, guard, fp.Create(workload.payload(guard.key, 1)))
            for guard in (lease.guard for lease in held)
        )
        for lease, outcome in zip(held, created, strict=True):
            sessions[lease.guard.key].took(outcome)
        latencies, turns = Latencies(), cycle(held)

        async def update(lease: fp.Held, due: float) -> None:
            session = sessions[lease.guard.key]
            session.took(await client.transition(session.next_step(renew=False)))
            latencies.add(due)

        sent = 0
        async with asyncio.TaskGroup() as updates:
            while sent < total:
                await asyncio.sleep(0.005)
                due = min(total, int((time.monotonic() - latencies.began) * UPDATES_PER_S))
                for lease in islice(turns, due - sent):
                    updates.create_task(update(lease, latencies.began + sent / UPDATES_PER_S))
                    sent += 1
        counts = {
            "leases": len(held),
            "lost": sum(lease.lost.is_set() for lease in held),
            "highest_fence": max(lease.guard.fence for lease in held),
            "transitions": latencies.count,
            "seconds": time.monotonic() - latencies.began,
            "latency_us": latencies.histogram(),
            "timeline": latencies.timeline(),
            "trusted_until": {h.guard.key: time.monotonic() + h.lost.time_left() for h in held},
            "sessions": [workload.Session(s.key, None, s.generation) for s in sessions.values()],
        }
        to.send(counts)
        await asyncio.sleep(60)  # we are killed long before


def figures(counts: Counts) -> Figures:
    yield exactly("leases kept", counts["leases"], 50_000)
    yield exactly("lost", counts["lost"], 0)
    yield exactly("TTL, s", counts["ttl"], 30)
    yield exactly("updates", counts["transitions"], 60_000)
    yield exactly("records read back", counts["read_back"], 50_000)
    yield Figure("updates a second", rate_of(counts), least=990)
    yield from latency_figures(counts, counts["transitions"])
    yield Figure("from the kill to holding all, s", counts["takeover_seconds"])
    yield exactly("elections", counts["elections"], 0)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB)
