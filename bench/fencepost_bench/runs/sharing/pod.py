"""A pod's process: a member of the group, which writes the sessions that a router sends it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import fencepost as fp
from fencepost_bench.workload import payload

GROUP, SHARDS, PATIENCE_S = "fleet", 256, 60


class Pod:
    def __init__(self, client: fp.Client, config: Path, ttl: float) -> None:
        self.port = 0
        self._client, self._config, self._ttl = client, config, ttl
        self._membership = AsyncExitStack()
        self._member: fp.Member | None = None
        self._guards: list[fp.Guard] = []
        self._many: list[tuple[fp.Client, fp.Member]] = []
        self._fair_counts = range(0)

    async def join(self, name: str) -> None:
        joining = self._client.assign(GROUP, name, SHARDS, self._ttl, b"%d" % self.port)
        self._member = await self._membership.enter_async_context(joining)

    async def leave(self) -> None:
        await self._membership.aclose()

    async def shards(self) -> list[int]:
        return list(self._member.shards) if self._member else []

    async def remember_guards(self) -> None:
        assert self._member
        self._guards = [shard.guard for shard in self._member.shards.values()]

    async def write_as_before(self) -> int:
        """Under each guard that it remembers. Returns how many writes were not refused."""
        steps = [fp.Step(f"late/{each.key}", fp.Under(each), fp.Put(b"")) for each in self._guards]
        answers = await self._client.transition_many(steps)
        return sum(not isinstance(answer, fp.StaleFence) for answer in answers)

    async def add_members(self, count: int, members: int, shards: int) -> None:
        """To another group, which comes to have that many."""
        stack = self._membership

        async def add(number: int, client: fp.Client) -> None:
            joining = client.assign("large", f"{os.getpid()}-{number}", shards, self._ttl)
            self._many.append((client, await stack.enter_async_context(joining)))

        self._fair_counts = range(shards // members, -(-shards // members) + 1)
        connecting = (fp.connect(self._config, lanes=2, timeout=PATIENCE_S) for _ in range(count))
        clients = [await stack.enter_async_context(each) for each in connecting]
        await asyncio.gather(*(add(*each) for each in enumerate(clients)))

    async def count_members(self) -> tuple[int, int, int]:
        """Their shards, their calls so far, and how many of them have an unfair share."""
        counts = [len(member.shards) for _, member in self._many]
        calls = sum(client.stats().reuses for client, _ in self._many)
        return sum(counts), calls, sum(count not in self._fair_counts for count in counts)

    async def serve(self, lines: asyncio.StreamReader, answers: asyncio.StreamWriter) -> None:
        async def answer(tag: bytes, key: bytes, generation: bytes) -> None:
            answers.write(b"%s %d\n" % (tag, await self._write(key.decode(), int(generation))))

        async with asyncio.TaskGroup() as writes:
            async for line in lines:
                writes.create_task(answer(*line.split()))

    async def _write(self, key: str, generation: int) -> bool:
        """Whether the session is now past that generation. The router may have tried before."""
        written = payload(key, generation + 1)
        write = fp.Update(written, generation) if generation else fp.Create(written)
        with suppress(fp.StaleFence, fp.NotTransmitted, fp.OutcomeUnknown):
            if self._member and (shard := self._member.shard_for(key)):
                with suppress(fp.GenerationMismatch, fp.AlreadyExists):
                    await self._client.transition(fp.Step(key, fp.Under(shard.guard), write))
                return True
        return False


@asynccontextmanager
async def connected(config: Path, ttl: float) -> AsyncIterator[Pod]:
    async with fp.connect(config, timeout=PATIENCE_S) as client:
        pod = Pod(client, config, ttl)
        async with await asyncio.start_server(pod.serve, "127.0.0.1") as server:
            pod.port = server.sockets[0].getsockname()[1]
            yield pod
