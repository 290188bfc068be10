"""What a leader knows of the room on each voter's disk."""

import math
from collections.abc import Container

from fencepost_consensus.leader import Leader
from fencepost_model.identity import name_of

RELIEF_BYTES = 4 * 1024 * 1024
"""A voter that was short of room needs this much, so that it does not come and go at each write."""


class Disks:
    def __init__(self, leader: Leader) -> None:
        self.spare_bytes: dict[str, float] = {}
        """By member ID, as each last said."""
        self._leader = leader

    def least_spare_bytes(self) -> float:
        return min(self._of_the_reachable().values(), default=math.inf)

    def short_of_room(self, until_now: Container[str]) -> list[str]:
        """Their names."""
        return sorted(
            name
            for name, spare in self._of_the_reachable().items()
            if spare < (RELIEF_BYTES if name in until_now else 0)
        )

    def _of_the_reachable(self) -> dict[str, float]:
        """By name. One that is down holds up nobody."""
        known = sorted(self._leader.reachable() & self.spare_bytes.keys())
        return {name_of(id_): self.spare_bytes[id_] for id_ in known}
