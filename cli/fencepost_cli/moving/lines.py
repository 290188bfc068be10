"""One record as a line of JSON."""

from contextlib import suppress

import msgspec

import fencepost as fp


class Due(msgspec.Struct, forbid_unknown_fields=True):
    queue: str
    after: float = 0


class Line(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """It has one of `payload`, `payload_base64` and, for a counter, `value`."""

    key: str
    payload: str | None = None
    payload_base64: bytes | None = None
    value: int | None = None
    time_left: float | None = None
    unique: dict[str, str] = {}
    tags: dict[str, str] = {}
    due: Due | None = None
    ephemeral: bool = False

    @classmethod
    def of(cls, record: fp.Record) -> "Line":
        line = cls(record.key, value=record.value, time_left=record.time_left)
        line.unique, line.tags = dict(record.unique), dict(record.tags)
        line.ephemeral = record.ephemeral
        if record.due:
            assert isinstance(record.due.after, float)
            line.due = Due(record.due.queue, record.due.after)
        if record.value is None:
            line.payload_base64 = record.payload
            with suppress(UnicodeDecodeError):
                line.payload, line.payload_base64 = record.payload.decode(), None
        return line

    @property
    def data(self) -> bytes:
        return self.payload_base64 or (self.payload or "").encode()

    def check(self) -> None:
        if [self.payload, self.payload_base64, self.value].count(None) != 2:
            raise fp.InvalidRequest("it needs just one of `payload`, `payload_base64` and `value`")
        if self.value is not None and (self.unique or self.tags or self.due):
            raise fp.InvalidRequest("a counter has no unique values, tags or due time")

    def has_content_of(self, record: fp.Record) -> bool:
        """Times have run on, so all that counts is whether there is one."""
        if record.ephemeral or (self.time_left is None) != (record.time_left is None):
            return False
        ours = self.data, self.value, self.unique, self.tags, self.due and self.due.queue
        queue = record.due and record.due.queue
        return ours == (record.payload, record.value, record.unique, record.tags, queue)

    def can_count_on_from(self, old: fp.Record) -> bool:
        """One `Add` makes that counter into ours. It could not change the counter's TTL."""
        if self.value is None or old.value is None or self.time_left or old.time_left:
            return False
        return (self.value - old.value).bit_length() < 64

    def step(self, old: fp.Record | None = None) -> fp.Step:
        """It passes only while the key has what `old` has, or no record."""
        if (value := self.value) is not None:
            amount = value - (old.value or 0) if old else value
            return fp.Step(self.key, None, fp.Add(amount, value, value, self.time_left))
        if_revision = old.revision if old else 0
        due = fp.Due(self.due.queue, self.due.after) if self.due else None
        put = fp.Put(
            self.data, if_revision, self.time_left, unique=self.unique, tags=self.tags, due=due
        )
        return fp.Step(self.key, None, put)
