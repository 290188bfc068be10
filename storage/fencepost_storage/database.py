"""Opening SQLite files the same careful way, and naming what is wrong with them."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path

from fencepost_model import formats

Connection = sqlite3.Connection
Value = bytes | bytearray | int | None
"""sqlite3 binds a bytearray at once, but looks for an adapter for each bytes or None."""

_ROWS_PER_STATEMENT = 512
_MOST_COLUMNS = 5
_DAMAGE_CODES = {
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,  # our SQL is fixed, so it fails only on a damaged schema
    sqlite3.SQLITE_CONSTRAINT,
}


class StorageError(Exception):
    """The voter cannot go on with this data folder. The message names the remedy."""


class Damaged(StorageError):
    """What is on the disk is not what was written."""


class LogDamaged(Damaged):
    """The voter may have forgotten a vote or an entry, so it must not serve again."""


class StateDamaged(Damaged):
    """Another voter's state can replace this one."""


@contextmanager
def blame(path: Path, damage: type[Damaged]) -> Iterator[None]:
    """Report what goes wrong inside as damage to the file, or as a failing disk."""
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        raise diagnose(error, path, damage) from error


def diagnose(error: Exception, path: Path, damage: type[Damaged]) -> StorageError:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if not isinstance(error, OSError) and code in _DAMAGE_CODES:
        return damage(f"{path} is damaged ({error})")
    return StorageError(
        f"the disk failed under {path} ({error}); free space or fix it, then start the voter again"
    )


def open_writer(path: Path, cache_mib: int = 2) -> Connection:
    """The file's one writing connection. Every commit is synced."""
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.executescript(
        f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA temp_store = MEMORY;
        PRAGMA secure_delete = OFF;
        PRAGMA foreign_keys = ON;
        PRAGMA cache_size = -{cache_mib * 1024};
        PRAGMA journal_size_limit = {16 * 1024 * 1024};
        """
    )
    return connection


def reader_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"


def open_reader(path: Path, damage: type[Damaged]) -> Connection:
    """Comes before any writer, so that a newer release's file is left as it is."""
    if not path.is_file():
        raise damage(f"{path} is missing")
    with blame(path, damage), ExitStack() as on_failure:
        reader = sqlite3.connect(
            reader_uri(path), uri=True, isolation_level=None, check_same_thread=False
        )
        on_failure.callback(reader.close)
        found = format_of(reader)
        if found < 1:
            raise damage(f"{path} is empty, or is not fencepost's")
        formats.require_format(found, str(path))
        on_failure.pop_all()
    return reader


def format_of(connection: Connection) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return found


def raise_format(writer: Connection, format_: int) -> None:
    """As part of the open transaction. From then on, older releases refuse the file."""
    if format_ > format_of(writer):
        writer.execute(f"PRAGMA user_version = {format_}")


def sync_earlier_commits(writer: Connection) -> None:
    """A killed process can leave commits written but not synced, and only a real change syncs."""
    writer.execute(f"PRAGMA user_version = {format_of(writer)}")  # unlike an equal row, this is one


def insert(writer: Connection, sql: str, rows: Iterable[tuple[Value, ...]]) -> None:
    """Run `sql`, whose `{}` stands for the rows, in a few large statements.

    `executemany` takes the GIL back after every row, and waits for the busy event loop each time.
    Making all the rows first would hold up the loop instead, so they are taken as they are needed.
    Sizes are powers of two so that the statements are prepared once.
    """
    rows = iter(rows)
    while taken := list(islice(rows, _ROWS_PER_STATEMENT)):
        row = "(" + ",".join("?" * len(taken[0])) + ")"
        while taken:
            count = 1 << len(taken).bit_length() - 1
            values = list(chain.from_iterable(taken[:count]))
            writer.execute(sql.format(",".join([row] * count)), values)
            del taken[:count]


def remove(path: Path) -> None:
    """Delete a closed database. A WAL left behind would be replayed into its successor."""
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def version() -> str:
    return sqlite3.sqlite_version


def accepts_upserts_and_triggers() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.executescript(
                "CREATE TABLE t (a UNIQUE);"
                "CREATE TRIGGER r BEFORE DELETE ON t BEGIN SELECT 1; END;"
                "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2"
            )
        except sqlite3.OperationalError:
            return False
    return True


def accepts_large_statements() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    return most >= _ROWS_PER_STATEMENT * _MOST_COLUMNS


def has_safe_wal_reset() -> bool:
    """Older versions can corrupt a file that has two writers, so we only ever open one."""
    return sqlite3.sqlite_version_info >= (3, 51, 3)
