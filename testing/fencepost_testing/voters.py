"""The fixture's voter processes, and the pipes to them."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from fencepost_bench.cluster import Cluster
from fencepost_testing.report import Report

PROGRAM = (sys.executable, "-P", "-m", "fencepost_testing.voter")


class Voters(Cluster):
    def _serve(self, name: str, environment: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("ab") as log:
            return subprocess.Popen(
                (*PROGRAM, self.folder / f"{name}.toml", self.folder.parent),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={"GRPC_VERBOSITY": "NONE", **(environment or os.environ)},
                start_new_session=True,  # Ctrl-C is for pytest, which then ends the fixture
            )

    def kill(self, *names: str) -> None:
        super().kill(*names)
        for name in names or self.processes:
            for pipe in filter(None, (self.processes[name].stdin, self.processes[name].stdout)):
                pipe.close()

    def ask(self, name: str, target_us: int) -> Report:
        """Tells a voter which cluster time to reach, and returns its report."""
        process = self.processes[name]
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(b"%d\n" % target_us)
        if not (line := process.stdout.readline()):
            raise RuntimeError(f"{name} has stopped; its log says:\n{self.log(name)}")
        return msgspec.json.decode(line, type=Report)
