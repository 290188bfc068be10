"""A backup's image: the state without anything that was deleted, overwritten or has expired.

A running voter makes it in a process of its own, as it does a digest:
`python -m fencepost_storage.live_data COPY IMAGE`.
"""

import os
from contextlib import closing
from pathlib import Path

from fencepost_model import sessions
from fencepost_model.store import Context
from fencepost_proto.state_pb2 import Expiry
from fencepost_storage import audit, database, images, witness
from fencepost_storage.database import StateDamaged, blame
from fencepost_storage.state import State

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
        _write_rows_but_events(copy, image)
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


def _write_rows_but_events(copy: Path, image: Path) -> None:
    """Into a new file, since old pages keep what was deleted from them. A restore drops events."""
    with image.open("wb") as file, closing(database.open_writer(copy)) as writer:
        synced_bytes = 0

        def sync_a_step() -> None:
            nonlocal synced_bytes
            if (size := os.fstat(file.fileno()).st_size) >= synced_bytes + images.STEP_BYTES:
                os.fsync(file)
                synced_bytes = size

        writer.execute("DELETE FROM events")
        writer.set_progress_handler(sync_a_step, _INSTRUCTIONS_PER_LOOK)
        writer.execute("VACUUM INTO ?", (str(image),))


if __name__ == "__main__":
    audit.run_as_program(extract)
