"""The Raft log and vote. Changes are made in memory, then synced in groups."""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from zlib import crc32

from fencepost_proto.state_pb2 import Seat
from fencepost_storage import database, migrations, witness
from fencepost_storage.database import LogDamaged, Value, blame

LogHeader = Seat
"""Whose log this is, and its term and vote. The message and its table keep their released name."""

CACHE_BYTES = 4 * 1024 * 1024
TRIM_SLICE_BYTES = 4 * 1024 * 1024
"""Deleting an entry reads all of it, and new entries wait for the sync that does so."""
_ROW_OVERHEAD_BYTES = 64

_INSERT = "INSERT INTO entries VALUES {}"
_SELECT = "SELECT position, term, serial, body, crc FROM entries"


def create(path: Path, header: LogHeader, index: int, term: int, format_: int = 1) -> None:
    """Make a log that starts at a state's position, in its format."""
    header.first_index, header.term = index, term
    with closing(database.open_writer(path)) as writer:
        migrations.run(writer, migrations.LOG)
        database.raise_format(writer, format_)
        value = header.SerializeToString()
        writer.execute("INSERT INTO seat VALUES (?, ?)", (value, crc32(value)))
        database.insert(writer, _INSERT, [_row(index, term, 0, b"")])
    witness.reset(path)


