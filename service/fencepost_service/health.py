"""gRPC's health service.

The library's own writes to each watcher under a lock that a change must take, so one watcher that
does not read would hold up the voter.
"""

import asyncio

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from fencepost_model.identity import Identity
from fencepost_service.tls import RpcContext


class Health:
    """Knows one service, the whole voter, whose name is empty."""

    def __init__(self) -> None:
        self._status: HealthCheckResponse.ServingStatus = HealthCheckResponse.NOT_SERVING
        self._changed = asyncio.Event()

    def set(self, is_ready: bool) -> None:
        status = HealthCheckResponse.SERVING if is_ready else HealthCheckResponse.NOT_SERVING
        if status != self._status:
            self._changed.set()
            self._status, self._changed = status, asyncio.Event()

    async def check(
        self, _caller: Identity, request: HealthCheckRequest, context: RpcContext
    ) -> HealthCheckResponse:
        if request.service:
            await context.abort(grpc.StatusCode.NOT_FOUND, "ask for the service with no name")
        return HealthCheckResponse(status=self._status)

    async def watch(
        self, _caller: Identity, request: HealthCheckRequest, context: RpcContext
    ) -> None:
        if request.service:
            await context.write(HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN))
            await asyncio.Future()  # the protocol keeps the stream open
        while True:
            changed = self._changed
            await context.write(HealthCheckResponse(status=self._status))
            await changed.wait()
