"""Real voter processes on loopback, made and run through the `fencepost` program."""

import asyncio
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from fencepost import admin
from fencepost.config import Config
from fencepost.status import ClusterStatus, cluster_status
from fencepost_testing.harness.expectations import eventually, expect

PROGRAM = (sys.executable, "-P", "-m", "fencepost_cli")
PORTS = 20


@contextmanager
def free_ports() -> Iterator[int]:
    """The first of a block of ports. Holding the last keeps other runs off the block."""
    while True:
        base = random.SystemRandom().randrange(10_000, 32_000, PORTS)
        try:
            claim = socket.create_server(("127.0.0.1", base + PORTS - 1))
        except OSError:
            continue
        with claim:
            if all(map(_is_free, range(base, base + PORTS - 1))):
                yield base
                return


class Cluster:
    def __init__(self, folder: Path, base_port: int) -> None:
        self.folder, self.base_port = folder, base_port
        self.client_file, self.admin_file = folder / "client.toml", folder / "admin.toml"
        self.shared_file = folder / "voters.toml"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def names(self) -> list[str]:
        if self.shared_file.exists():
            return list(msgspec.toml.decode(self.shared_file.read_bytes())["members"])
        return sorted(file.stem for file in self.folder.glob("voter-*.toml"))

    def file_of(self, name: str) -> Path:
        return self.shared_file if self.shared_file.exists() else self.folder / f"{name}.toml"

    def issue(self, name: str, tenant: str) -> Path:
        """Makes a client's certificate, and returns its file."""
        run_quietly(["cert", "issue", str(self.folder), name, "--tenant", tenant])
        return self.folder / f"{name}.toml"

    def start(self, *names: str, environment: Mapping[str, str] | None = None) -> None:
        for name in names or self.names:
            assert not self.is_running(name)
            self.processes[name] = self._serve(name, environment)

    def _serve(self, name: str, environment: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("ab") as log:
            command = (*PROGRAM, "serve", self.file_of(name), "--name", name)
            return subprocess.Popen(command, stderr=log, env=environment)

    def is_running(self, name: str) -> bool:
        return name in self.processes and self.processes[name].poll() is None

    def signal(self, number: signal.Signals, *names: str) -> None:
        for name in names or list(self.processes):
            self.processes[name].send_signal(number)

    def kill(self, *names: str) -> None:
        self.signal(signal.SIGKILL, *names)
        for name in names or self.processes:
            self.processes[name].wait()

    async def stop(self, name: str) -> int:
        self.signal(signal.SIGTERM, name)
        return await self.exit_status(name)

    async def exit_status(self, name: str) -> int:
        return await asyncio.to_thread(self.processes[name].wait, 60)

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def data(self, name: str) -> Path:
        return self.folder / name / "data"

    def lose_disk(self, name: str) -> None:
        self.kill(name)
        shutil.rmtree(self.data(name))

    @contextmanager
    def editing(self, name: str) -> Iterator[dict[str, Any]]:
        file = self.folder / f"{name}.toml"
        yield (settings := msgspec.toml.decode(file.read_bytes()))
        file.write_bytes(msgspec.toml.encode(settings))

    async def status(self) -> ClusterStatus:
        return await cluster_status(Config(self.admin_file))

    async def leader(self) -> str:
        async def has_a_leader() -> str | None:
            found = (await self.status()).leader
            return found.name if found else None

        return await eventually(has_a_leader)

    async def settled(self) -> ClusterStatus:
        """Waits until every member runs, votes and follows one leader, and V2 has started."""

        async def all_follow_one_leader() -> ClusterStatus | None:
            found = await self.status()
            leader = found.leader
            agree = leader and all(
                voter.status
                and voter.status.leader == leader.name
                and voter.status.history.active_epoch
                and voter.status.role != "learner"
                for voter in found.voters
            )
            return found if agree else None

        return await eventually(all_follow_one_leader, within=120)

    async def verify(self) -> None:
        async with admin.connect(self.admin_file) as operator:
            expect((await operator.verify()).is_equal, "the voters' states are equal")

    async def term(self) -> int:
        newest = (await self.status()).newest
        return newest.term if newest else 0

    def settings(self) -> dict[str, Any]:
        """What a report records of the voters' file: all that is not a name or an address."""
        file = msgspec.toml.decode(self.file_of(self.names[0]).read_bytes())
        kept = {key: file[key] for key in ("history", "log_keep_bytes") if key in file}
        return {"voters": len(self.names), **kept}

    def memory_bytes(self, name: str) -> int:
        """Resident, with any helper process that the voter has started."""
        total = 0
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.processes[name].pid)
            total += process.memory_info().rss
            # Looking for children is slow, and there are some only while there is an image.
            for helper in process.children() if any(self.data(name).glob("*.image")) else []:
                total += helper.memory_info().rss
        return total

    def disk_bytes(self, name: str) -> int:
        total = 0
        for file in self.data(name).iterdir():
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total


def run_quietly(arguments: list[str]) -> None:
    subprocess.run([*PROGRAM, *arguments], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def blank(parent: Path | None, kind: type[Cluster]) -> Iterator[Cluster]:
    """Ports, and the name of a folder that is yet to be made. Nothing outlives the block."""
    with tempfile.TemporaryDirectory(dir=parent) as scratch, free_ports() as base_port:
        cluster = kind(Path(scratch) / "cluster", base_port)
        try:
            yield cluster
        finally:
            cluster.kill()


@contextmanager
def founded(
    *flags: object,
    parent: Path | None = None,
    run: Callable[[list[str]], object] = run_quietly,
    kind: type[Cluster] = Cluster,
) -> Iterator[Cluster]:
    """A cluster made with `init`'s flags, not yet started."""
    with blank(parent, kind) as cluster:
        arguments = ("init", cluster.folder, "--base-port", cluster.base_port, *flags)
        run([str(argument) for argument in arguments])
        yield cluster


@asynccontextmanager
async def serving(*flags: object, parent: Path | None = None) -> AsyncIterator[Cluster]:
    """The same, started and settled."""
    with founded(*flags, parent=parent) as cluster:
        cluster.start()
        await cluster.settled()
        yield cluster


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
