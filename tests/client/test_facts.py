import asyncio
from hashlib import sha256

import pytest

import fencepost as fp
from fencepost import ObligationState as State
from fencepost import admin
from tests.support import (
    cli,
    create,
    followers_of,
    kill_leader,
    lease_ends,
    outrun,
    program,
    status_of,
    until,
)

PUSH = fp.Obligation("op", "push", b"1" * 32)
RETRY = fp.Obligation("op", "push", b"2" * 32)
SEEN = b"e" * 32


async def declare(client, obligation=PUSH, ttl=60):
    await client.bind("op", b"plan")
    return (
        await client.transition(fp.Step("k", fp.Acquire("worker", ttl), oblige=obligation))
    ).guard


async def test_a_hundred_binds_create_one_fact_and_a_replay_outlives_its_epoch(launch):
    cluster = await launch(
        "--voters", 1, "--epoch-capacity", 2, "--epochs", 2, "--retention", "1ms"
    )
    async with fp.connect(cluster.client_file) as client:
        bindings = await asyncio.gather(*(client.bind("f", b"content") for _ in range(100)))
        assert sum(binding.created for binding in bindings) == 1
        assert {binding.digest for binding in bindings} == {sha256(b"content").digest()}
        assert [fact.name for fact in await client.facts()] == ["f"]
        await client.transition_many(create(f"k{n}") for n in range(5))
        assert (await client.history()).retired_through >= 1
        assert not (await client.bind("f", b"content")).created


async def test_a_bind_that_does_not_fit_changes_nothing(client, issue):
    base = await client.bind("base", b"1")
    async with fp.connect(issue(tenant="elsewhere")) as stranger:
        foreign = await stranger.bind("foreign", b"1")
    before = await client.facts()
    for error, arguments in (
        (fp.FactConflict, ("base", b"drifted")),
        (fp.FactConflict, ("base", b"1", {"base": base.digest})),
        (fp.MissingDependency, ("new", b"", {"absent": base.digest})),
        (fp.MissingDependency, ("new", b"", {"base": bytes(32)})),
        (fp.MissingDependency, ("new", b"", {"foreign": foreign.digest})),
        (fp.StaleFence, ("new", b"", None, fp.Guard("k", "nobody", 1))),
        (fp.InvalidRequest, ("new", bytes(65_537))),
        (fp.InvalidRequest, ("new", None)),
        (fp.InvalidRequest, ("new", b"", {"base": None})),
    ):
        with pytest.raises(error):
            await client.bind(*arguments)
    listing = client.facts()
    assert await listing == before
    with pytest.raises(fp.InvalidRequest, match="only a listing of records"):
        _ = listing.revision
    await client.bind(
        "new", b"2", {"base": base.digest}, (await client.transition(create("k"))).guard
    )
    assert (await client.fact("new")).requires == {"base": base.digest}


async def test_a_quota_is_warned_of_enforced_and_raised_online(shared, issue):
    config = issue(tenant="frugal")
    await cli("fact", "quota", "frugal", 1200, config=shared.admin_file)
    async with fp.connect(config) as client, admin.connect(shared.admin_file) as operator:
        await client.bind("a", bytes(1000))
        assert "frugal's facts use" in (await cli("status", config=config)).out
        with pytest.raises(fp.QuotaExceeded):
            await client.bind("b", bytes(1000))
        await operator.set_fact_quota("frugal", 10_000)
        assert (await client.bind("b", bytes(1000))).created


async def test_progress_needs_its_operation_and_its_version(client):
    with pytest.raises(fp.MissingDependency):
        await client.set_progress("op", b"1", 0)
    with pytest.raises(fp.MissingDependency):
        await client.transition(create("k", oblige=PUSH))
    await client.bind("op", b"plan")
    for value, version in ((None, 0), (b"1", None)):
        with pytest.raises(fp.InvalidRequest, match="wrong type"):
            await client.set_progress("op", value, version)
    assert await client.set_progress("op", b"1", 0) == fp.Progress(b"1", 1)
    with pytest.raises(fp.StaleVersion):
        await client.set_progress("op", b"1", 0)
    assert await client.progress("op") == fp.Progress(b"1", 1) and await client.get("k") is None


