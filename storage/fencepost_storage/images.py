"""Images: whole copies of the state at one log index, for snapshots, digests and backups."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import aiosqlite

from fencepost_model import cluster, lease_actions, leases, sessions
from fencepost_model.store import Context, tenant_of
from fencepost_proto.state_pb2 import Head
from fencepost_storage import database, state, witness
from fencepost_storage.database import StateDamaged, blame
from fencepost_storage.state import State
from fencepost_storage.tables import Reader

_REWRITE_ROWS = 10_000
STEP_BYTES = 4 * 1024 * 1024
"""An image is written and freed in steps, because the log's syncs would queue behind one burst."""
_STEP_PAGES = STEP_BYTES // 4096


async def copy(path: Path, image: Path, on_pinned: Callable[[], None] | None = None) -> None:
    """Copy the state as last committed. Nothing that is committed after `on_pinned` is in it."""
    database.remove(image)
    with blame(path, StateDamaged), image.open("wb") as file:
        # The copying runs on the source's thread. If we are cancelled, closing the source waits
        # for it to end, so the source must close before the target and the file do.
        async with (
            aiosqlite.connect(image, check_same_thread=False) as target,
            aiosqlite.connect(database.reader_uri(path), uri=True) as source,
        ):
            await source.execute_fetchall("BEGIN")
            await source.execute_fetchall("SELECT count(*) FROM head")
            if on_pinned:
                on_pinned()
            await target.execute_fetchall("PRAGMA journal_mode = OFF")
            await target.execute_fetchall("PRAGMA synchronous = OFF")
            await source.backup(target, pages=_STEP_PAGES, progress=lambda *_: os.fsync(file))
            await target.execute_fetchall("PRAGMA journal_mode = DELETE")  # one file, with no WAL


def size_of_copy(path: Path) -> int:
    """The file's own size would leave out what is still in its WAL."""
    with closing(Reader(path)) as reader, blame(path, StateDamaged):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(reader.connection.execute(query).fetchone()[0])


def discard(image: Path) -> None:
    """Nothing else may have it open."""
    with suppress(FileNotFoundError), image.open("r+b") as file:
        for size in reversed(range(0, image.stat().st_size, STEP_BYTES)):
            file.truncate(size)
            os.fsync(file)  # or the file system would free many steps in one of its commits
    database.remove(image)


def head_of(image: Path) -> Head:
    with closing(Reader(image)) as reader:
        return state.read_head(reader)


def rewrite_for_restore(image: Path, restored: Head, grace_us: int, covers_leases: bool) -> Head:
    """See `cluster.restart_after_restore`.

    With `covers_leases`, the grace lasts as long as any holder that the image knows of could go on.
    """
    witness.reset(image)
    with closing(State(image, is_checked=True)) as restoring:
        head = restoring.head
        context, after = Context(restoring, head.now_us), ""
        context.usages = {usage.quota.tenant: usage for usage in head.usages}
        longest_us = head.grace_until_us - head.now_us
        while rows := list(islice(restoring.sessions.scan("", after), _REWRITE_ROWS)):
            for after, session in rows:
                if session.fence:
                    longest_us = max(longest_us, leases.longest_promise_us(context, session))
                    context.tenant = tenant_of(after)
                    lease_actions.lapse(context, after, session)
                    sessions.save(context, after, session)
            context.changes.clear()
            restoring.begin_flush()()
            restoring.end_flush()
    witness.path_for(image).unlink()
    with closing(database.open_writer(image)) as writer, closing(Reader(image)) as reader:
        grace_us = max(grace_us, longest_us) if covers_leases else grace_us
        cluster.restart_after_restore(head, restored, grace_us)
        database.raise_format(writer, head.format)
        state.write_head(writer, reader, head)
        writer.executescript(
            "DELETE FROM receipts; DELETE FROM events;"
            " DELETE FROM children; DELETE FROM ended_parents"
        )
        reader.close()  # so that the writer, closing last, folds its WAL into the file
    return head
