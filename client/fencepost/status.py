"""Asking each voter about itself, which needs no quorum."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc

from fencepost.config import Config
from fencepost.config.greeting import Greeting, cluster_with_most, denial_among, greet, objection_to
from fencepost_model.errors import PermissionDenied, Unavailable
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import Member as Member
from fencepost_proto.admin_pb2 import VoterStatus as VoterStatus

STATUS_TIMEOUT_S = 2.0
LOOKUP_TIMEOUT_S = 3.0
"""Added for a host that has a name, since a lookup that is retried takes over 2 s by itself."""


@dataclass(frozen=True)
class VoterReport:
    name: str
    address: str
    status: VoterStatus | None
    problem: str = ""
    is_empty: bool = False
    """It runs but has no data, and `problem` says what it waits for."""
    is_foreign: bool = False
    """What answers at its address is of another cluster, or may be. `problem` says which."""


@dataclass(frozen=True)
class ClusterStatus:
    voters: list[VoterReport]

    @property
    def newest(self) -> VoterStatus | None:
        """The leader's view, or else the best informed, in the lineage that most voters have.

        The highest lineage may be that of one voter, restored by mistake.
        """
        lineages = self.lineages

        def rank(status: VoterStatus) -> tuple[int, ...]:
            support = len(lineages[status.lineage])
            # Of two with equal support, a part that was restored alone has fewer members.
            size = len(status.membership.members) if len(lineages) > 1 else 0
            leads = status.role == "leader"
            return support, size, status.lineage, leads, status.term, status.applied_index

        return max((voter.status for voter in self.voters if voter.status), key=rank, default=None)

    @property
    def lineages(self) -> dict[int, list[str]]:
        """The names of the voters that answered, by the restore that their data comes from."""
        names: dict[int, list[str]] = {}
        for voter in self.voters:
            if voter.status:
                names.setdefault(voter.status.lineage, []).append(voter.name)
        return names

    @property
    def disagreement(self) -> str:
        """Empty unless the voters belong to different restores, and so to different clusters."""
        if len(self.lineages) < 2:
            return ""
        groups = "; ".join(
            f"{', '.join(names)}: {f'lineage {lineage}' if lineage else 'never restored'}"
            for lineage, names in sorted(self.lineages.items())
        )
        return (
            f"the voters belong to different restores ({groups}); stop those that are wrong, and"
            " give each its right data folder or run `fencepost member replace`"
        )

    @property
    def leader(self) -> VoterReport | None:
        newest = self.newest
        if newest is None or newest.role != "leader":
            return None
        return next(voter for voter in self.voters if voter.status is newest)

    @property
    def members(self) -> list[Member]:
        return list(self.newest.membership.members) if self.newest else []


async def cluster_status(config: Config) -> ClusterStatus:
    """The members that the voters in the file name, and any of those from another restore."""
    asked = await _ask_those_in_file(config)
    known = {voter.name: voter for voter in asked}

    async def locate(member: Member) -> VoterReport:
        name, address = member.name, member.client_address
        voter = known.get(name)
        if voter and (voter.status or voter.address == address):
            return voter
        return _voter(config, name, address, await _ask(config, name, address))

    newest = ClusterStatus(asked).newest
    if newest is None:
        return ClusterStatus(asked)
    members = {member.name: member for member in newest.membership.members if member.name}
    strays = [
        voter
        for voter in asked
        if voter.name not in members and voter.status and voter.status.lineage != newest.lineage
    ]
    return ClusterStatus([*await asyncio.gather(*map(locate, members.values())), *strays] or asked)


@asynccontextmanager
async def channel_to(config: Config, name: str, address: str) -> AsyncIterator[grpc.aio.Channel]:
    """To a voter of our own cluster. gRPC's failures inside become fencepost's."""
    try:
        async with config.channel_to(name, address) as channel:
            if not config.identity:  # or else TLS checks the cluster's name
                greeting = await greet(config, channel, _timeout_for(address))
                if greeting.is_denied:
                    raise PermissionDenied(greeting.problem)
                voter = _voter(config, name, address, greeting)
                if not (voter.status or voter.is_empty):
                    raise Unavailable(voter.problem)
            yield channel
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.PERMISSION_DENIED:
            raise PermissionDenied(error.details()) from None
        raise Unavailable(f"{name}: {error.details()}") from None


async def _ask_those_in_file(config: Config) -> list[VoterReport]:
    greetings = await asyncio.gather(*(_ask(config, *voter) for voter in config.voters.items()))
    heard = dict(zip(config.voters.values(), greetings, strict=True))
    config.cluster = config.cluster or cluster_with_most(config, heard)
    if denial := denial_among(config, heard):
        raise PermissionDenied(denial)
    return [
        _voter(config, name, address, greeting)
        for (name, address), greeting in zip(config.voters.items(), greetings, strict=True)
    ]


async def _ask(config: Config, name: str, address: str) -> Greeting:
    async with config.channel_to(name, address) as channel:
        return await greet(config, channel, _timeout_for(address))


def _voter(config: Config, name: str, address: str, greeting: Greeting) -> VoterReport:
    if objection := objection_to(config, greeting.cluster):
        return VoterReport(name, address, None, f"{name}: {objection}", is_foreign=True)
    problem = greeting.problem and f"{name}: {greeting.problem}"
    return VoterReport(name, address, greeting.status, problem, greeting.is_empty)


def _timeout_for(address: str) -> float:
    try:
        ipaddress.ip_address(split_address(address)[0].strip("[]"))
    except ValueError:
        return STATUS_TIMEOUT_S + LOOKUP_TIMEOUT_S
    return STATUS_TIMEOUT_S
