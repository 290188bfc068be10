"""Running a command for as long as a lease is held, and no longer."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import fencepost as fp
from fencepost_cli import descendants, supervisor
from fencepost_cli.terminal import complain

WAIT_EXIT = 75
LOST_EXIT = 76
KILL_AFTER_S = 1.0
"""SIGTERM comes up to this long before the lease would be lost, and SIGKILL when it is."""

_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)


async def run_under(
    held: fp.Held, ttl: float, command: list[str], stdin: IO[bytes] | None = None
) -> int:
    """Returns an exit status, and only when nothing that it started runs."""
    notice_s = min(KILL_AFTER_S, ttl / 5)
    held.linger()
    caught = _catch_signals()  # first, or one could end us before the key is released
    inherited = descendants.of(os.getpid())  # from a shell that replaced itself with us
    descendants.adopt_orphans()  # in case the supervisor is killed
    child = await _start_supervisor(command, held, stdin)
    ended = asyncio.create_task(child.wait())
    promised_until = time.monotonic()
    while not ended.done() and (time_left := held.lost.time_left()) > notice_s:
        promised_until = time.monotonic() + time_left  # which a break does not take back
        while caught:
            _forward(child.pid, caught.pop(0))
        await asyncio.wait([ended], timeout=notice_s / 10)
    is_lost = not ended.done() or held.lost.is_set()
    if is_lost:
        if not ended.done():
            descendants.send(descendants.of(child.pid), signal.SIGTERM)
        with suppress(OSError):  # a closed terminal or pipe must not save the command
            complain("the lease is being lost, so the command is being ended")
        await asyncio.wait([ended], timeout=min(promised_until - time.monotonic(), notice_s))
    if not ended.done() or ended.result() < 0:
        await asyncio.to_thread(descendants.kill_ours, inherited)
    returncode = await ended
    return LOST_EXIT if is_lost else supervisor.exit_status(returncode)


async def _start_supervisor(
    command: list[str], held: fp.Held, stdin: IO[bytes] | None
) -> asyncio.subprocess.Process:
    program = (sys.executable, "-P", "-m", supervisor.__name__, str(os.getpid()))
    # An environment cannot hold a NUL, which a job's key may.
    key, fence = held.guard.key.replace("\0", "\\x00"), held.guard.fence
    environment = os.environ | {"FENCEPOST_KEY": key, "FENCEPOST_FENCE": str(fence)}
    if isinstance(held, fp.Job):
        environment["FENCEPOST_ATTEMPTS"] = str(held.attempts)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, supervisor.signals_to_pass_on())
    try:
        return await asyncio.create_subprocess_exec(
            *program, *command, stdin=stdin, env=environment
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _catch_signals() -> list[int]:
    """A list that fills as they come."""
    caught: list[int] = []
    for number in supervisor.signals_to_pass_on():
        asyncio.get_running_loop().add_signal_handler(number, caught.append, number)
    return caught


def _forward(supervisor_pid: int, number: int) -> None:
    """A terminal sends its keys' signals to its whole foreground group, the command included."""
    if number not in _KEYBOARD_SIGNALS or not _is_in_foreground():
        with suppress(ProcessLookupError):
            os.kill(supervisor_pid, number)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
