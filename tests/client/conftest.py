"""One voter behind a relay, which a test can cut, slow down or make drop replies."""

import asyncio
import uuid
from datetime import timedelta

import pytest

from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_testing.harness.proxy import Link, Mode
from tests.forking import founded

HIDDEN_PORT = 10


class Relay(Link):
    setup_s = 0.0
    """Before a connection gets through, as if its name were being looked up."""
    bytes_per_s = 0
    """In each direction, if it is limited."""
    config = None

    async def serve(self, reader, writer):
        await asyncio.sleep(self.setup_s)
        await super().serve(reader, writer)

    async def _pump(self, source, sink, is_reply):
        read = source.read

        async def read_slowly(most):
            data = await read(16_384 if self.bytes_per_s else most)
            if self.bytes_per_s:
                await asyncio.sleep(len(data) / self.bytes_per_s)
            return data

        source.read = read_slowly
        await super()._pump(source, sink, is_reply)


@pytest.fixture(scope="module")
def hidden_cluster():
    with founded("--voters", 1) as cluster:
        with cluster.editing("voter-1") as voter:
            voter["clients"]["listen"] = f"127.0.0.1:{cluster.base_port + HIDDEN_PORT}"
        cluster.start()
        yield cluster
        assert "Traceback" not in cluster.log("voter-1")


@pytest.fixture
async def relay(hidden_cluster):
    """Its `config` is of a tenant that this test has to itself."""
    relay, name = Relay(hidden_cluster.base_port + HIDDEN_PORT), f"t{uuid.uuid4().hex[:8]}"
    folder = ClusterFolder(hidden_cluster.folder)
    relay.config = folder.issue_caller(name, "client", name, timedelta(days=90))
    server = await asyncio.start_server(relay.serve, "127.0.0.1", hidden_cluster.base_port)
    await hidden_cluster.settled()
    yield relay
    server.close()
    relay.set(Mode.CUT)
