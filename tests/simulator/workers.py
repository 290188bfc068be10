"""Programs that count, claim values, set timers and take jobs."""

import asyncio
from contextlib import suppress
from itertools import count

import fencepost as fp
from fencepost_model.identity import Identity, Role
from tests.simulator.clients import Program
from tests.simulator.promises import TENANT

SESSIONS = ("s1", "s2", "s3")
_DOUBTS = (fp.Rejected, fp.OutcomeUnknown, fp.Retired, fp.Overloaded)


class Worker(Program):
    def __init__(self, world, name):
        super().__init__(world, Identity("sim", Role.CLIENT, TENANT, name))
        self.client, self.name = fp.Client(self.dispatcher, None, None), name
        self.is_calm = False
        """Then it sets no more timers, and does every job that it takes."""
        self._serials = count()

    def begin(self):
        self.repeat(self.write)
        self.repeat(self.work)

    async def write(self):
        random = self.random
        await asyncio.sleep(random.uniform(0, 0.3))
        if self.is_calm:
            return
        key, payload = random.choice(SESSIONS), f"{self.name}-{next(self._serials)}".encode()
        unique = {"ip": random.choice((fp.Pick(2), fp.Pick(2), "0"))}
        session = fp.Put(payload, ttl=random.choice((None, 0.3)), unique=unique)
        timer = fp.Put(payload + b"!", due=fp.Due("idle", random.choice((0, 0, 0.2))))
        steps = [fp.Step(f"idle/{key}", None, timer), fp.Step("writes", None, fp.Add(1))]
        if random.random() < 0.6:
            steps.append(fp.Step(key, None, random.choice((session, session, fp.Remove()))))
        with suppress(*_DOUBTS):
            outcome = await self.client.transition(*steps)
            assert outcome.steps[1].value <= self.oracle.promises.sums["writes"]

    async def work(self):
        random = self.random
        await asyncio.sleep(0.01)
        ttl, wait = random.choice((0.4, 1)), random.choice((None, None, 0.2))
        patience = random.choice((None, None, None, random.uniform(0, 0.1)))
        with suppress(TimeoutError, *_DOUBTS):
            async with (
                asyncio.timeout(None if self.is_calm else patience),
                self.client.take("idle", self.name, ttl, wait) as job,
            ):
                self.oracle.holds(TENANT, job, self.loop)
                await asyncio.sleep(0 if self.is_calm else random.uniform(0, 0.2))
                if (roll := random.random()) < 0.7 or self.is_calm:
                    await job.done(fp.Step("done", None, fp.Add(1)))
                elif roll < 0.9:
                    await job.again(0.1)
