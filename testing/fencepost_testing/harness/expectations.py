"""How a run says what it expects of a cluster, at once or within a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

Found = TypeVar("Found")


class CheckFailed(Exception):
    """The cluster did not do what it promises."""


def expect(holds: object, promise: str) -> None:
    if not holds:
        raise CheckFailed(f"expected that {promise}")


async def eventually(
    look: Callable[[], Awaitable[Found | None]], within: float = 30, every: float = 0.02
) -> Found:
    deadline = time.monotonic() + within
    while not (found := await look()):
        expect(time.monotonic() < deadline, f"{look.__qualname__} holds within {within:g} s")
        await asyncio.sleep(every)
    return found
