"""Loopback proxies in front of every link of a cluster, which can be cut, slowed or silenced."""

import asyncio
import copy
import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from enum import Enum, auto

import msgspec

from fencepost_testing.harness.processes import Cluster

HIDDEN_HOST = "127.0.0.2"
CHUNK_BYTES, CHUNKS_ON_THE_WAY = 32 * 1024, 256
CLIENTS = "clients"
"""Stands for every client, as the source of a link."""


class Mode(Enum):
    OPEN = auto()
    CUT = auto()
    """Connections are reset."""
    SILENT = auto()
    """Nothing gets through, and nobody is told."""
    ONE_WAY = auto()
    """Calls get through, and their replies are dropped."""


class Link:
    def __init__(self, port: int, host: str = "127.0.0.1") -> None:
        self._target, self._mode = (host, port), Mode.OPEN
        self.delay_s, self.bytes_per_s = 0.0, math.inf
        """Each way."""
        self._free_at = dict.fromkeys((False, True), 0.0)  # for calls, and for replies
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._ends: set[asyncio.StreamWriter] = set()

    def set(self, mode: Mode) -> None:
        if mode is Mode.CUT or self._mode is Mode.ONE_WAY:  # TLS cannot go on after a loss
            for end in self._ends:
                end.transport.abort()
        self._mode = mode
        (self._flowing.clear if mode is Mode.SILENT else self._flowing.set)()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = {writer}
        with suppress(OSError, asyncio.CancelledError):  # asyncio logs a cancelled handler
            if self._mode is not Mode.CUT:
                far_reader, far_writer = await asyncio.open_connection(*self._target)
                ends.add(far_writer)
                self._ends |= ends
                await asyncio.gather(
                    self._pump(reader, far_writer, is_reply=False),
                    self._pump(far_reader, writer, is_reply=True),
                )
        self._ends -= ends
        for end in ends:
            end.close()

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, is_reply: bool
    ) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(CHUNKS_ON_THE_WAY)
        sending = asyncio.create_task(self._send(source, on_the_way, is_reply))
        try:
            with suppress(OSError):
                while data := await _next_to_arrive(on_the_way):
                    await self._flowing.wait()
                    if sink.is_closing():
                        break
                    if not (is_reply and self._mode is Mode.ONE_WAY):
                        sink.write(data)
                        await sink.drain()
        finally:
            sending.cancel()
        await self._flowing.wait()
        sink.close()

    async def _send(
        self,
        source: asyncio.StreamReader,
        on_the_way: asyncio.Queue[tuple[float, bytes]],
        is_reply: bool,
    ) -> None:
        with suppress(OSError):
            while data := await source.read(CHUNK_BYTES):
                begins_at = max(self._free_at[is_reply], time.monotonic())
                self._free_at[is_reply] = sent_at = begins_at + len(data) / self.bytes_per_s
                await on_the_way.put((sent_at + self.delay_s, data))
        await on_the_way.put((0, b""))


async def _next_to_arrive(on_the_way: asyncio.Queue[tuple[float, bytes]]) -> bytes:
    arrives_at, data = await on_the_way.get()
    if (left := arrives_at - time.monotonic()) > 0:
        await asyncio.sleep(left)
    return data


class Network:
    def __init__(self) -> None:
        self.links: dict[tuple[str, str], Link] = {}
        """By source and target."""

    def isolate(self, voter: str, mode: Mode, from_clients: bool = False) -> None:
        for ends, link in self.links.items():
            if voter in ends and (from_clients or CLIENTS not in ends):
                link.set(mode)

    def between_voters(self, one_of_them: str | None = None) -> list[Link]:
        return [
            link
            for ends, link in self.links.items()
            if CLIENTS not in ends and one_of_them in (None, *ends)
        ]

    def heal(self) -> None:
        for link in self.links.values():
            link.set(Mode.OPEN)
            link.delay_s, link.bytes_per_s = 0, math.inf


@asynccontextmanager
async def in_front_of(cluster: Cluster) -> AsyncIterator[Network]:
    """For voters that share a file and have not started. Each gets a copy that leads through us."""
    network, shared = Network(), msgspec.toml.decode(cluster.shared_file.read_bytes())
    cluster.shared_file.unlink()
    async with AsyncExitStack() as stack:

        async def relay(source: str, target: str, port: int, target_port: int) -> str:
            link = network.links[source, target] = Link(target_port, HIDDEN_HOST)
            server = await asyncio.start_server(link.serve, "127.0.0.1", port)
            stack.callback(server.close)
            stack.callback(link.set, Mode.CUT)
            return f"127.0.0.1:{server.sockets[0].getsockname()[1]}"

        for name, listed in shared["members"].items():
            await relay(CLIENTS, name, _port(listed["clients"]), _port(listed["clients"]))
            own = copy.deepcopy(shared) | {"listen_host": HIDDEN_HOST}
            for peer, entry in own["members"].items():
                if peer != name:
                    entry["peers"] = await relay(name, peer, 0, _port(entry["peers"]))
            cluster.file_of(name).write_bytes(msgspec.toml.encode(own))
        yield network


def _port(address: str) -> int:
    return int(address.rpartition(":")[2])
