"""A fault run's group: members that come and go, and never count on one shard together."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, pairwise
from random import Random
from typing import NamedTuple

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_bench.checking.recording import OUTAGE
from fencepost_bench.peers.native import RustClient
from fencepost_testing.harness.expectations import CheckFailed, eventually, expect

GROUP, SHARDS, TTL_S, LOOK_S, CALM_S = "faults", 8, 2.0, 0.05, 10.0


class Spell(NamedTuple):
    """When a member's work began on a shard, and when it last saw that the shard was not lost."""

    number: int
    began: float
    ended: float


def check_one_at_a_time(spells: Iterable[Spell]) -> None:
    for earlier, later in pairwise(sorted(spells)):
        is_apart = earlier.number != later.number or earlier.ended <= later.began
        expect(is_apart, f"one member counts on a shard, unlike in {earlier} and {later}")


class Members:
    def __init__(self, clients: list[fp.Client | RustClient], random: Random) -> None:
        self.clients, self._random = clients, random
        self._spells: list[Spell] = []
        self._serials = count()

    async def follow(self) -> None:
        await asyncio.gather(*map(self._come_and_go, self.clients))

    async def catch_up(self, client: fp.Client) -> None:
        """Once `follow` has stopped: they all stay, until the group is balanced."""
        names = [f"calm-{number}" for number in range(len(self.clients))]

        async def the_group_is_balanced() -> bool:
            counts = Counter(
                each.owner for each in await client.list(f"shards/{GROUP}/") if each.tags
            )
            shares = [counts[name] for name in names]
            return sum(shares) == SHARDS and max(shares) - min(shares) <= 1

        stays = (self._stay(*each, 2 * CALM_S) for each in zip(self.clients, names, strict=True))
        async with in_tasks(*stays):
            with suppress(CheckFailed):
                await eventually(the_group_is_balanced, 2 * CALM_S - 1)
                return
            held = [(each.key, each.owner, each.fence) for each in await client.leases("shards/")]
            raise CheckFailed(f"the group is not balanced once faults have stopped: {held}")

    def check(self) -> int:
        check_one_at_a_time(self._spells)
        return len(self._spells)

    async def _come_and_go(self, client: fp.Client | RustClient) -> None:
        """Now and then it takes a name that another may have."""
        while True:
            await asyncio.sleep(self._random.uniform(0, 1))
            name = self._random.choice(("shared", *[f"pod-{next(self._serials)}"] * 3))
            with suppress(*OUTAGE):
                await self._stay(client, name, self._random.uniform(1, CALM_S / 2))

    async def _stay(self, client: fp.Client | RustClient, name: str, seconds: float) -> None:
        if isinstance(client, RustClient):
            async for spell in client.belong(GROUP, name, SHARDS, TTL_S, seconds):
                self._spells.append(Spell(*spell))
        else:
            async with client.assign(GROUP, name, SHARDS, TTL_S, work=self._work):
                await asyncio.sleep(seconds)

    async def _work(self, shard: fp.Shard) -> None:
        """By the wall clock, which is the one that Rust shares with us."""
        seen = []
        try:
            while (now := time.time()) and not shard.lost.is_set():
                seen.append(now)
                await asyncio.sleep(LOOK_S)
        finally:
            if seen:
                self._spells.append(Spell(shard.number, seen[0], seen[-1]))
