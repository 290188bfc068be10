"""One process keeps many leases under updates; it is killed, and a standby takes them all."""

import asyncio
import math
import multiprocessing
import time
from contextlib import AsyncExitStack
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path

import uvloop

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.cluster import expect, founded
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts

LEASES, TTL_S, UPDATES_PER_S, HOLD_S = 50_000, 30, 1000, 60
_TAKERS = 1024


async def run(scale: float, parent: Path | None) -> Counts:
    count, ttl = round(LEASES * scale), max(TTL_S * scale, 3)
    spawner = multiprocessing.get_context("spawn")
    ours, theirs = spawner.Pipe()
    with founded(parent=parent) as cluster:
        cluster.start()
        await cluster.settled()
        term = await cluster.term()
        job = (cluster.client_file, count, ttl, HOLD_S * scale, theirs)
        holder = spawner.Process(target=_hold_until_killed, args=job)
        holder.start()
        theirs.close()
        async with (
            fp.connect(cluster.client_file) as standby,
            watching(cluster) as peaks,
            AsyncExitStack() as stack,
        ):
            try:
                counts: Counts = await asyncio.to_thread(ours.recv)
            finally:
                holder.kill()
            killed_at, taken = time.monotonic(), Latencies()
            async with showing("Taking over", count, taken):
                keys = [session.key for session in workload.make_sessions(count)]
                held = await _hold_all(standby, stack, keys, "standby", ttl, taken)
            counts["takeover_seconds"] = time.monotonic() - killed_at
            fences = [lease.guard.fence for lease in held]
            expect(min(fences) > counts.pop("highest_fence"), "the standby's fences are higher")
            counts["takeover_timeline"] = taken.timeline()
            counts["elections"] = await cluster.term() - term
            await standby.close()  # so that we do not wait for each release
    return counts | {"ttl": ttl, "voter_bytes": peaks.voter_bytes}


async def _hold_all(
    client: fp.Client,
    stack: AsyncExitStack,
    keys: list[str],
    owner: str,
    ttl: float,
    won: Latencies,
) -> list[fp.Held]:
    held, left = [], iter(keys)

    async def take() -> None:
        for key in left:
            held.append(await stack.enter_async_context(client.hold(key, owner, ttl)))
            won.add(won.began)

    await asyncio.gather(*(take() for _ in range(_TAKERS)))
    return held


def _hold_until_killed(
    config: Path, count: int, ttl: float, seconds: float, to: Connection
) -> None:
    uvloop.run(_hold_and_update(config, count, ttl, seconds, to))


async def _hold_and_update(
    config: Path, count: int, ttl: float, seconds: float, to: Connection
) -> None:
    async with fp.connect(config) as client, AsyncExitStack() as stack:
        keys = [session.key for session in workload.make_sessions(count)]
        held = await _hold_all(client, stack, keys, "active", ttl, Latencies())
        generations = dict.fromkeys(keys, 0)
        latencies, turns = Latencies(), cycle(held)

        async def update(lease: fp.Held, due: float) -> None:
            key = lease.guard.key
            generation = generations[key]
            generations[key] += 1
            data = workload.payload(key, generation + 1)
            write = fp.Update(data, generation) if generation else fp.Create(data)
            await client.transition(fp.Step(key, lease.guard, write))
            latencies.add(due)

        total, sent = math.ceil(seconds * UPDATES_PER_S), 0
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
        }
        to.send(counts)
        await asyncio.sleep(60)  # we are killed long before
