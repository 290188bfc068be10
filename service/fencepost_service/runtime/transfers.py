"""When a running voter sends, fetches or digests an image of its state."""

import asyncio
import logging
from collections.abc import Callable

import grpc

from fencepost_model.identity import Identity, name_of
from fencepost_proto.admin_pb2 import Position, StateDigest
from fencepost_proto.peer_pb2 import Hello
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.links import Links
from fencepost_service.rpc.tls import RpcContext, Tls
from fencepost_service.runtime import snapshots
from fencepost_storage import database
from fencepost_storage.database import StateDamaged, StorageError
from fencepost_storage.folder import Folder

logger = logging.getLogger(__name__)

KEPT_DIGESTS = 8
_POLL_S = 0.05


class Transfers:
    def __init__(
        self,
        tls: Tls,
        folder: Folder,
        replica: Replica,
        links: Links,
        stop: Callable[[Exception], None],
    ) -> None:
        self.installed = 0
        self._folder = folder
        self._tls, self._replica, self._links, self._stop = tls, replica, links, stop
        self._one_at_a_time = asyncio.Lock()
        self._digests: dict[int, asyncio.Future[bytes | None]] = {}

    async def catch_up(self) -> None:
        """Fetch the leader's snapshot whenever it no longer has the entries that we lack."""
        replica = self._replica
        image = self._folder.image_path("incoming")
        # A gRPC call that fails just as we are cancelled raises its own error instead.
        while (task := asyncio.current_task()) and not task.cancelling():
            await asyncio.sleep(_POLL_S)
            if not replica.wants_snapshot:
                continue
            leader = replica.leader
            try:
                address = self._links.address_of(leader)
                async with self._tls.channel_to(name_of(leader), address) as channel:
                    await snapshots.fetch(channel, replica.handshakes.hello(leader), image)
                while not replica.may_install:
                    await asyncio.sleep(_POLL_S)
                if replica.install(image):
                    self.installed += 1
                    logger.info("installed a snapshot at index %d", replica.head.index)
            except snapshots.TransferFailed as error:
                logger.warning("no snapshot from %s: %s", name_of(leader), error)
            finally:
                database.remove(image)

    async def start_digest(self, tasks: asyncio.TaskGroup, index: int) -> None:
        """Of the state on disk, which is at `index`. No flush may begin until this returns."""
        pinned = asyncio.Event()
        self._digests[index] = tasks.create_task(self._digest(pinned))
        if len(self._digests) > KEPT_DIGESTS:
            del self._digests[min(self._digests)]
        await pinned.wait()

    async def serve_digest(
        self, _admin: Identity, position: Position, context: RpcContext
    ) -> StateDigest:
        await self._reach(position)
        pending = self._digests.get(position.index)
        digest = await asyncio.shield(pending) if pending else None
        if digest is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "this voter has no digest at that index")
        return StateDigest(sha256=digest)

    async def serve_backup(self, _admin: Identity, position: Position, context: RpcContext) -> None:
        await self._reach(position)
        await self._send(context)

    async def serve_snapshot(self, peer: Identity, hello: Hello, context: RpcContext) -> None:
        if refusal := self._replica.handshakes.check(hello, peer.name):
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal.reason)
        await self._send(context)

    async def _reach(self, position: Position) -> None:
        while self._replica.saved_index < position.index:
            await asyncio.sleep(_POLL_S)

    async def _send(self, context: RpcContext) -> None:
        try:
            async with self._one_at_a_time, snapshots.checked_image(self._folder) as (image, _):
                await snapshots.send(image, context)
        except StorageError as error:
            self._note(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def _digest(self, pinned: asyncio.Event) -> bytes | None:
        try:
            async with snapshots.checked_image(self._folder, pinned.set) as (_, digest):
                return digest
        except StorageError as error:
            self._note(error)
            return None
        finally:
            pinned.set()  # after a failure, there is nothing to wait for

    def _note(self, error: StorageError) -> None:
        """No room for a copy is no reason to stop serving. Damage is."""
        logger.error("no image of the state: %s", error)
        if isinstance(error, StateDamaged):
            self._stop(error)
