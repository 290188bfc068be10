"""Shards: which one a key belongs to, and who has it."""

import asyncio
import re
from dataclasses import dataclass
from hashlib import sha256

from fencepost.groups import COUNT, MOST_SHARDS
from fencepost.holding import Lost
from fencepost.mirror import Mirror
from fencepost.results import Record
from fencepost.steps import Guard
from fencepost_model.errors import InvalidRequest

_PART = re.compile(r"\{([^{}]+)\}")


def shard_of(key: str, shards: int) -> int:
    """A key's shard. If it has a `{part}`, only the first counts, so related keys stay together."""
    check_count(shards)
    if not isinstance(key, str):
        raise InvalidRequest(f"a key is a text, not a {type(key).__name__}")
    hashed = part[1] if (part := _PART.search(key)) else key
    return int.from_bytes(sha256(hashed.encode(errors="surrogatepass")).digest()[:8]) % shards


def check_count(shards: int) -> None:
    if not (type(shards) is int and 1 <= shards <= MOST_SHARDS):
        raise InvalidRequest(f"shards is a whole number from 1 to {MOST_SHARDS}")


@dataclass(frozen=True, slots=True, eq=False)
class Shard:
    """A shard that a member holds. Write its sessions with `Under(shard.guard)`."""

    number: int
    guard: Guard
    lost: Lost
    leaving: asyncio.Event
    """Set before a handover, while the guard is still good, and when it is lost."""


@dataclass(frozen=True, slots=True)
class MemberStats:
    """How many shards a member has, and has gained, handed over and lost since it began."""

    shards: int
    gained: int
    handed_over: int
    lost: int
    unowned_seconds: float
    """For which it has seen any of its group's shards free, summed over the shards."""


class Routes:
    """Who has each shard of a group. It follows the cluster, and may be a moment behind."""

    def __init__(self, mirror: Mirror, prefix: str) -> None:
        self._mirror, self._prefix = mirror, prefix

    @property
    def is_current(self) -> bool:
        """False while it cannot follow the cluster."""
        return self._mirror.is_current

    def owner_of(self, key: str) -> Record | None:
        """The record of the key's shard, or None while that is free.

        Its `owner` is the member's name, and its `payload` what that member publishes.
        """
        counter = self._mirror.get(self._prefix + COUNT)
        if not (counter and counter.value):
            return None
        return self._mirror.get(f"{self._prefix}{shard_of(key, counter.value)}")
