import uuid

import pytest

import fencepost as fp
from fencepost import admin
from tests.support import cli, create


@pytest.fixture
def tenant():
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def config(issue, tenant):
    return issue(tenant=tenant)


@pytest.fixture
async def operator(shared):
    async with admin.connect(shared.admin_file) as operator:
        yield operator


async def test_past_a_quota_only_what_keeps_or_lessens_the_use_goes_through(
    client, operator, tenant, issue
):
    for key in "abc":
        await client.put(key, bytes(3000))
    assert await operator.quota(tenant) == fp.Quota(tenant, 3, 9000, None, None)
    await operator.quota(tenant, keys=2, record_bytes=100)
    with pytest.raises(fp.QuotaExceeded, match="2 keys"):
        await client.transition(fp.Step("d", fp.Acquire("a", 60)))
    with pytest.raises(fp.QuotaExceeded, match="100 bytes"):
        await client.put("a", bytes(3001))
    await client.put("a", bytes(3000))
    await client.put("b", bytes(10))
    await client.transition(fp.Step("c", None, fp.Remove()), create("d", b""))
    async with fp.connect(issue(tenant="another")) as neighbour:
        await neighbour.put("e", bytes(5000))
    assert await operator.quota(tenant, keys=-1) == fp.Quota(tenant, 3, 3010, None, 100)
    await client.put("e", b"")


async def test_a_quota_needs_a_proper_tenant_and_limit(operator, tenant):
    with pytest.raises(fp.InvalidRequest, match="0 or more"):
        await operator.quota(tenant, keys=-2)
    with pytest.raises(fp.InvalidRequest, match="tenant"):
        await operator.quota("a/b")


async def test_a_restore_ends_children_and_ephemeral_records_and_keeps_the_quota(launch, tmp_path):
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file) as client:
        parent = (await client.transition(fp.Step("pod", fp.Acquire("a", 600)))).guard
        await client.transition(
            fp.Step("kept", fp.AcquireUnder(parent), fp.Put(bytes(3000))),
            fp.Step("gone", fp.AcquireUnder(parent), fp.Put(bytes(4000), ephemeral=True)),
        )
    async with admin.connect(cluster.admin_file) as operator:
        assert (await operator.quota("default", keys=3)).record_bytes == 7000
        await operator.backup(tmp_path / "backup")
    cluster.kill()
    await cli("restore", tmp_path / "backup", cluster.folder, "--grace", "0.1s", "--yes")
    cluster.start()
    await cluster.settled()
    async with admin.connect(cluster.admin_file) as operator:
        assert await operator.quota("default") == fp.Quota("default", 1, 3000, 3, None)
    async with fp.connect(cluster.client_file) as client:
        assert [each.key async for each in client.list()] == ["kept"]
        assert await client.leases() == []
        async with client.hold("pod", "b", 60) as pod:
            assert await client.leases(under="pod") == []
            await client.transition(fp.Step("gone", fp.AcquireUnder(pod.guard)))
            with pytest.raises(fp.QuotaExceeded):
                await client.put("fourth", b"")
