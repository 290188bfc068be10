"""The part of the check at start that a voter makes while it serves."""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

from fencepost_storage import audit
from fencepost_storage.database import StorageError
from fencepost_storage.tables import Reader

_INTERRUPT_S = 0.05


async def run(state_path: Path) -> None:
    """Raises StateDamaged. Its thread never outlives it, even if it is cancelled."""
    with closing(Reader(state_path)) as reader:
        checking = asyncio.create_task(asyncio.to_thread(audit.check_rest, reader))
        try:
            await asyncio.shield(checking)
        finally:
            while not checking.done():
                reader.connection.interrupt()  # it misses if the check is between two statements
                await asyncio.wait([checking], timeout=_INTERRUPT_S)
            with suppress(StorageError):  # the interruption, or what has been raised already
                checking.result()
