"""`fencepost lock`: a command that runs only while it holds a key."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli import descendants, supervisor
from fencepost_cli.sessions import Owner, default_owner
from fencepost_cli.terminal import ConfigFile, Timeout, asynchronous, complain, duration

app = typer.Typer()

HELD_EXIT = 75
LOST_EXIT = 76
KILL_AFTER_S = 1.0
"""SIGTERM comes up to this long before the lease would be lost, and SIGKILL when it is."""

_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)


@app.command()
@asynchronous
async def lock(
    config: ConfigFile,
    key: str,
    command: Annotated[list[str], typer.Argument(help="After `--`.")],
    ttl: Annotated[float, duration("The lease's TTL.")] = 10,
    owner: Owner = None,
    wait: Annotated[float | None, duration("Give up after this.  [default: never]")] = None,
    slots: Annotated[
        int | None, typer.Option(help="Hold any one of this many keys: KEY0, KEY1 and so on.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The key's record while it is held.")
    ] = None,
    timeout: Timeout = 10,
) -> None:
    """Run a command under a lease, named in FENCEPOST_KEY and FENCEPOST_FENCE.

    The key is held until all that the command started has ended. Exits with the command's status;
    75 if the key stays held; 76 if the lease was lost, which ends them all.
    """
    owner, payload = owner or default_owner(), None if publish is None else os.fsencode(publish)
    try:
        async with fp.connect(config, timeout=timeout) as client:
            if slots is None:
                holding = client.hold(key, owner, ttl, wait, payload)
            else:
                holding = client.hold_slot(key, slots, owner, ttl, wait, payload)
            async with holding as held:
                exit_status = await _run(command, held, min(KILL_AFTER_S, ttl / 5))
    except (fp.LeaseHeld, fp.Blocked) as error:
        complain(f"{error}; try again, or --wait longer")
        exit_status = HELD_EXIT
    raise typer.Exit(exit_status)


async def _run(command: list[str], held: fp.Held, notice_s: float) -> int:
    """Returns only when nothing that it started runs."""
    held.linger()
    caught = _catch_signals()  # first, or one could end us before the key is released
    inherited = descendants.of(os.getpid())  # from a shell that replaced itself with us
    descendants.adopt_orphans()  # in case the supervisor is killed
    child = await _start_supervisor(command, held.guard)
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


async def _start_supervisor(command: list[str], guard: fp.Guard) -> asyncio.subprocess.Process:
    program = (sys.executable, "-P", "-m", supervisor.__name__, str(os.getpid()))
    environment = os.environ | {"FENCEPOST_KEY": guard.key, "FENCEPOST_FENCE": str(guard.fence)}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, supervisor.signals_to_pass_on())
    try:
        return await asyncio.create_subprocess_exec(*program, *command, env=environment)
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
