"""Copying records as of one revision, while they are being changed.

Each page of a listing is of its own moment. The events since before the first page bring them all
to that of the last. Records wait in temporary files, so only the keys that change are in memory.
"""

from collections.abc import Callable
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

import msgspec

import fencepost as fp
from fencepost.inspection import Inspector
from fencepost_cli.moving.lines import Line

CATCH_UP_RECORDS = 1000
"""After so many, the events are read: the cluster may not keep them until the listing ends."""
REREAD_KEYS = 64


class _Key(msgspec.Struct):
    key: str


class Copy(ExitStack):
    def __init__(self, revision: int) -> None:
        super().__init__()
        self.revision = revision
        self._listed = self.enter_context(TemporaryFile())  # noqa: SIM115
        self._changes = self.enter_context(TemporaryFile())  # noqa: SIM115
        self._changed: dict[str, int | None] = {}  # where each one's last line is, unless deleted
        self.rewritten: dict[str, int] = {}
        """The revision of each record that an event brought."""

    def add(self, record: fp.Record) -> None:
        self._listed.write(_encode(record))

    def replace(self, record: fp.Record) -> None:
        self._changed[record.key], self.rewritten[record.key] = (
            self._changes.tell(),
            record.revision,
        )
        self._changes.write(_encode(record))

    def apply(self, event: fp.Event) -> None:
        if event.record:
            self.replace(event.record)
        elif event.kind in (fp.EventKind.DELETE, fp.EventKind.EXPIRE):
            self._changed[event.key] = None

    def write_to(self, output: IO[bytes]) -> int:
        """Returns how many records there were."""
        count = 0
        self._listed.seek(0)
        for line in self._listed:
            if msgspec.json.decode(line, type=_Key).key not in self._changed:
                output.write(line)
                count += 1
        for position in (each for each in self._changed.values() if each is not None):
            self._changes.seek(position)
            output.write(self._changes.readline())
            count += 1
        output.flush()
        return count


async def read(inspector: Inspector, prefix: str, advance: Callable[[], None]) -> Copy:
    await inspector.client.read()  # or Unsupported, while events lack their records' times
    copy, count = Copy(await inspector.revision()), 0

    async def catch_up() -> None:
        now = await inspector.revision()
        try:
            async for event in inspector.events(prefix, copy.revision, now):
                copy.apply(event)
        except fp.WatchGap:
            raise fp.Unavailable(
                "the cluster dropped events faster than the export read them; keep more with"
                " `fencepost history resize --event-bytes SIZE`, and try again"
            ) from None
        copy.revision = now

    async for record in inspector.client.list(prefix):
        copy.add(record)
        advance()
        if (count := count + 1) % CATCH_UP_RECORDS == 0:
            await catch_up()
    await catch_up()
    await _refresh_times(inspector.client, copy)
    return copy


async def _refresh_times(client: fp.Client, copy: Copy) -> None:
    """A new TTL or due time has no event, so an event's may be older than the listing's."""
    keys = list(copy.rewritten)
    for at in range(0, len(keys), REREAD_KEYS):
        for record in await client.read(*keys[at : at + REREAD_KEYS]):
            if record and record.revision == copy.rewritten[record.key]:
                copy.replace(record)


def _encode(record: fp.Record) -> bytes:
    return msgspec.json.encode(Line.of(record)) + b"\n"
