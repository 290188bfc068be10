"""Sessions that a run owns and updates, with what each must hold."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import fencepost as fp
from fencepost_bench.measuring import Latencies
from fencepost_testing.harness.expectations import CheckFailed, expect

PAYLOAD_BYTES = 128
LEASE_S = 6 * 3600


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


async def write_closed_loop(
    client: fp.Client, sessions: Sequence[Session], count: int, callers: int, latencies: Latencies
) -> float:
    """Each caller goes round its own sessions, one call at a time. Returns the seconds taken."""
    callers = min(callers, len(sessions))

    async def call(number: int) -> None:
        own = sessions[number::callers]
        for turn in range(len(range(number, count, callers))):
            session, began = own[turn % len(own)], time.monotonic()
            session.took(await client.transition(session.next_step()))
            latencies.add(began)

    began = time.monotonic()
    await asyncio.gather(*map(call, range(callers)))
    return time.monotonic() - began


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
