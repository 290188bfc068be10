"""A pod, which holds its sessions as the children of one lease."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import CheckFailed, expect

STEPS_PER_TRANSITION = 32
PATIENCE_S = 60
"""For a call in a burst, so that a slow one is measured and does not end the run."""
CLEAN_UP_SILENCE_S = 10
"""A clean-up that gives no event for this long has stopped."""


def parent_key(name: str) -> str:
    return f"pods/{name}"


def children_prefix(name: str) -> str:
    return f"ue/{name}/"


class Pod:
    def __init__(
        self, client: fp.Client, stack: AsyncExitStack, name: str, children: int, ttl: float
    ) -> None:
        self.name = name
        self.sessions = workload.make_sessions(children, children_prefix(name))
        self._client, self._stack, self._ttl = client, stack, ttl
        self._held: fp.Held
        self._handing_over = asyncio.Lock()

    async def start(self) -> None:
        await self._hold(self.name)
        await self._acquire_children(with_records=True)

    async def take_over(self) -> tuple[float, float]:
        """Waits for the parent's key. Returns when it held that, and when every child too."""
        await self._hold("standby")
        held_parent_at = time.monotonic()
        await self._acquire_children(with_records=False)
        return held_parent_at, time.monotonic()

    async def hand_over(self) -> float:
        """Transfers the parent to a new owner, and keeps it for that one. Returns the seconds."""
        old, stale = self._held, self._guard_of(self.sessions[0])
        expect(not old.lost.is_set(), "no pod loses its lease")
        transfer = fp.Transfer(old.guard, f"{self.name}-after-{old.guard.fence}", self._ttl)
        async with self._handing_over:
            began = time.monotonic()
            outcome = await self._client.transition(fp.Step(old.guard.key, transfer))
            seconds = time.monotonic() - began
            keeping = self._client.keep(outcome.guard, self._ttl)
            self._held = await self._stack.enter_async_context(keeping)
        request = self._client.prepare(fp.Step(stale.key, stale))
        await workload.expect_error(self._client, request, fp.StaleFence)
        return seconds

    async def write_alone(self) -> float:
        """Returns the seconds that one update takes."""
        began = time.monotonic()
        await self.update(self._client, self.sessions[0])
        return time.monotonic() - began

    async def update(self, client: fp.Client, session: Session) -> None:
        """One that a handover overtakes is sent again, under the new guard."""
        while True:
            session.guard = self._guard_of(session)
            try:
                return await session.write(client, renew=False)
            except fp.StaleFence:
                async with self._handing_over:
                    is_new = self._guard_of(session) != session.guard
                expect(is_new, "only a handover makes a child's guard stale")

    async def calls_sent(self) -> int:
        return self._client.stats().reuses

    async def count_children(self) -> int:
        """As the cluster lists them, each with the guard that this pod would use."""
        expect(not self._held.lost.is_set(), "no pod loses its lease")
        guards = {session.key: self._guard_of(session) for session in self.sessions}
        children = await self._client.leases(under=parent_key(self.name))
        expect(all(each.guard == guards[each.key] for each in children), "children are the pod's")
        return len(children)

    async def end(self) -> None:
        """Releases the parent, and returns once the end of every child has been announced."""
        left = {session.key for session in self.sessions}
        before = await self._client.transition(fp.Step(self._held.guard.key, self._held.guard))
        await self._client.release(self._held.guard)
        prefix = children_prefix(self.name)
        async for event in self._client.watch(prefix, before.revision, timeout=CLEAN_UP_SILENCE_S):
            expect(event.kind is fp.EventKind.LEASE_ENDED and event.key in left, "each ends once")
            left.remove(event.key)
            if not left:
                return

    async def _hold(self, owner: str) -> None:
        holding = self._client.hold(parent_key(self.name), owner, self._ttl)
        self._held = await self._stack.enter_async_context(holding)

    async def _acquire_children(self, with_records: bool) -> None:
        under = fp.AcquireUnder(self._held.guard)

        def step(session: Session) -> fp.Step:
            create = fp.Create(workload.payload(session.key, 1)) if with_records else None
            return fp.Step(session.key, under, create)

        in_order = sorted(self.sessions, key=lambda session: session.key)  # as a listing has them
        groups = workload.in_groups(in_order, STEPS_PER_TRANSITION)
        outcomes = await self._client.transition_many(list(map(step, each)) for each in groups)
        for group, outcome in zip(groups, outcomes, strict=True):
            if isinstance(outcome, fp.FencepostError):
                raise CheckFailed(f"children could not be acquired: {outcome!r}")
            for session, result in zip(group, outcome.steps, strict=True):
                expect(result.generation, "every child has its record")
                session.guard, session.generation = result.guard, result.generation

    def _guard_of(self, session: Session) -> fp.Guard:
        assert session.guard
        parent = self._held.guard
        return fp.Guard(session.key, parent.owner, max(session.guard.fence, parent.fence))


@asynccontextmanager
async def connected(config: Path, name: str, children: int, ttl: float) -> AsyncIterator[Pod]:
    """A pod with a client of its own, so that its calls can be counted."""
    async with fp.connect(config, timeout=PATIENCE_S) as client, AsyncExitStack() as stack:
        yield Pod(client, stack, name, children, ttl)
