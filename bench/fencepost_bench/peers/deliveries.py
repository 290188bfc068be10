"""Checks that a watch gives every write under its prefix, once and in order."""

from collections.abc import Sequence

from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import CheckFailed


class Delivery:
    """What one watch has given. Each event must raise its key's generation by exactly one."""

    def __init__(self, prefix: str, sessions: Sequence[Session]) -> None:
        """`sessions` are all those under the prefix, as they are where the watch starts."""
        self.prefix, self.sessions, self.events = prefix, sessions, 0
        self._generations = self._written()

    def take(self, key: str, generation: int) -> None:
        last = self._generations.get(key)
        if last is None or generation != last + 1:
            raise CheckFailed(
                f"expected that a watch of {self.prefix} has no gap, repeat or stray,"
                f" but for {key} it gave generation {generation} after {last}"
            )
        self._generations[key] = last + 1  # not the event's own, so none of it is kept alive
        self.events += 1

    def has_everything(self) -> bool:
        return self._generations == self._written()

    def _written(self) -> dict[str, int]:
        return {session.key: session.generation for session in self.sessions}
