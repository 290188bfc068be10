"""A fault run's watches, mirrors, waiters and limited tenant. Each keeps what it sees."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from itertools import count
from random import Random

import fencepost as fp
from fencepost import admin
from fencepost_bench.background import in_tasks
from fencepost_bench.checking import invariants, watch_invariants
from fencepost_bench.checking.invariants import Calls, Seen, Span, View, Wait
from fencepost_bench.checking.members import Members
from fencepost_bench.checking.recording import OUTAGE, PREFIXES
from fencepost_bench.checking.rivals import Rivals
from fencepost_bench.checking.watch_invariants import Start
from fencepost_bench.checking.workers import Workers
from fencepost_bench.peers.native import RustClient
from fencepost_bench.report import Counts
from fencepost_testing.harness.processes import Cluster, run_quietly

SLOTS, SHORT_MIRROR_S = 2, 1.0
LOOK_EVERY_S, CATCH_UP_S = 0.05, 30
LAST_KEY = "end"
"""Has a record from the start, so that no quota refuses to replace it."""
RECONNECT_S = 1.0
"""A waiter that is away for longer may lose its place."""


class EventLog:
    """Every event of one watch. By default, all of a tenant's."""

    def __init__(
        self, client: fp.Client | RustClient, after: int, prefix: str = "", leases: bool = True
    ) -> None:
        self.seen: list[Seen] = []
        self.after = self._caught_up_to = after
        self._client, self._prefix, self._leases = client, prefix, leases
        self._events = client.watch(prefix, after, leases=leases)

    @classmethod
    async def begun(cls, client: fp.Client) -> "EventLog":
        """From before the tenant's first write."""
        first = await client.put(LAST_KEY, b"")
        return cls(client, first.revision - 1)

    @property
    def events(self) -> list[fp.Event]:
        return [each.event for each in self.seen]

    async def follow(self) -> None:
        while True:
            with suppress(*OUTAGE):
                await self._take_next()

    async def catch_up(self) -> None:
        """Once `follow` has stopped: reads on, up to a write of its own."""
        async with asyncio.timeout(CATCH_UP_S):
            last = await self._client.put(self._prefix + LAST_KEY, b"")
            while not self.seen or self.seen[-1].event.revision < last.revision:
                await self._take_next()
        self._caught_up_to = last.revision

    def check_against(self, whole: "EventLog") -> int:
        """`whole` must have caught up later. Returns how many events were compared."""
        watch_invariants.check_revisions_rise(events := self.events)
        watch_invariants.check_agreement(
            events, whole.events, self._prefix, self._leases, self._caught_up_to
        )
        return len(events)

    async def _take_next(self) -> None:
        self.seen.append(Seen(await anext(self._events), time.monotonic()))


class NewWatches:
    """Watches without `after`, one after another, each started between two writes.

    Another client writes, so the watching one can learn of the first write only from a voter.
    """

    REST_S = 0.1

    def __init__(self, watcher: fp.Client, writer: fp.Client) -> None:
        self._watcher, self._writer = watcher, writer
        self._starts: list[Start] = []

    async def follow(self) -> None:
        for serial in count():  # a write that failed may yet take effect, so its key is given up
            with suppress(*OUTAGE):
                while True:
                    await asyncio.sleep(self.REST_S)
                    self._starts.append(await self._start_one(f"new/{serial}/key"))

    def check(self) -> int:
        watch_invariants.check_starts(self._starts)
        return len(self._starts)

    async def _start_one(self, key: str) -> Start:
        before = await self._writer.put(key, b"before")
        async with aclosing(self._watcher.watch(key)) as watch:
            started_after = await watch.started()
            after = await self._writer.put(key, b"after")
            return Start(before.revision, started_after, after.revision, await self._first(watch))

    @staticmethod
    async def _first(watch: AsyncIterator[fp.Event]) -> int | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_S):
                while True:
                    with suppress(*OUTAGE):
                        return (await anext(watch)).revision
        return None


