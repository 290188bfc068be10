"""Leader election, with the fence protecting a resource that is outside fencepost.

    python examples/election.py cluster/client.toml pod-a ledger.db

The leader writes each line of its input to a SQLite file. That file remembers the highest fence
that it has seen, so a leader that was frozen cannot write after its successor has.
`fencepost get ledger/leader` says who leads.
"""

import sqlite3
import sys
from contextlib import closing

import fencepost as fp

SCHEMA = "CREATE TABLE IF NOT EXISTS entries (fence INTEGER, writer TEXT, line TEXT)"
FENCED_INSERT = """
    INSERT INTO entries SELECT :fence, :writer, :line
    WHERE :fence >= (SELECT coalesce(max(fence), 0) FROM entries)
"""


def main(config: str, name: str, path: str) -> None:
    with (
        closing(sqlite3.connect(path, isolation_level=None)) as ledger,
        fp.connect_sync(config) as client,
        client.hold("ledger/leader", name, ttl=2, publish=name.encode()) as lease,
    ):
        ledger.execute(SCHEMA)
        print(f"{name} leads", flush=True)
        for line in sys.stdin:
            # Checking `lease.lost` here would not do: we could freeze just after the check.
            entry = {"fence": lease.guard.fence, "writer": name, "line": line.strip()}
            if not ledger.execute(FENCED_INSERT, entry).rowcount:
                sys.exit(f"{name} has been fenced out")
            print("written", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
