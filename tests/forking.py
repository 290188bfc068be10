"""Real processes of the `fencepost` program, without the half second that its imports take."""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile

from fencepost_cli.commands import app_for
from fencepost_testing.harness import processes

_NUMBER_BYTES = 16


@cache
def _server(name):
    """The socket to a fork server. Children of one server share its hash seed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = (sys.executable, "-P", Path(__file__).with_name("fork_server.py"))
    with theirs:
        process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL)
    atexit.register(process.wait)
    atexit.register(ours.close)  # this runs first, and ends the server
    return ours


class Forked:
    """A running program, with as much of `subprocess.Popen` as a cluster uses."""

    def __init__(self, server, arguments, environment, streams):
        request = {
            "arguments": [str(argument) for argument in arguments],
            "environment": dict(environment),
            "folder": str(Path.cwd()),
        }
        reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            descriptors = [file.fileno() for file in (*streams, theirs)]
            socket.send_fds(_server(server), [json.dumps(request).encode()], descriptors)
        self.pid = int(reports.recv(_NUMBER_BYTES))
        self._exit = Future()
        threading.Thread(target=self._await_exit, args=[reports], daemon=True).start()

    def _await_exit(self, reports):
        with reports:
            self._exit.set_result(reports.recv(_NUMBER_BYTES))

    def wait(self, timeout=None):
        return int(self._exit.result(timeout))

    def poll(self):
        return self.wait() if self._exit.done() else None

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def run(arguments, environment, stdin):
    """As `subprocess.run`, with the output captured."""
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        status = Forked("voter-1", arguments, environment, (given, out, err)).wait()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


class ForkedCluster(processes.Cluster):
    def _serve(self, name, environment):
        """Each name has its own server, so that a rule which depends on hashing splits voters."""
        if environment is not None:  # it may matter to the loader or to Python's start
            return super()._serve(name, environment)
        with (
            Path(os.devnull).open("r+b") as nothing,
            (self.folder / f"{name}.log").open("ab") as log,
        ):
            arguments = ("serve", self.file_of(name), "--name", name)
            return Forked(name, arguments, os.environ, (nothing, nothing, log))


def run_here(arguments):
    """A command in this process, whose errors are raised."""
    app_for(arguments)(arguments, standalone_mode=False)


founded = partial(processes.founded, run=run_here, kind=ForkedCluster)
