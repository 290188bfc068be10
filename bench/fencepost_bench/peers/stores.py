"""What `compare` needs of a store, and fencepost in that form."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Protocol

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.peers.deliveries import Delivery
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import Cluster


class StoreClient(Protocol):
    """Shares no connection with any other."""

    async def write(self, sessions: Sequence[Session]) -> None:
        """For each session, a guarded write and its receipt."""

    async def read(self, session: Session) -> None:
        """A linearizable read."""

    async def revision(self) -> int: ...

    async def watch(self, deliveries: Sequence[Delivery], after: int) -> None:
        """Gives each delivery the events of a watch of its own, until it is cancelled."""


class ComparedStore(Protocol):
    """A running cluster of three."""

    pids: list[int]

    def description(self) -> Counts:
        """What a report says of it."""

    async def leader_pid(self) -> int: ...

    def calling_client(self) -> AbstractAsyncContextManager[StoreClient]: ...

    def watching_client(self) -> AbstractAsyncContextManager[StoreClient]: ...

    async def compact(self) -> None:
        """Does the maintenance that the store leaves to its operator."""

    def for_native_driver(self) -> object:
        """Where the driver in Rust finds it."""


class FencepostClient:
    def __init__(self, client: fp.Client) -> None:
        self._client = client

    async def write(self, sessions: Sequence[Session]) -> None:
        if len(sessions) > 1:
            await workload.write_each(self._client, sessions, renew=False)
        else:
            sessions[0].took(await self._client.transition(sessions[0].next_step(renew=False)))

    async def read(self, session: Session) -> None:
        record = await self._client.get(session.key)
        expect(record and record.generation == session.generation, "a read sees the latest write")

    async def revision(self) -> int:
        await (listing := self._client.list("nothing/"))
        return listing.revision

    async def watch(self, deliveries: Sequence[Delivery], after: int) -> None:
        await asyncio.gather(*(self._deliver(each, after) for each in deliveries))

    async def _deliver(self, delivery: Delivery, after: int) -> None:
        async with aclosing(self._client.watch(delivery.prefix, after=after)) as events:
            async for event in events:
                delivery.take(event.key, event.record.generation if event.record else 0)


class Fencepost:
    """Every client has the default settings, and chooses its voters itself."""

    def __init__(self, cluster: Cluster) -> None:
        self.pids = [process.pid for process in cluster.processes.values()]
        self._cluster = cluster

    def description(self) -> Counts:
        return {"settings": self._cluster.settings()}

    async def leader_pid(self) -> int:
        return self._cluster.processes[await self._cluster.leader()].pid

    @asynccontextmanager
    async def calling_client(self) -> AsyncIterator[FencepostClient]:
        async with fp.connect(self._cluster.client_file) as client:
            yield FencepostClient(client)

    def watching_client(self) -> AbstractAsyncContextManager[FencepostClient]:
        return self.calling_client()

    async def compact(self) -> None:
        """The voters trim their own logs and events, while they are measured."""

    def for_native_driver(self) -> object:
        return {"fencepost": {"config": str(self._cluster.client_file)}}
