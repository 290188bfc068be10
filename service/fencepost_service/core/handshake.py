"""What voters tell each other when they link, why one would refuse another, and when that stops it.

The word of a peer that may itself be at fault never stops a voter. A peer of a later lineage that
has committed is not at fault: that cluster has taken this one's place.
"""

from collections.abc import Callable

from fencepost_consensus.raft import Raft
from fencepost_model import lifecycle
from fencepost_model.identity import Identity, name_of
from fencepost_proto.peer_pb2 import Frame, Hello, Refusal
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.settings import Settings
from fencepost_storage.log import Log, LogHeader

HOW_TO_REJOIN = "to have it join as a new member, empty its data folder"
FIRST_CONTACT_S = 1.0
"""The longest that a voter that has just started waits to hear from its peers before it leads."""


class RefusedByCluster(Exception):
    """The cluster will not have this voter. The message says why."""


def hello(header: LogHeader, settings: Settings, to: str) -> Hello:
    return Hello(
        id=header.id,
        to=to,
        peer_address=settings.own_entry.peer_address,
        lineage=header.lineage,
        profile=settings.profile,
        supported=settings.supported,
        incarnations=header.incarnations,
        cluster=header.cluster,
        has_committed=header.has_committed,
        takes_pieces=True,
    )


def impostor(theirs: Hello, caller: Identity, settings: Settings) -> str:
    """Why the caller is not the voter of this cluster that it claims to be. Empty if it is."""
    if not settings.identities.may_be_voter(caller, name_of(theirs.id)):
        return "the voter's ID does not match its certificate"
    if theirs.cluster != caller.cluster:
        return f"{name_of(theirs.id)} is of the cluster {theirs.cluster}, not {caller.cluster}"
    return ""


