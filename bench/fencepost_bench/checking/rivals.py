"""A fault run's keeper, and a rival that takes its guard from a listing and ends its lease."""

import asyncio
from contextlib import suppress
from itertools import count
from random import Random

import fencepost as fp
from fencepost_bench.checking import invariants
from fencepost_bench.checking.invariants import Takeover
from fencepost_bench.checking.recording import OUTAGE

KEY, TTL_S, RIVAL_TTL_S, RETRY_S = "kept", 1.5, 0.1, 0.05


class Rivals:
    def __init__(self, keeper: fp.Client, rival: fp.Client, random: Random) -> None:
        self._keeper, self._rival, self._random = keeper, rival, random
        self._lost: dict[int, fp.Lost] = {}  # by fence
        self._takeovers: list[Takeover] = []
        self._serials = count()

    async def follow(self) -> None:
        await asyncio.gather(self._keep(), self._take())

    def check(self) -> int:
        invariants.check_keepers_hear_first(self._takeovers)
        return len(self._takeovers)

    async def _keep(self) -> None:
        while True:
            with suppress(*OUTAGE):
                async with self._keeper.hold(KEY, self._new_owner(), TTL_S) as held:
                    self._lost[held.guard.fence] = held.lost
                    await held.lost
                    await asyncio.sleep(2 * RETRY_S)  # so that the rival gets there first

    async def _take(self) -> None:
        while True:
            await asyncio.sleep(RETRY_S)
            with suppress(*OUTAGE):
                for lease in await self._rival.leases(KEY):
                    if lease.owner and lease.fence in self._lost:
                        await self._take_over(lease.guard)

    async def _take_over(self, guard: fp.Guard) -> None:
        rival, lost = self._rival, self._lost[guard.fence]
        if self._random.random() < 0.5:
            step = fp.Step(KEY, fp.Transfer(guard, self._new_owner(), RIVAL_TTL_S))
            with suppress(fp.LeaseHeld, fp.StaleFence):
                await rival.transition(step)
                self._takeovers.append(Takeover(guard.fence, lost.is_set()))
            return
        await rival.release(guard)
        while (lease := await rival.lease(KEY)) and lease.fence == guard.fence:
            await asyncio.sleep(RETRY_S)
        with suppress(fp.LeaseHeld):
            await rival.transition(fp.Step(KEY, fp.Acquire(self._new_owner(), RIVAL_TTL_S)))
            self._takeovers.append(Takeover(guard.fence, lost.is_set()))

    def _new_owner(self) -> str:
        return f"{KEY}-{next(self._serials)}"
