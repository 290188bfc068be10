"""Which voters the Rust client uses, and with which certificate."""

import asyncio
import shutil
from datetime import timedelta
from itertools import cycle

import msgspec
import pytest

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost_bench.peers import native
from fencepost_service.authority import issue, new_authority
from fencepost_testing.harness.proxy import Link
from tests import two_clusters
from tests.forking import run_here
from tests.key_pairs import read_pair, redated, write_pair
from tests.rust.programs import CALLER, UPDATER
from tests.support import run, start_and_found, until
from tests.two_clusters import edit

clusters, file_with = two_clusters.clusters, two_clusters.file_with


@pytest.mark.parametrize("caller", ["client", "bank"])
@pytest.mark.parametrize("cluster", ["prod", None])
async def test_no_write_lands_in_another_cluster(clusters, file_with, cluster, caller):
    await run(UPDATER, file_with("staging", 1, 2, cluster=cluster, caller=caller), 1, 1)
    async with fp.connect(clusters[1].client_file) as staging:
        assert await staging.list() == []


async def test_the_error_names_both_clusters_or_asks_for_the_setting(file_with):
    named = file_with("staging", cluster="prod")
    unnamed = file_with("staging", "nobody", "nobody else", caller="admin")
    refusals = await asyncio.gather(*(run(UPDATER, f, 1, 1, status=1) for f in (named, unnamed)))
    assert "'staging', not 'prod'" in refusals[0].err and "cluster = " in refusals[1].err


async def test_a_client_that_has_seen_a_restore_refuses_the_data_from_before_it(launch, tmp_path):
    cluster = await launch("--voters", 1)

    async def is_refused():
        with pytest.raises(fp.Unavailable) as refusal:
            await client.get("k", timeout=0.2)
        return "before a restore" in str(refusal.value)

    async with admin.connect(cluster.admin_file) as operator:
        await operator.backup(backup := tmp_path / "backup")
    await cluster.stop("voter-1")
    shutil.copytree(data := cluster.data("voter-1"), tmp_path / "old")
    await asyncio.to_thread(run_here, ["restore", str(backup), str(cluster.folder)])
    cluster.start()
    async with native.connect(CALLER, cluster.client_file) as client:
        cluster.lose_disk("voter-1")
        shutil.copytree(tmp_path / "old", data)
        cluster.start()
        await until(is_refused)


async def test_the_certificate_in_use_stays_until_the_next_is_valid(launch):
    cluster = await launch("--voters", 1)
    folder, issuer = cluster.folder / "client", read_pair(cluster.folder / "ca")
    async with native.connect(CALLER, cluster.client_file) as client:
        write_pair(folder, redated(read_pair(folder), issuer, 600, 1200))
        cluster.kill()
        cluster.start()
        assert await client.get("k") is None


async def test_an_expired_root_and_an_issuer_that_only_the_voters_trust_will_do(found):
    cluster, other = found("--voters", 1), new_authority("other")
    with (cluster.folder / "voter-1/ca.pem").open("ab") as trusted:
        trusted.write(other.certificate_pem())
    identity, root = Config(cluster.client_file).identity, read_pair(cluster.folder / "ca")
    write_pair(cluster.folder / "client", issue(other, identity, (), timedelta(days=1)))
    roots = redated(root, root, -600, -60).certificate_pem() + root.certificate_pem()
    (cluster.folder / "client/ca.pem").write_bytes(roots)
    cluster.start()
    await run(UPDATER, cluster.client_file, 1, 1)


async def test_one_load_balanced_address_leads_to_the_leader_at_the_last_try(empty):
    members = msgspec.toml.decode(empty.shared_file.read_bytes())["members"]
    ports = {name: int(member["clients"].split(":")[1]) for name, member in members.items()}
    for name, member in members.items():  # nothing listens there, as seen from outside
        member["clients"] = f"127.0.0.2:{ports[name]}"
    empty.shared_file.write_bytes(edit(empty.shared_file, members=members))
    leader = await (await start_and_found(empty)).leader()
    links = cycle([Link(ports[name]) for name in sorted(ports, key=lambda name: name == leader)])

    async def balance(reader, writer):
        await next(links).serve(reader, writer)

    async with await asyncio.start_server(balance, "127.0.0.1", 0) as balancer:
        voters = {"any": f"127.0.0.1:{balancer.sockets[0].getsockname()[1]}"}
        empty.client_file.write_bytes(edit(empty.client_file, voters=voters))
        await run(UPDATER, empty.client_file, 1, 1, timeout=20)
