"""The numbered steps that build each database. A file's schema is the count of those it has had.

A migration runs as soon as a writer opens the file, long before the cluster switches formats. So it
only adds what older code ignores, such as tables and indexes, and once released it never changes.
"""

from collections.abc import Sequence

from fencepost_storage.database import Connection


def _table(name: str, derived: str = "INTEGER") -> str:
    """The table for a `schema.Shape`."""
    return f"""
    CREATE TABLE {name} (
        path BLOB NOT NULL UNIQUE, derived {derived}, crc INTEGER NOT NULL, value BLOB NOT NULL
    );"""


# Foreign keys bind only connections that switch them on; the triggers bind any.
_FIRST_STATE = f"""
    PRAGMA user_version = 1;
    {_table("head")}
    {_table("sessions")}
    {_table("payloads")}
    {_table("v1_receipts")}
    {_table("events")}
    {_table("facts")}
    {_table("progress", "BLOB NOT NULL REFERENCES facts (path)")}
    {_table("obligations", "BLOB NOT NULL REFERENCES facts (path)")}
    {_table("blocks")}
    CREATE INDEX sessions_by_expiry ON sessions (derived) WHERE derived IS NOT NULL;
    CREATE TABLE receipts (
        number INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE,
        crc INTEGER NOT NULL, value BLOB NOT NULL
    );
    CREATE TRIGGER progress_need_an_operation BEFORE INSERT ON progress
    WHEN NOT EXISTS (SELECT 1 FROM facts WHERE path = NEW.derived)
    BEGIN SELECT RAISE(ABORT, 'the operation is not bound as a fact'); END;
    CREATE TRIGGER obligations_need_an_operation BEFORE INSERT ON obligations
    WHEN NOT EXISTS (SELECT 1 FROM facts WHERE path = NEW.derived)
    BEGIN SELECT RAISE(ABORT, 'the operation is not bound as a fact'); END;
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

_FIRST_LOG = """
PRAGMA user_version = 1;
CREATE TABLE seat (value BLOB NOT NULL, crc INTEGER NOT NULL);
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, term INTEGER NOT NULL, serial INTEGER NOT NULL,
    body BLOB NOT NULL, crc INTEGER NOT NULL
)
"""

_COUNT_MIGRATIONS = """
    CREATE TABLE migrations (number INTEGER PRIMARY KEY);
    INSERT INTO migrations VALUES (1)
"""

# The children's rows are little but their paths, which a table with row IDs would store twice.
_CHILD_LEASES = f"""
    CREATE TABLE children (
        path BLOB PRIMARY KEY, derived INTEGER, crc INTEGER NOT NULL, value BLOB NOT NULL
    ) WITHOUT ROWID;
    {_table("blocked_children")}
    {_table("ended_parents")}
"""

_INDEXES_AND_QUEUES = "".join(
    f"""
    CREATE TABLE {name} (
        path BLOB PRIMARY KEY, derived INTEGER, crc INTEGER NOT NULL, value BLOB NOT NULL
    ) WITHOUT ROWID;"""
    for name in ("claims", "tags", "pools", "pool_lines", "pool_bits", "timers", "queues")
)

STATE: Sequence[str] = (_FIRST_STATE, _COUNT_MIGRATIONS, _CHILD_LEASES, _INDEXES_AND_QUEUES)
LOG: Sequence[str] = (_FIRST_LOG, _COUNT_MIGRATIONS)


def applied(connection: Connection) -> int:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if "migrations" not in tables:
        return 1 if tables else 0
    count: int = connection.execute("SELECT count(*) FROM migrations").fetchone()[0]
    return count


def run(writer: Connection, migrations: Sequence[str]) -> None:
    """Apply those that the file lacks, each in one transaction."""
    for number in range(applied(writer) + 1, len(migrations) + 1):
        record = f"INSERT INTO migrations VALUES ({number})" if number > 1 else ""
        with writer:  # rolls back if a statement fails
            writer.executescript(f"BEGIN; {migrations[number - 1]}; {record}; COMMIT")
