"""One process keeps many leases under updates; it is killed, and a standby takes them all."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.background import in_a_process
from fencepost_bench.figures import MB, Figure, Figures, exactly, latency_figures, rate_of
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import serving

LEASES, TTL_S, UPDATES_PER_S, HOLD_S = 50_000, 30, 1000, 60
_TAKERS = 1024


async def run(scale: float, parent: Path | None) -> Counts:
    count, ttl = round(LEASES * scale), max(TTL_S * scale, 3)
    updates = round(UPDATES_PER_S * HOLD_S * scale)
    async with serving(parent=parent) as cluster:
        term, config = await cluster.term(), cluster.client_file
        async with _connected(config, "standby", ttl) as standby, watching(cluster) as peaks:
            with in_a_process(_connected, config, "active", ttl) as active:
                holding = asyncio.create_task(active.call(_Holder.hold_and_update, count, updates))
                counts = await _follow(holding, standby.client, 2 * count + updates)
                killed_at, taken = time.monotonic(), Latencies()
            async with showing("Taking over", count, taken):
                held = await standby.hold_all(counts.pop("trusted_until"), taken)
            counts["takeover_seconds"] = time.monotonic() - killed_at
            fences = [lease.guard.fence for lease in held]
            expect(min(fences) > counts.pop("highest_fence"), "the standby's fences are higher")
            counts["takeover_timeline"] = taken.timeline()
            counts["elections"] = await cluster.term() - term
            sessions = counts.pop("sessions")
            counts["read_back"] = await workload.read_back(standby.client, "ue/", sessions)
            await standby.client.close()  # so that we do not wait for each release
        settings = cluster.settings()
    return counts | {"settings": settings, "ttl": ttl, "voter_bytes": peaks.voter_bytes}


async def _follow(holding: asyncio.Task[Counts], client: fp.Client, receipts: int) -> Counts:
    progress = Latencies()
    async with showing("Holding", receipts, progress):
        while not holding.done():
            progress.count = (await client.history()).bound_entries
            await asyncio.sleep(0.1)
    return holding.result()


class _Holder:
    def __init__(self, client: fp.Client, stack: AsyncExitStack, owner: str, ttl: float) -> None:
        self.client, self._stack, self._owner, self._ttl = client, stack, owner, ttl

    async def hold_all(self, trusted_until: Mapping[str, float], won: Latencies) -> list[fp.Held]:
        """Takes each key, which an earlier holder counts on until the given moment."""
        held, left = [], iter(trusted_until)

        async def take() -> None:
            for key in left:
                holding = self.client.hold(key, self._owner, self._ttl)
                held.append(await self._stack.enter_async_context(holding))
                expect(time.monotonic() >= trusted_until[key], "no lease ends early")
                won.add(won.began)

        await asyncio.gather(*(take() for _ in range(_TAKERS)))
        return held

    async def hold_and_update(self, count: int, total: int) -> Counts:
        sessions = {session.key: session for session in workload.make_sessions(count)}
        held = await self.hold_all(dict.fromkeys(sessions, 0), Latencies())
        created = await self.client.transition_many(
            fp.Step(guard.key, guard, fp.Create(workload.payload(guard.key, 1)))
            for guard in (lease.guard for lease in held)
        )
        for lease, outcome in zip(held, created, strict=True):
            sessions[lease.guard.key].took(outcome)
        updates = [partial(each.write, self.client, renew=False) for each in sessions.values()]
        latencies = Latencies()
        await workload.write_open_loop(cycle(updates), UPDATES_PER_S, latencies, total)
        return latencies.counts() | {
            "leases": len(held),
            "lost": sum(lease.lost.is_set() for lease in held),
            "highest_fence": max(lease.guard.fence for lease in held),
            "trusted_until": {h.guard.key: time.monotonic() + h.lost.time_left() for h in held},
            "sessions": [workload.Session(s.key, None, s.generation) for s in sessions.values()],
        }


@asynccontextmanager
async def _connected(config: Path, owner: str, ttl: float) -> AsyncIterator[_Holder]:
    async with fp.connect(config) as client, AsyncExitStack() as stack:
        yield _Holder(client, stack, owner, ttl)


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
