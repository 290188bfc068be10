"""When other voters' refusals stop this one. A peer that may itself be at fault never does."""

from fencepost_proto.peer_pb2 import Frame
from fencepost_service import greeting
from fencepost_service.config import name_of
from fencepost_service.replica import Replica


class Refusals:
    """Keeps each peer's latest answer to our hello, and raises Expelled once they are enough."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._answers: dict[str, Frame] = {}

    def heed(self, peer: str, answer: Frame) -> None:
        self._answers[peer] = answer
        if not answer.HasField("refusal"):
            return
        if self._is_proof(answer) or self._leave_no_quorum() or self._most_have_another_profile():
            raise greeting.Expelled(f"refused by {name_of(peer)}: {answer.refusal.reason}")

    def forget(self, peer: str) -> None:
        """A peer that is gone may come back mended, so its last answer no longer counts."""
        self._answers.pop(peer, None)

    def _is_proof(self, answer: Frame) -> bool:
        """A peer that we have nothing against reports what a majority has committed, or has seen
        us run with another data folder. A removal was committed too, whatever was restored since.
        """
        replica, seat = self._replica, self._replica.log.seat
        if answer.refusal == greeting.removal(seat.name):
            return True
        objection = greeting.vet(answer.hello, seat, replica.settings, replica.state.head)
        return answer.refusal.final and objection is None

    def _leave_no_quorum(self) -> bool:
        """Where it is word against word, we go on while the rest could still be a majority."""
        against = set()
        for peer, answer in self._answers.items():
            if answer.refusal.final:
                against.add(peer)
            if answer.hello.lineage > self._replica.log.seat.lineage:
                against.update(answer.hello.incarnations)  # all that have run since that restore
        members = self._replica.raft.members
        return not members.is_majority(set(members.voters) - against)

    def _most_have_another_profile(self) -> bool:
        """Until V2 has started, no profile is the cluster's, so no refusal of one is final."""
        ours = self._replica.settings.profile
        others = {peer for peer, answer in self._answers.items() if answer.hello.profile != ours}
        return self._replica.raft.members.is_majority(others)
