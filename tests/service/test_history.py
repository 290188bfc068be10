"""History's limits on real processes."""

import asyncio

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_service import config
from fencepost_storage.database import has_safe_wal_reset
from tests.support import (
    HOSTS,
    assert_equal_states,
    checked_load,
    cli,
    cli_json,
    create,
    followers_of,
    outrun,
    status_of,
    until,
)


async def test_the_4097th_v1_request_is_refused_for_good(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client:
        *requests, extra = [client.prepare(create(f"k{n}"), version=1) for n in range(4097)]
        outcomes = await client.execute_many(requests)
        assert all(isinstance(outcome, fp.Outcome) for outcome in outcomes)
        for _ in range(2):
            with pytest.raises(fp.HistoryFull) as full:
                await client.execute(extra, timeout=30)
            assert full.value.never_ran and await client.execute(requests[0]) == outcomes[0]
            cluster.kill()
            cluster.start()
        assert (await client.transition(create("k4096"), timeout=30)).generation == 1


async def test_a_ninth_epoch_waits_for_the_reclaim_of_the_oldest(launch):
    flags = ("--epoch-capacity", 4, "--reclaim-batch", 3, "--retention", "1ms")
    cluster = await launch(*flags, "--maintenance", "manual")
    async with (
        fp.connect(cluster.client_file) as client,
        admin.connect(cluster.admin_file) as operator,
    ):
        await client.execute(first := client.prepare(create("first")))
        handed_on, unsent = client.prepare(create("handed on")), client.prepare(create("unsent"))
        await client.execute(fp.Request.from_bytes(handed_on.to_bytes()))
        for number in range(2, 32):
            if number % 4 == 0:
                await operator.advance()
            await client.transition(create(f"k{number}"))
        with pytest.raises(fp.HistoryFull):
            await client.transition(create("ninth"), timeout=0.3)

        waiting = asyncio.create_task(client.transition(create("ninth"), timeout=60))
        history = await cli_json("history", "advance", config=cluster.admin_file)
        assert [
            history[name] for name in ("active_epoch", "retired_through", "reclaim_remaining")
        ] == [8, 1, 1]
        for request, never_ran in ((first, False), (handed_on, False), (unsent, True)):
            with pytest.raises(fp.Retired) as retired:
                await client.execute(request)
            assert retired.value.never_ran == never_ran
        assert (await operator.advance()).active_epoch == 8 and not waiting.done()
        assert (await operator.advance()).active_epoch == 9
        assert (await waiting).generation == 1


async def test_a_voter_that_missed_a_reclaim_catches_up_by_snapshot(launch):
    flags = ("--epoch-capacity", 50, "--epochs", 2, "--retention", "1ms")
    cluster = await launch(*flags, log_keep_bytes=0)
    async with checked_load(cluster.client_file), fp.connect(cluster.client_file) as client:
        cluster.kill(behind := (await followers_of(cluster))[0])
        reclaimed = (await client.history()).reclaimed_entries
        await outrun(cluster, client)
        assert (await client.history()).reclaimed_entries > reclaimed
        cluster.start(behind)
        await assert_equal_states(cluster)
    assert (await status_of(cluster, behind)).snapshots_installed


async def test_a_resize_is_a_way_out_of_history_full(launch):
    cluster = await launch(*HOSTS, "--epoch-capacity", 20, "--epochs", 2, "--retention", "1h")
    async with checked_load(cluster.client_file), fp.connect(cluster.client_file) as client:

        async def is_full():
            return (await client.history()).room == 0

        await until(is_full)
        with pytest.raises(fp.HistoryFull) as full:
            await client.transition(create("k"), timeout=0.1)
        assert 3500 < full.value.time_left <= 3600
        await cli(
            "history", "resize", "--epochs", 3, "--epoch-capacity", 9999, config=cluster.admin_file
        )
        history = await client.history()
        assert (history.profile.epochs, history.limits.epochs) == (2, 3)


async def test_a_voter_with_another_profile_is_refused_and_v2_waits_for_all(found):
    cluster = found()
    with cluster.editing("voter-3") as voter:
        voter["history"]["epochs"] = 4
    cluster.start()
    assert await cluster.exit_status("voter-3") == 1
    assert "epochs is 4, not 8" in cluster.log("voter-3").splitlines()[-1]
    async with fp.connect(cluster.client_file) as client:
        await client.execute(client.prepare(create("v1"), version=1))
        request = client.prepare(create("v2"))
        with pytest.raises(fp.EpochNotActive, match="every voter") as inactive:
            await client.execute(request, timeout=0.3)
        assert not inactive.value.never_ran

        with cluster.editing("voter-3") as voter:
            voter["history"]["epochs"] = 8
        cluster.start("voter-3")
        assert (await client.execute(request, timeout=30)).generation == 1
    await cluster.stop("voter-3")
    with cluster.editing("voter-3") as voter:
        voter["history"]["retention"] = "1m"
    cluster.start("voter-3")
    assert await cluster.exit_status("voter-3") == 1
    assert "retention_ms is 60000" in cluster.log("voter-3").splitlines()[-1]


async def test_a_feature_starts_when_every_voter_has_it_and_then_none_may_lack_it(found):
    cluster = found()

    async def restart_with(without_features):
        await cluster.stop("voter-3")
        with cluster.editing("voter-3") as voter:
            voter["without_features"] = without_features
        cluster.start("voter-3")

    with cluster.editing("voter-3") as voter:
        voter["without_features"] = ["facts", "resize", "format-2"]
    cluster.start()
    await cluster.settled()
    report = await cli_json("capabilities", config=cluster.client_file)
    assert report["active"] == {"format": 1, "features": []}
    assert [voter["features"] for voter in report["voters"]] == [["facts", "resize"]] * 2 + [[]]
    lacking = [probe["name"] for probe in report["voters"][0]["probes"] if not probe["supported"]]
    assert lacking == ([] if has_safe_wal_reset() else ["sqlite-wal-with-two-writers"])
    refusal = await cli("history", "resize", "--epochs", 9, config=cluster.admin_file, status=1)
    assert "every voter" in refusal.err
    async with fp.connect(cluster.client_file) as client:
        with pytest.raises(fp.Unsupported):
            await client.bind("op", b"")
        with pytest.raises(fp.Unsupported):
            await client.transition(create("k", oblige=fp.Obligation("op", "s", bytes(32))))
        await restart_with([])

        async def is_active():
            return "facts" in (await cluster.status()).newest.active.features

        await until(is_active)
        assert (await client.bind("op", b"")).created
    await restart_with(["facts"])
    assert await cluster.exit_status("voter-3") == 1
    assert "facts" in cluster.log("voter-3").splitlines()[-1]


async def test_a_bulk_call_goes_through_many_rotations(launch):
    cluster = await launch("--voters", 1, "--epoch-capacity", 100, "--retention", "1ms")
    async with fp.connect(cluster.client_file) as client:
        outcomes = await client.transition_many(create(f"k{n}") for n in range(1500))
        assert len({outcome.revision for outcome in outcomes}) == 1500
        assert (await client.history()).active_epoch >= 15


async def test_a_voter_logs_once_that_history_is_full_and_how_to_mend_it(launch):
    flags = ("--voters", 1, "--epoch-capacity", 2, "--epochs", 2, "--maintenance", "manual")
    cluster = await launch(*flags)

    def lines_with(words):
        return [line for line in cluster.log("voter-1").splitlines() if words in line]

    async with (
        fp.connect(cluster.client_file) as client,
        admin.connect(cluster.admin_file) as operator,
    ):
        await client.transition_many([create("a"), create("b")])
        await until(lambda: lines_with("history advance"), within=10)
        await operator.advance()
        await until(lambda: lines_with("history has room again"))
        await client.transition_many([create("c"), create("d")])
        await until(lambda: lines_with("history resize"))
        with pytest.raises(fp.HistoryFull):
            await client.transition(create("e"), timeout=1)
    assert len(lines_with("history is full")) == 2


@pytest.mark.parametrize(
    ("flags", "history_bytes"),
    [
        ((), 2 * 2**30),
        (("--epoch-capacity", 100, "--retention", "1h"), 2 * 2**30),
        (("--history-bytes", "1.5 MB"), 1_500_000),
        (("--epochs", 8), 0),
        (("--rate", 10), 0),
        (("--maintenance", "manual"), 0),
    ],
)
def test_history_grows_unless_init_is_given_a_size(found, flags, history_bytes):
    cluster = found("--voters", 1, *flags)
    assert config.load(cluster.file_of("voter-1")).settings.history_bytes == history_bytes


async def test_history_takes_more_slots_until_an_admin_fixes_its_size(launch):
    cluster = await launch("--voters", 1, "--epoch-capacity", 10)
    operator = {"config": cluster.admin_file}
    async with fp.connect(cluster.client_file) as client:
        for number in range(120):
            await client.put("k", b"%d" % number)
        assert (await client.history()).slots >= 12
    assert (
        "may grow to 5.0 MB"
        in (await cli("history", "resize", "--history-bytes", "5MB", **operator)).out
    )
    refusal = await cli("history", "resize", "--history-bytes", "5", **operator, status=1)
    assert "16,384 bytes or more" in refusal.err
    assert (await cli_json("history", "resize", "--epochs", 8, **operator))["history_bytes"] == 0
    limited = await cli("quota", "default", "--writes-per-second", 7, **operator)
    assert "writes a second: at most 7" in limited.out
