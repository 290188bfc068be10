"""Founding a cluster on data folders that are all here, as `init` and `restore` do.

It is the founding that running voters go through, with calls in place of their network.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from random import SystemRandom

from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import FoundRequest, Member
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest
from fencepost_proto.state_pb2 import Head
from fencepost_service.config import VoterConfig
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.core.founding import Founding, Presence, Result
from fencepost_service.core.identities import Identities
from fencepost_service.provision import presence
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_storage.folder import Folder

SET_ASIDE = "data-before-"
"""How the name of a replaced data folder starts."""


class InPlace(ExitStack):
    """The `Surroundings` of such a founding. No voter can start on the folders while it is open."""

    def __init__(
        self, files: ClusterFolder, voters: Sequence[VoterConfig], clock_us: Callable[[], int]
    ) -> None:
        super().__init__()
        self._cluster = files.cluster
        self._paths = {voter.name: files.path / voter.data for voter in voters}
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._folders = {
                name: self._open(path) for name, path in self._paths.items() if path.is_dir()
            }
            self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=files.path)))
            on_failure.pop_all()
        self.image = self._scratch / "first.image"
        """Where a backup goes, to start from."""
        self._listed = [voter.settings.own_entry for voter in voters]
        self._voters = {}
        for voter in voters:  # on folders of their own, so that a refusal changes nothing
            identities = Identities(self._cluster)
            settings = replace(voter.settings, listed=self._listed, identities=identities)
            folder = self._open(self._scratch / voter.name)
            self._voters[voter.name] = EmptyVoter(folder, settings, SystemRandom(), clock_us)
        self._founder = self._voters[min(self._voters)]

    def found(self, order: FoundRequest, salvaged: Sequence[Head] = ()) -> Head:
        """Nothing here waits, so the founding runs to its end without an event loop."""
        try:
            Founding(self._founder, self, order).complete(self.image, salvaged).send(None)
        except StopIteration as end:
            head: Head = end.value
            return head
        raise AssertionError("a founding in place has waited")

    def fill(self, name: str, lineage: int) -> None:
        """Gives a voter the founder's state. What its data folder held is set aside."""
        path = self._paths[name]
        folder = self._folders.get(name) or self._open(path)
        folder.set_aside(path.with_name(f"{SET_ASIDE}{lineage}-{name}"))
        state = self._scratch / self._founder.name / folder.state_path.name
        image = shutil.copyfile(state, folder.image_path("incoming"))
        folder.fill(self._voters[name].header(lineage), image)
        folder.forget_enlistment()

    async def ask(self, peer: Member, request: JoinRequest) -> JoinReply:
        caller = Identity(self._cluster, Role.VOTER, "", self._founder.name)
        return self._voters[peer.name].answer(request, caller)

    async def look_for(self, old: Member) -> Presence:
        has_data_here = old.name in self._folders and not self._folders[old.name].is_empty
        is_at_its_address = any(each.client_address == old.client_address for each in self._listed)
        return presence.of(self._cluster, old, is_replaced=has_data_here or is_at_its_address)

    async def sleep(self, seconds: float) -> None:
        """There is one clock, so none to wait for."""

    async def run(self, job: Callable[[], Result]) -> Result:
        return job()

    def _open(self, path: Path) -> Folder:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.enter_context(closing(Folder(path)))
