"""One table of the state: changes wait in memory, and reads see them before the disk."""

import heapq
import math
import sqlite3
from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Generic
from zlib import crc32

from fencepost_storage import database
from fencepost_storage.database import Connection, StateDamaged, Value
from fencepost_storage.schema import Shape, Stored

Change = tuple[bytes, Value] | None
"""A row's bytes and derived column, or None for a deleted row."""
Place = tuple[int, int]
"""In the index of a derived column: a value, and a row's ID."""

_ROW_OVERHEAD_BYTES = 200  # a dict slot, a path and two object headers
_MOST_INSERTIONS = 64  # beyond these, sorting afresh is quicker


class Reader:
    """Reads what is committed, and trusts none of it without its checksum."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.connection = database.open_reader(path, StateDamaged)
        self._cursor = self.connection.cursor()

    def value(self, sql: str, key: bytes) -> bytes | None:
        """Runs a query for the `crc` and `value` of one path."""
        try:
            row = self._cursor.execute(sql, (bytearray(key),)).fetchone()
        except sqlite3.Error as error:
            raise database.diagnose(error, self.path, StateDamaged) from error
        return None if row is None else self.checked(key, *row)

    def rows(self, sql: str, *values: Value) -> Iterator[tuple[bytes, bytes]]:
        """Runs a query for `path`, `crc` and `value`."""
        with database.blame(self.path, StateDamaged):
            for key, crc, value in self.connection.execute(sql, values):
                yield key, self.checked(key, crc, value)

    def checked(self, key: bytes, crc: int, value: bytes) -> bytes:
        if type(key) is type(value) is bytes and crc == crc32(value, crc32(key)):
            return value
        raise StateDamaged(f"a row of {self.path} fails its checksum")

    def check_integrity(self, table: str | None = None) -> None:
        """Pages and indexes. It is one statement, so on a thread it leaves the GIL alone."""
        self._check(f"integrity_check({table or 1})")

    def check_pages(self) -> None:
        """Of the whole file. It does not compare indexes with their tables."""
        self._check("quick_check(1)")

    def close(self) -> None:
        self.connection.close()

    def _check(self, pragma: str) -> None:
        with database.blame(self.path, StateDamaged):
            verdict = self.connection.execute(f"PRAGMA {pragma}").fetchone()
        if verdict != ("ok",):
            raise StateDamaged(f"{self.path} fails SQLite's integrity check")


class _Changes(dict[str, Change]):
    """Changes by path. Paths are sorted only when a scan needs them, and each of them once."""

    def __init__(self) -> None:
        self._sorted: list[str] = []

    def paths_from(self, first: str, prefix: str) -> Iterator[str]:
        # No path is ever taken out, and a dict keeps its order, so the new ones are the last.
        paths = self._sorted
        new = list(islice(reversed(self), len(self) - len(paths)))
        if len(new) > _MOST_INSERTIONS:
            paths += new
            paths.sort()
        else:
            for path in new:
                insort(paths, path)
        for at in range(bisect_left(paths, first), len(paths)):
            if not paths[at].startswith(prefix):
                return
            yield paths[at]


class Table(Generic[Stored]):
    def __init__(self, shape: Shape[Stored], reader: Reader) -> None:
        self._shape = shape
        self._reader = reader
        self._select = f"SELECT crc, value FROM {shape.name} WHERE path = ?"
        self._changed, self._flushing = _Changes(), _Changes()
        self.changed_bytes = 0
        self._lowest_changed = self._lowest_flushing = math.inf  # of the derived column
        # Two generations: a row that was not used while the young one filled is forgotten.
        self._young: dict[str, bytes] = {}
        self._old: dict[str, bytes] = {}
        self._young_bytes = 0
        self._peeked_path: str | None = None
        self._peeked: Stored | None = None

    def get(self, path: str) -> Stored | None:
        value = self._young.get(path)
        if value is None:
            value = self._old.pop(path, None) or self._find(path)
            if value is None:
                return None
            self._remember(path, value)
        return self._shape.row.FromString(value)

    def peek(self, path: str) -> Stored | None:
        if path != self._peeked_path:
            self._peeked_path, self._peeked = path, self.get(path)
        return self._peeked

    def put(self, path: str, row: Stored) -> None:
        if path == self._peeked_path:
            self._peeked_path = None
        value = row.SerializeToString()
        derived = self._shape.derive(path, row)
        self._changed[path] = value, derived
        if type(derived) is int and derived < self._lowest_changed:
            self._lowest_changed = derived
        self.changed_bytes += len(value) + _ROW_OVERHEAD_BYTES
        self._remember(path, value)

    def delete(self, path: str) -> None:
        if path == self._peeked_path:
            self._peeked_path = None
        self._changed[path] = None
        self.changed_bytes += _ROW_OVERHEAD_BYTES
        self._young.pop(path, None)
        self._old.pop(path, None)

    def scan(self, prefix: str, after: str) -> Iterator[tuple[str, Stored]]:
        """Rows in order of path. Python orders text as SQLite orders its UTF-8."""
        changed, flushing, first = self._changed, self._flushing, max(prefix, after + "\0")
        committed = self._reader.rows(
            f"SELECT path, crc, value FROM {self._shape.name}"
            " WHERE path >= ? AND path < ? ORDER BY path",
            first.encode(),
            prefix.encode() + b"\xff",
        )
        # Rows on disk that have changed are merged too. To pass over them at the source would
        # take a search for the next unchanged one, however far away that is.
        sources = (
            ((path, b"") for path in changed.paths_from(first, prefix)),
            ((path, b"") for path in flushing.paths_from(first, prefix)),
            ((key.decode(), value) for key, value in committed),
        )
        previous = None
        for path, value in heapq.merge(*sources):
            if path != previous:
                previous = path
                if row := changed.get(path, flushing.get(path, (value, None))):
                    yield path, self._shape.row.FromString(row[0])

    def changed_at_most(self, most: int) -> list[str]:
        """The paths of the changes in memory whose derived column is a number up to `most`."""
        if min(self._lowest_changed, self._lowest_flushing) > most:
            return []
        return [
            path
            for path, change in (self._flushing | self._changed).items()
            if change and isinstance(derived := change[1], int) and derived <= most
        ]

    def saved_at_most(self, most: int, after: Place, rows: int) -> tuple[list[str], Place]:
        """The same for the rest, in that column's order, and the place that the search got to.

        It looks at up to `rows`, and not at their checksums, so what it finds is only a hint.
        """
        with database.blame(self._reader.path, StateDamaged):
            found = self._reader.connection.execute(
                f"SELECT derived, rowid, path FROM {self._shape.name}"
                " WHERE derived BETWEEN ?1 AND ?3 AND (derived > ?1 OR rowid > ?2)"
                " ORDER BY derived, rowid LIMIT ?4",
                (*after, most, rows),
            ).fetchall()
            paths = [key.decode() for _, _, key in found]
        unchanged = [
            path for path in paths if not (path in self._changed or path in self._flushing)
        ]
        return unchanged, found[-1][:2] if found else after

    def begin_flush(self) -> None:
        self._flushing, self._changed, self.changed_bytes = self._changed, _Changes(), 0
        self._lowest_flushing, self._lowest_changed = self._lowest_changed, math.inf

    def flush(self, writer: Connection) -> None:
        """May run on another thread, between `begin_flush` and `end_flush`."""
        name, changes = self._shape.name, self._flushing
        paths = sorted(changes)  # so that each page of the index is visited once
        deleted = ((bytearray(path.encode()),) for path in paths if changes[path] is None)
        written = (_columns(path, *change) for path in paths if (change := changes[path]))
        database.insert(writer, f"DELETE FROM {name} WHERE path IN (VALUES {{}})", deleted)
        database.insert(
            writer,
            f"INSERT INTO {name} VALUES {{}} ON CONFLICT (path) DO UPDATE"
            " SET derived = excluded.derived, crc = excluded.crc, value = excluded.value",
            written,
        )

    def end_flush(self) -> None:
        self._flushing, self._lowest_flushing = _Changes(), math.inf

    def _find(self, path: str) -> bytes | None:
        for changes in (self._changed, self._flushing):
            if path in changes:
                change = changes[path]
                return change[0] if change else None
        return self._reader.value(self._select, path.encode())

    def _remember(self, path: str, value: bytes) -> None:
        if not self._shape.cache_bytes:
            return
        before = self._young.get(path)
        self._young[path] = value
        if before is None:
            self._young_bytes += len(value) + _ROW_OVERHEAD_BYTES
        else:
            self._young_bytes += len(value) - len(before)
        if self._young_bytes > self._shape.cache_bytes // 2:
            self._old, self._young, self._young_bytes = self._young, {}, 0


def _columns(path: str, value: bytes, derived: Value) -> tuple[Value, ...]:
    key = path.encode()
    return bytearray(key), derived, crc32(value, crc32(key)), bytearray(value)
