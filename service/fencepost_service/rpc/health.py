"""gRPC's health service.

The library's own writes to each watcher under a lock that a change must take, so one watcher that
does not read would hold up the voter.
"""

import asyncio

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from fencepost_model.identity import Identity
from fencepost_service.rpc.tls import RpcContext


class Health:
    """Knows one service, the whole voter, whose name is empty."""

    def __init__(self) -> None:
        self._is_ready = False
        self._changed = asyncio.Event()

    def set(self, is_ready: bool) -> None:
        if is_ready != self._is_ready:
            self._changed.set()
            self._is_ready, self._changed = is_ready, asyncio.Event()

    async def check(
        self, _caller: Identity, request: HealthCheckRequest, context: RpcContext
    ) -> HealthCheckResponse:
        if request.service:
            await context.abort(grpc.StatusCode.NOT_FOUND, "ask for the service with no name")
        return self._response()

    async def watch(
        self, _caller: Identity, request: HealthCheckRequest, context: RpcContext
    ) -> None:
        if request.service:
            await context.write(HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN))
            await asyncio.Future()  # the protocol keeps the stream open
        while True:
            changed = self._changed
            await context.write(self._response())
            await changed.wait()

    def _response(self) -> HealthCheckResponse:
        return HealthCheckResponse(status="SERVING" if self._is_ready else "NOT_SERVING")
