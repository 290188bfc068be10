"""The index of when records are due, which tells a leader of each new row."""

from collections.abc import Callable

from fencepost_proto.state_pb2 import Mark
from fencepost_storage.tables import Table


class TimerTable(Table[Mark]):
    on_put: Callable[[str], None] | None = None

    def put(self, path: str, row: Mark) -> None:
        super().put(path, row)
        if self.on_put:
            self.on_put(path)
