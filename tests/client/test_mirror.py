import asyncio
from datetime import timedelta

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_service.provision.cluster_folder import ClusterFolder
from tests import forking
from tests.support import until


def payloads(mirror):
    return {key: record.payload for key, record in mirror.items()}


async def test_a_mirror_follows_its_prefix_and_reaches_any_revision(client):
    await client.put("c/old", b"1")
    async with client.mirror("c/") as mirror:
        assert payloads(mirror) == {"c/old": b"1"} and mirror.is_current
        async with client.hold("c/leader", "a", 60, publish=b"a"):
            await mirror.changed()
            assert mirror["c/leader"] == await client.get("c/leader")
        await client.delete("c/old")
        await mirror.reach((await client.put("elsewhere", b"")).revision)
        assert not mirror
        with pytest.raises(TimeoutError):
            await mirror.changed(timeout=0.05)
        with pytest.raises(TypeError):
            mirror["c/new"] = None
    assert not mirror.is_current
    with pytest.raises(fp.Unavailable, match="closed"):
        await mirror.changed()


async def test_a_mirror_shows_whole_revisions_though_its_listing_has_pages(client):
    await client.transition_many(fp.Step(f"m{n}", None, fp.Put(b"")) for n in range(1500))

    async def write_both_ends():
        for n in range(60):
            await client.transition(*(fp.Step(key, None, fp.Put(b"%d" % n)) for key in "az"))

    writing = asyncio.create_task(write_both_ends())
    await until(lambda: client.get("a"))
    async with client.mirror() as mirror:
        while mirror["a"].payload != b"59":
            assert mirror["a"].revision == mirror["z"].revision <= (revision := mirror.revision)
            await mirror.changed()
            assert mirror.revision > revision
    await writing


async def test_a_mirror_recovers_by_itself_from_an_outage_and_from_a_gap(launch):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file, timeout=30) as client, client.mirror("c/") as mirror:
        await mirror.reach((await client.put("c/old", b"1")).revision)
        cluster.kill()
        await until(lambda: not mirror.is_current)
        assert payloads(mirror) == {"c/old": b"1"}
        cluster.start()
        await mirror.reach((await client.put("c/old", b"2")).revision)
        await until(lambda: mirror.is_current)

        # Nothing is awaited here, so the mirror stands still while its next events are dropped.
        with fp.connect_sync(cluster.client_file, timeout=30) as other:
            other.put("c/new", b"3")
            deleted = other.delete("c/old")
            for _ in range(36):
                last = other.put("filler", bytes(1 << 20))
            forking.run(["verify", "--config", cluster.admin_file], {}, b"").check_returncode()
            with pytest.raises(fp.WatchGap):
                next(other.watch(after=deleted.revision))
        await mirror.reach(last.revision)
        assert payloads(mirror) == {"c/new": b"3"}


@pytest.mark.parametrize("timeout", [10, 0.3])
async def test_a_mirror_and_a_watch_recover_once_a_late_certificate_is_renewed(shared, timeout):
    def issue(name, seconds):
        folder = ClusterFolder(shared.folder)
        return folder.issue_caller(name, "client", tenant, timedelta(seconds=seconds))

    def has_caught_up():
        return mirror.is_current and "k" in mirror

    tenant = f"late-{int(timeout)}"
    async with (
        fp.connect(issue(f"{tenant}-writer", 600)) as writer,
        fp.connect(issue(tenant, 2)) as late,
        late.mirror() as mirror,
    ):
        late._dispatcher.timeout = timeout  # so that the lapse is shorter, or longer
        await (watch := late.watch()).started()
        await until(lambda: not late._dispatcher.pool.open_lanes)
        with pytest.raises(fp.PermissionDenied, match="expired"):
            await late.get("k", timeout=0.3)
        await writer.put("k", b"missed")
        if timeout < 1:
            with pytest.raises(fp.PermissionDenied, match="expired"):
                await mirror.changed(timeout=10)
        else:
            assert not mirror.is_current and not mirror
        issue(tenant, 600)
        await until(has_caught_up, within=10)
        assert (await anext(watch)).key == "k"


async def test_a_mirror_whose_certificate_is_revoked_raises_when_it_is_read(shared, config):
    async with fp.connect(config) as client, client.mirror() as mirror:
        async with admin.connect(shared.admin_file) as operator:
            await operator.revoke(config.stem)
        with pytest.raises(fp.PermissionDenied, match="revoked"):
            await mirror.changed(timeout=10)
        for read in (len, list, dict, lambda each: each.get("k"), lambda each: "k" in each):
            with pytest.raises(fp.PermissionDenied, match="revoked"):
                read(mirror)


async def test_a_record_that_cannot_be_unsealed_raises_only_when_its_key_is_read(client, config):
    await client.put("listed", b"not sealed")
    keyring = fp.Keyring({"k": bytes(32)}, active="k")
    async with fp.connect(config, keyring=keyring) as sealed, sealed.mirror() as mirror:
        await client.put("watched", b"not sealed")
        await mirror.reach((await sealed.put("good", b"v")).revision)
        for view in (mirror, mirror.snapshot()):
            assert view["good"].payload == b"v"
            assert sorted(view) == ["good", "listed", "watched"]
            for key in ("listed", "watched"):
                assert key in view
                with pytest.raises(fp.BrokenSeal):
                    view.get(key)
        await sealed.put("listed", b"mended")
        await mirror.reach((await sealed.delete("watched")).revision)
        assert payloads(mirror) == {"good": b"v", "listed": b"mended"}
