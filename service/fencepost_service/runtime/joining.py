"""An empty voter, given a network: it waits, alive and not ready, until it has a place."""

import asyncio
import logging
from contextlib import AsyncExitStack
from random import SystemRandom

import grpc

from fencepost_model.errors import Unavailable
from fencepost_proto.admin_pb2 import Member
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest
from fencepost_service.config import VoterConfig
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.core.revocations import Revocations
from fencepost_service.rpc.admission import Admission
from fencepost_service.rpc.links import PATIENT_HELLO_TIMEOUT_S
from fencepost_service.rpc.tls import Tls
from fencepost_service.runtime import servers, snapshots
from fencepost_service.runtime.founder import Founder
from fencepost_service.runtime.metrics import Metrics
from fencepost_storage import database
from fencepost_storage.backups import wall_clock_us
from fencepost_storage.folder import Folder

logger = logging.getLogger(__name__)

ASK_EVERY_S = 0.2
"""Well within the second for which a leader keeps its check of the quorum."""
REVIEW_S = 0.1
STEADY_REVIEWS = 10
"""What it waits for is logged once that has stayed the same for this many reviews."""
LAST_REPLY_S = 0.5
"""For the reply to `found` to leave, before the servers make way for a running voter's."""


class Joining:
    def __init__(self, config: VoterConfig, tls: Tls, folder: Folder) -> None:
        settings = config.settings
        self._config, self._tls, self._folder = config, tls, folder
        self._voter = EmptyVoter(folder, settings, SystemRandom(), wall_clock_us)
        self._metrics = Metrics(tls.cluster, config.name)
        revocations = Revocations(settings.identities.revoked, lambda: settings.listed)
        self._admission = Admission(tls, revocations)
        self._one_fetch_at_a_time = asyncio.Lock()

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once the folder is filled, or `stop` is set."""
        config, tls, voter = self._config, self._tls, self._voter
        founder = Founder(voter, self._folder, self._ask)
        clients, peers = servers.for_empty_voter(tls, self._admission, voter, founder.serve)
        self._metrics.publish_empty(voter.waits_for())
        async with AsyncExitStack() as stack:
            if config.metrics:
                stack.enter_context(self._metrics.served_at(config.metrics))
            for server, address in ((peers, config.peers_listen), (clients, config.clients_listen)):
                await stack.enter_async_context(servers.running(server, address, tls, LAST_REPLY_S))
            try:
                async with asyncio.TaskGroup() as tasks:
                    await self._ask_until_done(tasks, stop)
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

    async def _ask_until_done(self, tasks: asyncio.TaskGroup, stop: asyncio.Event) -> None:
        asking: dict[str, asyncio.Task[None]] = {}
        before, steady = "", 0
        while not (self._voter.is_filled or stop.is_set()):
            for address, peer in self._voter.peers.items():
                if address not in asking:
                    asking[address] = tasks.create_task(self._keep_asking(peer))
            self._tls.reload()
            self._admission.review()
            waits_for = self._voter.waits_for()
            self._metrics.publish_empty(waits_for)
            before, steady = waits_for, steady + 1 if waits_for == before else 0
            if steady == STEADY_REVIEWS:
                logger.warning("the data folder is empty; waiting for %s", waits_for)
            await asyncio.sleep(REVIEW_S)
        for task in asking.values():
            task.cancel()

    async def _keep_asking(self, peer: Member) -> None:
        voter, pauses = self._voter, snapshots.retry_pauses()
        # A gRPC call that fails just as we are cancelled raises its own error instead.
        while (task := asyncio.current_task()) and not task.cancelling():
            request = voter.request()
            try:
                reply = await self._ask(peer, request)
                if voter.on_answer(peer, request, reply):
                    await self._fetch(peer, reply.lineage)
            except Unavailable as error:
                voter.on_silence(peer, str(error))
            except snapshots.TransferFailed as error:
                voter.on_silence(peer, str(error))
                await asyncio.sleep(next(pauses))
            await asyncio.sleep(ASK_EVERY_S)

    async def _ask(self, peer: Member, request: JoinRequest) -> JoinReply:
        async with self._tls.channel_to(peer.name, peer.peer_address) as channel:
            join = channel.unary_unary(
                "/fencepost.peer.Peer/Join", JoinRequest.SerializeToString, JoinReply.FromString
            )
            try:
                reply: JoinReply = await join(request, timeout=PATIENT_HELLO_TIMEOUT_S)
            except grpc.aio.AioRpcError as error:
                raise Unavailable(error.details() or error.code().name) from None
        return reply

    async def _fetch(self, peer: Member, lineage: int) -> None:
        voter, image = self._voter, self._folder.image_path("incoming")
        async with self._one_fetch_at_a_time:
            if voter.is_filled:
                return
            try:
                async with self._tls.channel_to(peer.name, peer.peer_address) as channel:
                    await snapshots.fetch(channel, voter.hello(lineage), image)
                if voter.fill(image):
                    logger.info("joined as %s, from %s's snapshot", voter.id, peer.name)
            finally:
                database.remove(image)
