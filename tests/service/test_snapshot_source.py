"""A voter that needs a snapshot, with stand-ins for its replica and its peers."""

import asyncio
from contextlib import nullcontext
from hashlib import sha256
from itertools import islice
from unittest.mock import Mock

from fencepost_proto.admin_pb2 import Chunk
from fencepost_service.runtime import snapshots
from fencepost_service.runtime.transfers import Transfers
from tests.support import until


class Peer:
    """A channel to a voter, whose snapshot is its name. It sends that once it is running."""

    def __init__(self, name):
        self._snapshot = name.encode()
        self.was_asked, self.is_running = asyncio.Event(), asyncio.Event()

    def unary_stream(self, *_):
        return self._download

    async def _download(self, _hello):
        self.was_asked.set()
        await self.is_running.wait()
        yield Chunk(data=self._snapshot, sha256=sha256(self._snapshot).digest())


async def test_a_snapshot_comes_from_the_new_leader_without_a_wait_for_the_frozen_one(tmp_path):
    peers = {name: Peer(name) for name in ("frozen", "elected")}
    peers["elected"].is_running.set()
    installed = []

    def install(image):
        installed.append(image.read_bytes())
        replica.wants_snapshot = False

    replica = Mock(leader="frozen", wants_snapshot=True, install=install)
    replica.disk.is_flushing = False
    tls = Mock(channel_to=lambda name, _address: nullcontext(peers[name]))
    folder = Mock(image_path=tmp_path.joinpath)
    catching_up = asyncio.create_task(Transfers(tls, folder, replica, Mock(), Mock()).catch_up())
    try:
        await peers["frozen"].was_asked.wait()
        replica.leader = "elected"
        assert await until(lambda: installed) == [b"elected"]
    finally:
        catching_up.cancel()
        await asyncio.wait([catching_up])


def test_tries_come_ever_more_slowly_up_to_a_limit():
    pauses = list(islice(snapshots.retry_pauses(), 20))
    assert pauses == sorted(pauses) and pauses[0] < 1 and pauses[-2:] == [30, 30]
