"""The release gate: a million transitions at a steady rate, then the end of the eighth epoch."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import fencepost as fp
from fencepost import admin
from fencepost_bench import workload
from fencepost_bench.figures import MB, Figure, Figures, exactly, latency_figures, rate_of
from fencepost_bench.measuring import Latencies, percentile_ms, showing, watching
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, serving

CAPACITY, EPOCHS, RECLAIM_BATCH, RETENTION_S = 131_072, 8, 1024, 900
SESSIONS = 50_000
PHASES = ((500, 1800), (1000, 60))
"""Transitions a second, and seconds."""
SNAPSHOTS, SNAPSHOT_EVERY = 3, 300_000
"""The last is of the most data, and starts just as the rate doubles."""


class _Driver:
    """Writes through `execute_many`, and does the maintenance that a full epoch calls for."""

    def __init__(self, client: fp.Client, operator: admin.Admin, sessions: list[Session]) -> None:
        self.client, self.operator, self.sessions = client, operator, sessions
        self.next_sessions = cycle(sessions)
        self.kept: dict[int, tuple[fp.Request, fp.Outcome]] = {}
        """One request of each epoch, with its outcome."""
        self.rotations = self.prepared_again = 0
        self._rotating = asyncio.Lock()
        self._writing: dict[str, asyncio.Event] = {}

    async def write(self, sessions: Sequence[Session]) -> None:
        earlier = {self._writing[s.key] for s in sessions if s.key in self._writing}
        done = asyncio.Event()
        self._writing.update(dict.fromkeys([session.key for session in sessions], done))
        for write in earlier:  # a session has one write at a time, however far behind we are
            await write.wait()
        while sessions:
            requests = [self.client.prepare(session.next_step()) for session in sessions]
            refused = []
            answers = await self.client.execute_many(requests)
            for session, request, answer in zip(sessions, requests, answers, strict=True):
                if isinstance(answer, fp.FencepostError) and answer.never_ran:
                    refused.append(session)
                    continue
                session.took(answer)
                assert isinstance(answer, fp.Outcome)
                self.kept.setdefault(int.from_bytes(request.id[:8]), (request, answer))
            if sessions := refused:
                self.prepared_again += len(refused)
                await self._rotate()
        done.set()

    async def write_many(self, count: int) -> None:
        while count:
            group = list(islice(self.next_sessions, min(count, 1024, len(self.sessions))))
            await self.write(group)
            count -= len(group)

    async def offer(self, rate: int, count: int, latencies: Latencies) -> float:
        """Open loop: latency counts from when each write was due. Returns the seconds taken."""

        async def write(due: list[float], sessions: list[Session]) -> None:
            await self.write(sessions)
            for moment in due:
                latencies.add(moment)

        began, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as writes:
            while sent < count:
                await asyncio.sleep(max(0.001, began + sent / rate - time.monotonic()))
                through = int((time.monotonic() - began) * rate) + 1
                through = min(through, count, sent + len(self.sessions))
                if due := [began + number / rate for number in range(sent, through)]:
                    writes.create_task(write(due, list(islice(self.next_sessions, len(due)))))
                    sent = through
        return time.monotonic() - began

    async def _rotate(self) -> None:
        async with self._rotating:
            history = await self.operator.history()
            if history.active_entries == history.limits.epoch_capacity:
                after = await self.operator.advance(history.generation)
                expect(after.active_epoch == history.active_epoch + 1, "a full epoch rotates")
                self.rotations += 1


async def run(scale: float, parent: Path | None) -> Counts:
    capacity = round(CAPACITY * scale)
    flags = ("--epoch-capacity", capacity, "--reclaim-batch", math.ceil(RECLAIM_BATCH * scale))
    retention = ("--retention", RETENTION_S * scale)
    async with serving(*flags, *retention, "--maintenance", "manual", parent=parent) as cluster:
        term = await cluster.term()
        async with (
            fp.connect(cluster.client_file, timeout=30) as client,
            admin.connect(cluster.admin_file, timeout=30) as operator,
            watching(cluster) as peaks,
        ):
            driver = _Driver(client, operator, workload.make_sessions(round(SESSIONS * scale)))
            counts = await _load(cluster, driver, scale)
            counts["backup_bytes"] = await _back_up(cluster, operator)
            counts["database_bytes"] = max(map(cluster.disk_bytes, cluster.names))
            counts["peak_disk_bytes"] = peaks.disk_bytes
            counts["receipts"] = (await client.history()).bound_entries

            await _check_every_epoch(driver)
            counts["elections"] = await cluster.term() - term
            cluster.kill()
            began = time.monotonic()
            cluster.start()
            await driver.write_many(1)
            counts["restart_seconds"] = time.monotonic() - began
            await cluster.settled()
            term = await cluster.term()
            await _check_every_epoch(driver)
            await _reach_the_ninth_epoch(driver, capacity)
            counts["read_back"] = await workload.read_back(client, "ue/", driver.sessions)
            expect((await operator.verify()).is_equal, "the voters' states are equal")
            counts["elections"] += await cluster.term() - term
            counts["retries_in_all"] = client.stats().retries
        return counts | {"settings": cluster.settings(), "all_voters_bytes": peaks.all_voters_bytes}


async def _load(cluster: Cluster, driver: _Driver, scale: float) -> Counts:
    await driver.write_many(len(driver.sessions))
    latencies, phases = Latencies(), []
    snapshots: list[tuple[float, float]] = []

    async def take_snapshots() -> None:
        for number in range(1, SNAPSHOTS + 1):
            while latencies.count < round(number * SNAPSHOT_EVERY * scale):
                await asyncio.sleep(0.1)
            began = time.monotonic()
            await _back_up(cluster, driver.operator)
            snapshots.append((began - latencies.began, time.monotonic() - latencies.began))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(take_snapshots())
        for rate, seconds in PHASES:
            count, before = round(rate * seconds * scale), Counter(latencies.histogram())
            async with showing(f"{rate} a second", count, latencies):
                taken = await driver.offer(rate, count, latencies)
            own = Counter(latencies.histogram()) - before
            phases.append({"transitions": count, "seconds": taken, "latency_us": dict(own)})
    return {
        "creates": len(driver.sessions),
        "phases": phases,
        "latency_us": latencies.histogram(),
        "timeline": latencies.timeline(),
        "rotations": driver.rotations,
        "snapshots": snapshots,
        "retries_under_load": driver.client.stats().retries,
        "prepared_again": driver.prepared_again,
    }


async def _back_up(cluster: Cluster, operator: admin.Admin) -> int:
    """A voter copies and checks its whole state, as for a peer, and streams the live data."""
    file = cluster.folder / f"{time.monotonic_ns()}.backup"
    await operator.backup(file)
    return file.stat().st_size


async def _check_every_epoch(driver: _Driver) -> None:
    expect(sorted(driver.kept) == list(range(1, EPOCHS + 1)), "all eight epochs were written")
    for request, outcome in driver.kept.values():
        expect(await driver.client.execute(request) == outcome, "every epoch replays exactly")
        await workload.expect_conflict(driver.client, request)


async def _reach_the_ninth_epoch(driver: _Driver, capacity: int) -> None:
    client, operator = driver.client, driver.operator

    async def reclaim_has_begun() -> fp.History | None:
        history, _ = await asyncio.gather(operator.advance(), driver.write_many(1))
        return history if history.reclaim_epoch == 1 else None

    await eventually(reclaim_has_begun)
    await workload.expect_error(client, driver.kept[1][0], fp.Retired)
    await driver.write_many(capacity - (await client.history()).active_entries)
    await workload.expect_error(client, client.prepare(Session("x").next_step()), fp.HistoryFull)
    before = await operator.advance()
    expect(before.active_epoch == EPOCHS, "a ninth epoch waits for the reclaim")

    async def step_has_run() -> bool:
        return (await client.history()).generation > before.generation

    unanswered = asyncio.create_task(operator.advance(before.generation))
    sent = operator.stats().reuses
    while operator.stats().reuses == sent:
        await asyncio.sleep(0)
    expect(unanswered.cancel(), "the reply is lost")
    await eventually(step_has_run)
    history = await operator.advance(before.generation)
    deleted = before.reclaim_remaining - history.reclaim_remaining
    expect(deleted == history.limits.reclaim_batch, "a step that is sent again runs once")

    while history.reclaim_remaining:
        history = await operator.advance(history.generation)
    expect(history.reclaimed_entries == capacity, "the whole first epoch is reclaimed")
    await driver.write_many(1)
    expect(EPOCHS + 1 in driver.kept, "the ninth epoch takes writes")
    await workload.expect_error(client, driver.kept[1][0], fp.Retired)


def figures(counts: Counts) -> Figures:
    updates = sum(phase["transitions"] for phase in counts["phases"])
    yield exactly("transitions", counts["creates"] + updates, 1_010_000)
    yield exactly("receipts", counts["receipts"], 1_010_000)
    yield exactly("sessions read back", counts["read_back"], 50_000)
    for phase, (rate, seconds) in zip(counts["phases"], ((500, 1800), (1000, 60)), strict=True):
        histogram = phase["latency_us"]
        yield exactly(f"at {rate} a second: calls", sum(histogram.values()), rate * seconds)
        yield Figure(f"at {rate} a second: % of the rate", 100 * rate_of(phase) / rate, least=99.9)
        yield Figure(f"at {rate} a second: p99, ms", percentile_ms(histogram, 0.99))
        yield Figure(f"at {rate} a second: p99.9, ms", percentile_ms(histogram, 0.999))
    yield from latency_figures(counts, updates, p99=15, p999=30)
    yield exactly("rotations", counts["rotations"], 7)
    yield exactly("snapshots under load", len(counts["snapshots"]), 3)
    yield exactly("unplanned elections", counts["elections"], 0)
    yield Figure("retries of the same ID under load", counts["retries_under_load"])
    yield Figure("the same in all, the restart included", counts["retries_in_all"])
    yield Figure("prepared again at a rotation", counts["prepared_again"])
    yield Figure("peak memory of all voters, MB", counts["all_voters_bytes"] / MB, most=600)
    yield Figure("data folder, MB", counts["database_bytes"] / MB)
    yield Figure("backup, MB", counts["backup_bytes"] / MB)
    fullest = max(counts["peak_disk_bytes"], counts["database_bytes"] + counts["backup_bytes"])
    yield Figure("bytes a receipt, at the fullest", fullest / counts["receipts"], most=400)
    yield Figure("from killing all to a commit, s", counts["restart_seconds"], most=5)
