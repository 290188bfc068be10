"""The watches of one of `compare`'s jobs, on either store."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from operator import attrgetter

from fencepost_bench.background import in_tasks
from fencepost_bench.peers.deliveries import Delivery
from fencepost_bench.peers.jobs import Job
from fencepost_bench.peers.stores import ComparedStore
from fencepost_bench.workload import Session, prefix_end
from fencepost_testing.harness.expectations import eventually, expect

DELIVERY_S, COUNT_EVERY_S, CHECK_EVERY_S = 120, 0.005, 0.05


class Watchers:
    def __init__(self, deliveries: list[Delivery], readers: list[asyncio.Task[None]]) -> None:
        self._deliveries, self._readers = deliveries, readers

    @property
    def events(self) -> int:
        return sum(delivery.events for delivery in self._deliveries)

    def sessions_that_reach_all(self) -> list[Session]:
        """A write to each of these gives every watch an event."""
        return list({each.prefix: each.sessions[0] for each in self._deliveries}.values())

    def watches_of(self, session: Session) -> int:
        return sum(session.key.startswith(delivery.prefix) for delivery in self._deliveries)

    async def receive(self, events: int) -> None:
        """Waits for that many in all. Counting is cheap enough to do while the clock runs."""
        await self._wait_until(lambda: self.events >= events, COUNT_EVERY_S)

    async def receive_everything(self) -> None:
        await self._wait_until(
            lambda: all(each.has_everything() for each in self._deliveries), CHECK_EVERY_S
        )

    async def _wait_until(self, is_delivered: Callable[[], bool], every: float) -> None:
        async def every_watch_has_every_write() -> bool:
            for reader in self._readers:
                if reader.done():
                    reader.result()
                expect(not reader.done(), "a watch goes on until it is closed")
            return is_delivered()

        await eventually(every_watch_has_every_write, DELIVERY_S, every)


@asynccontextmanager
async def watching(
    store: ComparedStore, job: Job, sessions: Sequence[Session], after: int
) -> AsyncIterator[Watchers]:
    deliveries = _deliveries(job.watched, sessions)
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(store.watching_client())
            for _ in range(job.watching_clients)
        ]
        watches = [
            client.watch(deliveries[number :: len(clients)], after)
            for number, client in enumerate(clients)
        ]
        async with in_tasks(*watches) as readers:
            yield Watchers(deliveries, readers)


def _deliveries(prefixes: Sequence[str], sessions: Sequence[Session]) -> list[Delivery]:
    """A prefix with no session under it gets one, which no caller writes to."""
    by_key = sorted(sessions, key=attrgetter("key"))
    keys = [session.key for session in by_key]
    deliveries = []
    for prefix in prefixes:
        under = by_key[bisect_left(keys, prefix) : bisect_left(keys, prefix_end(prefix))]
        deliveries.append(Delivery(prefix, under or [Session(f"{prefix}session")]))
    return deliveries
