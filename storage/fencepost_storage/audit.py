"""Checking a whole state database, and the digest of what it holds.

A running voter does this in a process of its own (`python -m fencepost_storage.audit FILE`),
because a thread would fight the event loop for the GIL at every row.
"""

import signal
import sys
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from fencepost_proto.state_pb2 import Head, StoredFact
from fencepost_storage import canonical, database, facts, schema
from fencepost_storage.database import StateDamaged, blame
from fencepost_storage.state import read_head
from fencepost_storage.tables import Reader

DAMAGED_EXIT = 3
RECEIPTS_AT_START = 100_000
"""Older ones have their IDs checked against the index, and their outcomes when they are read."""


def check(path: Path) -> Head:
    """The check at start, which `State.finish_check` completes. Raises StateDamaged."""
    return _audit(path, with_digest=False)[0]


def digest(path: Path) -> bytes:
    """Checks everything. Equal on every voter at one log index, whatever its pages' layout."""
    return _audit(path, with_digest=True)[1]


def _audit(path: Path, with_digest: bool) -> tuple[Head, bytes]:
    with blame(path, StateDamaged):
        database.check_format(path, StateDamaged)
    if with_digest:
        database.check_integrity(path)
    else:
        for shape in schema.SHAPES:
            database.check_integrity(path, shape.name)
    with blame(path, StateDamaged), closing(Reader(path)) as reader:
        head = read_head(reader)
        _count_receipts(path, head)
        total = sha256(canonical.serialise(head))
        for table in [shape.name for shape in schema.SHAPES[1:]] + ["receipts"]:
            total.update(table.encode())
            order = "ORDER BY path" if with_digest else ""
            if table == "receipts" and not with_digest:
                order = f"ORDER BY number DESC LIMIT {RECEIPTS_AT_START}"
            for key, value in reader.rows(f"SELECT path, crc, value FROM {table} {order}"):
                if table == schema.FACTS.name:
                    facts.checked(StoredFact.FromString(value))
                if with_digest:
                    total.update(b"%d,%d,%b%b" % (len(key), len(value), key, value))
    return head, total.digest()


def _count_receipts(path: Path, head: Head) -> None:
    """And check where their index ends, as an ID beyond that is taken for new without a query."""
    with closing(database.open_reader(path)) as connection:
        count, last, beyond_index = connection.execute(
            """SELECT
            (SELECT count(*) FROM receipts NOT INDEXED),
            (SELECT max(number) FROM receipts),
            (SELECT count(*) FROM receipts NOT INDEXED
             WHERE path > (SELECT coalesce(max(path), x'') FROM receipts))"""
        ).fetchone()
    bound = head.lifecycle.ever_bound - head.lifecycle.reclaimed
    if beyond_index or (count, last) != (bound, head.lifecycle.ever_bound if bound else None):
        raise StateDamaged(f"{path} has lost receipts")


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the voter has gone
    try:
        print(digest(Path(sys.argv[1])).hex())
    except StateDamaged as damage:
        print(damage)
        sys.exit(DAMAGED_EXIT)
