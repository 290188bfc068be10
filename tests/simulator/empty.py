"""A voter's process while its folder is empty: `runtime.joining` and `runtime.founder`."""

import asyncio
import shutil
from contextlib import suppress
from itertools import count

from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_proto.admin_pb2 import FoundRequest
from fencepost_service.core import founding
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.runtime.joining import ASK_EVERY_S
from tests.simulator.loop import Loop
from tests.storage.copying import copy_state


class Joining:
    def __init__(self, host, folder):
        self._host, self._world, self._folder = host, host.world, folder
        self.voter = EmptyVoter(folder, host.settings, self._world.random, host.clock_us)
        self.foundings = 0
        """Under way."""
        self._loop, self._images = Loop(self._world, host.rate), count()
        for peer in self.voter.peers.values():
            self._loop.start(self._keep_asking(peer))

    def on_dialled(self, hello, caller):
        known = set(self.voter.peers)
        self.voter.on_dialled(hello, caller)
        for address in self.voter.peers.keys() - known:
            self._loop.start(self._keep_asking(self.voter.peers[address]))

    def found(self, cut_off_after=None, order=None, backup=None):
        """Unlike the real founder it lets attempts overlap, which must be safe too."""
        self._loop.start(self._found(cut_off_after, order or FoundRequest(), backup))

    def close(self):
        self._loop.kill()
        self._folder.close()

    async def look_for(self, old):
        return await founding.look_by_asking(self.voter, self.ask, old)

    async def sleep(self, seconds):
        await asyncio.sleep(seconds)

    async def run(self, job):
        await asyncio.sleep(self._world.delay())
        return job()

    async def _found(self, cut_off_after, order, backup):
        world, image = self._world, self._new_image()
        order.clock_us = world.clock_us()
        if backup:
            shutil.copy(backup, image)
        self.foundings += 1
        try:
            async with asyncio.timeout(cut_off_after):
                head = await founding.Founding(self.voter, self, order).complete(image)
        except (founding.AlreadyFounded, InvalidRequest, Unavailable, TimeoutError) as error:
            world.tally[f"founds that ended in {type(error).__name__}"] += 1
        else:
            self._on_filled(head.lineage)
            world.on_founded(head)
        finally:
            self.foundings -= 1

    async def _keep_asking(self, peer):
        while True:
            request = self.voter.request()
            try:
                reply = await self.ask(peer, request)
            except Unavailable as error:
                self.voter.on_silence(peer, str(error))
            else:
                if self.voter.on_answer(peer, request, reply):
                    with suppress(Unavailable):
                        await self._fetch(peer, reply.lineage)
            await asyncio.sleep(ASK_EVERY_S)

    async def ask(self, peer, request):
        other, there, back = self._world.at(peer.peer_address), asyncio.Future(), asyncio.Future()

        def arrive():
            """Whether or not the asker still waits."""
            if self._world.connects(self._host, other):
                copy = type(request).FromString(request.SerializeToString())
                back.set_result(other.answer_empty_voter(copy, self._host.identity))
            if not there.done():
                there.set_result(None)

        self._world.after(self._world.delay(), arrive)
        await there
        await asyncio.sleep(self._world.delay())
        if not back.done() or back.result() is None or self._world.chance(0.02):
            raise Unavailable("no answer")
        return back.result()

    async def _fetch(self, peer, lineage):
        source = self._world.at(peer.peer_address)
        if not source.replica or source.disk.lineage != lineage:
            raise Unavailable("it has gone")
        copy_state(source.folder.state_path, image := self._new_image())
        await asyncio.sleep(self._world.random.uniform(0, 0.3))
        if self.voter.fill(image):
            self._on_filled(lineage)
            self._world.tally["joins"] += 1

    def _on_filled(self, lineage):
        self._host.disk.id, self._host.disk.lineage = self.voter.id, lineage
        self._world.after(self._world.delay(), self._make_way)

    def _make_way(self):
        if self._host.joining is self:
            self._host.crash(restart_after=0)

    def _new_image(self):
        return self._folder.image_path(f"incoming-{next(self._images)}")
