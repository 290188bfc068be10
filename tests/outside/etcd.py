"""A real etcd of one member, driven through etcdctl."""

import asyncio
import json
import subprocess
from base64 import b64decode
from contextlib import asynccontextmanager

from fencepost_testing.harness.processes import free_ports
from tests.support import run, until


class Etcd:
    def __init__(self, port):
        self.address, self.spare_address = (f"http://127.0.0.1:{port + at}" for at in (0, 2))
        self._command = ("etcdctl", f"--endpoints={self.address}")

    async def __call__(self, *arguments, **options):
        return (await run(*self._command, *arguments, **options)).out.strip()

    async def json(self, *arguments, **options):
        return json.loads(await self(*arguments, "--write-out=json", **options))

    async def refusal(self, *arguments, **options):
        done = await run(*self._command, *arguments, status=None, **options)
        assert done.returncode
        return done.err

    async def keys(self, *arguments):
        return [
            b64decode(pair["key"]).decode()
            for pair in (await self.json("get", *arguments)).get("kvs", ())
        ]

    async def pair(self, key):
        return (await self.json("get", key))["kvs"][0]

    async def txn(self, compares, requests):
        """Its responses, or None if a comparison failed."""
        script = "\n".join([*compares, "", *requests, "", "", ""])
        reply = await self.json("txn", stdin=script.encode())
        return reply.get("responses", []) if reply.get("succeeded") else None

    async def lease(self, ttl):
        return (await self("lease", "grant", ttl)).split()[1]

    @asynccontextmanager
    async def running(self, *arguments):
        """Gives a function that reads its next line. It is interrupted at the end."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = await asyncio.create_subprocess_exec(*self._command, *arguments, **pipes)

        async def next_line():
            return (await process.stdout.readline()).decode().strip()

        try:
            yield next_line
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


@asynccontextmanager
async def started(folder, *flags):
    with free_ports() as port:
        etcd, peer = Etcd(port), f"http://127.0.0.1:{port + 1}"
        command = (
            *("etcd", f"--data-dir={folder}", "--log-level=error", "--max-txn-ops=1000"),
            *(f"--listen-client-urls={etcd.address}", f"--advertise-client-urls={etcd.address}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            *(
                f"--initial-cluster=default={peer}",
                "--heartbeat-interval=20",
                "--election-timeout=100",
            ),
        )
        with subprocess.Popen([*command, *flags]) as process:
            try:
                await until(lambda: etcd("get", "none", "--write-out=json", status=None))
                yield etcd
            finally:
                process.kill()
