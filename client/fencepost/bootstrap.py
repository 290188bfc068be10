"""Asking empty voters to found a cluster. `fencepost.admin.found` is the public name."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import grpc

from fencepost._process import clock
from fencepost.arguments import Duration, build, path_of, seconds
from fencepost.config import Config
from fencepost.status import channel_to, cluster_status
from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_model.limits import LEAST_GRACE_S, TTL_MS
from fencepost_proto.admin_pb2 import FoundReply, FoundRequest

CHUNK_BYTES = 512 * 1024
_RETRY_S = 0.3


async def found(
    config: str | os.PathLike[str],
    backup: str | os.PathLike[str] | None = None,
    *,
    grace: Duration | None = None,
    revoked: Iterable[str] = (),
    gone: Iterable[str] = (),
    timeout: Duration = 30,
) -> bool:
    """Found a cluster, new or from a backup, once all its voters answer and are empty.

    False if it was founded already; then nothing has changed. No lease is granted during `grace`,
    which with a backup is by default its longest lease, and at least 60 s. `revoked` adds to the
    backup's revoked names. `gone` names the backup's voters that cannot be asked, and will never
    run again.
    """
    settings, deadline = Config(config), clock.now() + seconds(timeout, "timeout")
    request = order_for(backup is not None, grace, gone, revoked)
    path = None if backup is None else path_of(backup, "a backup")
    if path:
        path.open("rb").close()  # gRPC would hide the error of a stream that it is sending
    while True:
        try:
            return await _attempt(settings, request, path)
        except Unavailable as error:
            if clock.now() >= deadline:
                raise Unavailable(f"{error}; start every voter, and run this again") from None
        await asyncio.sleep(_RETRY_S)


def order_for(
    from_backup: bool, grace: Duration | None, gone: Iterable[str], revoked: Iterable[str] = ()
) -> FoundRequest:
    least_s = (LEAST_GRACE_S if from_backup else 0) if grace is None else seconds(grace, "grace")
    return build(
        FoundRequest,
        from_backup=from_backup,
        grace_ms=round(min(least_s * 1000, TTL_MS)),
        grace_covers_leases=grace is None,
        revoked=list(revoked),
        gone=list(gone),
    )


async def _attempt(config: Config, request: FoundRequest, backup: Path | None) -> bool:
    voters = (await cluster_status(config)).voters
    # One with data is asked too, so that a caller who is no admin is always told so.
    first = max(voters, key=lambda voter: (bool(voter.status), voter.is_empty))
    if not (first.status or first.is_empty):
        raise Unavailable(f"no voter answers: {first.problem}")
    request.cluster = config.cluster or ""
    reply = await _ask(config, first.name, first.address, request, backup)
    if reply.HasField("founder"):
        name = reply.founder.name
        address = config.voters.get(name, reply.founder.client_address)
        reply = await _ask(config, name, address, request, backup)
    if reply.HasField("founder"):
        raise InvalidRequest("the voters' files, or this one, disagree on the members; mend that")
    return not reply.was_founded


async def _ask(
    config: Config, name: str, address: str, request: FoundRequest, backup: Path | None
) -> FoundReply:
    async def messages() -> AsyncIterator[FoundRequest]:
        request.clock_us = time.time_ns() // 1000
        yield request
        if backup:
            with backup.open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    yield FoundRequest(backup=data)

    async with channel_to(config, name, address) as channel:
        call = channel.stream_unary(
            "/fencepost.Voter/Found", FoundRequest.SerializeToString, FoundReply.FromString
        )
        try:
            reply: FoundReply = await call(messages())
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                raise InvalidRequest(error.details()) from None
            raise
    return reply
