"""A member of a group. It takes, keeps and hands over shards as the group's plan says."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from fencepost._process import clock
from fencepost._sharing.seat import PASSING, RETRY_S, TAKEN_AT_ONCE, Seat
from fencepost._sharing.tenure import Tenure, Work, cancel_once
from fencepost.errors import Blocked
from fencepost.groups import Group
from fencepost.mirror import Mirror
from fencepost.shards import MemberStats, Shard, shard_of
from fencepost.steps import Guard
from fencepost_model.errors import FencepostError, LeaseHeld, StaleFence

GATHER_S = 0.02
"""Changes that come this close together share one look at the group."""
ARRIVALS_S, LONGEST_ARRIVALS_S = 0.2, 2.0
"""Nothing moves while members keep arriving, or each would be given what the next one needs."""
LOOK_AGAIN_S = 0.5


class Member:
    """One pod's share of a group's shards. Reading it raises what its work has raised."""

    def __init__(self, seat: Seat, mirror: Mirror, work: Work | None) -> None:
        self._seat, self._mirror, self._work = seat, mirror, work
        self._shards: dict[int, Shard] = {}
        self._tenures: dict[int, asyncio.Task[None]] = {}
        self._stays_until: dict[int, float] = {}  # for shards whose handover was refused
        self._group, self._plan = Group(seat.prefix, {}), dict[int, int]()
        self._news, self._is_leaving = asyncio.Event(), False
        self._arrivals_began = self._arrivals_end = -math.inf
        self._counts: Counter[str] = Counter()
        self._unowned = 0.0, 0, 0.0  # seconds so far, how many shards are free, and since when
        self._failure: Exception | None = None
        self._host: asyncio.Task[Any] | None = None
        """The task that is inside the block, until a failure has cancelled it."""

    @property
    def shards(self) -> Mapping[int, Shard]:
        """Those that it holds now, by number."""
        self._raise_failure()
        return {n: shard for n, shard in self._shards.copy().items() if not shard.lost.is_set()}

    def shard_for(self, key: str) -> Shard | None:
        """The key's shard, if this member holds it."""
        self._raise_failure()
        shard = self._shards.get(shard_of(key, self._seat.count))
        return shard if shard and not shard.lost.is_set() else None

    def stats(self) -> MemberStats:
        """Counts for your metrics."""
        counts, unowned_s = self._counts, self._unowned_seconds()
        return MemberStats(
            len(self._shards), counts["gained"], counts["handed over"], counts["lost"], unowned_s
        )

    @asynccontextmanager
    async def _belonging(self, patience: float) -> AsyncIterator[None]:
        seat, host = self._seat, asyncio.current_task()
        while self._look().count != seat.count:
            with suppress(*PASSING):
                await seat.agree_on_count(self._group)
            await asyncio.sleep(RETRY_S)
        await seat.join()
        begun = asyncio.Event()
        self._staying = self._start(seat.stay())
        following, running = self._start(self._follow()), self._start(self._run(begun))
        running.add_done_callback(lambda _: begun.set())
        running.add_done_callback(lambda _: self._end_tenures())
        try:
            await begun.wait()
            self._raise_failure()
            self._host = host
            try:
                yield
            finally:
                if host and not self._host:
                    host.uncancel()
                self._host = None
        finally:
            try:
                self._leave()
                await asyncio.wait([running], timeout=seat.ttl + patience)
            finally:
                following.cancel()
                running.cancel()
            await asyncio.wait([running, *self._tenures.values()], timeout=seat.ttl)
            self._raise_failure()

    async def _follow(self) -> None:
        while True:
            revision = self._mirror.revision
            self._news.set()
            await self._mirror.changed(after=revision)

    async def _run(self, begun: asyncio.Event) -> None:
        """It has begun once it has tried for the free shards that its first plan gave it."""
        fences, has_tried = self._seat.fences, False
        while True:
            self._news.clear()
            group = self._look()
            own = [number for number, holder in group.holders.items() if holder in fences]
            if self._is_leaving and not own and fences[-1] not in group.members:
                return
            if group.count != self._seat.count and not self._is_leaving:
                await self._agree_on_count()
            await self._adopt([number for number in own if number not in self._tenures])
            if has_tried:
                begun.set()
            if self._may_move():
                await self._take()
                if not has_tried and fences[-1] in group.members:
                    has_tried = True
                    continue
            is_at_rest = not (self._plan or self._is_leaving) and begun.is_set()
            is_at_rest &= len(own) == len(self._shards)
            pause = min(LOOK_AGAIN_S, max(RETRY_S, self._arrivals_end - clock.now()))
            with suppress(TimeoutError):
                async with asyncio.timeout(None if is_at_rest else pause):
                    await self._news.wait()
            await asyncio.sleep(GATHER_S)

    def _look(self) -> Group:
        before, now = self._group, clock.now()
        self._group = group = Group(self._seat.prefix, self._mirror.snapshot())
        self._plan = group.plan()
        self._unowned = self._unowned_seconds(), group.count - len(group.shards), now
        if group.members.keys() - before.members.keys():
            if now > self._arrivals_end:
                self._arrivals_began = now
            self._arrivals_end = min(now + ARRIVALS_S, self._arrivals_began + LONGEST_ARRIVALS_S)
        return group

    def _may_move(self) -> bool:
        return self._is_leaving or clock.now() >= self._arrivals_end

    def _is_to_go(self, number: int) -> bool:
        if self._is_leaving:
            return self._seat.fences[-1] not in self._group.members
        may_go = self._may_move() and clock.now() >= self._stays_until.get(number, 0)
        return may_go and number in self._plan

    async def _agree_on_count(self) -> None:
        try:
            with suppress(*PASSING):
                await self._seat.agree_on_count(self._group)
        except FencepostError as error:
            self._fail(error)

    async def _adopt(self, numbers: list[int]) -> None:
        """Starts on shards that have come to it, and tells those that are to go."""
        for ending in await asyncio.gather(*map(self._adopt_one, numbers), return_exceptions=True):
            if ending and not isinstance(ending, PASSING):
                raise ending
        for number, shard in self._shards.items():
            if self._is_to_go(number):
                shard.leaving.set()

    async def _adopt_one(self, number: int) -> None:
        record = self._group.shards[number]
        if held := await self._seat.keep(Guard(record.key, record.owner, record.fence)):
            held.linger()
            shard = self._shards[number] = Shard(number, held.guard, held.lost, asyncio.Event())
            if self._is_to_go(number):
                shard.leaving.set()
            self._tenures[number] = self._start(self._serve(shard))
            self._tenures[number].add_done_callback(lambda _: self._forget(shard))
            self._counts["gained"] += 1

    async def _take(self) -> None:
        group, fence = self._group, self._seat.fences[-1]
        free = [n for n, taker in self._plan.items() if taker == fence and n not in group.shards]
        if free and not self._is_leaving:
            parts = (free[at : at + TAKEN_AT_ONCE] for at in range(0, len(free), TAKEN_AT_ONCE))
            taking = (self._seat.take(part, group.members[fence]) for part in parts)
            revision = max(await asyncio.gather(*taking))
            with suppress(TimeoutError):
                await self._mirror.reach(revision, self._seat.ttl)

    async def _serve(self, shard: Shard) -> None:
        tenure = Tenure(shard, self._on_error_of_work)
        await tenure.serve(self._work, grace=self._seat.ttl)
        del self._shards[shard.number]
        if is_lost := shard.lost.is_set():
            self._counts["lost"] += 1
        else:
            await self._hand_over(shard)
        await tenure.end()
        if is_lost:
            await self._seat.release_if_ended(shard.guard)

    async def _on_error_of_work(self, shard: Shard, error: Exception) -> None:
        """It is no failure if the shard is lost. A broken one is stale before `lost` is set."""
        if isinstance(error, StaleFence) and not shard.lost.is_set():
            kept = None
            with suppress(*PASSING):
                kept = await self._seat.keep(shard.guard)
            if not kept:
                self._seat.renewer.drop(shard.guard)
        if not shard.lost.is_set():
            self._fail(error)

    def _end_tenures(self) -> None:
        for task in self._tenures.values():
            cancel_once(task)

    def _forget(self, shard: Shard) -> None:
        if self._shards.pop(shard.number, None):  # its tenure was cancelled, and its work stopped
            with suppress(FencepostError):
                self._seat.renewer.release(shard.guard)
        self._seat.renewer.drop(shard.guard)
        del self._tenures[shard.number]
        self._news.set()

    async def _hand_over(self, shard: Shard) -> None:
        """If that fails, the shard is still its own, and it is adopted again."""
        heir, seat = self._group.members.get(self._plan.get(shard.number, 0)), self._seat
        is_stuck = not heir
        try:
            if heir:
                await seat.give(shard.guard, heir)
                self._counts["handed over"] += 1
        except (Blocked, LeaseHeld):  # by an obligation or a keeper, which its work may see to
            is_stuck, self._stays_until[shard.number] = True, clock.now() + seat.ttl
        except PASSING:
            await asyncio.sleep(RETRY_S)
        if is_stuck and self._is_leaving and seat.fences[-1] not in self._group.members:
            seat.renewer.release(shard.guard)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def note_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._fail(error)

        (task := asyncio.create_task(work)).add_done_callback(note_failure)
        return task

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._leave()
        if self._host:
            self._host.cancel()
            self._host = None

    def _leave(self) -> None:
        if not self._is_leaving:
            self._is_leaving = True
            self._staying.cancel()
            self._seat.leave()
            self._news.set()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _unowned_seconds(self) -> float:
        seconds, free, since = self._unowned
        return seconds + free * (clock.now() - since)
