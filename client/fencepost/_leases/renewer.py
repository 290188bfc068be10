"""Keeping leases alive in the background, and giving them back."""

import heapq
import math
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

from google.protobuf.message import Message

from fencepost import request
from fencepost._process import clock
from fencepost._process.alarm import Alarm
from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.dispatch import Dispatcher
from fencepost.arguments import Duration
from fencepost.holding import Held, Lost
from fencepost.request import Request
from fencepost.steps import (
    Guard,
    Step,
    guard_from_wire,
    guard_given_up_by,
    guard_to_wire,
)
from fencepost_model.errors import FencepostError, StaleFence, Unavailable
from fencepost_model.formats import KEEPERS_FORMAT, STORY_FORMAT
from fencepost_model.limits import RENEWALS
from fencepost_proto.errors_pb2 import STALE_FENCE, Done
from fencepost_proto.lanes_pb2 import KEEP_ALIVE, KEEP_ALIVE_MANY, RELEASE, Method
from fencepost_proto.sessions_pb2 import KeepAliveRequest, LeaseReply, Renewals, Renewed

TRUSTED_SHARE = 0.98
"""Of a TTL, counted from when its request was first sent. Clocks may run 1% apart."""
RENEW_AT_SHARE = 1 / 3
RENEWALS_IN_FLIGHT = 1024
SHORTEST_SLEEP_S = clock.TICK_S / 2
"""Renewals that fall due this close together share a frame."""
LONGEST_SLEEP_S = 0.25
"""A timer stands still while the machine is suspended, and a lease does not. So this is how late
a renewal, or the waking of those who wait for `lost`, can be once the machine runs again."""
_PAST_THE_BEAT_S = 1e-4  # whatever the rounding
MOST_RUN_OUTS = 5
"""How often a caller may find that its lease ran out on the way to it."""
TTL_TOO_SHORT = "the cluster takes longer to answer than this TTL allows"


class _Kept(NamedTuple):
    renewal: KeepAliveRequest
    ttl: float
    parent: Guard | None
    is_bundled: bool


