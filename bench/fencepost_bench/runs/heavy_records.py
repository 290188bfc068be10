"""Records of one size that callers overwrite for as long as a phase lasts, with what each holds."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager

import fencepost as fp
from fencepost_bench.measuring import Latencies
from fencepost_bench.workload import going_round, in_groups
from fencepost_testing.harness.expectations import eventually, expect

_FILL_CALLERS = 32
_MOST_STEPS = 32
_FILL_CALL_BYTES = 64 * 1024
_PATIENCE_S = 120


class Records:
    def __init__(
        self, prefix: str, count: int, payload_bytes: int, may_be_late: bool = False
    ) -> None:
        self.prefix, self.payload_bytes = prefix, payload_bytes
        self._may_be_late = may_be_late
        self.late_calls = 0
        """Those that ran out of time. Unless they may be late, the first fails the run."""
        self._generations = {f"{prefix}{number:07}": 0 for number in range(count)}
        self.keys = list(self._generations)
        self.writes = 0
        self.revision = 0
        """Of the latest write that has been acknowledged."""

    async def fill(self, client: fp.Client, latencies: Latencies) -> None:
        """Writes each record once, small ones several to a transition."""
        size = max(1, min(_MOST_STEPS, _FILL_CALL_BYTES // self.payload_bytes))
        groups = iter(in_groups(self.keys, size))

        async def call() -> None:
            for keys in groups:
                await self._write(client, keys, latencies)

        await asyncio.gather(*(call() for _ in range(_FILL_CALLERS)))

    def overwritten(
        self, client: fp.Client, callers: int, latencies: Latencies
    ) -> AbstractAsyncContextManager[None]:
        return going_round(self.keys, callers, lambda key: self._write(client, [key], latencies))

    async def grow_by(self, size: float) -> None:
        """Waits until callers have written this many more bytes."""
        wanted = self.writes + size / self.payload_bytes

        async def writes_go_on() -> bool:
            return self.writes >= wanted

        await eventually(writes_go_on, within=_PATIENCE_S)

    async def read_back(self, client: fp.Client) -> None:
        count = 0
        async for record in client.list(self.prefix):
            self._check(record)
            count += 1
        expect(count == self.stored, "no record is missing")

    def check_copy(self, copy: Collection[fp.Record]) -> None:
        for record in copy:
            self._check(record)
        expect(len(copy) == self.stored, "no record is missing from the copy")

    @property
    def stored(self) -> int:
        return sum(map(bool, self._generations.values()))

    async def _write(self, client: fp.Client, keys: Sequence[str], latencies: Latencies) -> None:
        began, generations = time.monotonic(), self._generations
        steps = [
            fp.Step(key, None, fp.Put(self._payload(key, generations[key] + 1))) for key in keys
        ]
        try:
            outcome = await client.transition(*steps)
        except (fp.Overloaded, fp.NotTransmitted, fp.OutcomeUnknown) as error:
            if not self._may_be_late:
                raise
            self.late_calls += 1
            if not isinstance(error, fp.OutcomeUnknown):
                return
            outcome = await client.execute(error.request, _PATIENCE_S)
        for key in keys:
            generations[key] += 1
        latencies.add(began)
        self.writes += len(keys)
        self.revision = max(self.revision, outcome.revision)

    def _check(self, record: fp.Record) -> None:
        generation = self._generations.get(record.key)
        expect(record.generation == generation, "no write is lost or repeated")
        expect(record.payload == self._payload(record.key, record.generation), "it is intact")

    def _payload(self, key: str, generation: int) -> bytes:
        """It differs from the last all through, or SQLite would write only its first page."""
        stamp = f"{key}@{generation} ".encode()
        return (stamp * (self.payload_bytes // len(stamp) + 1))[: self.payload_bytes]
