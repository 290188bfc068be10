"""A client uses one cluster, whoever answers at its addresses, and never goes back in that one."""

import asyncio
import shutil

import pytest

import fencepost as fp
from fencepost import admin
from fencepost.config import Config, greeting
from fencepost.status import channel_to, cluster_status
from fencepost_proto.admin_pb2 import VoterStatus
from tests import two_clusters
from tests.forking import run_here
from tests.support import cli, start_and_found, until
from tests.two_clusters import edit

clusters, file_with = two_clusters.clusters, two_clusters.file_with


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("cluster", ["prod", None])
async def test_no_write_lands_in_another_cluster_that_has_one_of_the_addresses(
    clusters, file_with, cluster, lanes
):
    prod, staging = clusters
    key = f"{cluster}/{lanes}"
    async with fp.connect(file_with("staging", 1, 2, cluster=cluster), lanes=lanes) as client:
        await (watch := client.watch(key)).started()
        await client.put(key, b"")
        assert (await anext(watch)).key == key
    async with fp.connect(prod.client_file) as ours, fp.connect(staging.client_file) as theirs:
        assert await ours.get(key) and not await theirs.get(key)


async def test_another_clusters_refusal_of_our_certificate_stops_nothing(file_with):
    file = file_with("staging", 1, 2, cluster="prod", caller="bank")
    async with fp.connect(file) as client:
        assert await client.get("k") is None
    assert (await cluster_status(Config(file))).leader


async def test_the_error_names_both_clusters(file_with, tmp_path):
    file = file_with("staging", cluster="prod", caller="admin")
    both = "'staging', not 'prod'"
    with pytest.raises(fp.Unavailable, match=both):
        await fp.connect(file)
    with pytest.raises(fp.Unavailable, match=both):
        await admin.salvage(file, "voter-1", tmp_path / "backup")
    with pytest.raises(fp.Unavailable, match=both):
        async with channel_to(config := Config(file), "voter-1", config.voters["voter-1"]):
            pass
    assert both in (await cli("status", config=file, status=1)).err


@pytest.mark.parametrize("release", ["this", "0.2.0"])
async def test_an_admin_sees_and_verifies_only_its_own_cluster(file_with, monkeypatch, release):
    class WithoutCluster:
        def FromString(data):
            (status := VoterStatus.FromString(data)).ClearField("cluster")
            return status

    if release == "0.2.0":
        monkeypatch.setattr(greeting, "VoterStatus", WithoutCluster)
    config = Config(file := file_with("staging", 1, 2, caller="admin"))
    found = await cluster_status(config)
    assert config.cluster == "prod" and len(found.lineages) == 1
    assert [bool(voter.status) for voter in found.voters] == [True] * 3
    async with admin.connect(file) as operator:
        assert (await operator.verify()).is_equal


@pytest.mark.parametrize("places", [("staging", 1), ("staging", "nobody", "nobody else")])
async def test_a_client_that_cannot_tell_asks_for_the_setting(file_with, places):
    with pytest.raises(fp.Unavailable, match=r"'staging'.*cluster = "):
        await fp.connect(file_with(*places), timeout=0.5)
    found = await cluster_status(Config(file_with(*places)))
    assert found.newest is None and "cluster = " in found.voters[0].problem


async def test_one_voter_that_answers_is_enough_to_tell(empty):
    await start_and_found(empty)
    empty.kill("voter-2", "voter-3")
    empty.admin_file.write_bytes(edit(empty.admin_file, cluster=None))
    assert (await cluster_status(config := Config(empty.admin_file))).newest
    assert config.cluster == "prod"


async def test_a_file_and_its_certificate_must_name_one_cluster(config):
    config.write_bytes(edit(config, cluster="another"))
    with pytest.raises(fp.InvalidRequest, match="is for the cluster 'another', but"):
        fp.connect(config)


async def test_a_client_that_has_seen_a_restore_refuses_the_data_from_before_it(launch, tmp_path):
    cluster = await launch("--voters", 1)
    data = cluster.data("voter-1")

    def swap_data(out, back):
        cluster.kill()
        shutil.move(data, tmp_path / out)
        shutil.copytree(tmp_path / back, data)
        cluster.start()

    async def is_refused():
        with pytest.raises(fp.Unavailable) as refusal:
            await client.get("k", timeout=0.2)
        return "before a restore" in str(refusal.value)

    async with fp.connect(cluster.client_file) as client:
        async with admin.connect(cluster.admin_file) as operator:
            await operator.backup(backup := tmp_path / "backup")
        await cluster.stop("voter-1")
        shutil.copytree(data, tmp_path / "old")
        await asyncio.to_thread(
            run_here, ["restore", str(backup), str(cluster.folder), "--grace=0"]
        )
        cluster.start()
        await client.put("k", b"restored")
        await (watch := client.watch()).started()

        swap_data("restored", "old")
        async with fp.connect(cluster.client_file) as newcomer:
            await newcomer.put("old", b"")
        await until(is_refused)

        swap_data("old again", "restored")
        await client.put("new", b"")
        assert (await anext(watch)).key == "new"


async def test_a_voter_that_stops_under_open_lanes_logs_no_traceback(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file) as client:
        await client.put("k", b"")
        await cluster.stop("voter-1")
    assert "Traceback" not in cluster.log("voter-1")
