"""What the rules need from storage, and what a rule is given when it runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from fencepost_proto.facts_pb2 import Progress
from fencepost_proto.obligations_pb2 import Obligation, ObligationId
from fencepost_proto.state_pb2 import EventBlock, Head, Payload, Session, StoredFact, V1Receipt

Row = TypeVar("Row")


class Rows(Protocol[Row]):
    """Rows by path. Each read gives a fresh copy: a change counts only once it is `put`."""

    def get(self, path: str) -> Row | None: ...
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


@dataclass(slots=True)
class Context:
    """The state at one moment of cluster time, and who is asking."""

    store: Store
    now_us: int
    tenant: str = ""
    reconciler: bool = False
    block: EventBlock = field(default_factory=EventBlock)
    """The events of the log entry that is being applied."""

    def path(self, key: str) -> str:
        """Tenants have no '/' in their names, so no path of one starts like another's."""
        return f"{self.tenant}/{key}"
