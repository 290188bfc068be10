"""Addresses and links that are unusual or slow, but sound."""

import asyncio
import hashlib
import socket
from contextlib import asynccontextmanager

import grpc
import pytest

import fencepost as fp
from fencepost import admin, downloads
from fencepost_proto.admin_pb2 import Chunk
from fencepost_service import config
from fencepost_service.provision import new_voter
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_testing.harness import proxy
from tests.support import status_of, until

RETRIED_LOOKUP_S = 2.1


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@asynccontextmanager
async def slow_to_reach(port):
    """An address that takes as long to connect to as one whose lookup needs a retry."""
    link = proxy.Link(port)

    async def serve(reader, writer):
        await asyncio.sleep(RETRIED_LOOKUP_S)
        await link.serve(reader, writer)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"localhost:{server.sockets[0].getsockname()[1]}"
    finally:
        link.set(proxy.Mode.CUT)
        server.close()


async def test_a_voter_that_is_slow_to_reach_is_linked_to_and_asked(found):
    cluster = found()
    port = cluster.base_port + 3
    async with slow_to_reach(port) as for_clients, slow_to_reach(port + 1) as for_peers:
        with cluster.editing("voter-1") as voter:
            voter["routes"]["voter-2"] = for_peers
        with cluster.editing("admin") as settings:
            settings["voters"] = {"voter-2": for_clients}
        cluster.start("voter-1", "voter-2")
        await until(lambda: "linked to voter-2" in cluster.log("voter-1"))
        assert await status_of(cluster, "voter-2")


@pytest.mark.parametrize(
    ("host", "listen"), [("[::1]", "[::1]"), ("::1", "[::1]"), ("2001:db8::1", "[::]")]
)
def test_an_ipv6_voter_listens_everywhere_only_if_it_is_not_on_loopback(found, host, listen):
    cluster = found("--hosts", host)
    voter = config.read(cluster.folder / "voter-1.toml")
    assert voter.clients.listen == f"{listen}:{cluster.base_port}"
    assert voter.peers.advertise == f"[{host.strip('[]')}]:{cluster.base_port + 1}"


@pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 on loopback")
async def test_a_voter_serves_over_ipv6(launch):
    assert await (await launch("--hosts", "::1")).leader() == "voter-1"


async def test_a_replaced_voter_keeps_the_host_that_clients_know_it_by(launch):
    cluster = await launch("--hosts", "127.0.0.11", "--client-hosts", "127.0.0.11")
    status = await status_of(cluster, "voter-1")
    cluster.kill()
    with cluster.editing("voter-1") as voter:
        voter["clients"]["advertise"] = "127.0.0.12:7400"
    for host, port in (("127.0.0.11", None), (None, 7400)):
        new = new_voter.plan(ClusterFolder(cluster.folder), status, "voter-1", host, port)
        assert (new.client_address, new.peer_address) == ("127.0.0.12:7400", "127.0.0.11:7401")


@pytest.mark.parametrize("stalls_after", [0, 2, None])
async def test_a_backup_fails_if_it_stalls_but_not_if_it_is_slow(
    shared, monkeypatch, tmp_path, stalls_after
):
    pieces, pause_s = 15, 0.1

    async def download(_position, _context):
        for sent in range(pieces):
            await (asyncio.Event().wait() if sent == stalls_after else asyncio.sleep(pause_s))
            yield Chunk(data=b"x")
        yield Chunk(sha256=hashlib.sha256(b"x" * pieces).digest())

    handler = grpc.unary_stream_rpc_method_handler(download, None, Chunk.SerializeToString)
    service = grpc.method_handlers_generic_handler("fencepost.Voter", {"Backup": handler})
    source = grpc.aio.server(handlers=[service])
    address = f"127.0.0.1:{source.add_insecure_port('127.0.0.1:0')}"
    direct = [("grpc.enable_http_proxy", 0)]
    monkeypatch.setattr(
        downloads, "channel_to", lambda *_: grpc.aio.insecure_channel(address, direct)
    )
    monkeypatch.setattr(downloads, "CHUNK_TIMEOUT_S", 10 * pause_s)
    monkeypatch.setattr(downloads, "SLOWEST_CHECK_BYTES_PER_S", 1e12)
    await source.start()
    try:
        async with admin.connect(shared.admin_file) as operator:
            if stalls_after is None:
                await operator.backup(tmp_path / "backup")
            else:
                with pytest.raises(fp.Unavailable, match="sent none of the backup"):
                    await operator.backup(tmp_path / "backup")
    finally:
        await source.stop(None)
    assert len(list(tmp_path.iterdir())) == (stalls_after is None)
