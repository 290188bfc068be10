"""A million timers that wait, and a steady stream of them that fire."""

import asyncio
import time
from functools import partial
from itertools import count

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_bench.measuring import Latencies, showing
from fencepost_bench.report import Counts
from fencepost_bench.workload import in_groups, write_open_loop
from fencepost_testing.harness.expectations import eventually, expect

WAITING, LATER_S, POOL, FULL_SHARE = 1_000_000, 24 * 3600, "ip", 0.99
RATE, SECONDS, AFTER_S, TAKERS = 1000, 20, 1.0, 256
_FILLERS, _STEPS = 32, 32


def key_of(number: int) -> str:
    return f"ue/{number:07}"


async def fill(client: fp.Client, size: int) -> list[int]:
    """Each record has a timer, and all but the last 1% pick from the pool. Returns their picks."""
    picked, written = [0] * round(size * FULL_SHARE), Latencies()
    due, groups = fp.Due("later", LATER_S), iter(in_groups(range(size), _STEPS))
    puts = fp.Put(b"", due=due), fp.Put(b"", unique={POOL: fp.Pick(size)}, due=due)

    async def write() -> None:
        for numbers in groups:
            steps = [fp.Step(key_of(n), None, puts[n < len(picked)]) for n in numbers]
            outcome = await client.transition(*steps, timeout=60)
            for number, step in zip(numbers, outcome.steps, strict=True):
                if step.unique:
                    picked[number] = int(step.unique[POOL])
            written.count += len(steps)

    async with showing("Setting timers", size, written):
        await asyncio.gather(*(write() for _ in range(_FILLERS)))
    expect(len(set(picked)) == len(picked), "no number is picked twice")
    expect([each.waiting for each in await client.queues()] == [size], "every timer waits")
    return picked


async def fire(client: fp.Client, scale: float) -> Counts:
    """Lateness counts from when a timer was sent, and its delay: it includes the write."""
    timers, lateness = round(RATE * max(SECONDS * scale, 1)), Latencies()

    async def set_one(number: int) -> None:
        due_at = repr(time.monotonic() + AFTER_S).encode()
        timer = fp.Create(due_at, due=fp.Due("firing", AFTER_S))
        await client.transition(fp.Step(f"firing/{number}", None, timer))

    async def take() -> None:
        while True:
            async with client.take("firing", "worker", ttl=60) as job:
                due_at = float(job.record.payload)
                expect(time.monotonic() >= due_at, "no timer fires early")
                lateness.add(due_at)
                await job.done(fp.Step("fired", None, fp.Add(1)))

    async def all_have_fired() -> bool:
        return not await client.count("firing/")

    async with in_tasks(*(take() for _ in range(TAKERS))):
        await write_open_loop((partial(set_one, n) for n in count()), RATE, Latencies(), timers)
        await eventually(all_have_fired, 120, every=0.5)
    expect(await client.add("fired", 0) == timers, "each timer fires once")
    return lateness.counts(of="fired")