class ComparedWatches:
    """Watches to compare with a log of everything, on clients that each choose their own voter.

    A client with the default lanes watches on a follower, and one with a single lane on the leader.
    """

    def __init__(
        self, whole: EventLog, defaults: tuple[fp.Client, fp.Client], single_lane: fp.Client
    ) -> None:
        clients = (*defaults, single_lane)
        self._whole = whole
        self._logs = [EventLog(client, whole.after) for client in clients]
        self._logs += [
            EventLog(client, whole.after, prefix, leases=False)
            for client, prefix in zip(clients, PREFIXES, strict=True)
        ]
        self._new = NewWatches(watcher=defaults[0], writer=single_lane)

    def add(self, client: RustClient) -> None:
        """One more watch of everything. Call it before `follow`."""
        self._logs.append(EventLog(client, self._whole.after))

    async def follow(self) -> None:
        await asyncio.gather(self._new.follow(), *(log.follow() for log in self._logs))

    async def catch_up(self) -> None:
        for log in self._logs:
            await log.catch_up()

    def check(self, calls: Calls) -> Counts:
        watch_invariants.check_revisions_rise(events := self._whole.events)
        watch_invariants.check_writes_are_seen(calls, events)
        return {
            "events_compared": sum(log.check_against(self._whole) for log in self._logs),
            "watch_starts": self._new.check(),
        }


class Mirrors:
    """Mirrors of one prefix, one after another, each kept open for `life_s`."""

    def __init__(self, client: fp.Client, prefix: str, life_s: float = math.inf) -> None:
        self.views: list[View] = []
        self._client, self._prefix, self._life_s = client, prefix, life_s

    async def follow(self) -> None:
        while True:
            with suppress(*OUTAGE):
                async with self._client.mirror(self._prefix) as mirror:
                    closes_at = time.monotonic() + self._life_s
                    while time.monotonic() < closes_at:
                        self.views.append(View.of(mirror.revision, mirror.snapshot()))
                        await asyncio.sleep(LOOK_EVERY_S)

    def check(self, log: EventLog) -> int:
        invariants.check_mirror(self._prefix, self.views, log.seen)
        return len(self.views)


class Waiters:
    """Callers of `hold`, or of `hold_slot`. They share a client, so they arrive as they call."""

    COUNT, TTL_S, HOLD_S = 5, 3.0, 0.05

    def __init__(self, client: fp.Client, slots: int) -> None:
        self._client, self._slots, self._serials = client, slots, count()
        self._waits: list[Wait] = []
        self._absences: list[Span] = []

    async def follow(self) -> None:
        await asyncio.gather(self._note_absences(), *(self._wait() for _ in range(self.COUNT)))

    def check(self, excused: Sequence[Span]) -> int:
        return invariants.check_order(self._waits, self._slots, [*excused, *self._absences])

    async def _wait(self) -> None:
        client, slots = self._client, self._slots
        while True:
            owner, called = f"waiter-{slots}-{next(self._serials)}", time.monotonic()
            if slots == 1:
                holding = client.hold("lock", owner, self.TTL_S, publish=owner.encode())
            else:
                holding = client.hold_slot("slots/", slots, owner, self.TTL_S)
            with suppress(*OUTAGE):
                async with holding as held:
                    self._waits.append(Wait(called, time.monotonic(), held.guard.fence))
                    await asyncio.sleep(self.HOLD_S)

    async def _note_absences(self) -> None:
        last_ready = time.monotonic()
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            if self._client.ready:
                if (now := time.monotonic()) - last_ready > RECONNECT_S:
                    self._absences.append((last_ready, now))
                last_ready = now


