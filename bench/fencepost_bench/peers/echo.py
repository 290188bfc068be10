"""The floor's servers: `python -m fencepost_bench.peers.echo FOLDER PORT [FOLLOWER_PORT]`.

They do the least that a replicated store can on grpcio: the leader and one follower each sync a
batch to a file that was allocated ahead, and then it is answered. They have no rules, state or
Raft.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import grpc
import uvloop

METHOD = "/floor.Floor/Write"
CALL_BYTES, REPLY_BYTES = 256, 16
"""About those of a guarded write of 128 bytes, and of its outcome."""
FILE_BYTES = 16 * 1024 * 1024

_OPTIONS = (
    ("grpc.enable_channelz", 0),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1024 * 1024),
)
_CHANNEL_OPTIONS = (
    *_OPTIONS,
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
)

Context = grpc.aio.ServicerContext[Any, Any]


def channel_to(port: int, certificates: Path) -> grpc.aio.Channel:
    credentials = grpc.ssl_channel_credentials(*_pems(certificates))
    return grpc.aio.secure_channel(f"127.0.0.1:{port}", credentials, _CHANNEL_OPTIONS)


class Ring:
    """A file that is written round and round, so a sync never has to save its size."""

    def __init__(self, path: Path) -> None:
        self._descriptor, self._offset = os.open(path, os.O_CREAT | os.O_WRONLY), 0
        self.sync(bytes(FILE_BYTES))

    def sync(self, data: bytes) -> None:
        if self._offset + len(data) > FILE_BYTES:
            self._offset = 0
        self._offset += os.pwrite(self._descriptor, data, self._offset)
        os.fdatasync(self._descriptor)


class Follower:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring

    async def serve(self, batches: AsyncIterator[bytes], context: Context) -> None:
        async for batch in batches:
            self._ring.sync(batch)
            await context.write(b"synced")


class Leader:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._waiting: list[tuple[bytes, asyncio.Future[None]]] = []
        self._has_calls = asyncio.Event()

    async def serve(self, frames: AsyncIterator[bytes], context: Context) -> None:
        unanswered: asyncio.Queue[tuple[bytes, asyncio.Future[None]]] = asyncio.Queue()

        async def answer() -> None:
            while True:
                frame, synced = await unanswered.get()
                await synced
                await context.write(bytes(len(frame) // CALL_BYTES * REPLY_BYTES))

        answering = asyncio.create_task(answer())
        try:
            async for frame in frames:
                self._waiting.append(waiter := (frame, asyncio.Future[None]()))
                unanswered.put_nowait(waiter)
                self._has_calls.set()
        finally:
            answering.cancel()

    async def replicate(self, follower: grpc.aio.Channel) -> None:
        link: Any = follower.stream_stream(METHOD)(wait_for_ready=True)
        while True:
            await self._has_calls.wait()
            self._has_calls.clear()
            waiting, self._waiting = self._waiting, []
            await link.write(batch := b"".join(frame for frame, _ in waiting))
            self._ring.sync(batch)
            await link.read()
            for _, synced in waiting:
                if not synced.done():
                    synced.set_result(None)


async def main(folder: Path, port: int, follower_port: int | None = None) -> None:
    """`folder` is a voter's, for its certificate and its disk."""
    ring, (authority, key, certificate) = Ring(folder / "floor"), _pems(folder)
    member = Follower(ring) if follower_port is None else Leader(ring)
    handlers: Any = {"Write": grpc.stream_stream_rpc_method_handler(member.serve)}
    service = grpc.method_handlers_generic_handler("floor.Floor", handlers)
    server = grpc.aio.server(handlers=[service], options=_OPTIONS)
    credentials = grpc.ssl_server_credentials([(key, certificate)], authority, True)
    server.add_secure_port(f"127.0.0.1:{port}", credentials)
    await server.start()
    if isinstance(member, Leader) and follower_port:
        await member.replicate(channel_to(follower_port, folder))
    await server.wait_for_termination()


def _pems(folder: Path) -> list[bytes]:
    return [(folder / f"{part}.pem").read_bytes() for part in ("ca", "key", "cert")]


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
