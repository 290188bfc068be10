"""The process between `lock` or `take` and its command. It ends when all that it started has.

It passes on the signals that it gets, and kills everything if `lock` dies, which `lock` could not
do for itself. It is run as `python -m fencepost_cli.supervisor LOCK_PID COMMAND...`, with those
signals blocked, so that one which comes while Python starts waits for the command.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

from fencepost_cli import descendants

NOT_RUN_EXIT = 127
SIGNALLED_EXIT = 128
"""Plus the signal's number, as in a shell."""

_NOT_PASSED_ON = {
    # These cannot be caught,
    *("SIGKILL", "SIGSTOP"),
    # these end no process,
    *("SIGCHLD", "SIGCONT", "SIGINFO", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH"),
    # and a process that caught a fault of its own would meet it again for ever.
    *("SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV"),
}


def signals_to_pass_on() -> set[int]:
    """An ignored one, as under nohup, is left out, and so stays ignored by the command."""
    left_out = {each for each in signal.Signals if each.name in _NOT_PASSED_ON}
    return {
        number
        for number in signal.valid_signals() - left_out
        if signal.getsignal(number) is not signal.SIG_IGN
    }


def exit_status(returncode: int) -> int:
    return returncode if returncode >= 0 else SIGNALLED_EXIT - returncode


def supervise(lock_pid: int, command: list[str]) -> int:
    """Returns the command's exit status."""
    awaited = signals_to_pass_on() | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # if it is ignored, no status is kept for us
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    descendants.adopt_orphans()
    descendants.on_parents_death(signal.SIGCHLD)
    command_pid, returncode = _start(command, awaited), -signal.SIGKILL
    with suppress(ChildProcessError):  # raised when nothing is left to wait for
        while os.getppid() == lock_pid:
            for pid, its_returncode in _reap():
                if pid == command_pid:
                    command_pid, returncode = 0, its_returncode  # its ID may now be used again
            if (number := signal.sigwait(awaited)) != signal.SIGCHLD:
                descendants.send(descendants.of(os.getpid()), number)
        descendants.kill_ours()
    return exit_status(returncode)


def _start(command: list[str], blocked: set[int]) -> int:
    """The command stays in `lock`'s process group, and so keeps the terminal.

    We leave the group before the command runs, so that a signal to it neither kills us nor is
    passed on once more.
    """
    gate, opener = os.pipe()
    if pid := os.fork():
        os.setsid()
        os.write(opener, b"go")
        os.close(opener)
        os.close(gate)
        return pid
    try:
        descendants.on_parents_death(signal.SIGKILL)  # for when we are killed along with `lock`
        os.close(opener)
        if os.read(gate, 1):
            _become(command, blocked)
    finally:
        os._exit(NOT_RUN_EXIT)


def _become(command: list[str], blocked: set[int]) -> None:
    """Returns only if the command cannot be run."""
    for number in {signal.SIGPIPE, signal.SIGXFSZ} | (blocked & {signal.SIGINT}):
        signal.signal(number, signal.SIG_DFL)  # Python changes these as it starts
    signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "it has no name"
        print(f"fencepost: cannot run {command[0]!r}: {why}", file=sys.stderr, flush=True)


def _reap() -> Iterator[tuple[int, int]]:
    """The ID and return code of each child that has ended."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        yield pid, os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
