"""V2 receipts: appended in binding order, found by ID, and deleted from the front."""

from collections.abc import Callable
from zlib import crc32

from fencepost_model.request_id import EPOCH_BYTES, PREFIX_BYTES
from fencepost_storage import database
from fencepost_storage.database import Connection
from fencepost_storage.tables import Reader

_ROW_BYTES = 300  # in memory, roughly
_ORDERED = slice(EPOCH_BYTES - 2, EPOCH_BYTES + 6)
"""A path starts with the epoch's end and the nonce's front, where our client puts the time.

New rows then land at the end of the index, and most new IDs are known to be new without a query.
A random nonce is as safe, only slower.
"""
_DISTINCT = slice(PREFIX_BYTES, PREFIX_BYTES + 20)
"""160 bits of the commitment, which covers the whole ID and is verified before any look-up."""


class ReceiptTable:
    def __init__(self, reader: Reader, dropped_through: int, check: Callable[[], None]) -> None:
        """`check` returns only if the index is sound."""
        self._reader, self._check = reader, check
        self._bound: dict[bytes, tuple[int, bytes]] = {}
        self._flushing: dict[bytes, tuple[int, bytes]] = {}
        self._drop_through = self._flushing_drop = dropped_through
        self._highest_saved = self._read_highest()

    @property
    def changed_bytes(self) -> int:
        return (len(self._bound) + self._drop_through - self._flushing_drop) * _ROW_BYTES

    def find(self, tenant: str, request_id: bytes) -> bytes | None:
        path = _path(tenant, request_id)
        if found := self._bound.get(path) or self._flushing.get(path):
            return found[1]
        if path > self._highest_saved:
            return None
        outcome = self._reader.value("SELECT crc, value FROM receipts WHERE path = ?", path)
        if outcome is None:
            self._check()  # a checksum vouches for a row, but not for the lack of one
        return outcome

    def bind(self, number: int, tenant: str, request_id: bytes, outcome: bytes) -> None:
        self._bound[_path(tenant, request_id)] = number, outcome

    def drop_through(self, number: int) -> None:
        """The rows go with the next flush. Their epoch is retired, so nothing looks for them."""
        self._drop_through = number

    def begin_flush(self) -> None:
        self._flushing, self._bound, self._flushing_drop = self._bound, {}, self._drop_through

    def flush(self, writer: Connection) -> None:
        rows = (
            (number, bytearray(path), crc32(outcome, crc32(path)), bytearray(outcome))
            for path, (number, outcome) in self._flushing.items()
        )
        database.insert(writer, "INSERT OR ROLLBACK INTO receipts VALUES {}", rows)
        writer.execute("DELETE FROM receipts WHERE number <= ?", (self._flushing_drop,))

    def end_flush(self) -> None:
        self._highest_saved, self._flushing = self._read_highest(), {}

    def _read_highest(self) -> bytes:
        """It falls too, once the epochs from before their two bytes wrapped are reclaimed."""
        last = self._reader.rows("SELECT path, crc, value FROM receipts ORDER BY path DESC LIMIT 1")
        return max((path for path, _ in last), default=b"")


def _path(tenant: str, request_id: bytes) -> bytes:
    return request_id[_ORDERED] + request_id[_DISTINCT] + tenant.encode()
