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
            steps = [(line, await self._step_for(line, record)) for line, record in differing]
            groups = list(_batches(steps, lambda each: len(each[0].data), STEPS, MOST_INPUT_BYTES))
            transitions = ([step for _, step in group] for group in groups)
            for group, result in zip(
                groups, await self._client.transition_many(transitions), strict=True
            ):
                if isinstance(result, fp.FencepostError):
                    key = group[getattr(result, "step", 0)][0].key
                    raise fp.FencepostError(
                        f"the import stopped at the key '{key}': {result}. Run it again to go on"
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
                    self._client.prepare(line.step(0))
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

    async def _step_for(self, line: Line, record: fp.Record | None) -> fp.Step:
        """Without leave to replace, it fails on a record that was written since the check."""
        if not (record and self._may_replace):
            return line.step(if_revision=0)
        if line.value is not None:
            await self._client.delete(line.key, record.revision)
        return line.step(record.revision)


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
