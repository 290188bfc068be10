"""Each row of docs/from-etcd.md, first on etcd and then on us."""

import asyncio
import re
import signal
from base64 import b64decode

import pytest

import fencepost as fp
from fencepost import Put, Step
from tests.outside.etcd import started
from tests.support import ROOT, cli, lease_ends, run, until

TRIED = set()


def maps(*rows):
    """Names the rows that a test tries, by their first cells."""
    TRIED.update(rows)
    return lambda test: test


def test_every_row_is_tried():
    page = (ROOT / "docs/from-etcd.md").read_text().replace("`", "")
    assert set(re.findall(r"^\| (.*?) \|", page, re.MULTILINE)) - {"etcd", "---"} == TRIED


@pytest.fixture
async def both(etcd, client):
    for key in ("a/1", "a/2", "a/3", "b"):
        await etcd("put", key, key.upper())
        await client.put(key, key.upper().encode())


async def keys(listing):
    return [record.key async for record in listing]


@maps("Put", "Get", "Delete", "mod_revision, version")
async def test_one_key(etcd, client, both):
    revision = (await etcd.json("put", "b", "new"))["header"]["revision"]
    pair = await etcd.pair("b")
    assert (b64decode(pair["value"]), pair["mod_revision"], pair["version"]) == (
        b"new",
        revision,
        2,
    )
    await etcd("del", "b")
    assert await etcd.keys("b") == []

    revision = (await client.put("b", b"new")).revision
    record = await client.get("b")
    assert (record.payload, record.revision, record.generation) == (b"new", revision, 2)
    await client.delete("b")
    assert await client.get("b") is None


@maps("Get with a prefix", "Get with a limit, or from a key", "Get with count_only")
@maps("Txn of several Gets", "Delete with a prefix")
async def test_many_keys(etcd, client, both):
    assert (
        await etcd.keys("a/", "--prefix") == await keys(client.list("a/")) == ["a/1", "a/2", "a/3"]
    )
    page = await etcd.keys("a/2", "a0", "--limit=1")
    assert page == await keys(client.list("a/", after="a/1", limit=1)) == ["a/2"]
    counted = await etcd.json("get", "a/", "--prefix", "--limit=1")
    assert counted["count"] == await client.count("a/") == 3
    replies = await etcd.txn([], ["get b", "get c"])
    gets = [reply for each in replies for reply in each["Response"].values()]
    found = [each is not None for each in await client.read("b", "c")]
    assert ["kvs" in each for each in gets] == found == [True, False]
    assert int(await etcd("del", "a/", "--prefix")) == await client.delete_all("a/") == 3


@maps("Txn that compares mod_revision", "Txn that compares create_revision with 0")
@maps("Txn on several keys", "Txn that compares a key which it does not write")
async def test_comparisons(etcd, client, both):
    seen = (await etcd.pair("b"))["mod_revision"]
    compares = [f'mod("b") = "{seen}"', 'create("c") = "0"', 'create("absent") = "0"']
    assert await etcd.txn(compares, ["put b moved", "put c new"])
    assert await etcd.txn(compares, ["put b again", "put c again"]) is None
    assert await etcd("get", "c", "--print-value-only") == "new"

    seen = (await client.get("b")).revision
    steps = (
        Step("b", None, Put(b"moved", seen)),
        Step("c", None, Put(b"new", 0)),
        fp.Check("absent", 0),
    )
    await client.transition(*steps)
    for stale in (*steps[:2], fp.Check("b", seen)):
        with pytest.raises(fp.RevisionMismatch):
            await client.transition(Step("d", None, Put(b"")), stale)
    assert (await client.get("c")).payload == b"new" and not await client.get("d")


@maps("A compare-and-swap loop on a number", "Txn that compares a value")
async def test_values(etcd, client, both):
    async def add_one():
        while True:
            seen = int(await etcd("get", "n", "--print-value-only"))
            if await etcd.txn([f'value("n") = "{seen}"'], [f"put n {seen + 1}"]):
                return seen + 1

    await etcd("put", "n", "0")
    theirs = await asyncio.gather(*(add_one() for _ in range(3)))
    ours = await asyncio.gather(*(client.add("n", 1) for _ in range(3)))
    assert sorted(theirs) == sorted(ours) == [1, 2, 3]

    record = await client.get("b")
    assert record.payload == b"B" and await client.put("b", b"swapped", record.revision)
    with pytest.raises(fp.RevisionMismatch):
        await client.put("b", b"late", record.revision)


