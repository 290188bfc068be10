"""A voter whose data folder is empty. It takes no part in Raft, since it may have forgotten votes.

It can only become a member that has never existed, under a random ID. It asks every voter that it
knows of, again and again, for a place, and starts from the snapshot of one that has that ID in it.
A running cluster's leader makes such a place when asked, and `founding.py` makes the first ones.
"""

from collections.abc import Callable
from pathlib import Path
from random import Random

from fencepost_model import lifecycle
from fencepost_model.identity import Identity, name_of
from fencepost_proto.admin_pb2 import Member
from fencepost_proto.peer_pb2 import Hello, JoinReply, JoinRequest
from fencepost_proto.state_pb2 import Enlistment
from fencepost_service.core import handshake
from fencepost_service.core.settings import Settings
from fencepost_storage import images
from fencepost_storage.folder import Folder
from fencepost_storage.log import LogHeader

NO_LEADER = "it has no leader"
LEADER_IS_UNLISTED = "leads, and the empty voter's file lacks it; restart that with the new file"


class EmptyVoter:
    def __init__(
        self, folder: Folder, settings: Settings, random: Random, clock_us: Callable[[], int]
    ) -> None:
        """`clock_us` reads the wall clock, which only a founding needs."""
        self.name, self.settings, self.clock_us = settings.name, settings, clock_us
        self.peers = {each.peer_address: each for each in settings.listed if each.name != self.name}
        """By address: those in its file, and any others that have dialled it as a member."""
        self.is_filled = False
        """The folder is a member's now, and this object has no more to say."""
        self._folder, self._random = folder, random
        # Only a founder's ID is kept on the disk: the others may have counted on it already.
        self._enlistment = folder.enlistment()
        self.id = self._enlistment.id or self._new_id()
        self._answers: dict[str, JoinReply] = {}  # by address, as are the next
        self._silences: dict[str, str] = {}

    @property
    def ballot(self) -> int:
        return self._enlistment.ballot

    def header(self, lineage: int) -> LogHeader:
        cluster = self.settings.identities.cluster
        return LogHeader(cluster=cluster, lineage=lineage, id=self.id, name=self.name)

    def hello(self, lineage: int = 0) -> Hello:
        return handshake.hello(self.header(lineage), self.settings, to="")

    def request(self, ballot: int = 0) -> JoinRequest:
        listed = [self.settings.own_entry, *self.peers.values()]
        return JoinRequest(hello=self.hello(), listed=listed, ballot=ballot)

    def on_dialled(self, theirs: Hello, caller: Identity) -> None:
        """By a running voter, which its file may be too old to list."""
        if not handshake.impostor(theirs, caller, self.settings):
            peer = Member(name=name_of(theirs.id), peer_address=theirs.peer_address)
            if not any(reply.name == peer.name for reply in self._answers.values()):
                self.peers.setdefault(peer.peer_address, peer)

    def answer(self, request: JoinRequest, caller: Identity) -> JoinReply:
        """To another empty voter."""
        if self.is_filled:
            return JoinReply(name=self.name, is_founded=True, problem=NO_LEADER)
        reply = JoinReply(name=self.name, problem=self._objection(request, caller))
        if not reply.problem and request.ballot > self.ballot:
            self.enlist(request.ballot)
            reply.id = self.id
        reply.ballot, reply.clock_us = self.ballot, self.clock_us()
        reply.supported.CopyFrom(self.settings.supported)
        reply.member.CopyFrom(self.settings.own_entry)
        return reply

    def enlist(self, ballot: int) -> None:
        """Takes a fresh ID, so that no earlier founding can ever count on this voter."""
        self.id = self._new_id()
        self._enlistment = Enlistment(ballot=ballot, id=self.id)
        self._folder.save_enlistment(self._enlistment)

    def on_answer(self, peer: Member, request: JoinRequest, reply: JoinReply) -> bool:
        """True if that peer's snapshot is worth fetching."""
        if reply.name != peer.name:
            self.on_silence(peer, f"{reply.name} answers at its address")
            return False
        self._answers[peer.peer_address] = reply
        self._silences.pop(peer.peer_address, None)
        if request.hello.id != self.id:
            return False
        if reply.id_is_spent:
            self.id = self._new_id()
        return reply.has_place and not reply.id_is_spent

    def on_silence(self, peer: Member, why: str) -> None:
        self._answers.pop(peer.peer_address, None)
        self._silences[peer.peer_address] = f"{peer.name} does not answer ({why})"

    def fill(self, image: Path) -> bool:
        """Become a member, if the state in this checked image has a place for our ID."""
        head = images.head_of(image)
        if self.is_filled or self.id not in [member.id for member in head.membership.members]:
            return False
        self.settings.check_fits(head)
        self._folder.fill(self.header(head.lineage), image)
        self.is_filled = True
        return True

    def waits_for(self) -> str:
        """In words for an operator, to follow "it waits for"."""
        answers = {reply.name: reply for reply in self._answers.values()}
        founded = {name: reply for name, reply in answers.items() if reply.is_founded}
        empty = sorted({self.name, *answers} - founded.keys())
        obstacles = [
            f"{name} says: {reply.problem}"
            for name, reply in answers.items()
            if reply.problem not in ("", NO_LEADER)
        ]
        obstacles += self._silences.values()
        if not founded and not obstacles:
            return "`fencepost found`"
        if not founded:
            return f"a cluster to join, or `fencepost found`; {'; '.join(sorted(obstacles))}"
        if any(reply.has_place for reply in founded.values()):
            return "; ".join(["a snapshot to start from", *sorted(obstacles)])
        if any(reply.problem != NO_LEADER for reply in founded.values()):
            return "; ".join(["the leader to admit it", *sorted(obstacles)])
        if 2 * len(empty) < len(self.settings.listed):
            return "; ".join(["the other voters to have a quorum without it", *sorted(obstacles)])
        return (
            f"a quorum, which needs the data that {' and '.join(empty)} have lost. Bring back their"
            f" disks if you can. If not, run `fencepost backup FILE --voter {min(founded)}`, empty"
            " every data folder, and run `fencepost found --from FILE`"
        )

    def _objection(self, request: JoinRequest, caller: Identity) -> str:
        if reason := handshake.impostor(request.hello, caller, self.settings):
            return reason
        name, names = name_of(request.hello.id), {member.name for member in self.request().listed}
        if {member.name for member in request.listed} != names:
            return f"{name}'s file lists other members than {self.name}'s"
        if differences := lifecycle.differences(self.settings.profile, request.hello.profile):
            return f"{name}'s [history] differs from {self.name}'s: {differences}"
        return ""

    def _new_id(self) -> str:
        return f"{self.name}#{self._random.randbytes(8).hex()}"
