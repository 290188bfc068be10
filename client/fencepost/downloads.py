"""Saving a voter's state as a backup file."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import IO, cast

from fencepost._process.whole_files import give_name, open_unnamed
from fencepost.arguments import path_of
from fencepost.config import Config
from fencepost.status import VoterReport, channel_to
from fencepost_files.syncing import append
from fencepost_model.errors import Unavailable
from fencepost_model.formats import BACKUP_MARK
from fencepost_proto import admin_pb2 as pb

CHUNK_TIMEOUT_S = 60.0
"""The longest wait for the next piece of a backup. The whole takes as long as it needs."""
SLOWEST_CHECK_BYTES_PER_S = 250_000
"""A voter copies and checks its state before the first piece, so that wait grows with its size."""

Progress = Callable[[int, int], object]
"""Is told the bytes that have come, and the total."""
Destination = str | os.PathLike[str] | IO[bytes]
"""A path, or a stream that is open for writing bytes."""


def checked(destination: Destination) -> Path | IO[bytes]:
    if hasattr(destination, "write"):
        return cast(IO[bytes], destination)
    return path_of(cast(str, destination), "a backup")


def is_stream(path: Path) -> bool:
    """Whether it is something to write into, like a FIFO or a device, and not a file to replace."""
    return path.exists() and not path.is_file()


async def download(
    config: Config,
    source: VoterReport,
    position: pb.Position,
    destination: Path | IO[bytes],
    progress: Progress | None,
) -> str:
    """Returns the image's SHA-256. A file appears only once it is whole."""
    fetch = partial(_fetch, config, source, position, progress)
    if not isinstance(destination, Path):
        return await fetch(partial(_pass_on, destination))
    if is_stream(destination):
        with await asyncio.to_thread(destination.open, "wb") as stream:  # it waits for a reader
            return await fetch(partial(_pass_on, stream))
    path = Path(os.path.realpath(destination))  # a symbolic link stays one
    with open_unnamed(path.parent) as file:
        # One sync at the end would hold up any voter that shares the disk.
        digest = await fetch(partial(append, file))
        await asyncio.to_thread(give_name, file, path)
    return digest


async def _fetch(
    config: Config,
    source: VoterReport,
    position: pb.Position,
    progress: Progress | None,
    write: Callable[[bytes], None],
) -> str:
    """The mark is written only after a whole image, so nothing less can be restored."""
    assert source.status
    digest, promised, size = hashlib.sha256(), b"", 0
    check_s = source.status.disk_bytes / SLOWEST_CHECK_BYTES_PER_S
    async with channel_to(config, source.name, source.address) as channel:
        chunks = channel.unary_stream(
            "/fencepost.Voter/Backup", pb.Position.SerializeToString, pb.Chunk.FromString
        )
        async for chunk in _unless_stalled(chunks(position), source.name, check_s):
            await asyncio.to_thread(write, chunk.data)
            digest.update(chunk.data)
            promised, size = chunk.sha256, size + len(chunk.data)
            if progress:
                progress(size, chunk.total_bytes)
    if digest.digest() != promised:
        raise Unavailable("the backup did not arrive whole; nothing was saved")
    await asyncio.to_thread(write, promised + BACKUP_MARK)
    return promised.hex()


def _pass_on(stream: IO[bytes], data: bytes) -> None:
    while data:  # one without a buffer may take only a part
        data = data[stream.write(data) :]
    stream.flush()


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
