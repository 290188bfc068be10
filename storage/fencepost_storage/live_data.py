"""A backup's image: the state without anything that was deleted, overwritten or has expired.

Nor does it have events or V2 receipts, which a restore would drop. A running voter makes it in a
process of its own, as it does a digest: `python -m fencepost_storage.live_data COPY IMAGE`.
"""

import os
from contextlib import closing
from pathlib import Path

from fencepost_model import lifecycle, sessions
from fencepost_model.store import Context
from fencepost_proto.state_pb2 import Expiry
from fencepost_storage import audit, database, images, witness
from fencepost_storage.database import StateDamaged, blame
from fencepost_storage.state import State, read_head, write_head
from fencepost_storage.tables import Reader

_PATHS_PER_FLUSH = 10_000
_INSTRUCTIONS_PER_LOOK = 1000
"""SQLite runs this many between our looks at how much it has written."""


def extract(copy: Path, image: Path) -> bytes:
    """Checks a copy of the state, which this uses up. Returns the digest that the copy had."""
    digest = audit.digest(copy)
    with blame(copy, StateDamaged):
        witness.reset(copy)
        with closing(State(copy, is_checked=True)) as state:
            _sweep(state)
        _drop_history(copy)
        _write_rows(copy, image)
    return digest


def _sweep(state: State) -> None:
    """Takes the clean-up to its end, as the leader would have."""
    context = Context(state, state.head.now_us)
    context.usages = {usage.quota.tenant: usage for usage in state.head.usages}

    def flush() -> None:
        context.changes.clear()
        state.begin_flush()()
        state.end_flush()

    expired = state.expired_paths()
    for at in range(0, len(expired), _PATHS_PER_FLUSH):
        sessions.expire(context, Expiry(paths=expired[at : at + _PATHS_PER_FLUSH]))
        flush()
    for parent in [prefix for prefix, _ in state.ended_parents.scan("", "")]:
        while state.ended_parents.get(parent) is not None:
            sessions.expire(context, Expiry(ended_parent=parent))
            if len(context.changes) >= _PATHS_PER_FLUSH:
                flush()
    flush()


def _drop_history(copy: Path) -> None:
    with closing(database.open_writer(copy)) as writer, closing(Reader(copy)) as reader:
        head = read_head(reader)
        lifecycle.retire_all(head.lifecycle, head.lifecycle.active.epoch)
        write_head(writer, reader, head)
        # With no WHERE, SQLite frees the pages without writing them to the WAL.
        writer.executescript("DELETE FROM receipts; DELETE FROM events")


def _write_rows(copy: Path, image: Path) -> None:
    """Into a new file, since old pages keep what was deleted from them."""
    with image.open("wb") as file, closing(database.open_writer(copy)) as writer:
        synced_bytes = 0

        def sync_a_step() -> None:
            nonlocal synced_bytes
            if (size := os.fstat(file.fileno()).st_size) >= synced_bytes + images.STEP_BYTES:
                os.fsync(file)
                synced_bytes = size

        writer.set_progress_handler(sync_a_step, _INSTRUCTIONS_PER_LOOK)
        writer.execute("VACUUM INTO ?", (str(image),))


if __name__ == "__main__":
    audit.run_as_program(extract)
