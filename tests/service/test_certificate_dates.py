"""Certificates as real CAs issue them: early, short-lived, and from renewed roots."""

from datetime import UTC, datetime, timedelta

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from fencepost_files.pem import KeyPair
from fencepost_proto.admin_pb2 import VoterStatus
from fencepost_service import authority
from fencepost_service.provision.cluster_folder import ClusterFolder, replace_file
from tests.support import cli, cli_json, until

SECOND, HOUR = timedelta(seconds=1), timedelta(hours=1)


def redated(pair, signer, starts, ends):
    """The same key and names, with dates that count from now."""
    old, now = pair.chain[0], datetime.now(UTC)
    builder = x509.CertificateBuilder(
        signer.chain[0].subject, old.subject, old.public_key(), x509.random_serial_number()
    )
    builder = builder.not_valid_before(now + starts).not_valid_after(now + ends)
    for extension in old.extensions:
        builder = builder.add_extension(extension.value, extension.critical)
    return KeyPair([builder.sign(signer.key, hashes.SHA256())], pair.key)


@pytest.fixture
def cluster(found):
    return found("--voters", 1)


@pytest.fixture
def files(cluster):
    return ClusterFolder(cluster.folder)


def trust(cluster, *roots):
    pems = b"".join(root.certificate_pem() for root in roots)
    replace_file(cluster.folder / "voter-1" / "ca.pem", pems)


async def status_over_a_new_connection(cluster, caller=None):
    files = ClusterFolder(cluster.folder)
    caller = caller or files.read_pair("client")
    credentials = grpc.ssl_channel_credentials(
        files.read_pair("ca").certificate_pem(), caller.key_pem(), caller.certificate_pem()
    )
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    address = f"127.0.0.1:{cluster.base_port}"
    async with grpc.aio.secure_channel(address, credentials, options) as channel:
        return await channel.unary_unary("/fencepost.Voter/Status", None, VoterStatus.FromString)(
            b""
        )


async def start(cluster):
    cluster.start()
    await until(
        lambda: "serving clients" in cluster.log("voter-1") or not cluster.is_running("voter-1")
    )
    assert cluster.is_running("voter-1"), cluster.log("voter-1")


async def test_the_next_certificate_is_loaded_only_once_it_is_valid(cluster, files):
    await start(cluster)
    coming = redated(files.read_pair("voter-1"), files.read_pair("ca"), 3 * SECOND, HOUR)
    files.write_pair("voter-1", coming)

    async def is_in_use():  # and every connection until then succeeds
        status = await status_over_a_new_connection(cluster)
        return status.certificate_expires == coming.chain[0].not_valid_after_utc.timestamp()

    await until(is_in_use)
    assert "not valid until" in cluster.log("voter-1")


@pytest.mark.parametrize("ends", [-HOUR, 2 * SECOND], ids=["at a start", "while it runs"])
async def test_an_expired_root_gives_way_to_its_renewal(cluster, files, ends):
    root = files.read_pair("ca")
    trust(cluster, old := redated(root, root, -2 * HOUR, ends), root)
    await start(cluster)
    while datetime.now(UTC) < old.chain[0].not_valid_after_utc + 1.5 * SECOND:
        await status_over_a_new_connection(cluster)
    status = await status_over_a_new_connection(cluster)
    assert status.certificate_warning > datetime.now(UTC).timestamp()


async def test_a_caller_may_come_from_another_authority_in_the_bundle(cluster, files):
    trust(cluster, files.read_pair("ca"), other := authority.new_authority("other"))
    await start(cluster)
    caller = authority.issue(other, files.identities()["client"][0], (), HOUR)
    assert (await status_over_a_new_connection(cluster, caller)).name == "voter-1"


async def test_short_lives_that_are_renewed_in_time_raise_no_warning(cluster, files):
    """As SPIRE has them at their oldest: a leaf at half its hour, and a CA in its last sixth."""
    root = files.read_pair("ca")
    trust(cluster, redated(root, root, -20.5 * HOUR, 3.5 * HOUR))
    files.write_pair("voter-1", redated(files.read_pair("voter-1"), root, -HOUR / 2, HOUR / 2))
    await cli("cert", "renew", cluster.folder, "client", "--valid-for", "10m")
    await start(cluster)
    await cluster.settled()
    assert (await cli_json("status", config=cluster.client_file))["warnings"] == []
