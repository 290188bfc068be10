"""What the callers of each shape do, and what must be so afterwards."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from random import Random

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_bench.peers.etcd import EtcdClient
from fencepost_bench.runs.sessions import timers
from fencepost_bench.workload import payload
from fencepost_testing.harness.expectations import expect

CALLERS, FEW_CALLERS, KEYS_EACH, IDLE_TAKERS = 1024, 64, 8, 2000
SETTLE_S = 0.5


class Shape:
    callers = CALLERS

    @asynccontextmanager
    async def beside(self) -> AsyncIterator[None]:
        """What goes on during each of its turns."""
        yield

    async def call(self, caller: int) -> bool:
        """False if it must be tried again."""
        raise NotImplementedError

    async def check(self) -> None:
        """For what its calls do not check as they go."""


class Writes(Shape):
    """Each caller goes round its own keys."""

    def __init__(self, client: fp.Client, prefix: str) -> None:
        self._client, self._prefix = client, prefix
        self._turns = [0] * self.callers

    async def call(self, caller: int) -> bool:
        earlier, number = divmod(self._turns[caller], KEYS_EACH)
        self._turns[caller] += 1
        key = f"{self._prefix}{caller}/{number}"
        outcome = await self._client.transition(fp.Step(key, None, self._put(key, earlier + 1)))
        expect(outcome.generation == earlier + 1, "each write takes effect once")
        return True

    def _put(self, key: str, generation: int) -> fp.Put:
        return fp.Put(payload(key, generation))


class IndexedWrites(Writes):
    """As a session's updates are: its values stay, one tag changes, and its timer is reset."""

    def _put(self, key: str, generation: int) -> fp.Put:
        return fp.Put(
            payload(key, generation),
            unique={"imsi": key, "tunnel": key},
            tags={"plan": "basic", "cell": str(generation % 64)},
            due=fp.Due("idle", timers.LATER_S),
        )

    async def check(self) -> None:
        tagged = await self._client.count(self._prefix, tag=("plan", "basic"))
        expect(tagged == await self._client.count(self._prefix), "every record has its tag")


class WritesBesideTakers(Writes):
    @asynccontextmanager
    async def beside(self) -> AsyncIterator[None]:
        async with in_tasks(*map(self._wait, range(IDLE_TAKERS))):
            await asyncio.sleep(SETTLE_S)
            yield
        await asyncio.sleep(SETTLE_S)

    async def _wait(self, number: int) -> None:
        async with self._client.take(f"empty/{number % 100}", "taker", ttl=10):
            expect(False, "an empty queue gives no job")


class Adds(Shape):
    def __init__(self, client: fp.Client, prefix: str, counters: int) -> None:
        self._client, self._prefix, self._counters = client, prefix, counters
        self._sums: Counter[str] = Counter()

    async def call(self, caller: int) -> bool:
        await self._client.add(key := f"{self._prefix}{caller % self._counters}", 1)
        self._sums[key] += 1
        return True

    async def check(self) -> None:
        found = {each.key: each.value for each in await self._client.list(self._prefix)}
        expect(found == dict(self._sums), "a counter is the sum of its adds")


class EtcdAdds(Shape):
    """etcd at its best: a swap that fails brings the new value, and fewer callers collide less."""

    callers = 4

    def __init__(self, client: EtcdClient) -> None:
        self._client, self._seen, self._adds = client, [0] * self.callers, 0

    async def call(self, caller: int) -> bool:
        has_swapped, self._seen[caller] = await self._client.count_on("n", self._seen[caller])
        self._adds += has_swapped
        return has_swapped

    async def check(self) -> None:
        expect(max(self._seen) == self._adds, "etcd's counter is the sum of its adds")


class Picks(Shape):
    """Each call picks a number, and frees the one that its caller had."""

    callers = FEW_CALLERS

    def __init__(self, client: fp.Client, size: int) -> None:
        self._client, self._put = client, fp.Put(b"", unique={timers.POOL: fp.Pick(size)})
        self._turns, self._values = [0] * self.callers, dict[int, str]()

    async def call(self, caller: int) -> bool:
        turn = self._turns[caller] = self._turns[caller] + 1
        outcome = await self._client.transition(
            fp.Step(f"picked/{caller}/{turn % 2}", None, self._put),
            fp.Step(f"picked/{caller}/{1 - turn % 2}", None, fp.Remove()),
        )
        self._values[caller] = outcome.unique[timers.POOL]
        return True

    async def check(self) -> None:
        for caller, value in self._values.items():
            found = await self._client.find(timers.POOL, value)
            expect(found and found.key.startswith(f"picked/{caller}/"), "a value has one record")


class LookUps(Shape):
    callers = FEW_CALLERS

    def __init__(self, client: fp.Client, picked: list[int], by_value: bool) -> None:
        self._client, self._picked, self._by_value = client, picked, by_value
        self._random = Random(by_value)

    async def call(self, caller: int) -> bool:
        number = self._random.randrange(len(self._picked))
        key, value = timers.key_of(number), str(self._picked[number])
        client = self._client
        found = await (client.find(timers.POOL, value) if self._by_value else client.get(key))
        expect(found and (found.key, found.unique[timers.POOL]) == (key, value), "it is found")
        return True


class Jobs(Shape):
    """Each call enqueues a job, takes one, and has it done."""

    def __init__(self, client: fp.Client) -> None:
        self._client, self._serials, self._undone = client, count(), set[bytes]()

    async def call(self, caller: int) -> bool:
        self._undone.add(work := payload("job", next(self._serials)))
        await self._client.enqueue("jobs", work)
        async with self._client.take("jobs", "worker", ttl=60) as job:
            await job.done()
        expect(job.record.payload in self._undone, "a job is done once")
        self._undone.remove(job.record.payload)
        return True

    async def check(self) -> None:
        expect(not self._undone and not await self._client.count("jobs/"), "every job is done")
