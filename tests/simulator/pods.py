"""Pods that share shards through the shipped `assign`, and what must hold among them."""

import asyncio
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import fencepost as fp
from fencepost_model.identity import Identity, Role
from fencepost_proto.sessions_pb2 import Event
from tests.simulator.clients import Program
from tests.simulator.loop import Loop

TENANT, SHARDS = "pods", 5
_PREFIX = f"{TENANT}/shards/g/"


@dataclass
class _Run:
    """Of `work`, on one shard."""

    shard: fp.Shard
    loop: Loop
    is_running: bool = True
    trusted_until: float = math.inf
    """By its own clock. Work that is cut off may go on saving after that, to no effect."""

    def is_overdue(self):
        return self.is_running and not self.loop.is_paused and self.loop.time() < self.trusted_until


class Fleet:
    def __init__(self, world, names, ttl=1.0):
        self.world, self.ttl = world, ttl
        self.is_calm = False
        """Then every pod stays in the group."""
        self.pods = [Pod(self, name) for name in names]
        self._runs = {}  # the latest, by number
        self._last_change = None, 0.0

    def begins(self, run):
        if before := self._runs.get(run.shard.number):
            assert before.loop.call(before.shard.lost.is_set), "two members count on one shard"
            assert not before.is_overdue(), "work runs in two places"
        self._runs[run.shard.number] = run
        self.world.oracle.holds(TENANT, run.shard, run.loop)
        self.world.tally["shards gained"] += 1

    def is_balanced(self):
        """Of two pods with one name, one waits outside."""
        held = {pod.name: [] for pod in self.pods}
        for pod in (pod for pod in self.pods if pod.member):
            held[pod.name] += pod.loop.call(lambda pod=pod: list(pod.member.shards))
        counts = [len(own) for own in held.values()]
        is_whole = sorted(number for own in held.values() for number in own) == list(range(SHARDS))
        return is_whole and max(counts) - min(counts) <= 1

    def is_at_rest(self):
        """Balanced and with no move, at each call for longer than a TTL."""
        events = self.is_balanced() and self.events()
        if not events or events != self._last_change[0]:
            self._last_change = events, self.world.now
        return self.world.now > self._last_change[1] + 1.2 * self.ttl

    def events(self):
        """How many of each kind there have been, of the shards' records."""
        paths = {f"{_PREFIX}{number}" for number in range(SHARDS)}
        kinds = Counter(kind for _, kind, path, _ in self.world.oracle.events if path in paths)
        return {"moves": kinds[Event.PUT], "freed": kinds[Event.EXPIRE]}


class Pod(Program):
    def __init__(self, fleet, name):
        super().__init__(fleet.world, Identity("sim", Role.CLIENT, TENANT, name))
        self.client, self.fleet, self.name = fp.Client(self.dispatcher, None, None), fleet, name
        self.member = None
        self.may_leave = True

    def begin(self):
        self.repeat(self.try_to_belong)

    async def try_to_belong(self):
        with suppress(fp.QuotaExceeded):  # a member's record is growth, which a full disk refuses
            await self.belong()

    async def belong(self):
        await asyncio.sleep(self.random.uniform(0, 0.5))
        joining = self.client.assign("g", self.name, SHARDS, self.fleet.ttl, work=self.work)
        async with joining as self.member:
            await asyncio.sleep(self.random.uniform(0.2, 3))
            while self.fleet.is_calm or not self.may_leave:
                await asyncio.sleep(0.5)
            self.member = None

    async def work(self, shard):
        if shard.lost.is_set():  # it was frozen just before it began
            return
        self.fleet.begins(run := _Run(shard, self.loop))
        try:
            await asyncio.Event().wait()
        finally:
            run.trusted_until = self.loop.time() + shard.lost.time_left()
            try:
                await asyncio.sleep(self.random.choice((0, 0.05)))
                with suppress(fp.FencepostError):
                    await self.client.transition(
                        fp.Step(f"ue/{shard.number}", fp.Under(shard.guard))
                    )
            finally:
                run.is_running = False
