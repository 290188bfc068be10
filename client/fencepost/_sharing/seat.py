"""A member's place in its group, and each transition that it sends."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from fencepost._leases.acquirer import Acquirer
from fencepost._leases.renewer import Renewer
from fencepost.arguments import ttl_ms
from fencepost.errors import Blocked, OutcomeUnknown
from fencepost.groups import COUNT, HOLDER, MEMBERS, Group
from fencepost.holding import Held
from fencepost.request import Request
from fencepost.results import Outcome, Receipt, Record
from fencepost.steps import Acquire, Add, Check, Guard, Put, Remove, Step, Transfer
from fencepost_model.errors import (
    EpochNotActive,
    HistoryFull,
    InvalidRequest,
    LeaseHeld,
    NotTransmitted,
    Rejected,
    Retired,
    StaleFence,
    Unavailable,
)
from fencepost_model.limits import STEPS

PASSING = (
    Rejected,
    Unavailable,
    NotTransmitted,
    OutcomeUnknown,
    HistoryFull,
    EpochNotActive,
    Retired,
)
"""A stale plan, or an outage. The next look at the group shows what has become of the move."""
RETRY_S = 0.1
TAKEN_AT_ONCE = STEPS - 2


@dataclass
class Seat:
    renewer: Renewer
    acquirer: Acquirer
    transition: Callable[..., Awaitable[Outcome]]
    void: Callable[[Request], Awaitable[Receipt]]
    prefix: str
    name: str
    count: int
    ttl: float
    publish: bytes
    fences: list[int] = field(default_factory=list)
    """Of each lease that it has had as a member. The last is the present one."""
    _held: Held | None = None

    async def agree_on_count(self, group: Group) -> None:
        """One step towards its own count. Only a group that is empty takes another."""
        is_in_use = group.members or group.shards
        if group.counter and is_in_use:
            raise InvalidRequest(f"the group has {group.count} shards, not {self.count}")
        if group.counter:
            await self.transition(Step(group.counter.key, None, Remove(group.counter.revision)))
        elif self.fences or not is_in_use:
            await self.transition(self._counting(self.count))

    async def join(self) -> None:
        """Waits while another run has its name."""
        key, acquire = self.prefix + MEMBERS + self.name, Acquire(self.name, self.ttl)
        self._held = await self.acquirer.win(key, 0, acquire, None, self.publish)
        self.fences.append(self._held.guard.fence)

    async def stay(self) -> None:
        """For ever. An outage pauses the cluster's time, so a lease that is lost may still live."""
        while held := self._held:
            await held.lost
            try:
                if not (kept := await self.keep(held.guard)):
                    self.leave()
                    await self.join()
                self._held = kept or self._held
            except PASSING:
                await asyncio.sleep(RETRY_S)

    def leave(self) -> None:
        if self._held:
            self.renewer.release(self._held.guard)

    async def keep(self, guard: Guard) -> Held | None:
        """None if the lease has ended, or is ending."""
        try:
            return await self.renewer.keep(guard, ttl_ms(self.ttl), is_bundled=True)
        except StaleFence:
            return None

    async def release_if_ended(self, guard: Guard) -> None:
        """If it was broken, its key is waiting for this."""
        with suppress(*PASSING):
            if not await self.keep(guard):
                self.renewer.release(guard)

    async def take(self, numbers: list[int], own: Record) -> int:
        """Acquires those that are still free. Returns the revision, or 0 if none was."""
        acquire, record = Acquire(self.name, self.ttl), _record_for(own)
        steps = [Step(f"{self.prefix}{number}", acquire, record) for number in numbers]
        # The counter's write also stops anyone who has found the group empty from resizing it.
        conditions = Check(own.key, own.revision), self._counting(0)
        with suppress(*PASSING):
            while steps:
                try:
                    return (await self.transition(*steps, *conditions)).revision
                except (LeaseHeld, Blocked) as obstacle:
                    del steps[min(obstacle.step, len(steps) - 1)]
        return 0

    async def give(self, guard: Guard, heir: Record) -> None:
        """Only while the heir is a member, so one that has left has seen all that it was given."""
        step = Step(guard.key, Transfer(guard, heir.owner, self.ttl), _record_for(heir))
        try:
            await self.transition(step, Check(heir.key, heir.revision))
        except OutcomeUnknown as doubt:  # while it may yet run, the shard cannot be kept again
            while not await self._settles(doubt.request):
                await asyncio.sleep(RETRY_S)
            raise

    async def _settles(self, request: Request) -> bool:
        with suppress(Unavailable, NotTransmitted):
            return bool(await self.void(request))
        return False

    def _counting(self, amount: int) -> Step:
        return Step(self.prefix + COUNT, None, Add(amount, least=self.count, most=self.count))


def _record_for(member: Record) -> Put:
    return Put(member.payload, ephemeral=True, tags={HOLDER: str(member.fence)})
