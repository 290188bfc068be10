"""Asking each voter about itself, which needs no quorum."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc

from fencepost.config import Config
from fencepost_model.errors import PermissionDenied, Unavailable
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import Member, StatusRequest
from fencepost_proto.admin_pb2 import VoterStatus as VoterStatus

STATUS_TIMEOUT_S = 2.0
LOOKUP_TIMEOUT_S = 3.0
"""Added for a host that has a name, since a lookup that is retried takes over 2 s by itself."""


@dataclass(frozen=True)
class Voter:
    name: str
    address: str
    status: VoterStatus | None
    problem: str = ""
    is_empty: bool = False
    """It runs but has no data, and `problem` says what it waits for."""


@dataclass(frozen=True)
class ClusterStatus:
    voters: list[Voter]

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
    def leader(self) -> Voter | None:
        newest = self.newest
        if newest is None or newest.role != "leader":
            return None
        return next(voter for voter in self.voters if voter.status is newest)

    @property
    def members(self) -> list[Member]:
        return list(self.newest.membership.members) if self.newest else []


async def cluster_status(config: Config) -> ClusterStatus:
    """The members that the voters in the file name, and any of those from another restore."""
    asked = await asyncio.gather(*(_ask(config, *voter) for voter in config.voters.items()))
    known = {voter.name: voter for voter in asked}

    async def locate(member: Member) -> Voter:
        voter = known.get(member.name)
        if voter and (voter.status or voter.address == member.client_address):
            return voter
        return await _ask(config, member.name, member.client_address)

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
    """gRPC's failures inside become fencepost's."""
    try:
        async with config.channel_to(name, address) as channel:
            yield channel
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.PERMISSION_DENIED:
            raise PermissionDenied(error.details()) from None
        raise Unavailable(f"{name}: {error.details()}") from None


async def _ask(config: Config, name: str, address: str) -> Voter:
    try:
        async with channel_to(config, name, address) as channel:
            call = channel.unary_unary(
                "/fencepost.Voter/Status", StatusRequest.SerializeToString, VoterStatus.FromString
            )
            try:
                status = await call(StatusRequest(), timeout=_timeout_for(address))
            except grpc.aio.AioRpcError as error:
                if error.code() is not grpc.StatusCode.FAILED_PRECONDITION:
                    raise
                return Voter(name, address, None, f"{name}: {error.details()}", is_empty=True)
            return Voter(name, address, status)
    except Unavailable as error:
        return Voter(name, address, None, str(error))


def _timeout_for(address: str) -> float:
    try:
        ipaddress.ip_address(split_address(address)[0].strip("[]"))
    except ValueError:
        return STATUS_TIMEOUT_S + LOOKUP_TIMEOUT_S
    return STATUS_TIMEOUT_S
