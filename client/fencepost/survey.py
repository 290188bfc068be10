"""Asking each voter about itself, which needs no quorum."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc

from fencepost.config import Config
from fencepost_model.errors import PermissionDenied, Unavailable
from fencepost_proto.admin_pb2 import Member, StatusRequest, VoterStatus

STATUS_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class Voter:
    name: str
    address: str
    status: VoterStatus | None
    problem: str = ""


@dataclass(frozen=True)
class Survey:
    voters: list[Voter]

    @property
    def newest(self) -> VoterStatus | None:
        """The leader's view, or else the best informed."""
        statuses = [voter.status for voter in self.voters if voter.status]
        return max(
            statuses,
            key=lambda each: (each.lineage, each.role == "leader", each.term, each.applied_index),
            default=None,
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


async def survey(config: Config) -> Survey:
    """The voters in the file, and any others that those name."""
    asked = await asyncio.gather(*(_ask(config, *voter) for voter in config.voters.items()))
    known = {voter.name: voter for voter in asked}

    async def locate(member: Member) -> Voter:
        voter = known.get(member.name)
        if voter and (voter.status or voter.address == member.client_address):
            return voter
        return await _ask(config, member.name, member.client_address)

    members = [member for member in Survey(asked).members if member.name]
    return Survey(await asyncio.gather(*map(locate, members)) or asked)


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
            return Voter(name, address, await call(StatusRequest(), timeout=STATUS_TIMEOUT_S))
    except Unavailable as error:
        return Voter(name, address, None, str(error))
