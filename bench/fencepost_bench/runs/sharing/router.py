"""Sends each session's writes to the pod that has its shard, until one has applied them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count, cycle

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.measuring import Latencies
from fencepost_bench.workload import Session

WRITES_PER_S, ATTACHERS = 1000, 512
ANSWER_S, FIRST_PAUSE_S, LONGEST_PAUSE_S = 5, 0.01, 0.5


class Router:
    def __init__(self, routes: fp.Routes) -> None:
        self.sessions: list[Session] = []
        self._routes, self._tags = routes, count()
        self._links: dict[int, asyncio.Task[asyncio.StreamWriter]] = {}  # by port
        self._readers: list[asyncio.Task[None]] = []
        self._answers: dict[int, asyncio.Future[bool]] = {}

    async def attach(self, sessions: int) -> None:
        self.sessions = workload.make_sessions(sessions)
        self._writes = cycle([partial(self._write, session) for session in self.sessions])

        async def attach_some(first: int) -> None:
            for session in self.sessions[first::ATTACHERS]:
                await self._write(session)

        await asyncio.gather(*map(attach_some, range(ATTACHERS)))

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Latencies]:
        """At a steady rate, once there are sessions. It ends when all have been applied."""
        latencies, is_over = Latencies(), asyncio.Event()
        if not self.sessions:
            yield latencies
            return
        writing = workload.write_open_loop(
            self._writes, WRITES_PER_S, latencies, is_over=is_over.is_set
        )
        offering = asyncio.create_task(writing)
        try:
            yield latencies
            is_over.set()
            await offering
        finally:
            offering.cancel()

    async def _write(self, session: Session) -> None:
        pause = FIRST_PAUSE_S
        while not await self._try(session):
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, LONGEST_PAUSE_S)
        session.generation += 1

    async def _try(self, session: Session) -> bool:
        if not (target := self._routes.owner_of(session.key)):
            return False
        if (port := int(target.payload)) not in self._links:
            self._links[port] = asyncio.create_task(self._connect(port))
        if (link := await self._links[port]).is_closing():
            return False
        answer = self._answers[tag := next(self._tags)] = asyncio.Future()
        link.write(f"{tag} {session.key} {session.generation}\n".encode())
        await asyncio.wait([answer], timeout=ANSWER_S)
        del self._answers[tag]
        return answer.done() and answer.result()

    async def _connect(self, port: int) -> asyncio.StreamWriter:
        lines, link = await asyncio.open_connection("127.0.0.1", port)

        async def read() -> None:
            with suppress(ConnectionError):
                async for line in lines:
                    tag, is_written = map(int, line.split())
                    if answer := self._answers.get(tag):
                        answer.set_result(bool(is_written))
            link.close()

        self._readers.append(asyncio.create_task(read()))
        return link
