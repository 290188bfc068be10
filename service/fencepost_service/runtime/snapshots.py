"""Images of the state on the move: sent to voters and admins, fetched, and digested."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import grpc

from fencepost_proto.admin_pb2 import Chunk
from fencepost_proto.peer_pb2 import Hello
from fencepost_service.rpc.tls import RpcContext
from fencepost_storage import audit, images, live_data, room, witness
from fencepost_storage.database import StateDamaged, StorageError
from fencepost_storage.folder import Folder

CHUNK_BYTES = 512 * 1024
SEND_TIMEOUT_S = 30.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.05, 30.0

_LOWEST_PRIORITY = 19
_QUICK_CHECK_BYTES = 4 * 1024 * 1024
_serials = count()


class TransferFailed(Exception):
    """The snapshot did not arrive whole. Fetching it again may work."""


def retry_pauses() -> Iterator[float]:
    """Each try may cost the sender a copy of its whole state."""
    pause = FIRST_RETRY_S
    while True:
        yield pause
        pause = min(2 * pause, LONGEST_RETRY_S)


@asynccontextmanager
async def checked_image(
    folder: Folder, on_pinned: Callable[[], None] | None = None, is_urgent: bool = False
) -> AsyncIterator[tuple[Path, bytes]]:
    """A copy of the state and the digest of its rows. Damage is found here, so it never spreads.

    Unless it is urgent or quick, the check takes only spare processor time, and there may be none.
    """
    room.check(folder.path, images.size_of_copy(folder.state_path), "making a copy of the state")
    image = folder.image_path(f"copy-{next(_serials)}")
    try:
        await images.copy(folder.state_path, image, on_pinned)
        yield image, await _check(audit, image, is_urgent=is_urgent)
    finally:
        await asyncio.shield(asyncio.to_thread(images.discard, image))


@asynccontextmanager
async def live_image(folder: Folder) -> AsyncIterator[Path]:
    """For a backup: a checked image that holds nothing which was deleted."""
    room.check(folder.path, 2 * images.size_of_copy(folder.state_path), "making a backup")
    copy, image = (folder.image_path(f"copy-{next(_serials)}") for _ in range(2))
    try:
        try:
            await images.copy(folder.state_path, copy)
            await _check(live_data, copy, image, is_urgent=False)
        finally:
            witness.path_for(copy).unlink(missing_ok=True)
            await asyncio.shield(asyncio.to_thread(images.discard, copy))
        yield image
    finally:
        await asyncio.shield(asyncio.to_thread(images.discard, image))


async def send(image: Path, context: RpcContext) -> None:
    digest, total = hashlib.sha256(), image.stat().st_size

    def read(file: BinaryIO) -> bytes:
        digest.update(data := file.read(CHUNK_BYTES))
        return data

    with image.open("rb") as file:
        while data := await asyncio.to_thread(read, file):
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await context.write(Chunk(data=data, total_bytes=total))
    await context.write(Chunk(total_bytes=total, sha256=digest.digest()))


async def fetch(
    channel: grpc.aio.Channel,
    hello: Hello,
    image: Path,
    on_progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> None:
    """Stream a peer's snapshot to `image`, and check what reached the disk."""
    chunks = channel.unary_stream(
        "/fencepost.peer.Peer/Snapshot", Hello.SerializeToString, Chunk.FromString
    )(hello)
    promised = b""
    with image.open("wb") as file:
        try:
            async for chunk in chunks:
                if not file.tell():
                    room.check(image.parent, chunk.total_bytes, "receiving it")
                await asyncio.to_thread(_append, file, chunk.data)
                on_progress(file.tell(), chunk.total_bytes)
                promised = chunk.sha256
        except grpc.aio.AioRpcError as error:
            raise TransferFailed(error.details()) from None
        except room.NoRoom as error:
            chunks.cancel()
            raise TransferFailed(str(error)) from None
    if await asyncio.to_thread(_sync_and_digest, image) != promised:
        raise TransferFailed("the snapshot is cut short, or does not match its digest")


def _append(file: BinaryIO, data: bytes) -> None:
    steps_before = file.tell() // images.STEP_BYTES
    file.write(data)
    if file.tell() // images.STEP_BYTES > steps_before:
        os.fsync(file)


def _sync_and_digest(image: Path) -> bytes:
    with image.open("rb") as file:
        os.fsync(file)
        return hashlib.file_digest(file, "sha256").digest()


async def _check(program: ModuleType, image: Path, *more: Path, is_urgent: bool) -> bytes:
    """Runs a module that ends in `audit.run_as_program`."""
    command = (sys.executable, "-P", "-m", program.__name__, *map(str, (image, *more)))
    try:
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        if not is_urgent and image.stat().st_size > _QUICK_CHECK_BYTES:
            os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
    except OSError as error:
        raise StorageError(f"the check of {image} could not start ({error})") from None
    try:
        output = (await process.communicate())[0].decode().strip()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == audit.DAMAGED_EXIT:
        raise StateDamaged(output)
    if process.returncode or not re.fullmatch("[0-9a-f]{64}", output):
        raise StorageError(output or f"the check of {image} ended with status {process.returncode}")
    return bytes.fromhex(output)
