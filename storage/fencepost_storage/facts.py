"""The table of facts, whose every read checks the content against its digest."""

from collections.abc import Iterator
from hashlib import sha256

from fencepost_proto.state_pb2 import StoredFact
from fencepost_storage.database import StateDamaged
from fencepost_storage.tables import Table


class FactTable(Table[StoredFact]):
    def get(self, path: str) -> StoredFact | None:
        stored = super().get(path)
        return stored and checked(stored)

    def scan(self, prefix: str, after: str) -> Iterator[tuple[str, StoredFact]]:
        return ((path, checked(stored)) for path, stored in super().scan(prefix, after))


def checked(stored: StoredFact) -> StoredFact:
    if sha256(stored.fact.content).digest() != stored.fact.digest:
        raise StateDamaged("a stored fact does not match its digest")
    return stored
