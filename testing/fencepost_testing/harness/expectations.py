"""How a run says what it expects of a cluster, at once or within a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

Found = TypeVar("Found")
LONGEST_REST_S = 0.3


class CheckFailed(Exception):
    """The cluster did not do what it promises."""


def expect(holds: object, promise: str) -> None:
    if not holds:
        raise CheckFailed(f"expected that {promise}")


async def eventually(
    look: Callable[[], Awaitable[Found | None]], within: float = 30, every: float = 0.02
) -> Found:
    """It rests for longer than it looks: a status costs a TLS handshake with every voter."""
    deadline = time.monotonic() + within
    while True:
        began = time.monotonic()
        if found := await look():
            return found
        expect(time.monotonic() < deadline, f"{look.__qualname__} holds within {within:g} s")
        await asyncio.sleep(max(every, min(4 * (time.monotonic() - began), LONGEST_REST_S)))
