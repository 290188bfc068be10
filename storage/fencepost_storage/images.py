"""Images: whole copies of the state at one log index, for snapshots, digests and backups."""

import os
import sqlite3
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from fencepost_model import cluster, leases
from fencepost_proto.state_pb2 import Head
from fencepost_storage import database, schema, state
from fencepost_storage.database import StateDamaged, blame
from fencepost_storage.tables import Reader, Table

_REWRITE_ROWS = 10_000
_STEP_PAGES, _STEP_BYTES = 256, 1024 * 1024
"""A copy is written and freed in steps, because the log's syncs would queue behind one burst."""


class Source:
    """The state as last committed, held still while writes go on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with blame(path, StateDamaged):
            self._connection = database.open_reader(path)
            self._connection.execute("BEGIN")
            self._connection.execute("SELECT count(*) FROM head").fetchone()

    def copy_to(self, image: Path) -> None:
        """May run on any thread, once."""
        database.remove(image)
        with (
            blame(self._path, StateDamaged),
            closing(self._connection),
            image.open("wb") as file,
            closing(sqlite3.connect(image)) as target,
        ):
            target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            self._connection.backup(target, pages=_STEP_PAGES, progress=lambda *_: os.fsync(file))
            target.execute("PRAGMA journal_mode = DELETE")  # one file, readable where it lies


def discard(image: Path) -> None:
    with suppress(FileNotFoundError):
        for size in reversed(range(0, image.stat().st_size, _STEP_BYTES)):
            os.truncate(image, size)
    database.remove(image)


def head_of(image: Path) -> Head:
    with blame(image, StateDamaged):
        database.check_format(image, StateDamaged)
        with closing(Reader(image)) as reader:
            return state.read_head(reader)


def rewrite_for_restore(image: Path, restored: Head, grace_us: int) -> Head:
    """See `cluster.restart_after_restore`."""
    with closing(database.open_writer(image)) as writer, closing(Reader(image)) as reader:
        head = state.read_head(reader)
        cluster.restart_after_restore(head, restored, grace_us)
        state.write_head(writer, reader, head)
        writer.executescript("DELETE FROM receipts; DELETE FROM events")
        after = ""
        while True:
            sessions = Table(schema.SESSIONS, reader)
            rows = list(islice(sessions.scan("", after), _REWRITE_ROWS))
            if not rows:
                break
            for after, session in rows:
                leases.clear(session)
                if session.HasField("record"):
                    sessions.put(after, session)
                else:
                    sessions.delete(after)
            sessions.begin_flush()
            sessions.flush(writer)
        reader.close()  # so that the writer, closing last, folds its WAL into the file
    return head
