"""Certificates as real CAs issue them: early, briefly, and under roots that are renewed too."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import fencepost as fp
from fencepost.config import Config
from fencepost.status import cluster_status
from fencepost_service.authority import issue, new_authority
from fencepost_service.provision.cluster_folder import ClusterFolder
from tests.key_pairs import read_pair, redated, write_pair
from tests.support import until


@pytest.fixture
def issuer(shared):
    return read_pair(shared.folder / "ca")


async def test_the_certificate_in_use_stays_until_the_next_is_valid(config, issuer):
    settings, folder = Config(config), config.with_suffix("")
    write_pair(folder, following := redated(read_pair(folder), issuer, 2, 600))
    assert (await cluster_status(settings)).leader
    await until(lambda: settings.newest_certificate() == following.chain[0])
    assert (await cluster_status(settings)).leader


async def test_an_expired_root_may_stand_before_its_renewal(config, issuer):
    trusted = config.with_suffix("") / "ca.pem"
    trusted.write_bytes(redated(issuer, issuer, -600, -60).certificate_pem() + trusted.read_bytes())
    async with fp.connect(config, timeout=3) as client:
        assert await client.get("k") is None


async def test_a_client_need_not_trust_the_issuer_of_its_own_certificate(found):
    cluster, other = found("--voters", 1), new_authority("other")
    with (cluster.folder / "voter-1/ca.pem").open("ab") as trusted:
        trusted.write(other.certificate_pem())
    identity = Config(cluster.client_file).identity
    write_pair(cluster.folder / "client", issue(other, identity, (), timedelta(days=1)))
    cluster.start()
    async with fp.connect(cluster.client_file) as client:
        assert await client.get("k") is None


async def test_a_client_whose_issuer_the_voters_do_not_trust_is_told_so(config):
    foreign = issue(new_authority("other"), Config(config).identity, (), timedelta(days=1))
    write_pair(config.with_suffix(""), foreign)
    with pytest.raises(fp.Unavailable, match="not issued by"):
        await fp.connect(config, timeout=0.3)


@pytest.mark.parametrize("lanes", [1, 4])
async def test_lanes_move_to_a_renewed_certificate_before_the_old_one_ends(config, issuer, lanes):
    folder = config.with_suffix("")
    lasting = read_pair(folder)
    write_pair(folder, brief := redated(lasting, issuer, -60, 4))
    async with fp.connect(config, lanes=lanes) as client, client.hold("k", "o", 2) as held:
        await (watch := client.watch()).started()
        write_pair(folder, lasting)
        before = client.stats().setups
        await until(lambda: client.stats().setups == before + lanes)
        assert datetime.now(UTC) < brief.chain[0].not_valid_after_utc
        await client.transition(fp.Step("k", held.guard, fp.Create(b"")))
        assert (await anext(watch)).key == "k" and not held.lost.is_set()
        assert len(client._dispatcher.pool.open_lanes) == lanes


@pytest.mark.parametrize("fault", ["an untrusted issuer", "another tenant"])
async def test_lanes_stay_if_the_next_certificate_will_not_do(shared, config, issuer, fault):
    folder = config.with_suffix("")
    if fault == "another tenant":
        other = ClusterFolder(shared.folder).issue_caller("other", "client", "other", timedelta(1))
        following = read_pair(other.with_suffix(""))
    else:
        following = issue(new_authority("other"), Config(config).identity, (), timedelta(1))
    async with fp.connect(config, lanes=1) as client:
        await client.put("k", b"ours")
        pool, before = client._dispatcher.pool, client.stats().setups
        problem = pool.why_no_leader
        write_pair(folder, following)
        while pool.why_no_leader == problem:  # only a client that is in use reads the files
            assert (await client.get("k")).payload == b"ours"
        assert (await asyncio.wait_for(client.get("k"), 5)).payload == b"ours"
        assert client.stats().setups == before
