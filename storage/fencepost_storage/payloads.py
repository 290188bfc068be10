"""The table of large payloads, which is only ever asked for one that a record names."""

from fencepost_proto.state_pb2 import Payload
from fencepost_storage.database import StateDamaged
from fencepost_storage.tables import Table


class PayloadTable(Table[Payload]):
    def get(self, path: str) -> Payload:
        """The lack of a row is damage, so a voter can serve before this table has been checked."""
        payload = super().get(path)
        if payload is None:
            raise StateDamaged("a record has lost its payload")
        return payload
