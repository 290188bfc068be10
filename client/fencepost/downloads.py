"""Saving a voter's state as a backup file."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable
from pathlib import Path

from fencepost._process.syncing import append, sync_folder
from fencepost.config import Config
from fencepost.status import Voter, channel_to
from fencepost_model.errors import Unavailable
from fencepost_model.formats import BACKUP_MARK
from fencepost_proto import admin_pb2 as pb

CHUNK_TIMEOUT_S = 60.0
"""The longest wait for the next piece of a backup. The whole takes as long as it needs."""
SLOWEST_CHECK_BYTES_PER_S = 250_000
"""A voter copies and checks its state before the first piece, so that wait grows with its size."""

Progress = Callable[[int, int], object]
"""Is told the bytes that have come, and the total."""


async def download(
    config: Config, source: Voter, position: pb.Position, path: Path, progress: Progress | None
) -> str:
    """The file appears only once it is whole. Returns the image's SHA-256."""
    assert source.status
    digest, promised = hashlib.sha256(), b""
    check_s = source.status.disk_bytes / SLOWEST_CHECK_BYTES_PER_S
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder) / path.name
        partial.touch(0o600)
        with partial.open("wb") as file:
            async with channel_to(config, source.name, source.address) as channel:
                chunks = channel.unary_stream(
                    "/fencepost.Voter/Backup", pb.Position.SerializeToString, pb.Chunk.FromString
                )
                async for chunk in _unless_stalled(chunks(position), source.name, check_s):
                    # One sync at the end would hold up any voter that shares the disk.
                    await asyncio.to_thread(append, file, chunk.data)
                    digest.update(chunk.data)
                    promised = chunk.sha256
                    if progress:
                        progress(file.tell(), chunk.total_bytes)
            if digest.digest() != promised:
                raise Unavailable("the backup did not arrive whole; nothing was saved")
            await asyncio.to_thread(append, file, promised + BACKUP_MARK)
        await asyncio.to_thread(partial.replace, path)
    await asyncio.to_thread(sync_folder, path.parent)
    return promised.hex()


async def _unless_stalled(
    download: AsyncIterable[pb.Chunk], source: str, check_s: float
) -> AsyncIterator[pb.Chunk]:
    chunks, timeout = aiter(download), CHUNK_TIMEOUT_S + check_s
    while True:
        try:
            async with asyncio.timeout(timeout):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise Unavailable(
                f"{source} sent none of the backup for {timeout:.0f} s; nothing was saved"
            ) from None
        if chunk is None:
            return
        yield chunk
        timeout = CHUNK_TIMEOUT_S
