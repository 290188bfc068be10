"""How long voters wait for each other. All of it follows from one setting."""

from dataclasses import dataclass

HEARTBEAT_S = 0.1


@dataclass(frozen=True)
class Timing:
    election_s: float = 0.5
    """The least time for which a follower has not heard its leader before it stands itself."""

    @property
    def longest_election_s(self) -> float:
        return 1.8 * self.election_s

    @property
    def silence_s(self) -> float:
        """A follower that has not answered for this long no longer counts as reachable."""
        return 2 * self.election_s
