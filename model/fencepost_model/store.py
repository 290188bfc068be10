"""What the rules need from storage, and what a rule is given when it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from fencepost_proto.facts_pb2 import Progress
from fencepost_proto.obligations_pb2 import Obligation, ObligationId
from fencepost_proto.sessions_pb2 import Event
from fencepost_proto.state_pb2 import (
    Bits,
    Claim,
    EndedParent,
    EventBlock,
    Head,
    Ledger,
    Lifecycle,
    Mark,
    Number,
    Payload,
    Pool,
    QueueCounts,
    Session,
    StoredFact,
    Usage,
    V1Receipt,
)
from fencepost_proto.transitions_pb2 import Step

Row = TypeVar("Row")


class Stamp(NamedTuple):
    """When a change was made, and by whom. It is empty before format 3."""

    time_ms: int = 0
    caller: str = ""
    """Empty for the cluster itself."""


Change = tuple[Event.Kind, str, int, bytes, Stamp]
"""An event's kind, path and revision, what `EventBlock.records` holds for it, and its stamp."""


class Rows(Protocol[Row]):
    """Rows by path. Each read gives a fresh copy: a change counts only once it is `put`."""

    def get(self, path: str) -> Row | None: ...
    def peek(self, path: str) -> Row | None:
        """For a row that is read again and again. It may be shared, so it must not be changed."""

    def put(self, path: str, row: Row) -> None: ...
    def delete(self, path: str) -> None: ...
    def scan(self, prefix: str, after: str) -> Iterator[tuple[str, Row]]: ...


class Receipts(Protocol):
    """V2 outcomes, numbered in binding order."""

    def find(self, tenant: str, request_id: bytes) -> bytes | None: ...
    def bind(self, number: int, tenant: str, request_id: bytes, outcome: bytes) -> None: ...
    def drop_through(self, number: int) -> None: ...


class Store(Protocol):
    head: Head
    sessions: Rows[Session]
    payloads: Rows[Payload]
    receipts: Receipts
    v1_receipts: Rows[V1Receipt]
    events: Rows[EventBlock]
    facts: Rows[StoredFact]
    progress: Rows[Progress]
    obligations: Rows[Obligation]
    blocks: Rows[ObligationId]
    children: Rows[Mark]
    blocked_children: Rows[Mark]
    ended_parents: Rows[EndedParent]
    claims: Rows[Claim]
    tags: Rows[Mark]
    pools: Rows[Pool]
    pool_lines: Rows[Number]
    pool_bits: Rows[Bits]
    timers: Rows[Mark]
    queues: Rows[QueueCounts]


@dataclass(slots=True)
class Context:
    """The state at one moment of cluster time, and who is asking."""

    store: Store
    now_us: int
    tenant: str = ""
    reconciler: bool = False
    stamp: Stamp = field(default_factory=Stamp)
    changes: list[Change] = field(default_factory=list)
    """The events of the log entry that is being applied."""
    usages: dict[str, Usage] = field(default_factory=dict)
    """The head's, by tenant, while a log entry is being applied."""
    history: Lifecycle = field(init=False)
    active: Ledger = field(init=False)
    short_of_room: Sequence[str] = field(init=False)

    def __post_init__(self) -> None:
        self.history = self.store.head.lifecycle  # held, as each look-up would build a wrapper
        self.active = self.history.active
        self.short_of_room = self.store.head.short_of_room

    def path(self, key: str) -> str:
        """Tenants have no '/' in their names, so no path of one starts like another's."""
        return f"{self.tenant}/{key}"

    def announce(
        self, kind: Event.Kind, path: str, details: bytes = b"", caller: str | None = None
    ) -> None:
        """Adds an event. Give a `caller` if it is not the doing of this command's."""
        stamp = self.stamp if caller is None else Stamp(self.stamp.time_ms, caller)
        self.changes.append((kind, path, self.store.head.revision, details, stamp))

    def ms_until(self, when_us: int) -> int:
        return (when_us - self.now_us + 999) // 1000


@dataclass(slots=True)
class StepState:
    """One step of a transition, as it is checked and then applied."""

    step: Step
    path: str
    session: Session
    owner: str
    fence: int
    """With `owner`: the step's guard, and after its lease action the one that it runs under."""
    keeper: int
    keeps: bool
    """With `keeper`, as the request was sent."""
    fact_bytes: int = 0
    """What it would add to the tenant's facts."""
    is_indexed: bool = False
    """It writes a record with unique values, tags or a timer."""
    unique: dict[str, str] | None = None
    """That record's, once its numbers are picked."""
    value: int | None = None
    """Of its counter afterwards."""


def tenant_of(path: str) -> str:
    return path.partition("/")[0]


def key_of(path: str) -> str:
    return path.partition("/")[2]
