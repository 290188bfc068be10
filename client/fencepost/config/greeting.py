"""Which cluster a voter is of, and which cluster is ours.

One CA may serve several clusters, and an address may pass from one to another. So unless a
certificate is in fencepost's own form, a handshake does not show that the voter is one of ours.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

import grpc

from fencepost._process import clock
from fencepost.config import Config
from fencepost_model.errors import PermissionDenied, Unavailable
from fencepost_model.identity import CLUSTER_METADATA
from fencepost_proto.admin_pb2 import StatusRequest, VoterStatus
from fencepost_proto.lanes_pb2 import Calls, Replies

FIRST_PATIENCE_S = 2.0
"""For an address to answer. It doubles each time that it runs out, as a lookup may be slow."""
ASK_AGAIN_S = 0.1
_ADVICE = """put `cluster = "NAME"` at the top of the client's file"""


@dataclass(frozen=True)
class Greeting:
    """What came of asking one address for its voter's status."""

    cluster: str = ""
    """Empty if nothing answered, or an empty voter of release 0.2.0 did."""
    status: VoterStatus | None = None
    code: grpc.StatusCode = grpc.StatusCode.OK
    problem: str = ""

    @property
    def is_empty(self) -> bool:
        return self.code is grpc.StatusCode.FAILED_PRECONDITION

    @property
    def is_denied(self) -> bool:
        return self.code is grpc.StatusCode.PERMISSION_DENIED


async def greet(config: Config, channel: grpc.aio.Channel, timeout: float) -> Greeting:
    ask = channel.unary_unary(
        "/fencepost.Voter/Status", StatusRequest.SerializeToString, VoterStatus.FromString
    )
    try:
        status: VoterStatus = await ask(StatusRequest(), timeout=timeout)
        if status.cluster or config.identity:
            return Greeting(status.cluster, status)
        return Greeting(await _cluster_in_first_frame(channel, timeout), status)
    except grpc.aio.AioRpcError as error:
        cluster = dict(iter(error.trailing_metadata() or ())).get(CLUSTER_METADATA, "")
        return Greeting(str(cluster), None, error.code(), error.details() or error.code().name)


def objection_to(config: Config, cluster: str) -> str:
    """Why a voter that names this cluster must not be used. Empty if it may be."""
    if cluster in ("", config.cluster):
        return ""
    if config.cluster is None:
        return f"it is of the cluster {cluster!r}, which may not be the one you mean; {_ADVICE}"
    return f"it is of the cluster {cluster!r}, not {config.cluster!r}"


def cluster_with_most(config: Config, heard: Mapping[str, Greeting]) -> str | None:
    """The one cluster that has most of the file's addresses, given what came of those tried.

    It has those where its voters answer, and those that it lists where no voter did.
    """
    silent = {address for address, greeting in heard.items() if not greeting.cluster}
    addresses: dict[str, set[str]] = {}
    for address, greeting in heard.items():
        if greeting.cluster:
            members = greeting.status.membership.members if greeting.status else ()
            listed = {member.client_address for member in members}
            addresses.setdefault(greeting.cluster, set()).update({address}, listed & silent)
    found = [cluster for cluster, its in addresses.items() if _is_most(config, len(its))]
    return found[0] if len(found) == 1 else None


def is_denial_ours(config: Config, addresses: int) -> bool:
    """Whether so many refusals of our certificate are our cluster's. They name no cluster."""
    return addresses > 0 if config.identity else _is_most(config, addresses)


def denial_among(config: Config, heard: Mapping[str, Greeting]) -> str:
    """Why our cluster refuses our certificate, if it does."""
    denials = [greeting.problem for greeting in heard.values() if greeting.is_denied]
    return denials[0] if is_denial_ours(config, len(denials)) else ""


async def find_cluster(config: Config, timeout: float) -> None:
    """Sets `config.cluster` to the one that has most of the file's addresses."""
    heard: dict[str, Greeting] = {}
    names = {address: name for name, address in config.voters.items()}
    deadline = clock.now() + timeout

    async def ask_until_it_answers(address: str) -> None:
        patience_s = FIRST_PATIENCE_S
        while True:
            async with config.channel_to(names[address], address) as channel:
                heard[address] = greeting = await greet(config, channel, patience_s)
            if greeting.status:
                return
            if greeting.code is grpc.StatusCode.DEADLINE_EXCEEDED:
                patience_s *= 2
            await asyncio.sleep(ASK_AGAIN_S)

    asking = [asyncio.create_task(ask_until_it_answers(address)) for address in names]
    try:
        while not (cluster := cluster_with_most(config, heard)):
            if denial := denial_among(config, heard):
                raise PermissionDenied(denial)
            # A list, since each `result` raises if the certificate has expired meanwhile.
            answered = [task.result() for task in asking if task.done()]
            if len(answered) == len(asking) or clock.now() >= deadline:
                raise Unavailable(_why_undecided(config, heard, timeout))
            await asyncio.sleep(clock.POLL_S)
        config.cluster = cluster
    finally:
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)


def _why_undecided(config: Config, heard: Mapping[str, Greeting], timeout: float) -> str:
    accounts = []
    for name, address in config.voters.items():
        greeting = heard.get(address, Greeting(problem="it does not answer"))
        account = f"it is of {greeting.cluster!r}" if greeting.cluster else greeting.problem
        accounts.append(f"{name}: {account}")
    if any(greeting.cluster for greeting in heard.values()):
        return f"no cluster has most of the file's addresses ({'; '.join(accounts)}); {_ADVICE}"
    return f"no quorum within {timeout:g} s: {'; '.join(accounts)}{config.suspicion}"


async def _cluster_in_first_frame(channel: grpc.aio.Channel, timeout: float) -> str:
    """A voter of release 0.2.0 names its cluster only on a lane."""
    lane = channel.stream_stream(
        "/fencepost.Lanes/Open", Calls.SerializeToString, Replies.FromString
    )(timeout=timeout)
    first = await lane.read()
    lane.cancel()
    return first.caller.cluster if isinstance(first, Replies) else ""


def _is_most(config: Config, addresses: int) -> bool:
    return 2 * addresses > len(set(config.voters.values()))