class Handshakes:
    def __init__(self, log: Log, raft: Raft, settings: Settings, head: Callable[[], Head]) -> None:
        self._log, self._raft, self._settings, self._head = log, raft, settings, head
        self._answers: dict[str, Frame] = {}  # each peer's latest, to our hello
        self.supported = {raft.me: settings.supported}
        """By this voter, and each that is linked to it."""
        self._untried = set(raft.members.voters) - {raft.me}
        self._waits_until: float | None = None

    def may_lead(self, now: float) -> bool:
        """Not before each peer has had the chance to say that the cluster was restored meanwhile.

        Raises RefusedByCluster if one has said so, once the disk has that too.
        """
        log = self._log
        if log.header.superseded_by:
            if log.synced_changes == log.changes:
                raise RefusedByCluster(
                    f"{log.header.name}'s data folder is from before a restore, and the restored"
                    f" cluster has served since; {HOW_TO_REJOIN}"
                )
            return False
        if self._waits_until is None:
            self._waits_until = now + FIRST_CONTACT_S
        return not self._untried or now >= self._waits_until

    def note_commit(self) -> None:
        if not self._log.header.has_committed:
            self._log.header.has_committed = True
            self._log.save_header()

    def hello(self, to: str) -> Hello:
        return hello(self._log.header, self._settings, to)

    def check_caller(self, theirs: Hello, caller: Identity) -> Refusal | None:
        if reason := impostor(theirs, caller, self._settings):
            return Refusal(reason=reason)
        return self._accept(theirs)

    def check_dialled(self, theirs: Hello, peer: str) -> Refusal | None:
        """Voters that share a certificate could answer in each other's place."""
        if name_of(theirs.id) != name_of(peer):
            return Refusal(reason=f"{name_of(theirs.id)} answers at that address")
        return self._accept(theirs)

    def _accept(self, theirs: Hello) -> Refusal | None:
        """An accepted peer tells us which data folder each voter ran with, and we pass that on."""
        if theirs.id == self._raft.me:
            return Refusal(reason="the voter has dialled itself")
        self._note_lineage(theirs)
        if refusal := self._objection(theirs):
            return refusal
        known = self._log.header.incarnations
        for member in theirs.incarnations.keys() - known.keys():
            known[member] = theirs.incarnations[member]
            self._log.save_header()
        return None

    def on_answer(self, peer: str, answer: Frame) -> None:
        """Raises RefusedByCluster once the refusals are enough."""
        self._untried.discard(peer)
        if answer.hello.cluster != self._log.header.cluster:
            return
        if self._note_lineage(answer.hello):
            return
        self._answers[peer] = answer
        if answer.HasField("refusal") and (
            self._is_proof(answer) or self._leave_no_quorum() or self._most_have_another_profile()
        ):
            reason = f"refused by {name_of(peer)}: {answer.refusal.reason}"
            if answer.refusal == _removal(self._log.header.name):
                reason += f"; {HOW_TO_REJOIN}"
            raise RefusedByCluster(reason)

    def on_silence(self, peer: str) -> None:
        """A peer that is gone may come back repaired, so its last answer no longer counts."""
        self._untried.discard(peer)
        self._answers.pop(peer, None)

    def save_addresses(self, addresses: dict[str, str]) -> None:
        """In the log, so that a voter whose state is damaged can still find its peers."""
        header = self._log.header
        if addresses != dict(header.peer_addresses):
            header.ClearField("peer_addresses")
            header.peer_addresses.update(addresses)
            self._log.save_header()

    def _note_lineage(self, theirs: Hello) -> bool:
        """True if this voter is superseded."""
        header = self._log.header
        is_later = theirs.lineage > max(header.lineage, header.superseded_by)
        if is_later and theirs.has_committed and theirs.cluster == header.cluster:
            header.superseded_by = theirs.lineage
            self._log.save_header()
        return bool(header.superseded_by)

    def _objection(self, theirs: Hello) -> Refusal | None:
        name, header, head = name_of(theirs.id), self._log.header, self._head()
        if theirs.id in head.membership.removed and theirs.lineage <= header.lineage:
            return _removal(name)
        if theirs.lineage != header.lineage:
            is_older = theirs.lineage < header.lineage
            reason = f"{name if is_older else header.name}'s data folder is from before a restore"
            return Refusal(reason=f"{reason}; {HOW_TO_REJOIN}", final=is_older)
        if theirs.to not in ("", header.id):
            return Refusal(reason=f"{theirs.to!r} has been replaced at this address")
        incarnation = theirs.incarnations.get(theirs.id)
        if header.incarnations.get(theirs.id, incarnation) != incarnation:
            reason = f"{name} has run before, with another copy of its data folder"
            return Refusal(reason=f"{reason}; {HOW_TO_REJOIN}", final=True)
        if differences := lifecycle.differences(self._settings.profile, theirs.profile):
            reason = f"{name}'s [history] profile differs from {header.name}'s: {differences}"
            return Refusal(reason=reason, final=bool(head.lifecycle.active.epoch))
        if head.format not in theirs.supported.formats:
            return Refusal(reason=f"{name} lacks the active format {head.format}", final=True)
        if missing := set(head.features) - set(theirs.supported.features):
            reason = f"{name} does not support the active features {', '.join(sorted(missing))}"
            return Refusal(reason=reason, final=True)
        return None

    def _is_proof(self, answer: Frame) -> bool:
        """A peer that we have nothing against reports what a majority has committed, or has seen
        us run with another data folder. A removal was committed too, whatever was restored since.
        """
        if answer.refusal == _removal(self._log.header.name):
            return True
        return answer.refusal.final and self._objection(answer.hello) is None

    def _leave_no_quorum(self) -> bool:
        """Where it is word against word, we go on while the rest could still be a majority."""
        against = {peer for peer, answer in self._answers.items() if answer.refusal.final}
        members = self._raft.members
        return not members.is_majority(set(members.voters) - against)

    def _most_have_another_profile(self) -> bool:
        """Until V2 has started, no profile is the cluster's, so no refusal of one is final."""
        ours = self._settings.profile
        others = {peer for peer, answer in self._answers.items() if answer.hello.profile != ours}
        return self._raft.members.is_majority(others)


def _removal(name: str) -> Refusal:
    """The removed voter recognises these words, so every release must use the same."""
    return Refusal(reason=f"{name} was removed from the cluster", final=True)
