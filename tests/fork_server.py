"""Imports the `fencepost` program once, and forks a process that runs it for each request.

A request comes on standard input, which is a socket. It is JSON with four descriptors: the
program's three standard streams, and a socket on which to send its PID and then its exit status.
"""

import gc
import json
import os
import signal
import socket
import sys

import typer

from fencepost_cli import commands
from fencepost_cli.__main__ import main

MOST_REQUEST_BYTES = 1 << 18


def serve(requests):
    """Returns only in a child, with its request. Ends when the tests do."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, MOST_REQUEST_BYTES, 4)
        if not request:
            sys.exit()
        if os.fork() == 0:
            return json.loads(request), descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def fork_and_report(reports):
    """Returns only in the child. The parent stays to collect its exit status."""
    if pid := os.fork():
        try:
            os.write(reports, b"%d" % pid)
            os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)
    os.close(reports)


def become_the_program(request, streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv[1:] = request["arguments"]
    main()


if __name__ == "__main__":
    typer.main.get_command(commands.app_for([]))  # typer has late imports of its own
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps our children
    with socket.socket(fileno=os.dup(0)) as requests:
        request, (*streams, reports) = serve(requests)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    fork_and_report(reports)
    become_the_program(request, streams)
