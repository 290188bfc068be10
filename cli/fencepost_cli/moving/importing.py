"""Writing a file's records. It keeps no state, so a second run does just what is left."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import TypeVar

import fencepost as fp
from fencepost_cli.moving.lines import Line
from fencepost_cli.moving.objections import Objections, Repeats
from fencepost_cli.moving.sources import Source
from fencepost_cli.terminal import MOST_INPUT_BYTES

BATCH_RECORDS, BATCH_BYTES = 1024, 8 * 1024 * 1024
STEPS = 32

Advance = Callable[[int], None]
Pair = tuple[Line, fp.Record | None]
"""A line, and the record that its key has."""
Item = TypeVar("Item")


class Importer:
    def __init__(self, client: fp.Client, source: Source, *, may_replace: bool) -> None:
        self._client, self._source, self._may_replace = client, source, may_replace
        self.total = self.leased = self.written = 0

    async def check(self, advance: Advance) -> None:
        self._check_file()
        objections = Objections()
        async for differing in self._differences(advance):
            for line, record in differing:
                if record and not self._may_replace:
                    objections.add(f"the key '{line.key}' has other content than the file")
        objections.raise_any("To overwrite it, add --replace")

    async def write(self, advance: Advance) -> None:
        async for differing in self._differences(advance):
            steps = []
            for line, record in differing:
                # Without leave to replace, it fails on a record that was written since the check.
                old = record if self._may_replace else None
                if old and line.value is not None and not line.can_count_on_from(old):
                    await self._replace_with_counter(line, old)
                else:
                    steps.append((line, line.step(old)))
            await self._send(steps)

    async def _replace_with_counter(self, line: Line, old: fp.Record) -> None:
        """It takes two transitions, so nothing else is let fail between them."""
        await self._client.delete(line.key, old.revision)
        await self._send([(line, line.step())])

    async def _send(self, steps: list[tuple[Line, fp.Step]]) -> None:
        groups = list(_batches(steps, lambda each: len(each[0].data), STEPS, MOST_INPUT_BYTES))
        results = await self._client.transition_many([step for _, step in each] for each in groups)
        for group, result in zip(groups, results, strict=True):
            if isinstance(result, fp.FencepostError):
                key, remedy = group[getattr(result, "step", 0)][0].key, "Run it again to go on"
                if isinstance(result, fp.NotUnique):
                    remedy = f"Delete '{result.key}' or change its value, and run it again"
                raise fp.FencepostError(
                    f"the import stopped at the key '{key}': {result}. {remedy}"
                )
            self.written += len(group)

    def _check_file(self) -> None:
        unit, objections = self._source.unit, Objections()
        with Repeats() as keys, Repeats() as values:
            for number, line in self._source:
                if line.ephemeral:
                    self.leased += 1
                    continue
                self.total += 1
                try:
                    line.check()
                    self._client.prepare(line.step())
                except fp.InvalidRequest as error:
                    objections.add(f"{unit} {number}: {error}")
                keys.add(line.key, number)
                for pair in line.unique.items():
                    values.add(repr(pair), number)
            for what, repeats in (("key", keys), ("unique value", values)):
                for first, second in repeats:
                    objections.add(f"{unit} {second} has the same {what} as {unit} {first}")
        objections.raise_any("Mend the file")

    async def _differences(self, advance: Advance) -> AsyncIterator[list[Pair]]:
        lines = (line for _, line in self._source if not line.ephemeral)
        for batch in _batches(lines, lambda line: len(line.data), BATCH_RECORDS, BATCH_BYTES):
            records = await self._client.read(*(line.key for line in batch))
            yield [
                (line, record)
                for line, record in zip(batch, records, strict=True)
                if not (record and line.has_content_of(record))
            ]
            advance(len(batch))


def _batches(
    items: Iterable[Item], size_of: Callable[[Item], int], most: int, most_bytes: int
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        if batch and (len(batch) == most or size + size_of(item) > most_bytes):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch
