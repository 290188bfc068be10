"""Which membership is in force: the newest in the log, committed or not."""

from fencepost_consensus.log import MEMBERSHIP, Log
from fencepost_proto.admin_pb2 import Membership


class Members:
    def __init__(self, log: Log, index: int, membership: Membership) -> None:
        """Starts from the state's membership, as of `index`."""
        self._log = log
        self._history = [(index, Membership.FromString(membership.SerializeToString()))]
        self.voters: list[str] = []
        self.learners: list[str] = []
        self.has_namesakes = False
        """Two voters have one name, since the later is replacing the earlier."""
        self.reread_after(index)

    @property
    def current(self) -> Membership:
        return self._history[-1][1]

    @property
    def index(self) -> int:
        return self._history[-1][0]

    def is_majority(self, ids: set[str]) -> bool:
        return 2 * len(ids.intersection(self.voters)) > len(self.voters)

    def reread_after(self, index: int) -> bool:
        """Take in the entries that follow `index`. True if another membership is now in force."""
        before = self.current
        while len(self._history) > 1 and self.index > index:
            self._history.pop()
        for position in range(index + 1, self._log.last_index + 1):
            body = self._log.body(position)
            if body[:1] == MEMBERSHIP:
                self._history.append((position, Membership.FromString(body[1:])))
        if self.voters and self.current is before:
            return False
        self.voters = [member.id for member in self.current.members if member.voting]
        self.learners = [member.id for member in self.current.members if not member.voting]
        names = {member.name for member in self.current.members if member.voting}
        self.has_namesakes = len(names) < len(self.voters)
        return True
