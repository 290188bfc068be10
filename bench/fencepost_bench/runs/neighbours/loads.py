"""Phases in which one client makes much work: bulk calls, and what they leave to clean up."""

import asyncio
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_bench.measuring import Latencies
from fencepost_bench.runs.neighbours.stage import PATIENCE_S, Stage
from fencepost_bench.workload import going_round, in_groups, write_open_loop
from fencepost_testing.harness.expectations import CheckFailed, eventually, expect

STEPS, CALLERS = 32, 64
RECORDS, COUNTERS = 200_000, 512
PARENTS_PER_S, PARENTS_S = 150, 40
WRITES_PER_S = 200
PHASE_S = 10
FILL_RECORDS_PER_S = 5000
"""Fewer than any machine that can meet the targets writes."""


async def oversized_calls(stage: Stage) -> None:
    payload, steps = bytes(200_000_000), [fp.Step("k", None, fp.Put(b""))] * 1_000_000
    calls: list[Callable[[], Awaitable[object]]] = [
        partial(stage.client.put, "k", payload),
        partial(stage.client.transition, *steps),
    ]
    async with stage.phase("oversized calls") as counts:
        tracemalloc.start()
        began = time.monotonic()
        for call in calls:
            with suppress(fp.InvalidRequest):
                await call()
                raise CheckFailed("an oversized call was taken")
        counts["refused_s"] = time.monotonic() - began
        counts["client_bytes"] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        await asyncio.sleep(0.2)


async def a_tenants_rate(stage: Stage) -> None:
    await stage.operator.quota("default", writes_per_second=WRITES_PER_S)
    latencies = Latencies()

    async def write(number: int) -> None:
        await stage.client.put(f"rate/{number}", b"")
        latencies.add(latencies.began)

    async with stage.phase("a tenant's rate") as counts, stage.client.hold("rate", "o", 1) as held:
        began = time.monotonic()
        async with going_round(range(2 * WRITES_PER_S), 2 * WRITES_PER_S, write):
            await asyncio.sleep(stage.scaled(PHASE_S, 1))
        counts |= {"writes": latencies.count, "writing_s": time.monotonic() - began}
        expect(not held.lost.is_set(), "renewals do not wait behind writes")
    await stage.operator.quota("default", writes_per_second=-1)


async def short_lived_parents(stage: Stage) -> None:
    client, numbers = stage.client, count()

    async def live(children: int, _caller: int = 0) -> None:
        async with client.hold(f"parents/{(number := next(numbers))}", "o", PATIENCE_S) as parent:
            under, record = fp.AcquireUnder(parent.guard), fp.Put(b"here", ephemeral=True)
            keys = (f"children/{number}/{child}" for child in range(children))
            await client.transition(*(fp.Step(key, under, record) for key in keys))

    async def at_a_steady_rate() -> None:
        lives: Iterator[Callable[[], Awaitable[None]]] = (partial(live, 2) for _ in count())
        total = PARENTS_PER_S * stage.scaled(PARENTS_S, 1)
        await write_open_loop(lives, PARENTS_PER_S, Latencies(), total)

    async def flat_out() -> None:
        async with going_round(range(CALLERS), CALLERS, partial(live, STEPS)):
            await asyncio.sleep(stage.scaled(PHASE_S, 1))

    for name, load in (("short-lived parents", at_a_steady_rate), ("parents flat out", flat_out)):
        async with stage.phase(name) as counts, client.mirror("children/") as mirror:
            first = next(numbers)
            await load()
            ended = time.monotonic()
            await mirror.reach((await client.put("mark", b"")).revision, PATIENCE_S)
            while mirror:
                await mirror.changed(timeout=PATIENCE_S)
            counts |= {"parents": next(numbers) - first - 1, "gone_s": time.monotonic() - ended}


async def expiring_together(stage: Stage) -> None:
    records = stage.scaled(RECORDS, 1000)
    async with fp.connect(stage.quiet_file) as other, stage.phase("expiring together") as counts:
        ends_at = time.monotonic() + 2 + records / FILL_RECORDS_PER_S
        await _fill(stage.client, "expiring/", records, ends_at)
        ttl = ends_at + 0.3 - time.monotonic()
        await other.transition(fp.Step("abandoned", fp.Acquire("gone", ttl)))
        async with other.hold("abandoned", "waiter", PATIENCE_S):
            counts |= {"records": records, "late_s": time.monotonic() - ends_at - 0.3}

        async def all_are_deleted() -> bool:
            return (await stage.operator.quota("default")).keys < 1000

        await eventually(all_are_deleted, PATIENCE_S, every=0.2)
        counts["deleted_s"] = time.monotonic() - ends_at


async def bulk(stage: Stage) -> None:
    client, records = stage.client, stage.scaled(RECORDS, 1000)
    async with stage.phase("bulk transitions") as counts:
        await _fill(client, "bulk/", records)
        counts["records"] = records

    async def keep_counting() -> None:
        while True:
            expect(await client.count("bulk/") == records, "a count is right")

    async with stage.phase("counting") as counts:
        async with in_tasks(*(keep_counting() for _ in range(COUNTERS))):
            await asyncio.sleep(stage.scaled(PHASE_S, 1))
        expect(await client.count("bulk/") == records, "a count is right")
        counts["callers"] = COUNTERS


async def _fill(client: fp.Client, prefix: str, records: int, ends_at: float = 0) -> None:
    def steps(numbers: range) -> list[fp.Step]:
        ttl = ends_at - time.monotonic() if ends_at else None
        expect(ttl is None or ttl > 0, "the records are written before they are to expire")
        return [fp.Step(f"{prefix}{n:07}", None, fp.Put(bytes(128), ttl=ttl)) for n in numbers]

    groups = (range(at, min(at + STEPS, records)) for at in range(0, records, STEPS))
    if ends_at:  # few at a time, as a TTL counts from when its call is applied
        for some in in_groups(list(groups), CALLERS):
            await asyncio.gather(*(client.transition(*steps(numbers)) for numbers in some))
    else:
        outcomes = await client.transition_many(map(steps, groups))
        expect(all(isinstance(each, fp.Outcome) for each in outcomes), "bulk writes succeed")
