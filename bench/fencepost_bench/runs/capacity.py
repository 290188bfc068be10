"""One whole epoch: fill it, be refused, open its successor, and reclaim it under writes."""

import asyncio
import math
import time
from pathlib import Path

import fencepost as fp
from fencepost import admin
from fencepost_bench import workload
from fencepost_bench.figures import MB, Figure, Figures, exactly, latency_figures, rate_of
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import serving

CAPACITY = 131_072
BATCHES = 128
SESSIONS = 50_000
CALLERS = 256
DELAYED = 64


async def run(scale: float, parent: Path | None) -> Counts:
    batch = math.ceil(CAPACITY // BATCHES * scale)
    capacity = batch * BATCHES
    flags = ("--epoch-capacity", capacity, "--reclaim-batch", batch, "--epochs", 2)
    async with serving(
        *flags, "--maintenance", "manual", "--retention", "1s", parent=parent
    ) as cluster:
        async with (
            fp.connect(cluster.client_file) as client,
            admin.connect(cluster.admin_file) as operator,
            watching(cluster) as peaks,
        ):
            sessions = workload.make_sessions(max(DELAYED, round(SESSIONS * scale)))
            latencies, delayed = Latencies(), []
            async with showing("Filling epoch 1", capacity, latencies):
                for session in sessions[:DELAYED]:
                    request, began = client.prepare(session.next_step()), time.monotonic()
                    session.took(outcome := await client.execute(request))
                    latencies.add(began)
                    delayed.append((request, outcome))
                await workload.write_closed_loop(
                    client, sessions, capacity - DELAYED, CALLERS, latencies
                )
            counts = latencies.counts()

            await _be_refused(client, capacity)
            await _replay(client, delayed)
            expect((await operator.advance()).active_epoch == 2, "the successor opens")
            await _replay(client, delayed)
            batches = await _reclaim(client, operator, sessions[:batch], delayed[0][0], capacity)
            for request, _ in delayed:
                await _expect_retired(client, request)
            await workload.read_back(client, "ue/", sessions)
        return counts | {
            "settings": cluster.settings(),
            "callers": CALLERS,
            "reclaim_batches": batches,
            "voter_bytes": peaks.voter_bytes,
            "disk_bytes": peaks.disk_bytes,
        }


async def _be_refused(client: fp.Client, capacity: int) -> None:
    before = await client.history()
    expect(before.active_entries == capacity, "the epoch holds one receipt per transition")
    extra = workload.Session("one-too-many")
    await workload.expect_error(client, client.prepare(extra.next_step()), fp.HistoryFull)
    is_untouched = await client.get(extra.key) is None and await client.lease(extra.key) is None
    expect(is_untouched and await client.history() == before, "a refusal changes nothing")


async def _replay(client: fp.Client, delayed: list[tuple[fp.Request, fp.Outcome]]) -> None:
    for request, outcome in delayed:
        expect(await client.execute(request) == outcome, "a delayed request replays exactly")
        await workload.expect_conflict(client, request)


async def _expect_retired(client: fp.Client, request: fp.Request) -> None:
    await workload.expect_error(client, request, fp.Retired)
    await workload.expect_conflict(client, request)


async def _reclaim(
    client: fp.Client,
    operator: admin.Admin,
    sessions: list[workload.Session],
    delayed: fp.Request,
    capacity: int,
) -> int:
    async def retention_has_passed() -> fp.History | None:
        history = await operator.advance()
        return history if history.retired_through else None

    history, batches = await eventually(retention_has_passed), 1
    while history.reclaim_remaining:
        await _expect_retired(client, delayed)
        history, _ = await asyncio.gather(
            operator.advance(history.generation), workload.write_each(client, sessions[:64])
        )
        batches += 1
    expect((history.reclaimed_entries, batches) == (capacity, BATCHES), "all of it is reclaimed")
    return batches


def figures(counts: Counts) -> Figures:
    yield exactly("transitions", counts["transitions"], 131_072)
    yield Figure(f"a second, with {counts['callers']} callers", rate_of(counts), least=5000)
    yield from latency_figures(counts, counts["transitions"])
    yield exactly("reclaim batches", counts["reclaim_batches"], 128)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB, most=200)
    yield Figure("peak data folder, MB", counts["disk_bytes"] / MB)
