"""The names that a voter refuses: those in its file, in its state, and in its log."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache

from fencepost_consensus.log import COMMANDS
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import Member, Revocation
from fencepost_proto.lanes_pb2 import REVOKE
from fencepost_proto.state_pb2 import Batch
from fencepost_service.core.identities import compile_pattern, is_pattern


class Revocations:
    def __init__(self, listed: Collection[str], members: Callable[[], Iterable[Member]]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        """Runs before anything later than a revocation can be served."""
        self._listed, self._members = listed, members
        self._suspects: list[str] = []
        self.update(())

    def suspect(self, unapplied: Iterable[bytes]) -> None:
        """The state is saved lazily, and without a quorum these log entries are never replayed."""
        self._suspects = [name for entry in unapplied for name in revoked_in(entry)]

    def drop_suspects(self) -> None:
        """Once the state is current, any that it lacks never committed."""
        if self._suspects:
            self._suspects = []
            self.update(self._stored)

    def update(self, stored: Iterable[str]) -> None:
        self._stored = list(stored)
        self._exact = {*self._listed, *self._stored, *self._suspects}
        lowered = {name.lower() for name in self._exact}
        patterns = [compile_pattern(name) for name in lowered if is_pattern(name)]

        @lru_cache(4096)
        def matches(name: str) -> bool:
            return name in lowered or any(pattern.fullmatch(name) for pattern in patterns)

        self._matches = matches
        self.on_change()

    def cover(self, identity: Identity, names: Iterable[str]) -> bool:
        """Whether any of a certificate's names is revoked, in any letter case.

        A revocation is for good, and must not cost the quorum. So only its exact name shuts out a
        voter, and not while a member has that name.
        """
        if identity.role is Role.VOTER:
            name = identity.name
            return name in self._exact and all(each.name != name for each in self._members())
        return any(self._matches(name.lower()) for name in (identity.name, *names))


def revoked_in(entry: bytes) -> Iterator[str]:
    if entry[:1] == COMMANDS:
        batch = Batch.FromString(entry[1:])
        for at, method in enumerate(batch.methods):
            if method == REVOKE:
                yield Revocation.FromString(batch.requests[at]).name
