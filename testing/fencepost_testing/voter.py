"""A voter whose cluster time can be moved on: `python -m fencepost_testing.voter FILE SCRATCH`.

Each line of input is a cluster time to reach, in microseconds, and is answered with a `Report`.
Asking for a time, and not for an amount, makes it safe to ask every voter and to ask again.
The input ends only if the tests have died. The voter then deletes the folder SCRATCH, and exits.
"""

import os
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

from fencepost_model import formats, machine
from fencepost_model.identity import name_of
from fencepost_service.core import leadership
from fencepost_service.core.calls import Call
from fencepost_service.core.replica import Replica
from fencepost_service.core.writes import Writes
from fencepost_service.runtime import process
from fencepost_testing.report import Report


@dataclass
class Control:
    """What the thread that reads the input shares with the voter."""

    replica: Replica | None = None
    target_us: int = 0

    def report(self) -> Report:
        if (replica := self.replica) is None:
            return Report()
        return Report(
            leader=name_of(replica.leader),
            is_serving=replica.is_serving,
            is_ready=replica.is_ready and replica.head.format == formats.FORMAT,
            now_us=replica.head.now_us,
        )


control = Control()


class ControlledReplica(Replica):
    """A replica that makes itself known to `control`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        control.replica = self


class SkippingWrites(Writes):
    """One term's writes, which add to an entry the time that is missing up to the target.

    A leader proposes only once it has applied all that earlier leaders committed. So it sees
    whether one of them made the skip, and no skip is made twice.
    """

    _skipped_to_us = 0

    def propose(self, now: float, format_: int) -> list[Call]:
        proposed = super().propose(now, format_)
        if control.target_us > self._skipped_to_us:
            proposed += self.append(now, format_)
        return proposed

    def _elapsed_us(self, now_us: int) -> int:
        elapsed_us, target_us = super()._elapsed_us(now_us), control.target_us
        if target_us > self._skipped_to_us:
            self._skipped_to_us = target_us
            elapsed_us += max(0, target_us - control.report().now_us)
        return elapsed_us


def answer_until_input_ends(scratch: Path) -> None:
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            control.target_us = max(control.target_us, int(line))
            print(msgspec.json.encode(control.report()).decode(), flush=True)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def main(file: Path, scratch: Path) -> None:
    threading.Thread(target=answer_until_input_ends, args=[scratch], daemon=True).start()
    with (
        # `Writes` keeps the real limit for real time, so an outage still pauses every TTL.
        mock.patch.object(machine, "ENTRY_TIME_US", sys.maxsize),
        mock.patch.object(leadership, "Writes", SkippingWrites),
        mock.patch.object(process, "Replica", ControlledReplica),
    ):
        process.serve(file)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
