"""Loopback proxies in front of every link of a cluster, which can be cut or made to go silent."""

import asyncio
import copy
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from enum import Enum, auto

import msgspec

from fencepost_testing.harness.processes import Cluster

HIDDEN_HOST = "127.0.0.2"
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
        with suppress(OSError):
            while data := await source.read(1 << 16):
                await self._flowing.wait()
                if sink.is_closing():
                    break
                if not (is_reply and self._mode is Mode.ONE_WAY):
                    sink.write(data)
                    await sink.drain()
        await self._flowing.wait()
        sink.close()


class Network:
    def __init__(self) -> None:
        self.links: dict[tuple[str, str], Link] = {}
        """By source and target."""

    def isolate(self, voter: str, mode: Mode, from_clients: bool = False) -> None:
        for ends, link in self.links.items():
            if voter in ends and (from_clients or CLIENTS not in ends):
                link.set(mode)

    def heal(self) -> None:
        for link in self.links.values():
            link.set(Mode.OPEN)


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
