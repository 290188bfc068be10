"""The state database's tables.

Each holds protobuf rows by path, with a checksum over both. A few have one more column, derived
from the row, for SQL to work on. `migrations.py` creates them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from fencepost_model.obligations import SEPARATOR
from fencepost_model.sessions import due_us
from fencepost_proto.facts_pb2 import Progress
from fencepost_proto.obligations_pb2 import Obligation, ObligationId
from fencepost_proto.state_pb2 import (
    Bits,
    Claim,
    EndedParent,
    EventBlock,
    Head,
    Mark,
    Number,
    Payload,
    Pool,
    QueueCounts,
    Session,
    StoredFact,
    V1Receipt,
)

Stored = TypeVar("Stored", bound=Message)


@dataclass(frozen=True)
class Shape(Generic[Stored]):
    name: str
    row: type[Stored]
    derive: Callable[[str, Stored], bytes | int | None] = lambda _path, _row: None
    cache_bytes: int = 0
    migration: int = 1
    """The number of the migration that creates it."""


def _operation(path: str, _row: Message) -> bytes:
    return path.partition(SEPARATOR)[0].encode()


HEAD = Shape("head", Head)
SESSIONS = Shape(
    "sessions", Session, derive=lambda _, row: due_us(row) or None, cache_bytes=64 * 1024 * 1024
)
PAYLOADS = Shape("payloads", Payload)
V1_RECEIPTS = Shape("v1_receipts", V1Receipt)
EVENTS = Shape("events", EventBlock, derive=lambda _, block: block.position)
FACTS = Shape("facts", StoredFact, cache_bytes=1024 * 1024)
PROGRESS = Shape("progress", Progress, derive=_operation)
OBLIGATIONS = Shape("obligations", Obligation, derive=_operation)
BLOCKS = Shape("blocks", ObligationId)
CHILDREN = Shape("children", Mark, migration=3)
BLOCKED_CHILDREN = Shape("blocked_children", Mark, migration=3)
ENDED_PARENTS = Shape("ended_parents", EndedParent, migration=3)
CLAIMS = Shape("claims", Claim, cache_bytes=8 * 1024 * 1024, migration=4)
TAGS = Shape("tags", Mark, migration=4)
POOLS = Shape("pools", Pool, cache_bytes=256 * 1024, migration=4)
POOL_LINES = Shape("pool_lines", Number, migration=4)
POOL_BITS = Shape("pool_bits", Bits, cache_bytes=2 * 1024 * 1024, migration=4)
TIMERS = Shape("timers", Mark, migration=4)
QUEUES = Shape("queues", QueueCounts, cache_bytes=256 * 1024, migration=4)

SHAPES: tuple[Shape[Any], ...] = (
    HEAD,
    SESSIONS,
    PAYLOADS,
    V1_RECEIPTS,
    EVENTS,
    FACTS,  # before the tables that refer to it
    PROGRESS,
    OBLIGATIONS,
    BLOCKS,
    CHILDREN,
    BLOCKED_CHILDREN,
    ENDED_PARENTS,
    CLAIMS,
    TAGS,
    POOLS,
    POOL_LINES,
    POOL_BITS,
    TIMERS,
    QUEUES,
)
"""A digest takes them in this order, so a new one goes last."""
