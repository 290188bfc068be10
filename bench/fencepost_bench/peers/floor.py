"""The floor, as a store that `compare` can put its plain write jobs on. `echo.py` is its server."""

import asyncio
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from fencepost_bench.background import in_tasks
from fencepost_bench.peers import echo
from fencepost_bench.peers.deliveries import Delivery
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session, payload
from fencepost_testing.harness.processes import Cluster, free_ports

JOBS = ("write-1", "write-64", "clients-200", "write-1024")


class FloorClient:
    """Calls that gather while one frame is being written go in the next."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._unsent: list[bytes] = []
        self._unanswered: deque[asyncio.Future[None]] = deque()
        self._has_calls = asyncio.Event()

    async def write(self, sessions: Sequence[Session]) -> None:
        for session in sessions:
            self._unsent.append(payload(session.key, session.generation).ljust(echo.CALL_BYTES))
            self._unanswered.append(answer := asyncio.Future[None]())
        self._has_calls.set()
        await answer

    async def read(self, session: Session) -> None:
        raise NotImplementedError("the floor keeps nothing")

    async def watch(self, deliveries: Sequence[Delivery], after: int) -> None:
        raise NotImplementedError("the floor keeps nothing")

    async def revision(self) -> int:
        return 0

    async def send(self) -> None:
        while True:
            await self._has_calls.wait()
            self._has_calls.clear()
            calls, self._unsent = self._unsent, []
            await self._stream.write(b"".join(calls))

    async def receive(self) -> None:
        while True:
            for _ in range(len(await self._stream.read()) // echo.REPLY_BYTES):
                self._unanswered.popleft().set_result(None)


class Floor:
    def __init__(self, pids: list[int], port: int, certificates: Path) -> None:
        self.pids, self._port, self._certificates = pids, port, certificates

    def description(self) -> Counts:
        return {}

    async def leader_pid(self) -> int:
        return self.pids[0]

    @asynccontextmanager
    async def calling_client(self) -> AsyncIterator[FloorClient]:
        async with echo.channel_to(self._port, self._certificates) as channel:
            await channel.channel_ready()
            client = FloorClient(channel.stream_stream(echo.METHOD)())
            async with in_tasks(client.send(), client.receive()):
                yield client

    def watching_client(self) -> AbstractAsyncContextManager[FloorClient]:
        return self.calling_client()

    async def compact(self) -> None:
        """It keeps nothing."""

    def for_native_driver(self) -> object:
        raise NotImplementedError("the driver in Rust has no client of the floor")


@asynccontextmanager
async def running(beside: Cluster) -> AsyncIterator[Floor]:
    """It uses the same disk and the same certificates as the voters."""
    with free_ports() as port, ExitStack() as stack:
        pids = []
        for name, ports in zip(beside.names, ((port, port + 1), (port + 1,)), strict=False):
            command = (
                sys.executable,
                "-m",
                echo.__name__,
                *map(str, (beside.folder / name, *ports)),
            )
            stack.callback((member := stack.enter_context(subprocess.Popen(command))).kill)
            pids.append(member.pid)
        yield Floor(pids, port, beside.folder / "client")
