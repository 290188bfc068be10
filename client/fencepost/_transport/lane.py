"""One lane: a long-lived stream to one voter."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from cryptography import x509

from fencepost._process import clock
from fencepost_model.identity import TENANT_METADATA
from fencepost_model.limits import FRAME_BYTES, REQUEST_BYTES
from fencepost_proto.lanes_pb2 import Calls, Notice, Replies

ASK_AFTER_TICKS = 20
CLOSE_AFTER_TICKS = 80
"""Silence is counted in the client's own ticks, so a stalled client does not blame the voter."""
SLOWEST_BYTES_PER_TICK = 3000
"""About 1 Mbit/s. A voter cannot answer a frame until the whole of it has arrived."""
_LARGEST_FRAME_BYTES = FRAME_BYTES + REQUEST_BYTES


class ClientLane:
    def __init__(
        self,
        voter: str,
        address: str,
        certificate: x509.Certificate,
        next_frame: Callable[["ClientLane"], Calls | None],
        on_frame: Callable[["ClientLane", Replies], None],
    ) -> None:
        self.voter, self.address, self.certificate = voter, address, certificate
        self.task = asyncio.current_task()
        """It runs this lane, and opens another when this one ends."""
        self.replaces: asyncio.Task[None] | None = None
        """The task of a lane that is no longer needed once this one is open."""
        self.began = clock.now()
        self.notice: Notice | None = None
        """The voter's latest; None until the lane is open."""
        self._next_frame, self._on_frame = next_frame, on_frame
        self._wake = asyncio.Event()
        self._closed = asyncio.Event()
        self._silent_ticks = 0
        self._should_ask = True  # the first frame says that we take parts
        self._parts: list[bytes] = []

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed.set()

    def expect_word(self, unanswered_bytes: Callable[[], int]) -> None:
        """Call on each tick in which the voter should be heard from."""
        self._silent_ticks += 1
        if self._silent_ticks == ASK_AFTER_TICKS:
            self._should_ask = True
            self.wake()
        elif self._silent_ticks >= CLOSE_AFTER_TICKS:
            on_the_way = min(unanswered_bytes(), _LARGEST_FRAME_BYTES)
            if self._silent_ticks >= CLOSE_AFTER_TICKS + on_the_way // SLOWEST_BYTES_PER_TICK:
                self.close()

    async def run(self, channel: grpc.aio.Channel, setup_s: float, tenant: str | None) -> None:
        """Returns when the lane is closed. Raises AioRpcError or TimeoutError if it fails."""
        stream = channel.stream_stream(
            "/fencepost.Lanes/Open", Calls.SerializeToString, Replies.FromString
        )(metadata=[(TENANT_METADATA, tenant)] if tenant else None)
        async with asyncio.timeout(setup_s):
            hello = await stream.read()
        if not isinstance(hello, Replies):
            return
        self._on_frame(self, hello)
        reader = asyncio.create_task(self._read(stream))
        writer = asyncio.create_task(self._write(stream))
        try:
            await self._closed.wait()
        finally:
            reader.cancel()
            writer.cancel()
            await asyncio.wait([reader, writer])
        for half in (reader, writer):
            if not half.cancelled():
                half.result()

    async def _read(self, stream: grpc.aio.StreamStreamCall[Any, Replies]) -> None:
        try:
            while isinstance(frame := await stream.read(), Replies):
                self._silent_ticks = 0
                if frame.part:
                    self._on_part(frame)
                else:
                    self._on_frame(self, frame)
        finally:
            self.close()

    def _on_part(self, frame: Replies) -> None:
        self._parts.append(frame.part)
        if frame.is_last_part:
            parts, self._parts = self._parts, []
            self._on_frame(self, Replies.FromString(b"".join(parts)))

    async def _write(self, stream: grpc.aio.StreamStreamCall[Any, Replies]) -> None:
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # the reader says why
            while True:
                self._wake.clear()
                if self._should_ask:
                    self._should_ask = False
                    await stream.write(Calls(takes_parts=True))
                elif (frame := self._next_frame(self)) is not None:
                    await stream.write(frame)
                else:
                    await self._wake.wait()