@maps("LeaseGrant and LeaseKeepAlive, or a Session", "Session.Done", "Put with a lease")
@maps("LeaseRevoke", "LeaseTimeToLive", "LeaseLeases", "A lease that only makes a key expire")
async def test_leases(etcd, client):
    lease = await etcd.lease(2)
    await etcd("put", "tied", "", f"--lease={lease}")
    async with etcd.running("lease", "keep-alive", lease) as next_line:
        await etcd("put", "brief", "", f"--lease={await etcd.lease(2)}")

        async def only_one_is_left():
            return await etcd.keys("", "--prefix") == ["tied"]

        await until(only_one_is_left)
        assert "keys([tied])" in await etcd("lease", "timetolive", lease, "--keys")
        assert lease in await etcd("lease", "list")
        await etcd("lease", "revoke", lease)
        while "keepalived" in (line := await next_line()):
            pass
        assert "expired or revoked" in line and not await etcd.keys("tied")

    async with client.hold("session", "a", 2) as lease:
        await client.transition(
            Step("tied", fp.AcquireUnder(lease.guard), Put(b"", ephemeral=True))
        )
        await client.put("brief", b"", ttl=2)

        async def only_one_is_left():
            return await keys(client.list()) == ["tied"]

        await until(only_one_is_left)
        assert 0 < (await client.lease("session")).time_left <= 2
        assert await keys(client.leases(under="session")) == ["tied"]
        assert await keys(client.leases()) == ["session", "tied"]
        await client.release(lease.guard)
        assert lease.lost.is_set() and not await client.get("tied")


@maps("No equivalent")
async def test_a_transfer(client):
    guard = (await client.transition(Step("k", fp.Acquire("a", 60)))).guard
    await client.transition(Step("child", fp.AcquireUnder(guard)))
    await client.transition(Step("k", fp.Transfer(guard, "b", 60)))
    assert (await client.lease("child")).owner == "b"


@maps("Watch with a prefix, from revision n", "Watch on one key", "A DELETE event", "prev_kv")
@maps("WithCreatedNotify", "Get and then Watch, to keep a cache")
async def test_watches(etcd, client, both):
    first = (await etcd.pair("a/3"))["mod_revision"]
    cached = await etcd.json("get", "a/", "--prefix")
    await etcd("put", "a/10", "other")
    await etcd("del", "a/1")
    for arguments, lines in (
        (("a/", "--prefix", f"--rev={first}"), ["PUT", "a/3", "A/3", "PUT", "a/10"]),
        (
            ("a/1", "--prev-kv", f"--rev={cached['header']['revision'] + 1}"),
            ["DELETE", "a/1", "A/1"],
        ),
    ):
        async with etcd.running("watch", *arguments) as next_line:
            assert [await next_line() for _ in lines] == lines

    first, one = (await client.get("a/3")).revision, client.watch("a/1", exact=True)
    await one.started()
    async with client.mirror("a/") as cache:
        await client.put("a/10", b"other")
        await cache.reach((await client.delete("a/1")).revision)
        assert sorted(cache) == await etcd.keys("a/", "--prefix")
    many, deleted = client.watch("a/", after=first - 1), await anext(one)
    assert [(await anext(many)).key for _ in range(2)] == ["a/3", "a/10"]
    assert (deleted.kind, deleted.key, deleted.record) == (fp.EventKind.DELETE, "a/1", None)


@maps("ErrCompacted", "WithRequireLeader")
async def test_watches_that_cannot_go_on(etcd, launch):
    for _ in range(3):
        await etcd("put", "k", "v")
    await etcd("compact", 4)
    assert "compacted" in await etcd.refusal("watch", "k", "--rev=2")
    async with etcd.running("watch", "k", "--rev=4") as next_line:
        assert [await next_line() for _ in range(3)] == ["PUT", "k", "v"]
        await etcd("member", "add", "absent", f"--peer-urls={etcd.spare_address}")
        assert "no leader" in await next_line()

    cluster = await launch()
    await cli("history", "resize", "--event-bytes=1MiB", config=cluster.admin_file)
    async with fp.connect(cluster.client_file, timeout=3) as client:
        first, *_ = [await client.put("k", bytes(900_000)) for _ in range(3)]
        await cli("verify", config=cluster.admin_file)
        with pytest.raises(fp.WatchGap):
            await anext(client.watch("k", after=first.revision - 1))
        await (watch := client.watch("k")).started()
        cluster.signal(signal.SIGSTOP, *cluster.names[:2])
        with pytest.raises(fp.Unavailable):
            await anext(watch)


