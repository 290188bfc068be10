"""The state database's tables.

Each holds protobuf rows by path, with a checksum over both. A few have one more column, derived
from the row, for SQL to work on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from fencepost_model.obligations import SEPARATOR
from fencepost_model.sessions import due_us
from fencepost_proto.facts_pb2 import Progress
from fencepost_proto.obligations_pb2 import Obligation, ObligationId
from fencepost_proto.state_pb2 import EventBlock, Head, Payload, Session, StoredFact, V1Receipt

Stored = TypeVar("Stored", bound=Message)


@dataclass(frozen=True)
class Shape(Generic[Stored]):
    name: str
    row: type[Stored]
    column: str = "INTEGER"
    derive: Callable[[str, Stored], bytes | int | None] = lambda _path, _row: None
    cache_bytes: int = 0


def _operation(path: str, _row: Message) -> bytes:
    return path.partition(SEPARATOR)[0].encode()


_NEEDS_FACT = "BLOB NOT NULL REFERENCES facts (path)"

HEAD = Shape("head", Head)
SESSIONS = Shape(
    "sessions", Session, derive=lambda _, row: due_us(row) or None, cache_bytes=64 * 1024 * 1024
)
PAYLOADS = Shape("payloads", Payload)
V1_RECEIPTS = Shape("v1_receipts", V1Receipt)
EVENTS = Shape("events", EventBlock, derive=lambda _, block: block.position)
FACTS = Shape("facts", StoredFact, cache_bytes=1024 * 1024)
PROGRESS = Shape("progress", Progress, _NEEDS_FACT, _operation)
OBLIGATIONS = Shape("obligations", Obligation, _NEEDS_FACT, _operation)
BLOCKS = Shape("blocks", ObligationId)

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
)

_TABLES = "".join(
    f"""
    CREATE TABLE {shape.name} (
        path BLOB NOT NULL UNIQUE, derived {shape.column}, crc INTEGER NOT NULL, value BLOB NOT NULL
    );"""
    for shape in SHAPES
)

# Foreign keys bind only connections that switch them on; these bind any.
_NO_ORPHANS = "".join(
    f"""
    CREATE TRIGGER {shape.name}_need_an_operation BEFORE INSERT ON {shape.name}
    WHEN NOT EXISTS (SELECT 1 FROM facts WHERE path = NEW.derived)
    BEGIN SELECT RAISE(ABORT, 'the operation is not bound as a fact'); END;"""
    for shape in (PROGRESS, OBLIGATIONS)
)

SQL = f"""
    {_TABLES}
    CREATE INDEX sessions_by_expiry ON sessions (derived) WHERE derived IS NOT NULL;
    CREATE TABLE receipts (
        number INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE,
        crc INTEGER NOT NULL, value BLOB NOT NULL
    );
    {_NO_ORPHANS}
    CREATE TRIGGER facts_are_not_updated BEFORE UPDATE ON facts
    BEGIN SELECT RAISE(ABORT, 'a fact never changes'); END;
    CREATE TRIGGER facts_are_not_replaced BEFORE INSERT ON facts
    WHEN EXISTS (SELECT 1 FROM facts WHERE path = NEW.path OR rowid = NEW.rowid)
    BEGIN SELECT RAISE(ABORT, 'a fact never changes'); END;
    CREATE TRIGGER facts_are_not_deleted BEFORE DELETE ON facts
    BEGIN SELECT RAISE(ABORT, 'a fact is never deleted'); END;
    CREATE TRIGGER obligations_keep_their_identity BEFORE UPDATE ON obligations
    WHEN NEW.path != OLD.path OR NEW.derived != OLD.derived
    BEGIN SELECT RAISE(ABORT, 'the identity of an obligation never changes'); END;
    CREATE TRIGGER obligations_are_not_deleted BEFORE DELETE ON obligations
    BEGIN SELECT RAISE(ABORT, 'an obligation is never deleted'); END
"""
