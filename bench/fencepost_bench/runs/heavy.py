"""Heavy data: a follower's catching up, a restart, large calls, a quiet watch and mirrors."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from math import ceil
from pathlib import Path

import fencepost as fp
from fencepost_bench.figures import MB, Figure, Figures, exactly, rate_of
from fencepost_bench.measuring import Latencies, percentile_ms, showing, watching
from fencepost_bench.report import Counts
from fencepost_bench.runs.heavy_records import Records
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, serving

KIB, MIB = 1024, 1024 * 1024
DATA_BYTES, RECORD_BYTES, CALLERS = 1_500_000_000, 64 * KIB, 32
MISSED_BYTES = 32 * MIB
"""Written while the follower is down. It is more than the leader keeps of its log."""
AWAY_S, AFTERMATH_S = 12.0, 8.0
FEW_CALLERS, MANY_CALLERS = 8, 256
PHASE_S = 10.0
BUSY_CALLERS, BUSY_BYTES = 1024, 4 * KIB
EVENT_LOG_BYTES = 32 * MIB
QUIET_EVENTS = 2
MIRRORED, MIRRORED_BYTES = 200_000, 128
BYSTANDER_TTL_S = 3.0
PATIENCE_S = 180
STATUS_POLL_S = 0.5
EPOCHS = 64
"""So that history cannot fill."""


async def run(scale: float, parent: Path | None) -> Counts:
    async with serving("--epochs", EPOCHS, parent=parent) as cluster:
        config = cluster.client_file
        async with fp.connect(config) as client, fp.connect(config) as bystander:
            counts = await _Phases(cluster, client, bystander, scale).perform()
        return {"settings": cluster.settings(), **counts}


class _Phases:
    def __init__(
        self, cluster: Cluster, client: fp.Client, bystander: fp.Client, scale: float
    ) -> None:
        self._cluster, self._client, self._bystander = cluster, client, bystander
        self._scale = scale
        self._data = Records("data/", ceil(DATA_BYTES * scale / RECORD_BYTES), RECORD_BYTES)
        large_count = max(CALLERS, round(MANY_CALLERS * scale))
        self._large = Records("large/", large_count, MIB, may_be_late=scale == 1)
        self._busy = Records("busy/", BUSY_CALLERS, BUSY_BYTES)
        self._mirrored = Records("mirrored/", round(MIRRORED * scale), MIRRORED_BYTES)
        self._mirrored_busy = Records("mirrored/busy/", BUSY_CALLERS, BUSY_BYTES)
        self._all = self._data, self._large, self._busy, self._mirrored, self._mirrored_busy
        self._phases: Counts = {}

    async def perform(self) -> Counts:
        async with self._phase("fill", len(self._data.keys)) as latencies:
            await self._data.fill(self._client, latencies)
        catch_up = await self._restart_a_follower()
        restart_s = await self._restart_all()
        # Meanwhile, the restarted voters check their state.
        await self._write_for_a_while("after the restart", self._data, CALLERS)
        await self._write_for_a_while("few large calls", self._large, FEW_CALLERS)
        await self._write_for_a_while("many large calls", self._large, MANY_CALLERS)
        quiet_revisions = await self._write_beside_a_quiet_watch()
        mirror_s = await self._mirror()
        async with self._phase("read back"):
            for records in (self._data, self._large, self._busy, self._mirrored_busy):
                await records.read_back(self._client)
        return {
            "phases": self._phases,
            "data_bytes": self._data.stored * RECORD_BYTES,
            "catch_up": catch_up,
            "restart_s": restart_s,
            "late_large_calls": self._large.late_calls,
            "mirrored": self._mirrored.stored,
            "mirror_s": mirror_s,
            "quiet_revisions": quiet_revisions,
        }

    @asynccontextmanager
    async def _phase(self, name: str, calls: int | None = None) -> AsyncIterator[Latencies]:
        """Beside a bystander's lease, and with a count of elections and of the disk."""
        term, latencies = await self._cluster.term(), Latencies()
        async with (
            self._bystander.hold("bystander", "bystander", BYSTANDER_TTL_S) as held,
            watching(self._cluster) as peaks,
            showing(name.capitalize(), calls, latencies),
        ):
            yield latencies
            counts = latencies.counts(of="calls")
            is_lost = held.lost.is_set()
        self._phases[name] = counts | {
            "elections": await self._cluster.term() - term,
            "leases_lost": int(is_lost),
            "disk_bytes": peaks.disk_bytes,
            "voter_bytes": peaks.voter_bytes,
            "records": sum(records.stored for records in self._all),
            "record_bytes": sum(records.stored * records.payload_bytes for records in self._all),
            "receipts": (await self._client.history()).bound_entries,
        }

    async def _restart_a_follower(self) -> Counts:
        cluster, was_slowed, snapshots = self._cluster, False, 0
        leader = await cluster.leader()
        follower = next(name for name in cluster.names if name != leader)

        async def the_follower_catches_up() -> bool:
            nonlocal was_slowed, snapshots
            revision, found = self._data.revision, await cluster.status()
            told = next(voter.status for voter in found.voters if voter.name == follower)
            is_slowed = bool(found.newest and found.newest.slowed_for)
            was_slowed |= is_slowed
            if not told or told.activity or is_slowed:
                return False
            snapshots = told.snapshots_installed
            return told.revision >= revision - CALLERS

        async with (
            self._phase("catch-up") as latencies,
            self._data.overwritten(self._client, CALLERS, latencies),
        ):
            cluster.kill(follower)
            await asyncio.sleep(max(2, AWAY_S * self._scale))
            await self._data.grow_by(MISSED_BYTES)
            began = time.monotonic()
            cluster.start(follower)
            await eventually(the_follower_catches_up, PATIENCE_S, STATUS_POLL_S)
            seconds = time.monotonic() - began
            # The leader now deletes the log that it kept, and the follower its old state.
            await asyncio.sleep(max(1, AFTERMATH_S * self._scale))
        return {"seconds": seconds, "snapshots": snapshots, "was_slowed": was_slowed}

    async def _restart_all(self) -> float:
        """Straight after the writes, so that there is log to replay."""
        began = time.monotonic()
        self._cluster.kill()
        self._cluster.start()
        await self._client.put("start", b"", timeout=PATIENCE_S)
        return time.monotonic() - began

    async def _write_for_a_while(self, name: str, records: Records, callers: int) -> None:
        async with (
            self._phase(name) as latencies,
            records.overwritten(self._client, callers, latencies),
        ):
            await asyncio.sleep(max(1, PHASE_S * self._scale))

    async def _write_beside_a_quiet_watch(self) -> dict[str, list[int]]:
        """Between two of its events comes more than a voter keeps of events."""
        client, written, seen = self._client, list[int](), list[int]()
        start = await client.put("start", b"")

        async def read() -> None:
            async for event in self._bystander.watch("quiet/", after=start.revision):
                seen.append(event.revision)
                if len(seen) == QUIET_EVENTS:
                    return

        async with (
            self._phase("quiet watch") as latencies,
            self._busy.overwritten(client, BUSY_CALLERS, latencies),
            asyncio.timeout(PATIENCE_S),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(read())
            for _ in range(QUIET_EVENTS):
                await self._busy.grow_by(EVENT_LOG_BYTES * max(1.25, 3 * self._scale))
                written.append((await client.put("quiet/mark", b"")).revision)
        expect(seen == written, "a watch has no gap and no repeat")
        return {"written": written, "seen": seen}

    async def _mirror(self) -> dict[str, float]:
        async with self._phase("fill for mirrors") as latencies:
            await self._mirrored.fill(self._client, latencies)
        return {
            "elsewhere": await self._mirror_under("mirror, load elsewhere", self._busy),
            "own": await self._mirror_under("mirror, load on it", self._mirrored_busy),
        }

    async def _mirror_under(self, name: str, load: Records) -> float:
        """Returns the seconds until it shows all that was written while it listed."""
        async with self._phase(name) as latencies, AsyncExitStack() as following:
            async with load.overwritten(self._client, BUSY_CALLERS, latencies):
                await load.grow_by(BUSY_CALLERS * BUSY_BYTES)
                began = time.monotonic()
                async with asyncio.timeout(PATIENCE_S):
                    mirror = await self._open_mirror(following, load)
                seconds = time.monotonic() - began
            await mirror.reach(load.revision, PATIENCE_S)
            copy = mirror.snapshot()
        busy = self._mirrored_busy
        busy.check_copy([copy.pop(key) for key in busy.keys if key in copy])
        self._mirrored.check_copy(copy.values())
        return seconds

    async def _open_mirror(self, following: AsyncExitStack, load: Records) -> fp.Mirror:
        client = await following.enter_async_context(fp.connect(self._cluster.client_file))
        mirror = await following.enter_async_context(client.mirror(self._mirrored.prefix))
        await mirror.reach(load.revision)
        expect(mirror.is_current, "a mirror that has caught up says so")
        return mirror


def figures(counts: Counts) -> Figures:
    phases, catch_up, quiet = counts["phases"], counts["catch_up"], counts["quiet_revisions"]
    yield Figure("large records, MB", counts["data_bytes"] / MB, least=1500)
    yield Figure("filling them, MB a second", counts["data_bytes"] / MB / phases["fill"]["seconds"])
    slowing = "with writers slowed" if catch_up["was_slowed"] else ""
    yield Figure("a restarted follower catches up, s", catch_up["seconds"], note=slowing)
    yield exactly("snapshots that it takes", catch_up["snapshots"], 1)
    yield Figure("worst write meanwhile, ms", percentile_ms(phases["catch-up"]["latency_us"], 1))
    yield Figure("from killing every voter to the next commit, s", counts["restart_s"], most=5)
    few, many = (rate_of(phases[f"{size} large calls"], "calls") for size in ("few", "many"))
    yield Figure("1 MiB calls a second, few callers", few)
    yield Figure("the same with 256, % of that", 100 * many / few, least=80)
    waited_ms = percentile_ms(phases["many large calls"]["latency_us"], 1)
    yield Figure("the longest that one of those waits, s", waited_ms / 1000)
    yield exactly("those that run out of time", counts["late_large_calls"], 0)
    yield exactly("the quiet watch has a gap or a repeat", quiet["seen"] != quiet["written"], 0)
    yield Figure("records mirrored", counts["mirrored"], least=200_000)
    yield Figure("mirror is current, with load elsewhere, s", counts["mirror_s"]["elsewhere"])
    yield Figure("the same with load on its prefix, s", counts["mirror_s"]["own"])
    yield exactly("elections", sum(phase["elections"] for phase in phases.values()), 0)
    yield exactly("leases lost", sum(phase["leases_lost"] for phase in phases.values()), 0)
    yield Figure("peak data folder, MB", max(phase["disk_bytes"] for phase in phases.values()) / MB)
    share = max(phase["disk_bytes"] / _disk_by_the_guide(phase) for phase in phases.values())
    yield Figure("at most, % of what the sizing guide allows", 100 * share, most=100)
    yield Figure("peak memory of a voter, MB", max(p["voter_bytes"] for p in phases.values()) / MB)


def _disk_by_the_guide(phase: Counts) -> float:
    """The sum in the manual's section on sizing."""
    state: float = phase["record_bytes"] + 200 * phase["records"] + 130 * phase["receipts"]
    state += 100 * MB
    pinned_log = max(256 * 2**20, state / 8)
    return 2 * state + 3 * pinned_log