@maps("Lock, Unlock", "TryLock", "Mutex.IsOwner in a Txn")
async def test_locks(etcd, client):
    async with etcd.running("lock", "m") as next_line:
        key = await next_line()
        is_owner = [f'create("{key}") = "{(await etcd.pair(key))["create_revision"]}"']
        assert await etcd.txn(is_owner, ["put guarded yes"])
        assert await etcd.keys("m/", "--prefix") == [key]  # which is all that TryLock looks at
    assert await etcd.txn(is_owner, ["put guarded late"]) is None
    assert await etcd("lock", "m", "echo", "next") == "next"

    lock = await client.acquire("m", "a", 60)
    guarded = Step("m", lock.guard), Step("guarded", None, Put(b"yes"))
    await client.transition(*guarded)
    with pytest.raises(fp.LeaseHeld):
        await client.acquire("m", "b", 60, wait=0)
    await lock.release()
    with pytest.raises(fp.StaleFence):
        await client.transition(*guarded)
    assert await (await client.acquire("m", "b", 60)).release()


@maps("Campaign, Resign", "Proclaim", "Leader, Observe")
async def test_elections(etcd, client):
    async with etcd.running("elect", "--listen", "e") as observed:
        async with etcd.running("elect", "e", "first") as campaign:
            key = await campaign()
            assert [await observed() for _ in range(2)] == [key, "first"]
            await etcd("put", key, "second", "--ignore-lease")
            assert [await observed() for _ in range(2)] == [key, "second"]
        assert not await etcd.keys("e/", "--prefix")

    await (observed := client.watch("e", exact=True)).started()
    async with client.hold("e", "a", 60, publish=b"first") as lease:
        assert (await client.get("e")).payload == (await anext(observed)).record.payload == b"first"
        await client.transition(Step("e", lease.guard, Put(b"second", ephemeral=True)))
        assert (await anext(observed)).record.payload == b"second"
    await lease_ends(client, "e")
    assert not await client.get("e")


@maps("etcdctl put, get, del, watch, lock", "etcdctl endpoint status, endpoint hashkv")
@maps("etcdctl member add, member remove", "etcdctl snapshot save, snapshot restore")
async def test_operations(etcd, launch, tmp_path):
    await etcd("put", "k", "saved")
    await etcd("snapshot", "save", tmp_path / "snapshot")
    assert await etcd("del", "k") == "1"
    for report in ("status", "hashkv"):
        assert etcd.address in await etcd("endpoint", report)
    added = await etcd.json(
        "member", "add", "new", "--learner", f"--peer-urls={etcd.spare_address}"
    )
    assert "removed" in await etcd("member", "remove", f"{added['member']['ID']:x}")
    await run("etcdctl", "snapshot", "restore", "snapshot", "--data-dir=restored", cwd=tmp_path)
    async with started(tmp_path / "restored") as restored:
        assert await restored("get", "k", "--print-value-only") == "saved"

    cluster = await launch("--voters", 1)
    as_client, as_admin = {"config": cluster.client_file}, {"config": cluster.admin_file}
    await cli("put", "k", "saved", **as_client)
    assert (await cli("lock", "m", "--", "echo", "next", **as_client)).out == "next\n"
    await cli("backup", tmp_path / "backup", **as_admin)
    assert (await cli("delete", "k", **as_client)).out == "deleted\n"
    for report in ("status", "verify"):
        assert "voter-1" in (await cli(report, **as_admin)).out
    await cli("member", "add", "new", **as_admin)
    assert "Removed" in (await cli("member", "remove", "new", **as_admin)).out
    await cluster.stop("voter-1")
    await cli("restore", tmp_path / "backup", cluster.folder)
    cluster.start()
    assert (await cli("get", "k", **as_client)).out == "saved"


@maps("Users and roles", "--quota-backend-bytes")
async def test_access_and_quotas(etcd, shared, issue, tmp_path):
    for user in ("root", "reader"):
        await etcd("user", "add", f"{user}:secret")
        await etcd("role", "add", user)
        await etcd("user", "grant-role", user, user)
    await etcd("role", "grant-permission", "reader", "read", "k")
    await etcd("auth", "enable")
    assert await etcd("--user=reader:secret", "get", "k") == ""
    assert "permission denied" in await etcd.refusal("--user=reader:secret", "put", "k", "v")
    async with started(tmp_path / "small", "--quota-backend-bytes=100000") as small:
        assert "space exceeded" in await small.refusal("put", "k", stdin=b"v" * 200_000)

    await cli("quota", "small", "--record-bytes=100000", config=shared.admin_file)
    async with (
        fp.connect(issue("reader", "small")) as reader,
        fp.connect(issue("client", "small")) as writer,
    ):
        assert await reader.get("k") is None
        with pytest.raises(fp.PermissionDenied):
            await reader.put("k", b"v")
        with pytest.raises(fp.QuotaExceeded):
            await writer.put("k", b"v" * 200_000)
