"""Links to the other voters: one stream in each direction, which keeps order but may lose."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable

import grpc

from fencepost_model.identity import Role, name_of
from fencepost_proto.peer_pb2 import Frame, Message
from fencepost_service.core.replica import Replica
from fencepost_service.core.settings import Settings
from fencepost_service.rpc import pieces
from fencepost_service.rpc.tls import Principal, RpcContext, Tls

logger = logging.getLogger(__name__)

REDIAL_S = 0.2
HELLO_TIMEOUT_S = 2.0
PATIENT_HELLO_TIMEOUT_S = 7.0
"""For every other try at a silent peer, since a name lookup that is retried takes 2 to 5 s.

Not for every try: a fresh connection finds a peer that has come back sooner than an old one does.
"""
QUEUED_MESSAGES = 1024
_FRAME_BYTES = 4 * 1024 * 1024


class _Link:
    def __init__(self) -> None:
        self.queue: deque[Message] = deque(maxlen=QUEUED_MESSAGES)
        self.wake = asyncio.Event()
        self.channel: grpc.aio.Channel | None = None
        self.complaint = ""

    def take_frame(self) -> Frame:
        messages, size = [], 0
        while self.queue and size < _FRAME_BYTES:
            messages.append(message := self.queue.popleft())
            size += message.ByteSize()
        return Frame(messages=messages)


class Links:
    def __init__(
        self,
        settings: Settings,
        tls: Tls,
        replica: Replica,
        tasks: asyncio.TaskGroup,
        deliver: Callable[[str, Frame], None],
    ) -> None:
        self._settings, self._tls, self._replica = settings, tls, replica
        self._tasks, self._deliver = tasks, deliver
        self._links: dict[str, tuple[_Link, asyncio.Task[None]]] = {}
        self._heard_at: dict[str, str] = {}  # addresses of voters that the log does not name yet
        self._inbound: dict[str, tuple[Principal, asyncio.Task[None]]] = {}
        self._handshakes = replica.handshakes

    def send(self, peer: str, message: Message) -> None:
        link = self._link(peer)
        if link.channel:
            link.queue.append(message)
            link.wake.set()

    def channel(self, peer: str) -> grpc.aio.Channel | None:
        return self._links[peer][0].channel if peer in self._links else None

    def review(self) -> None:
        """Keep a warm link to every member, and none to or from a voter that has lost its place."""
        replica = self._replica
        members = self._settings.with_listed_addresses(replica.members).members
        peers = {each.id: each.peer_address for each in members if each.id != replica.id}
        for peer in peers:
            self._link(peer).wake.set()
        self._handshakes.save_addresses(peers)
        for gone in set(replica.head.membership.removed):
            if gone in self._links:
                self._links.pop(gone)[1].cancel()
            if gone in self._inbound:
                self._inbound[gone][1].cancel()
        for principal, task in self._inbound.values():
            if self._tls.objection(principal, replica.revocations):
                task.cancel()

    async def admit(self, context: RpcContext) -> Principal:
        return await self._tls.admit(context, {Role.VOTER}, self._replica.revocations)

    async def serve(self, frames: AsyncIterator[Frame], context: RpcContext) -> None:
        principal = await self.admit(context)
        first = await anext(frames, Frame())
        peer = first.hello.id
        refusal = self._handshakes.check_caller(first.hello, principal.identity)
        await context.write(Frame(hello=self._handshakes.hello(peer), refusal=refusal))
        if refusal:
            return
        if peer in self._inbound:  # what is still on the old stream must not overtake this one
            self._inbound[peer][1].cancel()
        # A task of its own, because cancelling the handler's would never tell the peer.
        reader = asyncio.create_task(self._read(peer, frames))
        self._inbound[peer] = mine = principal, reader
        self._heard_at[peer] = first.hello.peer_address
        self._handshakes.supported[peer] = first.hello.supported
        try:
            await asyncio.wait([reader])
        finally:
            reader.cancel()
            if self._inbound.get(peer) is mine:
                del self._inbound[peer]
                del self._handshakes.supported[peer]

    async def _read(self, peer: str, frames: AsyncIterator[Frame]) -> None:
        async for frame in pieces.joined(frames):
            self._deliver(peer, frame)

    def address_of(self, peer: str) -> str:
        members = self._settings.with_listed_addresses(self._replica.members).members
        known = self._heard_at | {member.id: member.peer_address for member in members}
        return known.get(peer, "")

    def _link(self, peer: str) -> _Link:
        if peer not in self._links:
            link = _Link()
            self._links[peer] = link, self._tasks.create_task(self._keep_linked(peer, link))
        return self._links[peer][0]

    async def _keep_linked(self, peer: str, link: _Link) -> None:
        timeouts = 0
        # A gRPC call that fails just as we are cancelled raises its own error instead.
        while (task := asyncio.current_task()) and not task.cancelling():
            certificates = self._tls.generation
            timeout_s = PATIENT_HELLO_TIMEOUT_S if timeouts % 2 else HELLO_TIMEOUT_S
            async with self._tls.channel_to(name_of(peer), self.address_of(peer)) as channel:
                try:
                    problem = await self._talk(peer, link, channel, timeout_s)
                    timeouts = 0
                except grpc.aio.AioRpcError as error:
                    self._handshakes.on_silence(peer)
                    problem = error.details() or error.code().name
                except (TimeoutError, asyncio.InvalidStateError):
                    self._handshakes.on_silence(peer)
                    problem = "it does not answer"
                    timeouts += 1
                finally:
                    link.channel = None
                    link.queue.clear()
            if certificates != self._tls.generation:
                continue
            if problem != link.complaint:
                logger.warning("no link to %s: %s", name_of(peer), problem)
                link.complaint = problem
            await asyncio.sleep(REDIAL_S)

    async def _talk(
        self, peer: str, link: _Link, channel: grpc.aio.Channel, timeout_s: float
    ) -> str:
        """Returns why the link ended."""
        certificates = self._tls.generation
        stream = channel.stream_stream(
            "/fencepost.peer.Peer/Link", Frame.SerializeToString, Frame.FromString
        )()
        async with asyncio.timeout(timeout_s):
            await stream.write(Frame(hello=self._handshakes.hello(peer)))
            answer = await stream.read()
        if not isinstance(answer, Frame):
            return "it hung up"
        self._handshakes.on_answer(peer, answer)
        refusal = answer.refusal if answer.HasField("refusal") else None
        if refusal := refusal or self._handshakes.check_dialled(answer.hello, peer):
            return refusal.reason

        logger.info("linked to %s", name_of(peer))
        link.channel, link.complaint = channel, ""
        stream.add_done_callback(lambda _: link.wake.set())
        while not stream.done() and certificates == self._tls.generation:
            if not link.queue:
                await link.wake.wait()
                link.wake.clear()
                continue
            frame = link.take_frame()
            for piece in pieces.cut(frame) if answer.hello.takes_pieces else [frame]:
                await stream.write(piece)
        return "it hung up"
