"""The jobs in which a running voter goes through its whole state: images, and the last check."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import grpc

from fencepost_model.identity import Identity, name_of
from fencepost_proto.admin_pb2 import Position, StateDigest
from fencepost_proto.peer_pb2 import Hello
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.links import Links
from fencepost_service.rpc.tls import RpcContext, Tls
from fencepost_service.runtime import late_check, snapshots
from fencepost_storage import database, images
from fencepost_storage.database import StateDamaged, StorageError
from fencepost_storage.folder import Folder
from fencepost_storage.room import MB

logger = logging.getLogger(__name__)

KEPT_DIGESTS = 8
ALONE_S = 3.0
"""A voter that finds no leader in this time takes the quorum for lost."""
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
        self.has_checked = False
        self.fetching = ""
        """How far a snapshot has got, in words. Empty if none is on its way."""
        self._readers = 0  # of the state's file, beside the replica
        self._folder = folder
        self._tls, self._replica, self._links, self._stop = tls, replica, links, stop
        self._one_at_a_time = asyncio.Lock()
        self._digests: dict[int, asyncio.Future[bytes | None]] = {}

    async def catch_up(self) -> None:
        """Fetch the leader's snapshot whenever it no longer has the entries that we lack."""
        replica, pauses = self._replica, snapshots.retry_pauses()
        # A gRPC call that fails just as we are cancelled raises its own error instead.
        while (task := asyncio.current_task()) and not task.cancelling():
            await asyncio.sleep(_POLL_S)
            if not replica.wants_snapshot:
                pauses = snapshots.retry_pauses()
                continue
            leader = replica.leader
            try:
                await self._fetch_and_install(leader)
            except snapshots.TransferFailed as error:
                logger.warning("no snapshot from %s: %s", name_of(leader), error)
                self.fetching = f"waiting to ask {name_of(leader)} for a snapshot again ({error})"
                await self._pause_while_it_leads(leader, next(pauses))
            self.fetching = ""

    async def check_rest(self) -> None:
        """What the check at start left out. It waits, so as not to slow the return to service."""
        while not self._replica.is_ready:
            await asyncio.sleep(_POLL_S)
        if not self.installed:  # a snapshot was checked by its sender
            with self._reading():
                await late_check.run(self._folder.state_path)
        self.has_checked = True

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
        async with self._sending(context), snapshots.live_image(self._folder) as image:
            await snapshots.send(image, context)

    async def serve_snapshot(self, peer: Identity, hello: Hello, context: RpcContext) -> None:
        if refusal := self._replica.handshakes.check_caller(hello, peer):
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal.reason)
        making = snapshots.checked_image(self._folder, is_urgent=True)
        async with self._sending(context), making as (image, _):
            await snapshots.send(image, context)

    async def _fetch_and_install(self, leader: str) -> None:
        image = self._folder.image_path("incoming")
        try:
            await self._fetch_until_deposed(leader, image)
            await self._install(image)
        finally:
            await asyncio.to_thread(images.discard, image)

    async def _fetch_until_deposed(self, leader: str, image: Path) -> None:
        """Gives up once another voter leads, since that one may commit nothing until we catch up.

        If the old one has frozen, gRPC can take 20 s to say so.
        """
        fetching = asyncio.create_task(self._fetch(leader, image))
        try:
            while not fetching.done():
                if (newest := self._replica.leader) not in (leader, ""):
                    raise snapshots.TransferFailed(f"{name_of(newest)} leads now")
                await asyncio.wait([fetching], timeout=_POLL_S)
            fetching.result()
        finally:
            fetching.cancel()
            await asyncio.gather(fetching, return_exceptions=True)

    async def _pause_while_it_leads(self, leader: str, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._replica.leader == leader and time.monotonic() < until:
            await asyncio.sleep(_POLL_S)

    async def _fetch(self, leader: str, image: Path) -> None:
        name = name_of(leader)

        def note_progress(done: int, total: int) -> None:
            self.fetching = f"fetching a snapshot from {name}: {done // MB:,} of {total // MB:,} MB"

        self.fetching = f"waiting for {name} to make a snapshot"
        logger.info("%s no longer has the entries that this voter lacks; fetching a snapshot", name)
        async with self._tls.channel_to(name, self._links.address_of(leader)) as channel:
            hello = self._replica.handshakes.hello(leader)
            await snapshots.fetch(channel, hello, image, note_progress)

    async def _install(self, image: Path) -> None:
        replica = self._replica
        while replica.disk.is_flushing:
            await asyncio.sleep(_POLL_S)
        if replica.install(image):
            self.installed, self.fetching = self.installed + 1, "deleting its old state"
            logger.info("installed a snapshot at index %d", replica.head.index)
            # To a job that still reads the old state, freeing it in steps would look like damage.
            free = database.remove if self._readers else images.discard
            await asyncio.to_thread(free, self._folder.replaced_path)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._readers += 1
        try:
            yield
        finally:
            self._readers -= 1

    async def _reach(self, position: Position) -> None:
        """Also waits to learn who is revoked, unless there is no leader to learn that from."""
        replica = self._replica
        while replica.disk.state.durable_index < position.index:
            await asyncio.sleep(_POLL_S)
        led_at = time.monotonic()
        while not replica.is_current and time.monotonic() < led_at + ALONE_S:
            await asyncio.sleep(_POLL_S)
            if replica.leader:
                led_at = time.monotonic()

    @asynccontextmanager
    async def _sending(self, context: RpcContext) -> AsyncIterator[None]:
        try:
            with self._reading():
                async with self._one_at_a_time:
                    yield
        except StorageError as error:
            self._note(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def _digest(self, pinned: asyncio.Event) -> bytes | None:
        try:
            with self._reading():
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