class Renewer:
    """Keeps all of a client's leases, with one timer for the renewal that is due next."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._keeper = int.from_bytes(request.new_nonce()[-8:]) or 1
        self._kept: dict[Held, _Kept] = {}
        self._by_guard: dict[Guard, dict[Held, None]] = {}
        """Under its own guard and its parent's, each lease that ends with that guard."""
        self._due: list[tuple[float, int, Held]] = []
        self._order = count()
        self._in_flight = 0
        self._alarm = Alarm(self._renew)
        self._releases: dict[Guard, set[bytes | int]] = {}
        """Each guard's releases that may yet run, by request ID or by a plain call's number."""

    @property
    def keeper(self) -> int:
        """What the cluster knows this run of the client by, or 0 while it knows no keepers."""
        return self._keeper if self._dispatcher.pool.format >= KEEPERS_FORMAT else 0

    async def keep(
        self,
        guard: Guard,
        ttl_ms: int,
        sent_at: float = -math.inf,
        timeout: float | None = None,
        *,
        is_bundled: bool = False,
    ) -> Held:
        """`sent_at` is when the request that last gave the lease its TTL was first sent.

        Bundled leases with one TTL fall due at the same moments, and share their renewals.
        """
        renewal = KeepAliveRequest(guard=guard_to_wire(guard), ttl_ms=ttl_ms)
        held, ttl = Held(guard, Lost(math.inf)), ttl_ms / 1000
        # Before the first renewal, which says nothing of a release that it overtakes.
        self._by_guard.setdefault(guard, {})[held] = None
        parent: Guard | None = None
        try:
            if guard not in self._releases:
                sent_at, parent = await self._freshen(renewal, sent_at, timeout)
            if not self._dispatcher.is_open:
                raise Unavailable("the client is closed")
            # Replies keep their order, so a release that the renewal overtook is still listed.
            if guard in self._releases or parent in self._releases or held.lost.is_set():
                raise StaleFence("a release or transfer of this lease has been sent")
        except BaseException:
            self._forget(held, guard)
            raise
        held.lost._until = sent_at + ttl * TRUSTED_SHARE
        self._kept[held] = _Kept(renewal, ttl, parent, is_bundled)
        if parent:
            self._by_guard.setdefault(parent, {})[held] = None
        self._plan_renewal(held, sent_at)
        return held

    def counts_on(self, guard: Guard) -> bool:
        """Whether it keeps that lease, and has not lost it."""
        kept = self._by_guard.get(guard, ())
        return any(held.guard == guard and not held.lost.is_set() for held in kept)

    def release(
        self, guard: Guard, timeout: Duration | None = None, *, breaks: bool = False
    ) -> PendingCall:
        """Sends a release, which goes out whatever becomes of the caller."""
        releasing = guard_to_wire(guard)
        releasing.keeper = self.keeper
        releasing.breaks = breaks and self._dispatcher.pool.format >= STORY_FORMAT
        call = self._dispatcher.begin(RELEASE, releasing, timeout, Room.RESERVED)
        self.drop(guard)
        self._releases.setdefault(guard, set()).add(token := next(self._order))
        call.add_done_callback(partial(self._on_released, guard, token))
        self._dispatcher.shutdown.see_through(call)
        return call

    def before_release(self, step: Step, request: Request) -> None:
        """Call before a step that releases or transfers is sent."""
        if guard := guard_given_up_by(step):
            self.drop(guard)
            self._releases.setdefault(guard, set()).add(request.id)

    def after_release(self, request: Request) -> None:
        """Call once a request has run, or never will."""
        for step in request.steps if self._releases else ():
            if guard := guard_given_up_by(step):
                self._settle_release(guard, request.id)

    def close(self) -> None:
        self._alarm.cancel()
        for guard in list(self._by_guard):
            self.drop(guard)

    async def _freshen(
        self, renewal: KeepAliveRequest, sent_at: float, timeout: float | None
    ) -> tuple[float, Guard | None]:
        """Renews unless half of the TTL is surely left.

        Returns when the TTL is now counted from, and the lease's parent if it has one.
        """
        give_up_at, lease = math.inf, LeaseReply()
        while clock.lease_now() - sent_at > renewal.ttl_ms / 2000:
            if clock.now() > give_up_at:
                raise Unavailable(TTL_TOO_SHORT)
            sent_at, renewal.guard.keeper = clock.lease_now(), self.keeper
            lease = await self._dispatcher.ask(
                KEEP_ALIVE, renewal, LeaseReply, timeout, Room.RESERVED
            )
            give_up_at = min(give_up_at, self._dispatcher.deadline(None))
        return sent_at, guard_from_wire(lease.parent) if lease.HasField("parent") else None

    def drop(self, guard: Guard) -> None:
        """Stops keeping a lease, and its children, and leaves it to run out."""
        for held in self._by_guard.pop(guard, ()):
            held.lost._set()
            self._forget(held, held.guard)
            if (kept := self._kept.pop(held, None)) and kept.parent:
                self._forget(held, kept.parent)
        if len(self._due) > 2 * len(self._kept) + RENEWALS_IN_FLIGHT:
            self._due = sorted(entry for entry in self._due if entry[2] in self._kept)

    def _forget(self, held: Held, guard: Guard) -> None:
        if guard in self._by_guard:
            self._by_guard[guard].pop(held, None)
            if not self._by_guard[guard]:
                del self._by_guard[guard]

    def _on_released(self, guard: Guard, token: int, call: PendingCall) -> None:
        with suppress(FencepostError):
            self._dispatcher.answer_to(call, Done)
            self._releases.pop(guard, None)  # the lease has ended, so any renewal is refused
        if not call.in_doubt:
            self._settle_release(guard, token)

    def _settle_release(self, guard: Guard, token: bytes | int) -> None:
        if others := self._releases.pop(guard, set()) - {token}:
            self._releases[guard] = others

    def _plan_renewal(self, held: Held, renewed_at: float) -> None:
        kept = self._kept[held]
        due = renewed_at + (period := kept.ttl * RENEW_AT_SHARE)
        if kept.is_bundled:  # clients differ in their phase, so that they do not all call at once
            due -= (due - self._keeper % 1000 / 1000 * period) % period - _PAST_THE_BEAT_S
        heapq.heappush(self._due, (due, next(self._order), held))
        self._set_alarm()

    def _set_alarm(self) -> None:
        if self._kept and self._due:
            due_in = self._due[0][0] - clock.lease_now()
            self._alarm.ring_within(min(max(due_in, SHORTEST_SLEEP_S), LONGEST_SLEEP_S))

    def _renew(self) -> None:
        now, bundles = clock.lease_now(), defaultdict[int, list[Held]](list)
        while self._due and self._due[0][0] <= now and self._in_flight < RENEWALS_IN_FLIGHT:
            held = heapq.heappop(self._due)[2]
            if held.lost.is_set():
                held.lost._set()  # wakes its waiters, whose timers a suspend has put back
            elif (kept := self._kept[held]).is_bundled:
                bundles[kept.renewal.ttl_ms].append(held)
            else:
                kept.renewal.guard.keeper = self.keeper
                self._send(KEEP_ALIVE, kept.renewal, [held], now)
        for ttl_ms, bundle in bundles.items():
            for part in (bundle[at : at + RENEWALS] for at in range(0, len(bundle), RENEWALS)):
                guards = [guard_to_wire(held.guard) for held in part]
                renewals = Renewals(guards=guards, ttl_ms=ttl_ms, keeper=self.keeper)
                self._send(KEEP_ALIVE_MANY, renewals, part, now)
        self._set_alarm()

    def _send(self, method: Method, request: Message, leases: list[Held], now: float) -> None:
        deadline = self._dispatcher.deadline(max(held.lost.time_left() for held in leases))
        call = self._dispatcher.submit(method, request.SerializeToString(), deadline, Room.KEPT)
        call.add_done_callback(partial(self._on_reply, leases, now))
        self._in_flight += 1

    def _on_reply(self, leases: list[Held], sent_at: float, call: PendingCall) -> None:
        self._in_flight -= 1
        data = call.result()
        refusal = Done.FromString(data or b"").error.code
        is_many = call.method == KEEP_ALIVE_MANY
        stale = set(Renewed.FromString(data or b"").stale) if is_many else ()
        for at, held in enumerate(leases):
            is_stale = refusal == STALE_FENCE or at in stale
            if held in self._kept and data is not None and not (refusal or is_stale):
                held.lost._postpone(sent_at + self._kept[held].ttl * TRUSTED_SHARE)
                self._plan_renewal(held, sent_at)
                continue
            held.lost._set()
            if held in self._kept and is_stale and not held.lost._lingers:
                self.release(held.guard)  # if it was broken, its key is waiting for this