class LimitedTenant:
    """Callers that keep trying to store more than their tenant's quota."""

    NAME, MOST_KEYS, MOST_BYTES, CALLERS = "limited", 6, 300, 2

    def __init__(self, client: fp.Client, random: Random) -> None:
        self._client, self._random = client, random
        self._refusals = 0

    @classmethod
    def issue_certificate(cls, cluster: Cluster) -> None:
        run_quietly(["cert", "issue", str(cluster.folder), cls.NAME, "--tenant", cls.NAME])

    async def follow(self) -> None:
        await asyncio.gather(*(self._write() for _ in range(self.CALLERS)))

    def check(self, log: EventLog) -> int:
        """Returns how many writes were refused."""
        invariants.check_quota(log.seen, self.MOST_KEYS, self.MOST_BYTES)
        return self._refusals

    async def _write(self) -> None:
        random = self._random
        while True:
            await asyncio.sleep(random.uniform(0, 0.1))
            steps = [
                fp.Step(str(key), None, self._mutation())
                for key in random.sample(range(2 * self.MOST_KEYS), random.choice((1, 2)))
            ]
            with suppress(*OUTAGE):
                try:
                    await self._client.transition(*steps, timeout=random.choice((0.3, 5)))
                except fp.QuotaExceeded:
                    self._refusals += 1

    def _mutation(self) -> fp.Put | fp.Remove:
        """Six payloads are near the limit of bytes on average, so both limits are met."""
        size = self._random.randrange(2 * self.MOST_BYTES // self.MOST_KEYS)
        return fp.Put(bytes(size)) if self._random.random() < 0.75 else fp.Remove()


class Witnesses:
    """All of the above, on clients of their own."""

    def __init__(
        self,
        logs: list[EventLog],
        watches: ComparedWatches,
        client: fp.Client,
        rival: fp.Client,
        limited: fp.Client,
        random: Random,
    ) -> None:
        self._log, self._limited_log = logs
        self.watches = watches
        self._mirrors = [Mirrors(client, prefix) for prefix in PREFIXES]
        self._short_mirrors = Mirrors(limited, "", SHORT_MIRROR_S)
        self._lock, self._semaphore = Waiters(client, 1), Waiters(client, SLOTS)
        self._rivals = Rivals(client, rival, random)
        self._tenant = LimitedTenant(limited, random)
        self._client, self._workers = client, Workers(rival, random)
        self._members = Members([client, rival], random)

    @classmethod
    async def connected(
        cls, cluster: Cluster, stack: AsyncExitStack, random: Random
    ) -> "Witnesses":
        name = LimitedTenant.NAME
        async with admin.connect(cluster.admin_file) as operator:
            await operator.quota(
                name, keys=LimitedTenant.MOST_KEYS, record_bytes=LimitedTenant.MOST_BYTES
            )
        client = await stack.enter_async_context(fp.connect(cluster.client_file))
        limited = await stack.enter_async_context(fp.connect(cluster.folder / f"{name}.toml"))
        logs = [await EventLog.begun(client), await EventLog.begun(limited)]
        first, second, single_lane = [
            await stack.enter_async_context(each)
            for each in (
                fp.connect(cluster.client_file),
                fp.connect(cluster.client_file),
                fp.connect(cluster.client_file, lanes=1),
            )
        ]
        watches = ComparedWatches(logs[0], (first, second), single_lane)
        return cls(logs, watches, client, first, limited, random)

    def add(self, client: RustClient) -> None:
        """It watches, works and shares shards too. Call it before `following`."""
        self.watches.add(client)
        self._workers.clients.append(client)
        self._members.clients.append(client)

    def following(self) -> AbstractAsyncContextManager[object]:
        work = [each.follow() for each in (self._log, self._limited_log, self.watches)]
        work += [each.follow() for each in (*self._mirrors, self._short_mirrors)]
        work += [each.follow() for each in (self._lock, self._semaphore, self._tenant)]
        return in_tasks(
            *work, self._rivals.follow(), self._workers.follow(), self._members.follow()
        )

    async def catch_up(self) -> None:
        await self._members.catch_up(self._client)
        await self._workers.catch_up()
        await self.watches.catch_up()
        await self._log.catch_up()
        await self._limited_log.catch_up()

    def check(self, calls: Calls, excused: list[Span]) -> Counts:
        """Returns how much each check had to judge."""
        seen = self._log.seen
        invariants.check_one_guard(calls, seen)
        invariants.check_ends(seen)
        invariants.check_fences_rise(calls, seen)
        views = sum(mirrors.check(self._log) for mirrors in self._mirrors)
        return {
            **self.watches.check(calls),
            **self._workers.check(seen),
            "shard_spells": self._members.check(),
            "events": len(seen),
            "dependents_read": invariants.check_nothing_outlives_its_parent(calls, seen),
            "mirror_views": views + self._short_mirrors.check(self._limited_log),
            "lock_waits": self._lock.check(excused),
            "slot_waits": self._semaphore.check(excused),
            "takeovers": self._rivals.check(),
            "quota_refusals": self._tenant.check(self._limited_log),
        }
