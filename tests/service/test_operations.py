"""An operator's tasks under a checked load, with each voter in its own folder and address."""

import asyncio
import re
import shutil
import urllib.error
import urllib.request
from datetime import timedelta

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import fencepost as fp
from fencepost_service import authority
from fencepost_service.provision.cluster_folder import ClusterFolder
from tests.service.wire import as_voter
from tests.support import (
    HOSTS,
    ROOT,
    assert_equal_states,
    channel_to,
    checked_load,
    cli,
    cli_json,
    create,
    followers_of,
    lease_ends,
    until,
)


async def test_a_rolling_restart_fails_no_call_and_hands_over_the_lead(launch):
    cluster = await launch(*HOSTS)
    async with checked_load(cluster.client_file, pause=0):
        for name in [await cluster.leader(), *await followers_of(cluster)]:
            was_leader = name == await cluster.leader()
            assert await cluster.stop(name) == 0
            leaders = [line for line in cluster.log(name).splitlines() if "the leader is" in line]
            assert not was_leader or f"the leader is {name}" not in leaders[-1]
            cluster.start(name)
            await cluster.settled()
    await assert_equal_states(cluster)


async def test_leaves_and_the_authority_rotate_with_no_restart(launch, tmp_path, monkeypatch):
    cluster = await launch(*HOSTS)
    stale = shutil.copytree(
        cluster.folder, tmp_path / "stale", ignore=shutil.ignore_patterns("data")
    )
    async with checked_load(cluster.client_file) as load, fp.connect(stale / "client.toml") as old:
        monkeypatch.setattr(authority, "_SLACK_SHARE", 4)  # so most of their life has passed
        ClusterFolder(cluster.folder).renew([], timedelta(minutes=15))
        await until(lambda: all("reloaded" in cluster.log(name) for name in cluster.names))
        assert len((await cli_json("status", config=cluster.client_file))["warnings"]) == 4
        await load.goes_on()
        await cli("cert", "rotate-ca", cluster.folder)
        await until(lambda: not old.ready)
        await load.goes_on()
        with pytest.raises((fp.Unavailable, fp.PermissionDenied)):
            await old.get("k", timeout=0.5)
    assert (await cli_json("status", config=cluster.client_file))["warnings"] == []
    await assert_equal_states(cluster)


async def test_an_expired_or_revoked_certificate_loses_its_open_lanes(shared, issue, client):
    revoked, folder = issue(), ClusterFolder(shared.folder)
    brief = folder.issue_caller(f"brief-{revoked.stem}", "client", "default", timedelta(seconds=4))
    async with fp.connect(brief) as expiring, fp.connect(revoked) as unwanted:
        await cli("cert", "revoke", revoked.stem, config=shared.admin_file)
        await until(lambda: not expiring.ready and not unwanted.ready)
        with pytest.raises(fp.PermissionDenied, match="revoked"):
            await unwanted.get("k")
        with pytest.raises(fp.PermissionDenied, match="expired"):
            await expiring.get("k", timeout=0.5)
    with pytest.raises(fp.PermissionDenied, match="revoked"):
        await fp.connect(revoked)
    assert await client.get("k") is None


async def test_an_operators_own_authority_works(launch, tmp_path):
    own = authority.new_authority("corporate")
    (tmp_path / "ca.crt").write_bytes(own.certificate_pem())
    (tmp_path / "ca.key").write_bytes(own.key_pem())
    cluster = await launch(
        "--voters", 1, "--ca-cert", tmp_path / "ca.crt", "--ca-key", tmp_path / "ca.key"
    )
    assert (cluster.folder / "client" / "ca.pem").read_bytes() == own.certificate_pem()
    await cli("put", "k", "v", config=cluster.client_file)


async def test_growing_from_three_to_five_and_back(launch):
    cluster = await launch(*HOSTS)

    async def member(*arguments, **options):
        return await cli("member", *arguments, config=cluster.admin_file, **options)

    async with checked_load(cluster.client_file):
        await member("add", "voter-4", "--host", "127.0.0.14")
        assert "one change at a time" in (await member("add", "voter-5", status=1)).err
        (cluster.folder / "voter-4.toml").unlink()  # as if the command had been interrupted
        for _ in range(2):
            await member("add", "voter-4")
        cluster.start("voter-4")
        await cluster.settled()
        assert "already" in (await member("add", "voter-4")).out
        await member("add", "voter-5", "--host", "127.0.0.15")
        cluster.start("voter-5")
        await assert_equal_states(cluster)
        members = await cli_json("member", "list", config=cluster.admin_file)
        assert [each["voting"] for each in members] == [True] * 5

        await cli("leader", "move", "voter-1", config=cluster.admin_file)
        kept_by_a_thief = as_voter(cluster, "voter-1", "voter-5", "peers")
        for name in ("voter-1", "voter-2"):
            await member("remove", name)
            assert await cluster.exit_status(name) == 1 and "was removed" in cluster.log(name)
        await cli("cert", "revoke", "voter-1", config=cluster.admin_file)
        await cli("leader", "move", "voter-5", config=cluster.admin_file)
        await assert_equal_states(cluster)
        async with kept_by_a_thief as channel:
            for method in ("Link", "Snapshot", "Forward"):
                with pytest.raises(grpc.aio.AioRpcError, match="revoked"):
                    await channel.unary_unary(f"/fencepost.peer.Peer/{method}")(b"")
        cluster.kill("voter-3")  # the last one in the clients' file

    with cluster.editing("admin") as settings:
        settings["voters"] = {"voter-5": members[4]["client_address"]}
    assert "lose the quorum" in (await member("remove", "voter-4", status=1)).err


