"""Sessions that a run owns and updates, with what each must hold."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Protocol, TypeVar

import fencepost as fp
from fencepost_bench.measuring import Latencies
from fencepost_testing.harness.expectations import CheckFailed, expect

PAYLOAD_BYTES = 128
LEASE_S = 6 * 3600

Item = TypeVar("Item")
Write = Callable[[], Awaitable[None]]


class Writable(Protocol):
    async def write(self, client: fp.Client) -> None: ...


@dataclass(slots=True)
class Session:
    key: str
    guard: fp.Guard | None = None
    generation: int = 0

    def next_step(self, renew: bool = True) -> fp.Step:
        """A create, and from then on updates."""
        written = payload(self.key, self.generation + 1)
        if self.guard is None:
            return fp.Step(self.key, fp.Acquire("bench", LEASE_S), fp.Create(written))
        lease = fp.Renew(self.guard, LEASE_S) if renew else self.guard
        return fp.Step(self.key, lease, fp.Update(written, self.generation))

    async def write(self, client: fp.Client, renew: bool = True) -> None:
        self.took(await client.transition(self.next_step(renew)))

    def took(self, outcome: fp.Outcome | fp.FencepostError) -> None:
        if isinstance(outcome, fp.FencepostError):
            raise CheckFailed(f"a transition failed: {outcome!r}")
        self.generation += 1
        self.guard = outcome.guard
        expect(outcome.generation == self.generation, "each write takes effect once")


def payload(key: str, generation: int) -> bytes:
    return f"{key}@{generation}".encode().ljust(PAYLOAD_BYTES, b".")


def prefix_end(prefix: str) -> str:
    """The first key after all those that start with the prefix."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


def make_sessions(count: int, prefix: str = "ue/") -> list[Session]:
    """In scattered order, as subscribers arrive."""
    return [Session(f"{prefix}{number * 2_654_435_761 % 2**32:010}") for number in range(count)]


def in_groups(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


async def write_closed_loop(
    client: fp.Client, sessions: Sequence[Writable], count: int, callers: int, latencies: Latencies
) -> float:
    """Each caller goes round its own sessions, one call at a time. Returns the seconds taken."""
    callers = min(callers, len(sessions))

    async def call(number: int) -> None:
        own = sessions[number::callers]
        for turn in range(len(range(number, count, callers))):
            session, began = own[turn % len(own)], time.monotonic()
            await session.write(client)
            latencies.add(began)

    began = time.monotonic()
    await asyncio.gather(*map(call, range(callers)))
    return time.monotonic() - began


async def write_open_loop(
    writes: Iterator[Write],
    rate: int,
    latencies: Latencies,
    count: float = math.inf,
    is_over: Callable[[], bool] = lambda: False,
) -> int:
    """However slow the answers. Latency counts from when each was due. Returns how many it sent."""
    # After a stall, a session's next write may be due before its last one is answered.
    one_at_a_time: defaultdict[Write, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(write: Write, due: float) -> None:
        async with one_at_a_time[write]:
            await write()
        latencies.add(due)

    sent = 0
    async with asyncio.TaskGroup() as sending:
        while sent < count and not is_over():
            await asyncio.sleep(0.005)
            while sent < count and (due := latencies.began + sent / rate) <= time.monotonic():
                sending.create_task(send(next(writes), due))
                sent += 1
    return sent


@asynccontextmanager
async def going_round(
    items: Sequence[Item], callers: int, write: Callable[[Item], Awaitable[None]]
) -> AsyncIterator[None]:
    """Each caller goes round its own items, one call at a time, for as long as the block lasts."""
    is_running = True

    async def call(own: Iterator[Item]) -> None:
        while is_running:
            await write(next(own))

    try:
        async with asyncio.TaskGroup() as tasks:
            for number in range(min(callers, len(items))):
                tasks.create_task(call(cycle(items[number::callers])))
            yield
            is_running = False
    except ExceptionGroup as failures:
        raise _first_of(failures) from None


async def write_each(client: fp.Client, sessions: Sequence[Session], renew: bool = True) -> None:
    outcomes = await client.transition_many(session.next_step(renew) for session in sessions)
    for session, outcome in zip(sessions, outcomes, strict=True):
        session.took(outcome)


async def read_back(client: fp.Client, prefix: str, sessions: Iterable[Session]) -> int:
    """Returns how many records there are, all of them as they should be."""
    expected = {session.key: session.generation for session in sessions if session.generation}
    count = 0
    async for record in client.list(prefix):
        expect(record.generation == expected.pop(record.key, None), "no write is lost or repeated")
        expect(record.payload == payload(record.key, record.generation), "payloads are intact")
        count += 1
    expect(not expected, "no record is missing")
    return count


async def expect_error(
    client: fp.Client, request: fp.Request, kind: type[fp.FencepostError]
) -> None:
    (answer,) = await client.execute_many([request])
    expect(isinstance(answer, kind), f"the answer is {kind.__name__}, not {answer!r}")


async def expect_conflict(client: fp.Client, request: fp.Request) -> None:
    """The same ID with another body."""
    other = replace(request, steps=(fp.Step("another", fp.Acquire("intruder", 1)),))
    await expect_error(client, other, fp.RequestConflict)


def _first_of(failure: Exception) -> Exception:
    return _first_of(failure.exceptions[0]) if isinstance(failure, ExceptionGroup) else failure
