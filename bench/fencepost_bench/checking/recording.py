"""Clients that contend for a few keys, and a record of every call that they make."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable
from itertools import count
from random import Random

import fencepost as fp
from fencepost_bench.checking import linearizability
from fencepost_bench.checking.choices import Chooser
from fencepost_bench.checking.contract import READS, Action, Contract
from fencepost_bench.checking.linearizability import Operation, Verdict
from fencepost_bench.measuring import Latencies
from fencepost_bench.peers.native import RustClient
from fencepost_testing.harness.expectations import CheckFailed, expect

GROUP_S = 5.0
"""Callers move to fresh keys this often, which keeps each history small enough to check."""
PREFIXES = ("a/", "b/", "c/")
"""Each has one group of keys in use at a time."""
CHECK_S = 60.0
_NEVER_RAN = (fp.NotTransmitted, fp.HistoryFull, fp.EpochNotActive)
OUTAGE = (*_NEVER_RAN, fp.Unavailable, fp.OutcomeUnknown, fp.Overloaded, fp.Retired)
"""What a fault may do to any call."""


class Recorder:
    def __init__(self) -> None:
        self.latencies = Latencies()
        self.histories: defaultdict[str, list[Operation[Action]]] = defaultdict(list)
        """By group of three keys. No transition spans groups, so each is checked by itself."""
        self.is_running = True
        self._serials = count()

    async def contend(self, client: fp.Client | RustClient, random: Random) -> None:
        chooser = Chooser(random, self._serials)
        guards = chooser.guards
        while self.is_running:
            await asyncio.sleep(random.uniform(0, 0.02))
            period = int((time.monotonic() - self.latencies.began) / GROUP_S)
            group = f"{random.choice(PREFIXES)}{period}/"
            keys = random.sample(_keys(group), random.choice((1, 1, 2)))
            key, roll, timeout = keys[0], random.random(), random.choice((0.3, 1, 5))
            probe = (fp.Step(key, None),)
            if roll < 0.25:
                record = await self._call(group, "get", probe, client.get(key, timeout))
                chooser.saw_record(key, record)
            elif roll < 0.3:
                await self._call(group, "lease", probe, client.lease(key, timeout))
            elif roll < 0.35:
                probes = tuple(fp.Step(each, None) for each in _keys(group))
                await self._call(group, "leases", probes, client.leases(group))
            elif roll < 0.42 and key in guards:
                step = fp.Step(key, fp.Renew(guards[key], 0.5))
                await self._call(
                    group, "keep_alive", (step,), client.keep_alive(guards[key], 0.5, timeout)
                )
            elif roll < 0.5 and key in guards:
                step = fp.Step(key, guards[key], release=True)
                await self._call(group, "release", (step,), client.release(guards[key], timeout))
            else:
                steps = chooser.steps(keys, _keys(group))
                outcome = await self._transition(client, group, steps, timeout, random)
                chooser.saw_outcome(steps, outcome)

    async def read_everything(self, client: fp.Client) -> None:
        """So that a write that was lost at the very end shows too."""
        for group in list(self.histories):
            for key in _keys(group):
                probe = (fp.Step(key, None),)
                found = await self._call(group, "get", probe, client.get(key))
                expect(not isinstance(found, type), "every key can be read at the end")

    def check(self) -> None:
        for group, history in self.histories.items():
            model = Contract(_keys(group))
            verdict = linearizability.check(history, model.initial, model.step, CHECK_S)
            if verdict is not Verdict.LINEARIZABLE:
                calls = "\n".join(map(repr, sorted(history, key=lambda each: each.called)))
                raise CheckFailed(f"{calls}\nthe history above is {verdict.value}")

    async def _transition(
        self,
        client: fp.Client | RustClient,
        group: str,
        steps: list[fp.Step],
        timeout: float,
        random: Random,
    ) -> object:
        if random.random() < 0.7:
            call = client.transition(*steps, timeout=timeout)
            return await self._call(group, "transition", tuple(steps), call)
        request = client.prepare(*steps)
        first = await self._call(
            group, "transition", request.steps, client.execute(request, timeout)
        )
        if isinstance(first, fp.Outcome):
            (again,) = await client.execute_many([request], timeout)
            is_unanswered = isinstance(again, fp.OutcomeUnknown | fp.Retired)
            expect(
                again == first or is_unanswered, f"a replay gives the first outcome, not {again!r}"
            )
        return first

    async def _call(
        self, group: str, name: str, steps: tuple[fp.Step, ...], call: Awaitable[object]
    ) -> object:
        called = time.monotonic()
        try:
            result, returned = await call, time.monotonic()
        except fp.Rejected as rejection:
            result, returned = type(rejection), time.monotonic()
        except _NEVER_RAN as error:
            return type(error)  # left out, so that any trace of it is a violation
        except (fp.OutcomeUnknown, fp.Unavailable, fp.Retired) as error:
            if name in READS or error.never_ran:
                return type(error)
            result, returned = type(error), math.inf
        if returned < math.inf:
            self.latencies.add(called)
        self.histories[group].append(Operation(Action(name, steps, result), called, returned))
        return result


def _keys(group: str) -> list[str]:
    return [f"{group}pod", f"{group}session", f"{group}index"]
