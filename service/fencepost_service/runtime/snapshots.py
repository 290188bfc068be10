"""Images of the state on the move: sent to voters and admins, fetched, and digested."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import grpc

from fencepost_proto.admin_pb2 import Chunk
from fencepost_proto.peer_pb2 import Hello
from fencepost_service.rpc.tls import RpcContext
from fencepost_storage import audit, database, images
from fencepost_storage.database import StateDamaged, StorageError
from fencepost_storage.folder import Folder

CHUNK_BYTES = 512 * 1024
SEND_TIMEOUT_S = 30.0

_LOWEST_PRIORITY = 19
_serials = count()


class TransferFailed(Exception):
    """The snapshot did not arrive whole. Fetching it again may work."""


@asynccontextmanager
async def checked_image(
    folder: Folder, on_pinned: Callable[[], None] | None = None
) -> AsyncIterator[tuple[Path, bytes]]:
    """A copy of the state and the digest of its rows. Damage is found here, so it never spreads."""
    image = folder.image_path(f"copy-{next(_serials)}")
    try:
        await images.copy(folder.state_path, image, on_pinned)
        yield image, await _audit(image)
    finally:
        await asyncio.to_thread(images.discard, image)


async def send(image: Path, context: RpcContext) -> None:
    digest, total = hashlib.sha256(), image.stat().st_size
    with image.open("rb") as file:
        while data := file.read(CHUNK_BYTES):
            digest.update(data)
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await context.write(Chunk(data=data, total_bytes=total))
    await context.write(Chunk(total_bytes=total, sha256=digest.digest()))


async def fetch(channel: grpc.aio.Channel, hello: Hello, image: Path) -> None:
    """Stream a peer's snapshot to `image`, and check what reached the disk."""
    chunks = channel.unary_stream(
        "/fencepost.peer.Peer/Snapshot", Hello.SerializeToString, Chunk.FromString
    )(hello)
    promised = b""
    with image.open("wb") as file:
        try:
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk.data)
                promised = chunk.sha256
        except grpc.aio.AioRpcError as error:
            raise TransferFailed(error.details()) from None
    if await asyncio.to_thread(_sync_and_digest, image) != promised:
        raise TransferFailed("the snapshot is cut short, or does not match its digest")


def _sync_and_digest(image: Path) -> bytes:
    database.sync_path(image)
    with image.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


async def _audit(image: Path) -> bytes:
    command = (sys.executable, "-P", "-m", audit.__name__, image)
    try:
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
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
        raise StorageError(f"the check of {image} ended with status {process.returncode}")
    return bytes.fromhex(output)
