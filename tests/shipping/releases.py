"""The earlier releases, as programs to run beside this checkout."""

import os
import subprocess
from contextlib import asynccontextmanager

from fencepost_testing.harness.processes import founded
from tests.shipping.loads import APPLICATION, load_in
from tests.support import run

FIRST_RELEASE = "2b21176"  # 0.1.0, with format 1
RELEASE = "85608b8"  # 0.2.0, with format 2


class Release:
    """Its programs, isolated from this checkout by Python's `-I`."""

    def __init__(self, venv):
        self.program = (venv / "bin/python", "-I", "-m", "fencepost_cli")
        self.application = (venv / "bin/python", "-I", APPLICATION)

    def found(self, *flags):
        return founded(
            *flags, run=lambda words: subprocess.run([*self.program, *words], check=True)
        )

    def start(self, cluster, *names):
        for name in names or cluster.names:
            assert not cluster.is_running(name)
            with (cluster.folder / f"{name}.log").open("ab") as log:
                command = (*self.program, "serve", cluster.file_of(name))
                environment = os.environ | {"FENCEPOST_NAME": name}
                cluster.processes[name] = subprocess.Popen(command, stderr=log, env=environment)

    async def do(self, job, *arguments):
        return (await run(*self.application, job, *arguments)).out

    @asynccontextmanager
    async def checked_load(self, config):
        async with load_in(*self.application, "load", config) as goes_on:
            yield goes_on
