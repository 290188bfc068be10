import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil

import fencepost as fp
from fencepost_testing.harness.processes import PROGRAM
from tests.support import cli, cli_json, create, run, until


@asynccontextmanager
async def running(*arguments, config, terminal=None):
    process = await asyncio.create_subprocess_exec(
        *(("setsid", "--ctty") if terminal else ()),
        *PROGRAM,
        *arguments,
        stdin=terminal,
        stdout=subprocess.PIPE,
        env=os.environ | {"FENCEPOST_CONFIG": str(config)},
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def test_records_from_a_shell_keep_their_bytes_and_stay_text(config):
    key, value = "a'; DROP TABLE\x1b[2J[bold]", b"\xff\x00\x1b[31m\r\n"
    async with running("watch", "--after", "0", "--json", config=config) as watch:
        assert (await cli_json("put", key, config=config, stdin=value))["generation"] == 1
        assert (
            json.loads(await watch.stdout.readline())["record"]["payload_base64"] == "/wAbWzMxbQ0K"
        )
    assert (await cli("get", key, config=config)).stdout == value
    listing = (await cli("list", config=config)).out
    assert listing == "a'; DROP TABLE\\x1b[2J[bold]\t\\xff\\x00\\x1b[31m\\r\\n\n"
    assert (await cli_json("delete", key, config=config))["deleted"]
    assert "no record" in (await cli("get", key, config=config, status=1)).err


async def test_lock_passes_on_the_fence_and_the_status_and_has_its_own_for_a_held_key(
    client, config
):
    done = await cli(
        "lock", "k", "--", "sh", "-c", "echo $FENCEPOST_FENCE; exit 3", config=config, status=3
    )
    guard = (await client.transition(create("k"))).guard
    assert 0 < int(done.out) < guard.fence
    assert (await cli_json("lease", "k", config=config))["fence"] == guard.fence
    assert not (
        await cli("lock", "k", "--wait", "0.2s", "--", "echo", "ran", config=config, status=75)
    ).out


async def test_lock_ends_its_command_when_the_lease_is_lost(client, config):
    script = "sleep 600 & echo $FENCEPOST_FENCE $!; wait"
    async with running(
        "lock", "k", "--ttl", "3", "--owner", "o", "--", "sh", "-c", script, config=config
    ) as lock:
        fence, pid = map(int, (await lock.stdout.readline()).split())
        grandchild = psutil.Process(pid)
        await client.release(fp.Guard("k", "o", fence))
        assert await lock.wait() == 76
    await until(lambda: not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE)


async def test_lock_passes_on_a_signal_that_comes_as_its_command_starts(config):
    script = "trap 'exit 5' TERM; kill $PPID; for _ in $(seq 500); do sleep 0.02; done"
    await cli("lock", "k", "--", "sh", "-c", script, config=config, status=5)


async def test_lock_leaves_its_command_as_deaf_to_hangups_as_it_is(config):
    lock = ("nohup", *PROGRAM, "lock", "k", "--config", config, "--")
    assert (await run(*lock, "sh", "-c", "kill -HUP $PPID $$; echo alive")).out == "alive\n"


async def test_ctrl_c_reaches_locks_command_once(config):
    script = "trap 'echo INT' INT; trap 'exit 5' TERM; echo up; while :; do sleep 0.02; done"
    keyboard, terminal = os.openpty()
    async with running(
        "lock", "k", "--", "sh", "-c", script, config=config, terminal=terminal
    ) as lock:
        await lock.stdout.readline()
        os.write(keyboard, b"\x03")
        assert await lock.stdout.readline() == b"INT\n"
        lock.send_signal(signal.SIGINT)  # a copy of the first might have merged with it
        lock.terminate()
        assert (await lock.stdout.read(), await lock.wait()) == (b"", 5)
    os.close(keyboard)
    os.close(terminal)


async def test_a_command_starts_only_once_its_supervisor_has_left_the_terminal():
    """Or a Ctrl-C would reach both, and be passed on a second time."""
    slow_supervisor = """if True:
        import os, sys, time
        from fencepost_cli import supervisor
        setsid = os.setsid
        os.setsid = lambda: (time.sleep(0.5), setsid())
        sys.exit(supervisor.supervise(os.getppid(), sys.argv[1:]))
    """
    compare = "import os; print(os.getsid(os.getppid()) == os.getsid(0))"
    ran = await run(sys.executable, "-c", slow_supervisor, sys.executable, "-c", compare)
    assert ran.out == "False\n"


async def test_facts_and_obligations_from_a_shell(client, issue):
    config, digest = issue("reconciler"), "ab" * 32
    binding = await cli_json("fact", "bind", "op", config=config, stdin=b"plan")
    await cli("fact", "bind", "next", "x", "--requires", f"op={binding['digest']}", config=config)
    assert (await cli_json("fact", "get", "next", config=config))["requires"] == {
        "op": binding["digest"]
    }
    push = fp.Obligation("op", "push", bytes.fromhex(digest))
    await client.transition(create("k", oblige=push, release=True))
    assert "OUTSTANDING" in (await cli("obligation", "list", config=config)).out
    settle = ("obligation", "settle", "op", "push", digest, "--evidence", digest)
    await cli(*settle, "--state", "Superseded", "--successor", "op", "again", digest, config=config)
    listed = await cli_json("obligation", "list", "--state", "outstanding", config=config)
    assert (listed["step"], listed["supersedes"]["step"]) == ("again", "push")


async def test_the_shell_completes_commands():
    asking = {
        "_FENCEPOST_COMPLETE": "complete_bash",
        "COMP_WORDS": "fencepost le",
        "COMP_CWORD": "1",
    }
    done = subprocess.run(PROGRAM, env=os.environ | asking, capture_output=True, text=True)
    assert sorted(done.stdout.split()) == ["leader", "lease", "leases"]
