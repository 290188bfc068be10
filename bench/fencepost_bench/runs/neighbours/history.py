"""Phases in which one client writes flat out: history grows, nears its limit, and shrinks."""

import asyncio
import time
from itertools import groupby

from fencepost_bench import workload
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_bench.runs.neighbours.stage import Stage
from fencepost_testing.harness.expectations import eventually, expect

WRITES, SESSIONS, CALLERS = 5_000_000, 10_000, 1024
NEAR_LIMIT_S, SHRINKING_S = 30, 300
HEADROOM = 1.2


async def flat_out(stage: Stage) -> None:
    client, operator = stage.client, stage.operator
    sessions, writes = workload.make_sessions(SESSIONS), stage.scaled(WRITES, 20_000)
    async with stage.phase("flat out") as counts, watching(stage.cluster) as peaks:
        latencies = Latencies()
        async with showing("Writing", writes, latencies):
            seconds = await workload.write_closed_loop(client, sessions, writes, CALLERS, latencies)
        grown = await operator.history()
        counts |= _of_the_writer(latencies) | {
            "receipts": grown.bound_entries,
            "slots": grown.slots,
        }
        counts |= {"disk_bytes": peaks.disk_bytes, "voter_bytes": peaks.voter_bytes}
    counts["records"] = await client.count()

    async def write(session: workload.Session) -> None:
        began = time.monotonic()
        await session.write(client)
        latencies.add(began)

    limit = round(grown.used_bytes * HEADROOM)
    await operator.resize(history_bytes=limit, retention=2 * seconds)
    async with stage.phase("near the limit") as counts:
        latencies = Latencies()
        async with workload.going_round(sessions, CALLERS, write):
            await asyncio.sleep(stage.scaled(NEAR_LIMIT_S, 2))
        used = (await operator.history()).used_bytes
        expect(used <= limit, "history stays within its limit")
        counts |= _of_the_writer(latencies)

    async def history_has_shrunk() -> bool:
        history = await operator.history()
        return history.slots <= history.limits.epochs and not history.reclaim_remaining

    async with stage.phase("shrinking") as counts:
        await operator.resize(history_bytes=grown.history_bytes, retention=1)
        await eventually(history_has_shrunk, SHRINKING_S, every=0.5)
        counts["receipts"] = (await operator.history()).bound_entries
    await workload.read_back(client, "ue/", sessions)


def _of_the_writer(latencies: Latencies) -> Counts:
    runs = groupby(calls == 0 for calls, _ in latencies.timeline())
    return {
        "writes": latencies.count,
        "writing_s": time.monotonic() - latencies.began,
        "longest_stop_s": max((len(list(run)) for is_idle, run in runs if is_idle), default=0),
    }