async def test_only_the_declaring_holder_or_a_reconciler_settles(client, reconciler):
    guard = await declare(client)
    (before,) = await client.obligations(State.OUTSTANDING)
    other = (await client.transition(create("other"))).guard
    for error, caller, state, proof in (
        (fp.PermissionDenied, client, State.APPLIED, None),
        (fp.PermissionDenied, client, State.NOT_APPLIED, guard),
        (fp.StaleFence, client, State.APPLIED, other),
        (fp.ObligationConflict, reconciler, State.NOT_APPLIED, None),
    ):
        with pytest.raises(error):
            await caller.settle(before, state, SEEN, guard=proof)
    assert (await client.observe(PUSH, SEEN)).observations == 1
    assert [(o.state, o.version) for o in await client.obligations()] == [(State.OUTSTANDING, 1)]
    assert await client.obligations(older_than=3600) == []
    assert (await client.settle(PUSH, State.APPLIED, SEEN, guard=guard)).state is State.APPLIED
    with pytest.raises(fp.StaleVersion):
        await reconciler.settle(before, State.QUARANTINED, SEEN)


async def test_a_successor_takes_over_the_block_and_one_step_may_claim_it(client, reconciler):
    await client.release(await declare(client))
    await reconciler.settle(PUSH, State.SUPERSEDED, SEEN, successor=RETRY)
    with pytest.raises(fp.Blocked) as blocked:
        await declare(client, PUSH)
    assert blocked.value.obligation.supersedes.fingerprint == PUSH.fingerprint
    await client.release(await declare(client, RETRY))
    with pytest.raises(fp.Blocked):
        await declare(client, RETRY)
    await reconciler.settle(RETRY, State.NOT_APPLIED, SEEN)
    with pytest.raises(fp.ObligationConflict):
        await declare(client, PUSH)


async def test_a_dead_workers_obligation_blocks_through_everything_until_settled(launch, tmp_path):
    cluster = await launch(log_keep_bytes=0)
    await cli("cert", "issue", cluster.folder, "fixer", "--role", "reconciler")
    worker = """
        import sys, fencepost as fp
        client = fp.connect_sync(sys.argv[1])
        client.bind("op", b"plan")
        push = fp.Obligation("op", "push", b"1" * 32)
        client.transition(fp.Step("k", fp.Acquire("worker", 1), fp.Create(b"", ttl=1), oblige=push))
        print("declared")
        input()
    """
    async with fp.connect(cluster.folder / "fixer.toml", timeout=30) as client:

        async def every_rival_is_blocked():
            await client.history()
            for version in (1, 2):
                with pytest.raises(fp.Blocked) as blocked:
                    await client.execute(client.prepare(create("k"), version=version))
                assert blocked.value.obligation.operation == "op"

        cluster.kill(behind := (await followers_of(cluster))[0])
        async with program(worker, cluster.client_file) as process:
            assert await process.stdout.readline() == b"declared\n"
        await lease_ends(client, "k")
        await every_rival_is_blocked()

        await outrun(cluster, client)
        cluster.start(behind)
        await cluster.settled()
        await cli("leader", "move", behind, config=cluster.admin_file)
        assert (await status_of(cluster, behind)).snapshots_installed
        await every_rival_is_blocked()
        await kill_leader(cluster)
        await every_rival_is_blocked()

        await cli("backup", tmp_path / "backup", config=cluster.admin_file)
        cluster.kill()
        await cli("restore", tmp_path / "backup", cluster.folder, "--grace", 0)
        cluster.start()
        await every_rival_is_blocked()
        await client.settle(PUSH, State.QUARANTINED, SEEN)
        await every_rival_is_blocked()

        async def hold():
            async with client.hold("k", "rival", 5) as held:
                return held.guard

        sent = client.stats().reuses
        rival = asyncio.create_task(hold())
        await until(lambda: client.stats().reuses > sent + 1)  # it has been told to wait
        assert not rival.done()
        await client.settle(PUSH, State.NOT_APPLIED, SEEN)
        assert (await rival).owner == "rival"
