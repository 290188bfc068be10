"""All the processes that one process has started, however far down: keeping and ending them."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_KILL_AGAIN_S = 0.01


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes our child, where it would have become init's."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def on_parents_death(number: int) -> None:
    """Have the kernel send us this signal when our parent ends, however it ends."""
    _prctl(_PR_SET_PDEATHSIG, number)


def of(pid: int) -> set[psutil.Process]:
    """Those that still run."""
    running = set()
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                # A process whose first thread has ended looks dead while its others run.
                if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    running.add(process)
    return running


def send(processes: Collection[psutil.Process], number: int) -> None:
    """Oldest first, or a shell could see its child end and go on to its next line."""
    for process in sorted(processes, key=lambda each: (each.create_time(), each.pid)):
        with suppress(psutil.Error):
            process.send_signal(number)


def kill_ours(spared: Collection[psutil.Process] = ()) -> None:
    """Looks again until none is left, because any of them may just have started another."""
    while left := of(os.getpid()).difference(spared):
        send(left, signal.SIGKILL)
        time.sleep(_KILL_AGAIN_S)


def _prctl(option: int, value: int) -> None:
    """Only Linux has it."""
    if sys.platform == "linux" and ctypes.CDLL(None, use_errno=True).prctl(
        option, ctypes.c_ulong(value)
    ):
        raise OSError(ctypes.get_errno(), f"prctl({option}): {os.strerror(ctypes.get_errno())}")
