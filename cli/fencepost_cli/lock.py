"""`fencepost lock`: a command that runs only while it holds a key."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer

import fencepost as fp
from fencepost_cli.sessions import Owner, default_owner
from fencepost_cli.terminal import ConfigFile, Timeout, asynchronous, complain, duration

app = typer.Typer()

HELD_EXIT = 75
LOST_EXIT = 76
NOT_RUN_EXIT = 127
KILL_AFTER_S = 1.0
"""SIGTERM comes up to this long before the lease would be lost, and SIGKILL when it is."""


@app.command()
@asynchronous
async def lock(
    config: ConfigFile,
    key: str,
    command: Annotated[list[str], typer.Argument(help="After `--`.")],
    ttl: Annotated[float, duration("The lease's TTL.")] = 10,
    owner: Owner = None,
    wait: Annotated[float | None, duration("Give up after this.  [default: never]")] = None,
    timeout: Timeout = 10,
) -> None:
    """Run a command under a lease, with its fence in FENCEPOST_FENCE.

    Exits with the command's status; 75 if the key stays held; 76 if the lease was lost, which ends
    the command.
    """
    try:
        async with (
            fp.connect(config, timeout=timeout) as client,
            client.hold(key, owner or default_owner(), ttl, wait) as held,
        ):
            exit_status = await _run(command, held, min(KILL_AFTER_S, ttl / 5))
    except (fp.LeaseHeld, fp.Blocked) as error:
        complain(f"{error}; try again, or --wait longer")
        exit_status = HELD_EXIT
    raise typer.Exit(exit_status)


async def _run(command: list[str], held: fp.Held, notice_s: float) -> int:
    environment = os.environ | {"FENCEPOST_FENCE": str(held.guard.fence)}
    caught = _catch_signals()  # first, or one could end us and leave the command running
    try:
        child = await asyncio.create_subprocess_exec(*command, env=environment)
    except OSError as error:
        complain(f"cannot run {command[0]}: {error.strerror}")
        return NOT_RUN_EXIT
    ended = asyncio.create_task(child.wait())
    while not ended.done() and held.lost.time_left() > notice_s:
        while caught:
            _forward(child.pid, caught.pop(0))
        await asyncio.wait([ended], timeout=notice_s / 10)
    if ended.done() and not held.lost.is_set():
        return ended.result() if ended.result() >= 0 else 128 - ended.result()
    complain("the lease is being lost, so the command is being ended")
    tree = [] if ended.done() else _signal_tree(child.pid, signal.SIGTERM)
    await asyncio.wait([ended], timeout=min(held.lost.time_left(), notice_s))
    for survivor in tree:
        with suppress(psutil.Error):
            survivor.kill()
    await ended
    return LOST_EXIT


def _catch_signals() -> list[int]:
    """A list that fills as they come. An ignored one, as under nohup, stays so for the command."""
    caught: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, caught.append, number)
    return caught


def _forward(pid: int, number: int) -> None:
    """A terminal sends Ctrl-C to its whole foreground group, so the command has had it."""
    if number != signal.SIGINT or not _is_in_foreground():
        _signal_tree(pid, number)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _signal_tree(pid: int, number: int) -> list[psutil.Process]:
    """The command stays in our process group, so that it keeps the terminal."""
    tree: list[psutil.Process] = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        tree = [root, *root.children(recursive=True)]
    for process in tree:
        with suppress(psutil.Error):
            process.send_signal(number)
    return tree
