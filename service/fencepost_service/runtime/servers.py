"""The two gRPC servers. Peers have their own, so that no crowd of clients can shut them out.

Every method is registered as taking a stream of requests, which is the same on the wire. gRPC would
otherwise wait for the request before we see the call, and anyone could fill its places with calls
that never send one.
"""

import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from fencepost_model.identity import CLUSTER_METADATA, Identity, Role, split_address
from fencepost_proto import admin_pb2, facts_pb2, peer_pb2, sessions_pb2
from fencepost_proto.admin_pb2 import FoundReply, FoundRequest, Position, StatusRequest
from fencepost_proto.lanes_pb2 import Method
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.admission import MOST_CALLS, Admission
from fencepost_service.rpc.health import Health
from fencepost_service.rpc.lanes import CALLER_ROLES, Lanes
from fencepost_service.rpc.links import Links
from fencepost_service.rpc.tls import CLIENT_OPTIONS, PEER_OPTIONS, Principal, RpcContext, Tls
from fencepost_service.rpc.unary import Unary
from fencepost_service.runtime.status import Reporter
from fencepost_service.runtime.stopping import Stopping
from fencepost_service.runtime.transfers import Transfers

Requests = AsyncIterator[Any]
Serve = Callable[[Identity, Any, RpcContext], Awaitable[Any]]
"""Answers an admitted caller's one request."""

MOST_CONNECTIONS = MOST_CALLS

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two voters could share a port in silence
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.server_handshake_timeout_ms", 5000),
    ("grpc.max_connection_idle_ms", 30_000),
    ("grpc.max_allowed_incoming_connections", MOST_CONNECTIONS),
)
_ANY_ROLE = frozenset(Role)
_ADMINS = frozenset({Role.ADMIN})
_UNARY_SERVICES = (
    sessions_pb2.DESCRIPTOR.services_by_name["Sessions"],
    facts_pb2.DESCRIPTOR.services_by_name["Facts"],
    admin_pb2.DESCRIPTOR.services_by_name["Admin"],
)


def for_clients(
    admission: Admission,
    lanes: Lanes,
    unary: Unary,
    reporter: Reporter,
    transfers: Transfers,
    health: Health,
) -> grpc.aio.Server:
    async def serve_lane(frames: Requests, context: RpcContext) -> None:
        await admission.admit(context, CALLER_ROLES)
        await lanes.serve(frames, context)

    async def serve_unary(method: Method, _requests: Requests, context: RpcContext) -> bytes:
        principal = await admission.admit(context, CALLER_ROLES)
        async with admission.while_trusted(principal, context):
            request = await _read(context)
        # Not interrupted from here on, or a write could be refused and yet run.
        return await unary.serve(principal, method, request, context)

    async def serve_found(_admin: Identity, _first: Message, _context: RpcContext) -> FoundReply:
        return FoundReply(was_founded=True)

    for_roles = partial(_for_roles, admission)

    async def serve_reflection(requests: Requests, context: RpcContext) -> None:
        principal = await admission.admit(context, _ANY_ROLE)
        await context.send_initial_metadata(())
        async with admission.while_trusted(principal, context):
            async for reply in reflector.ServerReflectionInfo(requests, context):
                await context.write(reply)

    services: dict[str, dict[str, Any]] = {
        service.full_name: {
            rpc.name: grpc.stream_unary_rpc_method_handler(partial(serve_unary, _method(rpc.name)))
            for rpc in service.methods
        }
        for service in _UNARY_SERVICES
    }
    services["fencepost.Lanes"] = {"Open": grpc.stream_stream_rpc_method_handler(serve_lane)}
    services["fencepost.Voter"] = {
        "Status": _one_reply(for_roles(CALLER_ROLES, reporter.serve, StatusRequest)),
        "Digest": _one_reply(for_roles(_ADMINS, transfers.serve_digest, Position)),
        "Backup": _many_replies(for_roles(_ADMINS, transfers.serve_backup, Position)),
        "Found": _one_reply(for_roles(_ADMINS, serve_found, FoundRequest)),
    }
    services |= _health_service(admission, health)
    reflector: Any = reflection.aio.ReflectionServicer(list(services))
    services[reflection.SERVICE_NAME] = {
        "ServerReflectionInfo": _many_replies(serve_reflection, ServerReflectionRequest.FromString)
    }
    return _server(services, CLIENT_OPTIONS)


def for_peers(
    replica: Replica, links: Links, unary: Unary, transfers: Transfers, stopping: Stopping
) -> grpc.aio.Server:
    async def serve_join(peer: Identity, request: JoinRequest, _context: RpcContext) -> JoinReply:
        return replica.answer_empty_voter(request, peer, time.monotonic())

    for_voters = partial(_for_voters, links.admit)
    handlers = {
        "Link": _many_replies(links.serve, _frame),
        "Snapshot": _many_replies(for_voters(transfers.serve_snapshot, peer_pb2.Hello)),
        "Forward": _one_reply(for_voters(unary.serve_forwarded, peer_pb2.Forwarded)),
        "Join": _one_reply(for_voters(serve_join, JoinRequest)),
        "GetStanding": _one_reply(for_voters(stopping.serve, StatusRequest)),
    }
    return _server({"fencepost.peer.Peer": handlers}, PEER_OPTIONS)


