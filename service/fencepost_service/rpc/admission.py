"""Who may have a call open on the clients' port, how many, and for how long."""

import asyncio
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager

import grpc

from fencepost_model.identity import Role
from fencepost_service.core.places import ADMIN_PLACES, Places
from fencepost_service.core.revocations import Revocations
from fencepost_service.rpc.tls import Principal, RpcContext, Tls

MOST_CALLS = 6144
"""Open at once, of every service together. A lane is one call."""
CALLS_PER_CERTIFICATE = 1536
"""Room for all of a certificate's lanes and unary calls, and for some of the other kinds."""
_BEING_JUDGED = 256
"""gRPC counts a call from before it is admitted until after it is refused."""


class Admission:
    """Counts open calls per tenant, so that none can take all of gRPC's places for them."""

    def __init__(self, tls: Tls, revocations: Revocations) -> None:
        self._tls, self.revocations = tls, revocations
        self._places = Places(MOST_CALLS - ADMIN_PLACES - _BEING_JUDGED, CALLS_PER_CERTIFICATE)
        self._interruptible: dict[asyncio.Timeout, Principal] = {}

    async def admit(self, context: RpcContext, roles: Container[Role]) -> Principal:
        """The caller, unless its call is aborted. The call counts until its last byte is sent."""
        principal = await self._tls.admit(context, roles, self.revocations)
        holder = principal.identity.tenant, principal.identity.name
        if not self._places.take(*holder):
            await context.abort(
                grpc.StatusCode.UNAVAILABLE,
                "this certificate, or its tenant, has too many calls open at this voter",
            )
        context.add_done_callback(lambda _: self._places.give_back(*holder))  # type: ignore[arg-type]
        return principal

    @asynccontextmanager
    async def while_trusted(self, principal: Principal, context: RpcContext) -> AsyncIterator[None]:
        """Aborts the call if its certificate is revoked, or lapses, while the block runs."""
        if objection := self._tls.objection(principal, self.revocations):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, objection)
        try:
            async with asyncio.timeout(None) as interruption:
                self._interruptible[interruption] = principal
                try:
                    yield
                finally:
                    del self._interruptible[interruption]
        except TimeoutError:
            if not interruption.expired():
                raise
            why = self._tls.objection(principal, self.revocations)
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, why)

    def review(self) -> None:
        for interruption, principal in self._interruptible.items():
            if not interruption.expired() and self._tls.objection(principal, self.revocations):
                interruption.reschedule(asyncio.get_running_loop().time())
