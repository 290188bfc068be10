"""Making a tenant's writes wait their turn: past its own rate, or past its share of history's.

Near history's limit, every tenant may write at one rate, so only those that want more notice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from fencepost_proto import errors_pb2 as errors
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.calls import OVERLOADED, TOTAL_BYTES, Call, FairQueue
from fencepost_service.core.disks import Disks
from fencepost_service.core.history_pace import HistoryPace
from fencepost_service.core.writes import Writes

REVIEW_S = 0.05
LONGEST_WAIT_S = 8.0
"""A write that would wait longer is refused, since its caller would give up on it in doubt."""
QUOTA_BURST_S, HISTORY_BURST_S = 0.25, 5.0
"""A tenant can save up its allowance for this long."""


def _refusal(why: str) -> bytes:
    wait_ms = round(LONGEST_WAIT_S * 1000)
    error = errors.Error(code=errors.OVERLOADED, message=why, time_left_ms=wait_ms)
    return errors.Done(error=error).SerializeToString()


_PAST_QUOTA = _refusal("the tenant writes faster than its rate allows; see `fencepost quota`")
_PAST_SHARE = _refusal("history is near its limit, so the tenant is slowed; see `fencepost status`")


@dataclass(slots=True)
class _Allowance:
    burst_s: float
    rate: float = math.inf
    writes: float = math.inf

    def refill(self, seconds: float) -> None:
        gained = self.rate * seconds if seconds else 0
        self.writes = min(self.writes + gained, self.most)

    @property
    def most(self) -> float:
        return 1 + self.rate * self.burst_s


@dataclass(slots=True)
class _Tenant:
    of_quota: _Allowance = field(default_factory=lambda: _Allowance(QUOTA_BURST_S))
    of_history: _Allowance = field(default_factory=lambda: _Allowance(HISTORY_BURST_S))
    waiting: FairQueue = field(default_factory=FairQueue)


class Pacing:
    def __init__(self, head: Head, writes: Writes, disks: Disks, now: float) -> None:
        self.history = HistoryPace()
        self.tenants_slowed = 0
        """For history's sake."""
        self._head, self._writes, self._disks = head, writes, disks
        self._tenants: dict[str, _Tenant] = {}  # those with a rate, or that history has slowed
        self._now, self._review_at, self._generation = now, -math.inf, 0

    def __iter__(self) -> Iterator[Call]:
        for tenant in self._tenants.values():
            yield from tenant.waiting

    def accept(self, call: Call) -> None:
        """A write that is not urgent. An admin's has no tenant, and never waits."""
        name = call.caller.identity.tenant
        if self._review_at == -math.inf:  # a call has come before the turn that would review
            self.advance(self._now)
        if not name or (self.history.unslowed > 0 and name not in self._tenants):
            self._pass_on(call)
            return
        tenant = self._tenants.get(name) or self._add(name)
        if refusal := self._refusal_for(tenant, call):
            call.reply(refusal)
        elif not tenant.waiting.offer(call):
            call.reply(OVERLOADED)
        self._release(tenant)

    def on_limits_changed(self) -> None:
        """A rate holds from the moment that the admin hears of it."""
        self._review_at = -math.inf

    def advance(self, now: float) -> None:
        elapsed, self._now = now - self._now, now
        if now >= self._review_at or self._generation != self._head.lifecycle.generation:
            self._review_at, self._generation = now + REVIEW_S, self._head.lifecycle.generation
            self._review()
        for tenant in self._tenants.values():
            tenant.of_quota.refill(elapsed)
            tenant.of_history.refill(elapsed)
            self._release(tenant)

    def _review(self) -> None:
        spare_bytes = self._disks.least_spare_bytes()
        self.history.review(self._head, spare_bytes, self._writes.unapplied_calls)
        rates = {
            usage.quota.tenant: usage.quota.most_writes_per_second
            for usage in self._head.usages
            if usage.quota.most_writes_per_second
        }
        self.tenants_slowed = sum(
            bool(tenant.waiting) and tenant.of_history.writes < 1
            for tenant in self._tenants.values()
        )
        for name in sorted(rates.keys() - self._tenants.keys()):
            self._add(name)
        for name, tenant in list(self._tenants.items()):
            is_rested = not tenant.waiting and tenant.of_history.writes >= tenant.of_history.most
            if is_rested and name not in rates:
                del self._tenants[name]
            tenant.of_quota.rate = rates.get(name, math.inf)
            tenant.of_history.rate = self._share_of_history()

    def _share_of_history(self) -> float:
        """One share is left over, for all the tenants that want less."""
        return self.history.rate / (1 + max(1, self.tenants_slowed))

    def _add(self, name: str) -> _Tenant:
        tenant = self._tenants[name] = _Tenant()
        tenant.of_history.rate = self._share_of_history()
        tenant.of_history.refill(0)
        return tenant

    def _refusal_for(self, tenant: _Tenant, call: Call) -> bytes | None:
        if not tenant.waiting:
            return None
        ahead = tenant.waiting.ahead_of(call.caller)
        if ahead > tenant.of_quota.rate * LONGEST_WAIT_S:
            return _PAST_QUOTA
        if ahead > tenant.of_history.rate * LONGEST_WAIT_S and self.history.unslowed <= 0:
            return _PAST_SHARE
        held_bytes = sum(each.waiting.size_bytes for each in self._tenants.values())
        return OVERLOADED if ahead and held_bytes > TOTAL_BYTES else None

    def _release(self, tenant: _Tenant) -> None:
        while tenant.waiting and tenant.of_quota.writes >= 1:
            if self.history.unslowed <= 0:
                if tenant.of_history.writes < 1:
                    return
                tenant.of_history.writes -= 1
            tenant.of_quota.writes -= 1
            self._pass_on(*tenant.waiting.take(most_work=1))

    def _pass_on(self, call: Call) -> None:
        self.history.unslowed -= 1
        if not self._writes.ordinary.offer(call):
            call.reply(OVERLOADED)