def for_empty_voter(
    tls: Tls, admission: Admission, voter: EmptyVoter, found: Serve
) -> tuple[grpc.aio.Server, grpc.aio.Server]:
    """For its clients and for its peers. Calls that need a cluster are told why there is none."""

    async def refuse(code: grpc.StatusCode, _requests: Requests, context: RpcContext) -> None:
        await admission.admit(context, _ANY_ROLE)
        why = f"it is empty, and waits for {voter.waits_for()}"
        await context.abort(code, why, ((CLUSTER_METADATA, tls.cluster),))

    async def refuse_peer(_requests: Requests, context: RpcContext) -> None:
        await context.abort(grpc.StatusCode.UNAVAILABLE, "it is empty")

    async def refuse_link(peer: Identity, first: peer_pb2.Frame, context: RpcContext) -> None:
        voter.on_dialled(first.hello, peer)
        await context.abort(grpc.StatusCode.UNAVAILABLE, "it is empty")

    async def join(peer: Identity, request: JoinRequest, _context: RpcContext) -> JoinReply:
        return voter.answer(request, peer)

    unavailable = _many_replies(partial(refuse, grpc.StatusCode.UNAVAILABLE))
    services = {
        service.full_name: {rpc.name: unavailable for rpc in service.methods}
        for service in _UNARY_SERVICES
    }
    services["fencepost.Lanes"] = {"Open": unavailable}
    services["fencepost.Voter"] = {
        "Status": _many_replies(partial(refuse, grpc.StatusCode.FAILED_PRECONDITION)),
        "Digest": unavailable,
        "Backup": unavailable,
        "Found": _one_reply(_for_roles(admission, _ADMINS, found, FoundRequest)),
    }
    services |= _health_service(admission, Health())
    peer = dict.fromkeys(("Snapshot", "Forward", "GetStanding"), _many_replies(refuse_peer))
    admit = partial(tls.admit, roles={Role.VOTER}, revocations=admission.revocations)
    peer["Link"] = _many_replies(_for_voters(admit, refuse_link, peer_pb2.Frame))
    peer["Join"] = _one_reply(_for_voters(admit, join, JoinRequest))
    return _server(services, CLIENT_OPTIONS), _server({"fencepost.peer.Peer": peer}, PEER_OPTIONS)


@asynccontextmanager
async def running(
    server: grpc.aio.Server, address: str, tls: Tls, grace_s: float | None = None
) -> AsyncIterator[None]:
    _listen(server, address, tls)
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace_s)


def _for_roles(
    admission: Admission, roles: Container[Role], serve: Serve, kind: type[Message]
) -> Any:
    async def serve_admitted(_requests: Requests, context: RpcContext) -> Any:
        principal = await admission.admit(context, roles)
        await context.send_initial_metadata(())  # or an interrupted write loses the status
        async with admission.while_trusted(principal, context):
            return await serve(principal.identity, await _read_message(kind, context), context)

    return serve_admitted


def _for_voters(
    admit: Callable[[RpcContext], Awaitable[Principal]], serve: Serve, kind: type[Message]
) -> Any:
    async def serve_admitted(_requests: Requests, context: RpcContext) -> Any:
        principal = await admit(context)
        return await serve(principal.identity, await _read_message(kind, context), context)

    return serve_admitted


def _health_service(admission: Admission, health: Health) -> dict[str, dict[str, Any]]:
    for_anyone = partial(_for_roles, admission, _ANY_ROLE)
    return {
        "grpc.health.v1.Health": {
            "Check": _one_reply(for_anyone(health.check, HealthCheckRequest)),
            "Watch": _many_replies(for_anyone(health.watch, HealthCheckRequest)),
        }
    }


def _listen(server: grpc.aio.Server, address: str, tls: Tls) -> None:
    host, port = split_address(address)
    try:  # first by hand, because gRPC does not say why it failed
        family, *_, found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(found, family=family).close()
        server.add_secure_port(address, tls.server_credentials())
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"cannot listen on {address}: {error}; free the port or change the voter's file"
        ) from None


def _server(
    services: dict[str, dict[str, Any]], options: Sequence[tuple[str, int]]
) -> grpc.aio.Server:
    return grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(*service) for service in services.items()],
        options=(*_OPTIONS, *options),
        maximum_concurrent_rpcs=MOST_CALLS,
    )


def _method(rpc_name: str) -> Any:
    return Method.Value(re.sub("(?<!^)(?=[A-Z])", "_", rpc_name).upper())


def _one_reply(serve: Any) -> Any:
    return grpc.stream_unary_rpc_method_handler(serve, None, _serialise)


def _many_replies(serve: Any, parse: Callable[[bytes], Message] | None = None) -> Any:
    return grpc.stream_stream_rpc_method_handler(serve, parse, _serialise)


async def _read(context: RpcContext) -> bytes:
    data = await context.read()
    if not isinstance(data, bytes):
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the call has no request")
    return data


async def _read_message(kind: type[Message], context: RpcContext) -> Message:
    try:
        return kind.FromString(await _read(context))
    except DecodeError:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"this is not a {kind.__name__}")


def _frame(data: bytes) -> peer_pb2.Frame:
    """A frame that makes no sense counts as lost, which Raft allows for."""
    try:
        return peer_pb2.Frame.FromString(data)
    except DecodeError:
        return peer_pb2.Frame()


def _serialise(message: Message) -> bytes:
    return message.SerializeToString()
