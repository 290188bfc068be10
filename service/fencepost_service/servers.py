"""The two gRPC servers. Peers have their own, so that no crowd of clients can shut them out."""

import re
import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import split_address
from fencepost_proto import admin_pb2, facts_pb2, peer_pb2, sessions_pb2
from fencepost_proto.lanes_pb2 import Method
from fencepost_service.lanes import MOST_LANES, Lanes
from fencepost_service.links import Links
from fencepost_service.status import Reporter
from fencepost_service.tls import CLIENT_OPTIONS, PEER_OPTIONS, RpcContext, Tls
from fencepost_service.transfers import Transfers
from fencepost_service.unary import MOST_UNARY_CALLS, Unary

MOST_CONNECTIONS = 4096

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two voters could share a port in silence
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.server_handshake_timeout_ms", 5000),
    ("grpc.max_connection_idle_ms", 30_000),
    ("grpc.max_allowed_incoming_connections", MOST_CONNECTIONS),
)
_UNARY_SERVICES = (
    sessions_pb2.DESCRIPTOR.services_by_name["Sessions"],
    facts_pb2.DESCRIPTOR.services_by_name["Facts"],
    admin_pb2.DESCRIPTOR.services_by_name["Admin"],
)


def for_clients(
    lanes: Lanes, unary: Unary, reporter: Reporter, transfers: Transfers, checks: Any
) -> grpc.aio.Server:
    services: dict[str, dict[str, Any]] = {
        service.full_name: {
            rpc.name: grpc.unary_unary_rpc_method_handler(partial(unary.serve, _method(rpc.name)))
            for rpc in service.methods
        }
        for service in _UNARY_SERVICES
    }
    services["fencepost.Lanes"] = {"Open": grpc.stream_stream_rpc_method_handler(lanes.serve)}
    services["fencepost.Voter"] = {
        "Status": _unary(reporter.serve, admin_pb2.StatusRequest),
        "Digest": _unary(transfers.serve_digest, admin_pb2.Position),
        "Backup": _download(transfers.serve_backup, admin_pb2.Position),
    }
    server = _server(services, CLIENT_OPTIONS)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME], server)
    return server


def for_peers(links: Links, unary: Unary, transfers: Transfers) -> grpc.aio.Server:
    link: Any = grpc.stream_stream_rpc_method_handler(links.serve, _frame, _serialise)
    handlers = {
        "Link": link,
        "Snapshot": _download(transfers.serve_snapshot, peer_pb2.Hello),
        "Forward": _unary(unary.serve_forwarded, peer_pb2.Forwarded),
    }
    return _server({"fencepost.peer.Peer": handlers}, PEER_OPTIONS)


def listen(server: grpc.aio.Server, address: str, tls: Tls) -> None:
    host, port = split_address(address)
    try:  # first by hand, because gRPC does not say why it failed
        family, *_, found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(found, family=family).close()
        server.add_secure_port(address, tls.server_credentials())
    except (OSError, RuntimeError) as error:
        raise InvalidRequest(
            f"cannot listen on {address}: {error}; free the port or change `listen`"
        ) from None


def _server(
    services: dict[str, dict[str, Any]], options: Sequence[tuple[str, int]]
) -> grpc.aio.Server:
    return grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(*service) for service in services.items()],
        options=(*_OPTIONS, *options),
        maximum_concurrent_rpcs=MOST_LANES + 2 * MOST_UNARY_CALLS,
    )


def _method(rpc_name: str) -> Any:
    return Method.Value(re.sub("(?<!^)(?=[A-Z])", "_", rpc_name).upper())


def _unary(serve: Any, request: type[Message]) -> Any:
    return grpc.unary_unary_rpc_method_handler(partial(_parsed, serve, request), None, _serialise)


def _download(serve: Any, request: type[Message]) -> Any:
    return grpc.unary_stream_rpc_method_handler(partial(_parsed, serve, request), None, _serialise)


async def _parsed(serve: Any, kind: type[Message], data: bytes, context: RpcContext) -> Any:
    try:
        request = kind.FromString(data)
    except DecodeError:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"this is not a {kind.__name__}")
    return await serve(request, context)


def _frame(data: bytes) -> peer_pb2.Frame:
    """A frame that makes no sense counts as lost, which Raft allows for."""
    try:
        return peer_pb2.Frame.FromString(data)
    except DecodeError:
        return peer_pb2.Frame()


def _serialise(message: Message) -> bytes:
    return message.SerializeToString()
