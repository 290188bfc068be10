"""What gRPC is to the shipped client: streams to voters, which keep order, stall and break."""

import asyncio
from collections import deque
from contextlib import nullcontext

import grpc

from fencepost_proto.lanes_pb2 import TAKE_TURN, Replies
from fencepost_proto.sessions_pb2 import Turn, TurnRequest


class Network:
    """Stands in for one client's `Config`, and for each channel that it makes."""

    tenant = None

    suspicion = ""

    def __init__(self, world, identity):
        self.world, self.identity, self.cluster = world, identity, identity.cluster
        self.voters = {each.name: each.client_address for each in world.settings.listed}
        self.reaches = None
        """The names of the only voters that it can connect to, if there are such."""
        self.silent_until = 0.0
        """Nothing gets through before this."""

    def newest_certificate(self):
        return None

    def channel_to(self, _voter, address):
        return nullcontext(Stream(self, self.world.at(address)))


class Stream:
    """Both ends of a lane. To the voter it is a `Caller`."""

    def __init__(self, network, voter):
        self.identity, self.queue = network.identity, self
        self._network, self._world, self._voter = network, network.world, voter
        self._free_at = {"calls": 0.0, "replies": 0.0}
        self._life = None
        self._backlogged_until = 0.0
        self._waiters = {}  # by tag
        self._frame, self._arrived, self._reader = None, deque(), None

    # The client's end

    def stream_stream(self, *_):
        if self._voter.host in (self._network.reaches or self._world.voters):
            self._carry("calls", self._voter.accept, self)
        else:
            self.break_off()
        return lambda **_: self

    async def write(self, calls):
        for tag, method, data in zip(calls.tags, calls.methods, calls.requests, strict=True):
            if method == TAKE_TURN:
                self._waiters[tag] = TurnRequest.FromString(data).owner
        self._carry("calls", self._deliver, calls)

    async def read(self):
        try:
            while not self._arrived:
                self._reader = asyncio.Future()
                await self._reader
        except asyncio.CancelledError:  # the client has closed the lane
            self._carry("calls", self._voter.drop, self)
            raise
        if (frame := self._arrived.popleft()) is None:
            empty = grpc.aio.Metadata()
            raise grpc.aio.AioRpcError(grpc.StatusCode.UNAVAILABLE, empty, empty, "it broke")
        for tag, data in zip(frame.tags, frame.replies, strict=True):
            if tag in self._waiters and (turn := Turn.FromString(data)).ticket:
                self._world.oracle.lines.has_place(self._waiters[tag])
                if turn.granted:
                    self._world.oracle.lines.has_turn(self._waiters[tag], self._world.now)
        return frame

    # The voter's end

    @property
    def is_backlogged(self):
        return self._world.now < self._backlogged_until

    def opened(self):
        self._life = self._voter.life

    def reply(self, tag, data):
        self._next_frame().tags.append(tag)
        self._frame.replies.append(data)

    def notify(self, notice):
        self._next_frame().notice.CopyFrom(notice)
        self._frame.caller.CopyFrom(self.identity.to_wire())

    def break_off(self):
        """The client hears no more. What it has written may still arrive."""
        self._voter.drop(self)
        self._carry("replies", self._arrive, None)

    def _deliver(self, calls):
        if self._life == self._voter.life:
            self._voter.read(self, calls)

    def _next_frame(self):
        if self._frame is None:
            self._frame = Replies()
            self._world.after(0, self._send)
        return self._frame

    def _send(self):
        frame, self._frame = self._frame, None
        if self in self._voter.lanes and self._world.chance(0.03):
            self.break_off()
        elif self in self._voter.lanes:
            self._carry("replies", self._arrive, frame)
            if self._world.chance(0.02):
                self._backlogged_until = self._world.now + self._world.random.uniform(0, 0.6)

    def _carry(self, way, action, *arguments):
        world = self._world
        stall = world.random.uniform(0, 2.5) if world.chance(0.005) else 0
        sent_at = max(world.now, self._network.silent_until)
        self._free_at[way] = max(self._free_at[way], sent_at + world.delay() + stall) + 1e-9
        world.after(self._free_at[way] - world.now, action, *arguments)

    def _arrive(self, frame):
        self._arrived.append(frame)
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
