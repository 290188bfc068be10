"""The replicated state. It commits lazily with its log index; a restart replays the rest."""

import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import Any

from fencepost_model import events
from fencepost_model.store import Receipts, Rows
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
from fencepost_storage import database, migrations, schema, witness
from fencepost_storage.database import Connection, StateDamaged, blame
from fencepost_storage.facts import FactTable
from fencepost_storage.payloads import PayloadTable
from fencepost_storage.receipts import ReceiptTable
from fencepost_storage.tables import Reader, Table
from fencepost_storage.timers import TimerTable

_WRITER_CACHE_MIB = 16
_SPECIAL_TABLES: dict[str, type[Table[Any]]] = {
    "facts": FactTable,
    "payloads": PayloadTable,
    "timers": TimerTable,
}


def create(path: Path, head: Head) -> None:
    with closing(database.open_writer(path)) as writer:
        migrations.run(writer, migrations.STATE)
        database.raise_format(writer, head.format)
        with closing(Reader(path)) as reader:
            write_head(writer, reader, head)
    witness.reset(path)


def read_head(reader: Reader) -> Head:
    head = Table(schema.HEAD, reader).get("")
    if head is None:
        raise StateDamaged(f"{reader.path} has lost its head row")
    return head


def write_head(writer: Connection, reader: Reader, head: Head) -> None:
    table = Table(schema.HEAD, reader)
    table.put("", head)
    table.begin_flush()
    table.flush(writer)


class State:
    """The rules' `Store`. All of it runs on one thread, except the job from `begin_flush`."""

    def __init__(self, path: Path, is_checked: bool = False) -> None:
        self.path, self.is_checked = path, is_checked
        self._checking = Lock()
        with blame(path, StateDamaged):
            self._reader = reader = Reader(path)
            self.head = read_head(reader)
            self._witness = witness.Witness(path, StateDamaged, self.head.index)
            self._writer = database.open_writer(path, _WRITER_CACHE_MIB)
            migrations.run(self._writer, migrations.STATE)
            database.sync_earlier_commits(self._writer)
        self.durable_index = self._flushing_index = self.head.index
        """The log may be trimmed up to here."""

        self._tables: dict[str, Table[Any]] = {
            shape.name: _SPECIAL_TABLES.get(shape.name, Table)(shape, reader)
            for shape in schema.SHAPES
        }
        self._receipts = ReceiptTable(reader, self.head.lifecycle.reclaimed, self.finish_check)
        self._parts: list[Table[Any] | ReceiptTable] = [*self._tables.values(), self._receipts]
        self.receipts: Receipts = self._receipts
        self.sessions: Rows[Session] = self._tables["sessions"]
        self.payloads: Rows[Payload] = self._tables["payloads"]
        self.v1_receipts: Rows[V1Receipt] = self._tables["v1_receipts"]
        self.events: Rows[EventBlock] = self._tables["events"]
        self.facts: Rows[StoredFact] = self._tables["facts"]
        self.progress: Rows[Progress] = self._tables["progress"]
        self.obligations: Rows[Obligation] = self._tables["obligations"]
        self.blocks: Rows[ObligationId] = self._tables["blocks"]
        self.children: Rows[Mark] = self._tables["children"]
        self.blocked_children: Rows[Mark] = self._tables["blocked_children"]
        self.ended_parents: Rows[EndedParent] = self._tables["ended_parents"]
        self.claims: Rows[Claim] = self._tables["claims"]
        self.tags: Rows[Mark] = self._tables["tags"]
        self.pools: Rows[Pool] = self._tables["pools"]
        self.pool_lines: Rows[Number] = self._tables["pool_lines"]
        self.pool_bits: Rows[Bits] = self._tables["pool_bits"]
        self.timers: Rows[Mark] = self._tables["timers"]
        self.queues: Rows[QueueCounts] = self._tables["queues"]
        self.expiries: Table[Session] = self._tables["sessions"]
        """The sessions again. Their derived column is when each expires."""
        self.reusable_bytes = self._read_reusable_bytes()
        """In the file's free pages, which are filled before it grows."""

    @property
    def changed_bytes(self) -> int:
        """Roughly the memory that waits for the next flush."""
        return sum([part.changed_bytes for part in self._parts])

    @property
    def size_bytes(self) -> int:
        """Of the file."""
        with blame(self.path, StateDamaged):
            return self.path.stat().st_size

    def tell_of_timers(self, listener: Callable[[str], None] | None) -> None:
        """It is given the path of each row that is added to `timers`."""
        assert isinstance(self.timers, TimerTable)
        self.timers.on_put = listener

    def expired_paths(self) -> list[str]:
        """All at once. A leader, which has other things to do, searches `expiries` in slices."""
        saved, _ = self.expiries.saved_at_most(self.head.now_us, (0, 0), sys.maxsize)
        return self.expiries.changed_at_most(self.head.now_us) + saved

    def finish_check(self) -> None:
        """Checks the receipts' index, which is too slow for `audit.check`.

        The first flush runs it before writing, while the voter serves. Whatever depends on it
        sooner waits here.
        """
        with self._checking:
            if not self.is_checked:
                with closing(Reader(self.path)) as reader:
                    reader.check_integrity("receipts")
                self.is_checked = True

    def begin_flush(self) -> Callable[[], None]:
        """Take what has changed. The job may run on any thread; call `end_flush` after it."""
        self._tables["head"].put("", self.head)
        self._flushing_index, format_ = self.head.index, self.head.format
        oldest_event = events.dropped_through(self.head)
        for part in self._parts:
            part.begin_flush()

        def write() -> None:
            self.finish_check()
            with blame(self.path, StateDamaged):
                self._writer.execute("BEGIN")
                database.raise_format(self._writer, format_)
                for part in self._parts:
                    part.flush(self._writer)
                self._writer.execute(
                    "DELETE FROM events WHERE path <"
                    " (SELECT path FROM events WHERE derived > ? ORDER BY path LIMIT 1)",
                    (oldest_event,),
                )
                self._writer.execute("COMMIT")

        return write

    def end_flush(self) -> None:
        self._witness.saw(self._flushing_index)
        self.durable_index = self._flushing_index
        for part in self._parts:
            part.end_flush()
        self.reusable_bytes = self._read_reusable_bytes()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        self._witness.close()

    def _read_reusable_bytes(self) -> int:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        with blame(self.path, StateDamaged):
            return int(self._reader.connection.execute(query).fetchone()[0])