async def test_restoring_one_backup_twice_never_reissues_a_fence(launch, tmp_path):
    cluster, backup = await launch(*HOSTS), tmp_path / "backup"
    async with fp.connect(cluster.client_file, timeout=30) as client:
        v1, v2 = client.prepare(create("v1"), version=1), client.prepare(create("v2", ttl=3600))
        first, _ = await client.execute_many([v1, v2])
        await cli("backup", backup, config=cluster.admin_file)
        assert "stop it first" in (await cli("restore", backup, cluster.folder, status=1)).err
        await cli("cert", "revoke", "leaked", config=cluster.admin_file)
        await assert_equal_states(cluster)
        lost = client.prepare(create("later"))
        revision, epoch = (await client.execute(lost)).revision, 1
        for attempt in range(2):
            watcher = asyncio.create_task(anext(client.watch("nothing", after=revision)))
            cluster.kill()
            old_data = shutil.copytree(cluster.data("voter-3"), tmp_path / f"old-{attempt}")
            assert "are lost" in (await cli("restore", backup, cluster.folder, "--grace", "3s")).out
            cluster.start()
            with pytest.raises(fp.LeaseHeld, match="grace"):
                await client.transition(create("later"))
            with pytest.raises(fp.WatchGap):
                await watcher
            assert [record.key for record in await client.list()] == ["v1", "v2"]
            assert await client.execute(v1) == first
            assert {type(r) for r in await client.execute_many([v2, lost])} == {fp.Retired}
            await lease_ends(client, "v2")
            async with client.hold("later", "pod-b", 60) as held:
                lost = client.prepare(fp.Step("later", held.guard, fp.Create(b"again")))
                history = await client.history()
                assert held.guard.fence > revision and history.active_epoch > epoch
                revision, epoch = (await client.execute(lost)).revision, history.active_epoch
        await assert_equal_states(cluster)
    await cli("cert", "issue", cluster.folder, "leaked")
    assert "revoked" in (await cli("get", "k", config=cluster.folder / "leaked.toml", status=1)).err

    cluster.kill("voter-3")
    shutil.rmtree(cluster.data("voter-3"))
    shutil.copytree(old_data, cluster.data("voter-3"))
    cluster.start("voter-3")
    assert await cluster.exit_status("voter-3") == 1 and "before a restore" in cluster.log(
        "voter-3"
    )

    cluster.kill()
    sound, kept = backup.read_bytes(), (cluster.data("voter-1") / "state.db").read_bytes()
    for damaged in (sound[:-1], sound[:5000] + bytes([sound[5000] ^ 1]) + sound[5001:], b""):
        backup.write_bytes(damaged)
        assert (
            "nothing was replaced" in (await cli("restore", backup, cluster.folder, status=1)).err
        )
    assert (cluster.data("voter-1") / "state.db").read_bytes() == kept


async def test_health_and_metrics_follow_the_quorum_and_hold_no_secret(launch):
    cluster = await launch()

    def fetch(path):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{cluster.base_port + 2}{path}").read().decode()
        except urllib.error.HTTPError as error:
            return error.code

    async def grpc_health():
        async with channel_to(cluster.client_file, "voter-1") as channel:
            reply = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)

    async with fp.connect(cluster.client_file) as client:
        await client.transition_many([create("secret", b"secret", "secret")] * 2)
    await until(lambda: "fencepost_transitions_total 2.0" in fetch("/metrics"))
    assert (fetch("/readyz"), fetch("/livez"), await grpc_health()) == (
        "200 OK\n",
        "200 OK\n",
        "SERVING",
    )
    metrics = fetch("/metrics")
    alerted = set(re.findall(r"fencepost_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    assert alerted and not [name for name in alerted if name not in metrics]

    cluster.kill("voter-2", "voter-3")
    await until(lambda: fetch("/readyz") == 503)
    assert (fetch("/livez"), await grpc_health()) == ("200 OK\n", "NOT_SERVING")
    status = await cli_json("status", config=cluster.client_file, status=1)
    assert status["leader"] is None and status["history"]["bound_entries"] == 2
    assert [voter["reachable"] for voter in status["voters"]] == [True, False, False]
    assert "secret" not in metrics + str(status) + "".join(map(cluster.log, cluster.names))


@pytest.mark.parametrize(("maintenance", "fix"), [("auto", "resize"), ("manual", "advance")])
async def test_status_says_that_history_is_full_and_what_to_do(launch, maintenance, fix):
    flags = ("--epoch-capacity", 1, "--epochs", 2, "--maintenance", maintenance)
    cluster = await launch("--voters", 1, *flags)
    async with fp.connect(cluster.client_file) as client:
        for key in ("a", "b") if maintenance == "auto" else ("a",):
            await client.transition(create(key))
    said = (await cli("status", config=cluster.client_file)).out
    assert "History is full" in said and f"fencepost history {fix}" in said
