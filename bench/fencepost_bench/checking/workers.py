"""A fault run's counters, pool and timers, and the four promises that are checked of them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from random import Random

import fencepost as fp
from fencepost_bench.checking.invariants import Seen
from fencepost_bench.checking.recording import OUTAGE
from fencepost_bench.peers.native import RustClient
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import eventually, expect

QUEUE, TIMERS, SESSIONS, SET, DONE = "idle", "w/idle/", "w/ue/", "w/set", "w/done"
KEYS, POOL, TTL_S, DRAIN_S = 6, 4, 1.5, 120
CLOCK_SHARE = 0.99
"""A voter's clock may run 1% fast."""


@dataclass
class Ledger:
    """What the callers were told. A timer is known by its payload."""

    not_before: dict[bytes, float] = field(default_factory=dict)
    acknowledged: set[bytes] = field(default_factory=set)
    takes: list[tuple[bytes, float]] = field(default_factory=list)
    done: dict[int, bytes] = field(default_factory=dict)
    """By the revision of each acknowledged `done`."""
    beaten: int = 0

    def check(self, events: Sequence[fp.Event]) -> Counts:
        """Each timer is set together with an add to SET, and done with an add to DONE."""
        timers: dict[str, bytes] = {}
        ran: Counter[bytes] = Counter()
        removed: dict[int, bytes] = {}
        sums: dict[str, int | None] = {}
        for event in events:
            if event.key in (SET, DONE) and event.record:
                sums[event.key] = event.record.value
            elif event.key.startswith(TIMERS) and event.record:
                timers[event.key] = event.record.payload
                ran[event.record.payload] += 1
            elif event.key.startswith(TIMERS) and event.kind is fp.EventKind.DELETE:
                removed[event.revision] = timers.pop(event.key)
        expect(self.acknowledged <= ran.keys(), "every acknowledged add ran")
        expect(sums.get(SET, 0) == len(ran) == ran.total(), "a counter is the sum of its adds")
        expect(sums.get(DONE, 0) == len(removed), "a job's steps take effect exactly once")
        expect(not timers, "every job is taken in the end")
        for payload, taken_at in self.takes:
            expect(
                taken_at >= self.not_before[payload], f"no job is taken early, as {payload!r} was"
            )
        for revision, payload in self.done.items():
            expect(removed.get(revision) == payload, f"a reset beats the firing of {payload!r}")
        return {"adds": len(ran), "jobs_done": len(removed), "firings_beaten": self.beaten}


def check_unique(events: Sequence[fp.Event]) -> int:
    """Returns how many values were given out."""
    values: dict[str, str] = {}
    given = 0
    for event in (event for event in events if event.key.startswith(SESSIONS)):
        values.pop(event.key, None)
        if event.record:
            value, given = event.record.unique["ip"], given + 1
            expect(value not in values.values(), f"one record has each value, unlike in {event}")
            values[event.key] = value
    return given


class Workers:
    def __init__(self, client: fp.Client, random: Random) -> None:
        self.clients: list[fp.Client | RustClient] = [client]
        self._client, self._random = client, random
        self._ledger, self._serials = Ledger(), count()

    async def follow(self) -> None:
        await asyncio.gather(*map(self._write, self.clients), *map(self._work, self.clients))

    async def catch_up(self) -> None:
        """Once `follow` has stopped: does the jobs that are left, and looks up every value."""
        client = self._client

        async def no_job_is_left() -> bool:
            await self._do_one(client)
            return not await client.queues()

        await eventually(no_job_is_left, DRAIN_S)
        holders = {each.unique["ip"]: each.key for each in await client.list(SESSIONS)}
        for value in map(str, range(POOL)):
            found = await client.find("ip", value)
            expect(holders.get(value) == (found and found.key), "no value outlives its record")

    def check(self, log: Sequence[Seen]) -> Counts:
        events = [each.event for each in log]
        return self._ledger.check(events) | {"values_picked": check_unique(events)}

    async def _write(self, client: fp.Client | RustClient) -> None:
        random, ledger = self._random, self._ledger
        while True:
            await asyncio.sleep(random.uniform(0, 0.2))
            number, after = random.randrange(KEYS), random.choice((0.0, 0.1, 0.5))
            payload = str(next(self._serials)).encode()
            session = random.choice((fp.Put(b"", unique={"ip": fp.Pick(POOL)}), fp.Remove()))
            ledger.not_before[payload] = time.monotonic() + CLOCK_SHARE * after
            with suppress(*OUTAGE, fp.PoolEmpty):
                await client.transition(
                    fp.Step(f"{TIMERS}{number}", None, fp.Put(payload, due=fp.Due(QUEUE, after))),
                    fp.Step(f"{SESSIONS}{number}", None, session),
                    fp.Step(SET, None, fp.Add(1)),
                    timeout=random.choice((0.3, 5)),
                )
                ledger.acknowledged.add(payload)

    async def _work(self, client: fp.Client | RustClient) -> None:
        while True:
            await self._do_one(client)

    async def _do_one(self, client: fp.Client | RustClient) -> None:
        ledger, busy, taken = self._ledger, self._random.uniform(0, 0.1), list[bytes]()

        def on_taken(record: fp.Record) -> None:
            taken.append(record.payload)
            ledger.takes.append((record.payload, time.monotonic()))

        with suppress(*OUTAGE, fp.StaleFence, TimeoutError):
            try:
                if isinstance(client, RustClient):
                    outcome = await client.do_job(QUEUE, TTL_S, busy, DONE, on_taken)
                else:
                    outcome = await _do_job(client, busy, on_taken)
            except fp.RevisionMismatch:
                ledger.beaten += 1
                return
            if outcome:
                ledger.done[outcome.revision] = taken[0]


async def _do_job(
    client: fp.Client, busy: float, on_taken: Callable[[fp.Record], None]
) -> fp.Outcome:
    async with client.take(QUEUE, "python", TTL_S, wait=1) as job:
        on_taken(job.record)
        await asyncio.sleep(busy)
        return await job.done(fp.Step(DONE, None, fp.Add(1)))
