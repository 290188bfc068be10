"""Holding back a voter's stop while the quorum needs it.

A voter says that it is stopping before it asks the others, so of two that stop at once, at least
one knows of the other. It may count on the other only if that has a higher ID, and has yet to ask
again. So the lowest goes first, and the next finds out.
"""

import asyncio
import logging
import time
from collections.abc import Callable

import grpc

from fencepost_model.identity import Identity, name_of
from fencepost_proto.admin_pb2 import StatusRequest
from fencepost_proto.peer_pb2 import Standing
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.links import HELLO_TIMEOUT_S, Links
from fencepost_service.rpc.tls import RpcContext

logger = logging.getLogger(__name__)

ASK_EVERY_S = 0.25
ALONE_S = 3.0
"""With no other voter staying for this long, the whole cluster is being stopped, or has been."""


class Stopping:
    def __init__(self, replica: Replica, links: Links, is_ready: Callable[[], bool]) -> None:
        self._replica, self._links, self._is_ready = replica, links, is_ready
        self._has_begun = self._is_resting = False
        self.is_held_back = False

    async def serve(
        self, _peer: Identity, _request: StatusRequest, _context: RpcContext
    ) -> Standing:
        return Standing(
            is_ready=self._is_ready(), is_stopping=self._has_begun, is_resting=self._is_resting
        )

    async def wait_until_spare(self) -> None:
        self._has_begun, had_company_at = True, time.monotonic()
        while others := self._other_voters():
            answers = zip(others, await asyncio.gather(*map(self._ask, others)), strict=True)
            standings = {peer: standing for peer, standing in answers if standing}
            sure = [peer for peer, its in standings.items() if self._may_count_on(peer, its)]
            if 2 * len(sure) > len(others) + 1 and others == self._other_voters():
                return
            if any(not standing.is_stopping for standing in standings.values()):
                had_company_at = time.monotonic()
            elif time.monotonic() - had_company_at >= ALONE_S:
                return
            if not self.is_held_back:
                missing = ", ".join(name_of(peer) for peer in others if peer not in sure)
                logger.warning("not stopping yet: the quorum cannot count on %s", missing)
            self.is_held_back = self._is_resting = True
            await asyncio.sleep(ASK_EVERY_S)
            self._is_resting = False

    def _may_count_on(self, peer: str, standing: Standing) -> bool:
        goes_after_us = standing.is_resting and peer > self._replica.id
        return standing.is_ready and (goes_after_us or not standing.is_stopping)

    def _other_voters(self) -> list[str]:
        """None if this one has no vote itself."""
        voters = [member.id for member in self._replica.members.members if member.voting]
        me = self._replica.id
        return [id_ for id_ in voters if id_ != me] if me in voters else []

    async def _ask(self, peer: str) -> Standing | None:
        channel = self._links.channel(peer)
        if channel is None:
            return None
        ask = channel.unary_unary(
            "/fencepost.peer.Peer/GetStanding", StatusRequest.SerializeToString, Standing.FromString
        )
        # Gathered, because a link that closes cancels its calls.
        call = ask(StatusRequest(), timeout=HELLO_TIMEOUT_S)
        (answer,) = await asyncio.gather(call, return_exceptions=True)
        if (
            isinstance(answer, grpc.aio.AioRpcError)
            and answer.code() is grpc.StatusCode.UNIMPLEMENTED
        ):
            return Standing(is_ready=True)  # release 0.2.0, which at least is linked
        return answer if isinstance(answer, Standing) else None
