"""An application that runs on the release or on this checkout: `either_client.py JOB ARGUMENTS`."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import fencepost as fp
from fencepost_bench import workload

KEYRING = fp.Keyring({"old": bytes(range(32))}, active="old")


def create(key, payload=b"", **options):
    return fp.Step(key, fp.Acquire("pod-a", 3600), fp.Create(payload), **options)


async def load(config):
    """Writes and is rejected until its input ends. It answers each line once it has got further."""
    sessions, is_running, wrote = workload.make_sessions(4, "load/"), True, asyncio.Event()
    async with fp.connect(config, timeout=60) as client:

        async def write(session):
            while is_running:
                session.took(await client.transition(session.next_step()))
                stale = fp.Step(session.key, session.guard, fp.Delete(session.generation + 1))
                await workload.expect_error(client, client.prepare(stale), fp.GenerationMismatch)
                wrote.set()
                await asyncio.sleep(0.05)

        async with asyncio.TaskGroup() as writers:
            for session in sessions:
                writers.create_task(write(session))
            while await asyncio.to_thread(sys.stdin.readline):
                for _ in sessions:
                    wrote.clear()
                    await wrote.wait()
                print("going on", flush=True)
            is_running = False
        assert await workload.read_back(client, "load/", sessions) == len(sessions)


async def save_requests(config, file):
    """Of V1 and V2: some that succeed, some that are rejected, and some that are voided."""
    key = Path(file).name
    async with fp.connect(config, timeout=60) as client:
        await client.bind("op", b"plan")
        guard = (await client.transition(create(key))).guard
        effect = fp.Obligation("op", "push", bytes(32))
        await client.transition(create(f"{key}/blocked", oblige=effect, release=True))
        steps = [
            create(f"{key}/new"),
            create(key),
            create(f"{key}/blocked"),
            fp.Step(key, guard, fp.Create(b"")),
            fp.Step(key, guard, fp.Delete(7)),
            fp.Step(key, fp.Guard(key, "another", 1), fp.Delete(1)),
            fp.Step(f"{key}/absent", fp.Acquire("pod-a", 1), fp.Delete(1)),
            fp.Step(f"{key}/absent", fp.Acquire("pod-a", 1, expected_fence=7)),
            create(f"{key}/voided"),
        ]
        v1 = [fp.Request(os.urandom(16), (step,)) for step in steps]
        v2 = [client.prepare(step) for step in steps]
        for requests in (v1, v2):
            await client.void(requests[-1])
        with suppress(fp.MissingDependency):
            await client.transition(create("k", oblige=fp.Obligation("unbound", "s", bytes(32))))
    Path(file).write_text("\n".join(request.to_bytes().hex() for request in v1 + v2))


async def execute(config, file):
    """Prints the answer to each saved request."""
    lines = Path(file).read_text().split()
    async with fp.connect(config, timeout=60) as client:
        for line in lines:
            (answer,) = await client.execute_many([fp.Request.from_bytes(bytes.fromhex(line))])
            if isinstance(answer, fp.FencepostError):
                print(repr(answer), vars(answer))
            else:
                print(answer.revision, [(step.guard, step.generation) for step in answer.steps])


async def leave_journal_and_seal(config, path):
    """On the release only: a request in a journal, as a crash before sending would leave it."""
    from fencepost.client import Journal
    from fencepost.config import Config

    async with fp.connect(config, keyring=KEYRING) as client:
        await client.transition(create("sealed", b"secret"))
        journal = Journal(Path(path), Config(config).identity)
        await journal.add([client.prepare(create("journalled", b"kept"))])
        await journal.close()


async def unseal(config):
    async with fp.connect(config, keyring=KEYRING, timeout=60) as client:
        print((await client.get("sealed")).payload.decode())


async def look_around(config, after):
    """Waits for the key `fleet/pod`, and prints all that it can see of `fleet/`."""
    async with fp.connect(config, timeout=60) as client:
        print([record.key async for record in client.list("fleet/")], flush=True)
        print((await client.lease("fleet/ue")).owner, flush=True)
        async with client.hold("fleet/pod", "released", 60):
            await client.transition(create("fleet/end"))
        kinds = set()
        async for event in client.watch("fleet/", int(after)):
            kinds.add(event.kind.name)
            if event.key == "fleet/end":
                break
        print(sorted(kinds))


async def public_names():
    print(json.dumps({name: getattr(fp, name).__module__ for name in fp.__all__}))


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
