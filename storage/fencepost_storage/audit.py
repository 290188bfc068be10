"""Checking a whole state database, and the digest of what it holds.

A running voter takes a digest in a process of its own (`python -m fencepost_storage.audit FILE`),
because a thread would fight the event loop for the GIL at every row.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from fencepost_proto.state_pb2 import Head, StoredFact
from fencepost_storage import canonical, facts, migrations, schema
from fencepost_storage.database import StateDamaged, StorageError, blame
from fencepost_storage.state import read_head
from fencepost_storage.tables import Reader

DAMAGED_EXIT = 3
RECEIPTS_AT_START = 100_000
"""Older ones have their IDs checked against the index, and their outcomes when they are read."""

_RECEIPTS, _PAYLOADS = "receipts", schema.PAYLOADS.name
_FREE_PAGES = "sqlite_schema"  # SQLite checks its list of them with this table
_PAYLOADS_PER_READ = 256


def check(path: Path) -> Head:
    """The check before a voter serves. Raises StateDamaged.

    It leaves the receipts' index to `State.finish_check`, and large payloads to `check_rest`.
    """
    with blame(path, StateDamaged), closing(Reader(path)) as reader:
        tables = [table for table in _tables(reader) if table != _PAYLOADS]
        for table in (_FREE_PAGES, *tables):
            if table != _RECEIPTS:
                reader.check_integrity(table)
        head = _checked_head(reader)
        newest = f"ORDER BY number DESC LIMIT {RECEIPTS_AT_START}"
        for table in tables:
            for _ in _checked_rows(reader, table, newest if table == _RECEIPTS else ""):
                pass
    return head


def check_rest(reader: Reader) -> None:
    """Every page, and the large payloads. The state may be written to meanwhile."""
    reader.check_pages()
    with blame(reader.path, StateDamaged):
        (unindexed,) = reader.connection.execute(
            f"""SELECT (SELECT count(rowid) FROM {_PAYLOADS} NOT INDEXED)
            - (SELECT count(*) FROM {_PAYLOADS} WHERE path > x'')"""
        ).fetchone()
    if unindexed:
        raise StateDamaged(f"the index of payloads in {reader.path} does not match them")
    # Through that index, and in short reads, since the WAL grows for as long as one lasts.
    sql = f"SELECT path, crc, value FROM {_PAYLOADS} WHERE path > ? ORDER BY path LIMIT ?"
    after = b""
    while paths := [path for path, _ in reader.rows(sql, after, _PAYLOADS_PER_READ)]:
        after = paths[-1]


def digest(path: Path) -> bytes:
    """Checks everything. Equal on every voter at one log index, whatever its pages or schema."""
    with blame(path, StateDamaged), closing(Reader(path)) as reader:
        reader.check_integrity()
        total = sha256(canonical.serialise(_checked_head(reader)))
        for table, migration in _tables(reader).items():
            if table == schema.HEAD.name:
                continue
            if migration > 1 and not reader.connection.execute(f"SELECT 1 FROM {table}").fetchone():
                continue  # as on a voter that does not have the table yet
            total.update(table.encode())
            for key, value in _checked_rows(reader, table, "ORDER BY path"):
                total.update(b"%d,%d,%b%b" % (len(key), len(value), key, value))
    return total.digest()


def _tables(reader: Reader) -> dict[str, int]:
    """Those that the file must have, in the digest's order, each with its migration's number."""
    applied = migrations.applied(reader.connection)
    first = {shape.name: 1 for shape in schema.SHAPES if shape.migration == 1}
    later = {each.name: each.migration for each in schema.SHAPES if 1 < each.migration <= applied}
    return first | {_RECEIPTS: 1} | later


def _checked_rows(reader: Reader, table: str, order: str) -> Iterator[tuple[bytes, bytes]]:
    for key, value in reader.rows(f"SELECT path, crc, value FROM {table} {order}"):
        if table == schema.FACTS.name:
            facts.checked(StoredFact.FromString(value))
        yield key, value


def _checked_head(reader: Reader) -> Head:
    """Counts the receipts, and checks where their index ends: an ID beyond it is taken for new."""
    head = read_head(reader)
    count, last, beyond_index = reader.connection.execute(
        """SELECT
        (SELECT count(*) FROM receipts NOT INDEXED),
        (SELECT max(number) FROM receipts),
        (SELECT count(*) FROM receipts NOT INDEXED
         WHERE path > (SELECT coalesce(max(path), x'') FROM receipts))"""
    ).fetchone()
    bound = head.lifecycle.ever_bound - head.lifecycle.reclaimed
    if beyond_index or (count, last) != (bound, head.lifecycle.ever_bound if bound else None):
        raise StateDamaged(f"{reader.path} has lost receipts")
    return head


def run_as_program(job: Callable[..., bytes]) -> None:
    """Gives the job the program's arguments as paths, and prints its digest or why it failed."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the voter has gone
    try:
        print(job(*map(Path, sys.argv[1:])).hex())
    except StorageError as error:
        print(error)
        sys.exit(DAMAGED_EXIT if isinstance(error, StateDamaged) else 1)


if __name__ == "__main__":
    run_as_program(digest)
