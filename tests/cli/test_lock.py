"""`fencepost lock` holds its key for as long as anything that it started runs."""

import os
import signal
import sys

import psutil
import pytest

import fencepost as fp
from tests.cli.test_sessions import running
from tests.support import cli, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")


def locked(script, config, *flags):
    return running("lock", "k", *flags, "--", "sh", "-c", script, config=config)


async def numbers_from(lock):
    return [int(word) for word in (await lock.stdout.readline()).split()]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_key_is_held_while_a_worker_outlives_its_shell(client, config, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    worker = f'trap "timeout 30 cat {gate}; exit" TERM; echo $PPID; while :; do sleep 0.02; done'
    async with locked(f"sh -c '{worker}'; echo done", config) as lock:
        (shell,) = await numbers_from(lock)
        lock.terminate()
        await until(lambda: has_ended(shell))
        with pytest.raises(fp.LeaseHeld):
            async with client.hold("k", "rival", 10, wait=0.5):
                pass
        gate.write_text("")
        assert await lock.wait() == 128 + signal.SIGTERM
    assert await client.lease("k") is None


async def test_a_lost_lease_ends_what_a_trap_started(client, config):
    trap = "trap 'setsid sleep 30 >&- & echo $!; exit' TERM"
    script = f"{trap}; echo $FENCEPOST_FENCE; while :; do sleep 0.02; done"
    async with locked(script, config, "--ttl", "3", "--owner", "o") as lock:
        (fence,) = await numbers_from(lock)
        lock.terminate()
        (straggler,) = await numbers_from(lock)
        await client.release(fp.Guard("k", "o", fence))
        assert await lock.wait() == 76
    assert has_ended(straggler)


async def test_every_signal_that_would_end_lock_is_passed_on(config):
    names = ("USR1", "USR2", "ALRM", "ABRT", "XCPU", "VTALRM", "PROF", "IO", "PWR", "RTMIN")
    numbers = [signal.Signals[f"SIG{name}"].value for name in names]
    traps = "".join(f"trap 'echo {number}' {number}; " for number in numbers)
    script = f"ulimit -c 0; {traps} echo 0; n=0; while [ $((n+=1)) -lt 999 ]; do sleep 0.02; done"
    async with locked(script, config, "--ttl", "3") as lock:
        await numbers_from(lock)
        for number in numbers:
            lock.send_signal(number)
            assert await numbers_from(lock) == [number]


@pytest.mark.parametrize("victim", ["lock", "the command's parent"])
async def test_nothing_outlives_a_sigkill(config, victim):
    script = "(setsid sleep 30 >&- & echo $!); echo $$ $PPID; exec sleep 30 >&-"
    async with locked(script, config) as lock:
        (orphan,), (command, parent) = await numbers_from(lock), await numbers_from(lock)
        os.kill(lock.pid if victim == "lock" else parent, signal.SIGKILL)
        await until(lambda: has_ended(orphan) and has_ended(command), within=20)
        await lock.stdout.read()


async def test_a_command_that_cannot_run_is_named_and_frees_the_key(client, config):
    done = await cli("lock", "k", "--", "/no/such/program", config=config, status=127)
    assert "/no/such/program" in done.err and await client.lease("k") is None
