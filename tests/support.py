"""What many tests do to a real cluster."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
import urllib.error
import urllib.request
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost_bench import workload
from fencepost_testing.harness.expectations import eventually
from tests import forking

ROOT = Path(__file__).parents[1]
HOSTS = ("--hosts", "127.0.0.11,127.0.0.12,127.0.0.13")
"""Each voter on an address of its own, as on three machines."""


def create(key, payload=b"v1", owner="pod-a", ttl=60, **options):
    return fp.Step(key, fp.Acquire(owner, ttl), fp.Create(payload), **options)


async def run(*command, status=0, stdin=b"", **options):
    """Runs a program to its end. It must exit with `status`, and never show a traceback."""
    done = await asyncio.to_thread(
        subprocess.run, list(map(str, command)), input=stdin, capture_output=True, **options
    )
    return _checked(done, status)


def _checked(done, status):
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert "Traceback" not in done.err, done.err
    assert status is None or done.returncode == status, done.out + done.err
    return done


async def cli(*arguments, config=None, status=0, stdin=b""):
    """As `run`, for the `fencepost` program."""
    environment = os.environ | {"FENCEPOST_CONFIG": str(config or "")}
    return _checked(await asyncio.to_thread(forking.run, arguments, environment, stdin), status)


async def cli_json(*arguments, **options):
    return json.loads((await cli(*arguments, "--json", **options)).out)


@asynccontextmanager
async def program(source, *arguments):
    """A Python process whose output can be read line by line. It is killed at the end."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-u", "-c", textwrap.dedent(source), *map(str, arguments)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def until(holds, within=30):
    """Waits for a plain or an async function to give something true, and returns that."""

    async def condition():
        found = holds()
        return await found if asyncio.iscoroutine(found) else found

    return await eventually(condition, within)


def fetch(address, path):
    """An HTTP status and its page; (0, "") while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{address}{path}", timeout=10) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return 0, ""


async def start_and_found(cluster):
    cluster.start()
    assert await admin.found(cluster.admin_file)
    await cluster.settled()
    return cluster


async def lease_ends(client, key):
    async def has_ended():
        return await client.lease(key) is None

    await until(has_ended)


async def followers_of(cluster):
    leader = await cluster.leader()
    return [name for name in cluster.names if name != leader]


async def kill_leader(cluster):
    """Kills the leader and starts it again."""
    cluster.kill(leader := await cluster.leader())
    cluster.start(leader)
    await cluster.settled()


async def status_of(cluster, name):
    return next(voter.status for voter in (await cluster.status()).voters if voter.name == name)


async def assert_equal_states(cluster):
    await cluster.settled()
    async with admin.connect(cluster.admin_file) as operator:
        assert (await operator.verify()).is_equal


async def outrun(cluster, client):
    """Writes until the running voters have trimmed what a stopped one would need."""
    async with admin.connect(cluster.admin_file) as operator:

        async def stopped_voters_are_forgotten():
            await client.transition(create(f"filler/{uuid.uuid4()}", bytes(4096), release=True))
            began.append(asyncio.get_running_loop().time())
            return began[-1] - began[0] > 1.2  # a leader keeps the log for 1 s of silence

        began = []
        await until(stopped_voters_are_forgotten)
        for _ in range(2):  # each saves the state, after which the log is trimmed
            await operator.verify()


class Load:
    def __init__(self):
        self.writes = 0
        self.is_running = True

    async def goes_on(self):
        before = self.writes
        await until(lambda: self.writes >= before + 8)


@asynccontextmanager
async def checked_load(config, pause=0.1):
    """Writers in the background. No call may fail, and no write be lost or repeated."""
    prefix, load = f"load-{uuid.uuid4().hex[:6]}/", Load()
    sessions = workload.make_sessions(4, prefix)
    async with fp.connect(config, timeout=60) as client:

        async def write():
            while load.is_running:
                steps = [session.next_step() for session in sessions]
                outcomes = await asyncio.gather(*map(client.transition, steps))
                for session, outcome in zip(sessions, outcomes, strict=True):
                    session.took(outcome)
                load.writes += len(sessions)
                await asyncio.sleep(pause)

        async with asyncio.TaskGroup() as writers:
            writers.create_task(write())
            await load.goes_on()
            yield load
            await load.goes_on()
            load.is_running = False
        assert await workload.read_back(client, prefix, sessions) == len(sessions)


def channel_to(config, voter):
    """A bare gRPC channel, for what our own client would never send."""
    settings = Config(config)
    return settings.channel_to(voter, settings.voters[voter])


def flip(path, marker):
    """Flips one bit in each copy of `marker` in a file. Returns how many there were."""
    data = path.read_bytes()
    path.write_bytes(data.replace(marker, bytes([marker[0] ^ 1]) + marker[1:]))
    return data.count(marker)
