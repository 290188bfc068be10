"""Counts the functions that writes call: `python -m tests.simulator.cost CALLERS WRITES`.

The simulator is seeded, so neither a machine's speed nor its other work moves the count.
"""

import asyncio
import json
import sys
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from fencepost_bench.workload import make_sessions
from tests.simulator.loop import Loop
from tests.simulator.oracle import Oracle
from tests.simulator.scripts import calm, results_of
from tests.simulator.voter import Voter


class Meter:
    """Counts our Python functions, and the built-in ones that they call."""

    def __init__(self):
        self.calls, self._party = Counter(), None

    @contextmanager
    def running(self, leader):
        with (
            self._charging(Voter, "_run", lambda at: "leader" if at is leader else "followers"),
            self._charging(Loop, "_drain", lambda _: "client"),
            mock.patch.object(Oracle, "observe"),
        ):
            sys.setprofile(self._note)
            try:
                yield
            finally:
                sys.setprofile(None)

    def _charging(self, kind, name, party_of):
        method = getattr(kind, name)

        def charged(owner, *arguments, **options):
            outer, self._party = self._party, party_of(owner)
            method(owner, *arguments, **options)
            self._party = outer

        return mock.patch.object(kind, name, charged)

    def _note(self, frame, event, _argument):
        # Whether a comprehension is a function depends on Python's version.
        if event == "c_call" or (event == "call" and not frame.f_code.co_name.startswith("<")):
            module = frame.f_globals.get("__name__", "")
            if module.startswith("fencepost") and not module.startswith("fencepost_bench"):
                self.calls[self._party] += 1


def calls_for(callers, writes):
    """By party. Each caller updates a session of its own, under its guard."""
    sessions, meter = make_sessions(callers), Meter()

    def each_writes(count):
        async def write(client, session):
            for _ in range(count):
                await session.write(client, renew=False)

        return lambda client: asyncio.gather(*(write(client, each) for each in sessions))

    with calm(voters=3, capacity=100_000, flush_s=4) as world:
        results_of(world, 60, tenant=each_writes(1))
        with meter.running(world.leader()):
            results_of(world, 600, tenant=each_writes(writes // callers))
            world.run(0.2)  # the followers apply later
    made = writes // callers * callers
    return {"writes": made} | {
        each: meter.calls[each] for each in ("leader", "followers", "client")
    }


if __name__ == "__main__":
    print(json.dumps(calls_for(*map(int, sys.argv[1:]))))