class Log:
    """Entries `first_index` to `last_index`. The state covers the first: only its term counts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._terms: list[int] = []
        self._ends: list[int] = []  # a running total of sizes
        self._cache: dict[int, bytes] = {}  # the newest bodies, and all that are not synced
        self._cache_bytes = 0
        with blame(path, LogDamaged):
            self._reader = database.open_reader(path, LogDamaged)
            self._format = database.format_of(self._reader)
            self.header = self._load()
            self._witness = witness.Witness(path, LogDamaged, self.header.serial)
            self._writer = database.open_writer(path)
            migrations.run(self._writer, migrations.LOG)
        self.first_index = self.header.first_index
        self.last_index = self.first_index + len(self._terms) - 1
        self.synced_index = self._staged_index = self.last_index
        self._cached_from = self.last_index + 1
        self.changes = 0
        """Counts changes. A message may leave once `synced_changes` reaches its count."""
        self.synced_changes = self._staged_changes = 0
        self._header_changed = False
        # A killed process can leave commits that were written but never synced.
        self.save_header()
        self.sync()

    @property
    def term(self) -> int:
        return self.header.term

    @property
    def vote(self) -> str:
        return self.header.vote

    def set_term(self, term: int, vote: str) -> None:
        self.header.term, self.header.vote = term, vote
        self.save_header()

    def raise_format(self, format_: int) -> None:
        """The next sync marks the file, so that an older release stops before it writes to it."""
        if format_ > self._format:
            self._format = format_
            self.save_header()

    def save_header(self) -> None:
        self._header_changed = True
        self.changes += 1

    def term_at(self, index: int) -> int | None:
        if self.first_index <= index <= self.last_index:
            return self._terms[index - self.first_index]
        return None

    def body(self, index: int) -> bytes:
        if index in self._cache:
            return self._cache[index]
        with blame(self._path, LogDamaged):
            row = self._reader.execute(f"{_SELECT} WHERE position = ?", (index,)).fetchone()
        return self._checked(row, index)[2]

    @property
    def appended_bytes(self) -> int:
        """A running total, which trimming leaves as it is."""
        return self._ends[-1]

    def bytes_after(self, index: int) -> int:
        return self._ends[-1] - self._ends[max(0, index - self.first_index)]

    def index_with(self, most_bytes_after: int) -> int:
        """The first index that has no more than this after it."""
        return self.first_index + bisect_left(self._ends, self._ends[-1] - most_bytes_after)

    def append(self, term: int, body: bytes) -> None:
        self.last_index += 1
        self._terms.append(term)
        self._ends.append(self._ends[-1] + len(body) + _ROW_OVERHEAD_BYTES)
        self._cache[self.last_index] = body
        self._cache_bytes += len(body) + _ROW_OVERHEAD_BYTES
        self.changes += 1

    def truncate_after(self, index: int) -> None:
        for dropped in range(max(index + 1, self._cached_from), self.last_index + 1):
            self._uncache(dropped)
        kept = max(0, index + 1 - self.first_index)
        del self._terms[kept:], self._ends[kept:]
        self.last_index = index
        self._cached_from = min(self._cached_from, index + 1)
        self._staged_index = min(self._staged_index, index)
        self.synced_index = min(self.synced_index, index)
        self.save_header()

    def restart_at(self, index: int, term: int) -> None:
        """Drop every entry, and go on from a snapshot's position."""
        self._cache.clear()
        self._cache_bytes = 0
        self._terms, self._ends = [], [0]
        self.first_index = self._cached_from = index
        self.synced_index = self._staged_index = self.last_index = index - 1
        self.append(term, b"")
        del self._ends[0]
        self.save_header()

    def trim(self, most_index: int, keep_bytes: int) -> bool:
        """Drop a slice of the oldest entries, keeping `most_index` and about `keep_bytes`.

        True if there are more to drop, which is best done after a sync.
        """
        ends = self._ends
        wanted = min(most_index, self.synced_index, self.index_with(keep_bytes)) - self.first_index
        count = min(wanted, bisect_left(ends, ends[0] + TRIM_SLICE_BYTES))
        if count > 0:
            del self._terms[:count], ends[:count]
            self.first_index += count
            self.save_header()
        return count < wanted

    @property
    def needs_sync(self) -> bool:
        return self.changes > self._staged_changes

    @property
    def sync_only_appends(self) -> bool:
        """Otherwise it may have entries to delete."""
        return not self._header_changed

    def begin_sync(self) -> Callable[[], None]:
        """Take what has changed. The job may run on any thread; call `end_sync` after it."""
        header = self.header
        header.serial += 1
        header.first_index = first = self.first_index
        kept, format_ = self._staged_index, self._format
        rows = [
            _row(index, self._terms[index - first], header.serial, self._cache[index])
            for index in range(kept + 1, self.last_index + 1)
        ]
        value = header.SerializeToString() if self._header_changed or not rows else None
        self._header_changed = False
        self._staged_index, self._staged_changes = self.last_index, self.changes

        def write() -> None:
            with blame(self._path, LogDamaged):
                if value is None and len(rows) == 1:  # the common case, in one statement
                    self._writer.execute(_INSERT.format("(?, ?, ?, ?, ?)"), rows[0])
                    return
                self._writer.execute("BEGIN")
                if value is not None:
                    database.raise_format(self._writer, format_)
                    self._writer.execute(
                        "UPDATE seat SET value = ?, crc = ?", (value, crc32(value))
                    )
                    self._writer.execute("DELETE FROM entries WHERE position < ?", (first,))
                    self._writer.execute("DELETE FROM entries WHERE position > ?", (kept,))
                database.insert(self._writer, _INSERT, rows)
                self._writer.execute("COMMIT")

        return write

    def end_sync(self) -> None:
        self._witness.saw(self.header.serial)
        self.synced_index, self.synced_changes = self._staged_index, self._staged_changes
        while self._cache_bytes > CACHE_BYTES and self._cached_from <= self.synced_index:
            self._uncache(self._cached_from)
            self._cached_from += 1

    def sync(self) -> None:
        self.begin_sync()()
        self.end_sync()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        self._witness.close()

    def _uncache(self, index: int) -> None:
        self._cache_bytes -= len(self._cache.pop(index)) + _ROW_OVERHEAD_BYTES

    def _load(self) -> LogHeader:
        header = read_header(self._path)
        index, size = header.first_index, 0
        for row in self._reader.execute(f"{_SELECT} ORDER BY position"):
            term, serial, body = self._checked(row, index)
            header.serial = max(header.serial, serial)
            size += len(body) + _ROW_OVERHEAD_BYTES
            self._terms.append(term)
            self._ends.append(size)
            index += 1
        if not self._terms or self._reader.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise LogDamaged(f"{self._path} is damaged")
        return header

    def _checked(self, row: tuple[Value, ...] | None, index: int) -> tuple[int, int, bytes]:
        match row:
            case (_, int(term), int(serial), bytes(body), _) if row == _row(
                index, term, serial, body
            ):
                return term, serial, body
        raise LogDamaged(f"entry {index} of {self._path} is missing or fails its checksum")


def read_header(path: Path) -> LogHeader:
    with blame(path, LogDamaged), closing(database.open_reader(path, LogDamaged)) as reader:
        match reader.execute("SELECT value, crc FROM seat").fetchall():
            case [(bytes(value), crc)] if crc == crc32(value):
                return LogHeader.FromString(value)
    raise LogDamaged(f"the vote in {path} fails its checksum")


def read_bodies(path: Path) -> Iterator[bytes]:
    """Every sound entry of a stopped voter's log, committed or not. It changes nothing."""
    with blame(path, LogDamaged), closing(database.open_reader(path, LogDamaged)) as reader:
        for row in reader.execute(f"{_SELECT} ORDER BY position"):
            match row:
                case (int(index), int(term), int(serial), bytes(body), _):
                    if row == _row(index, term, serial, body):
                        yield body


def _row(index: int, term: int, serial: int, body: bytes) -> tuple[Value, ...]:
    return index, term, serial, body, crc32(body, crc32(struct.pack(">qqq", index, term, serial)))
