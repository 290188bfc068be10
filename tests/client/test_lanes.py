import asyncio
import signal

import pytest

import fencepost as fp
from fencepost._transport.frames import Frames
from fencepost_bench import workload
from fencepost_bench.measuring import Latencies
from tests.support import create, followers_of, until


async def setups_seen_by(cluster):
    return sum(voter.status.lane_setups for voter in (await cluster.status()).voters)


async def test_ten_thousand_warm_requests_add_no_set_up(shared, config):
    before = await setups_seen_by(shared)
    async with fp.connect(config, lanes=4) as client:
        assert client.ready and client.stats().setups == 4
        await workload.write_closed_loop(
            client, workload.make_sessions(200), 10_000, 200, Latencies()
        )
        assert client.stats() == fp.Stats(setups=4, reuses=10_000, queued=0, overloads=0, retries=0)
    assert await setups_seen_by(shared) == before + 4
    assert not client.ready


async def test_a_full_queue_refuses_at_once_but_bulk_calls_and_renewals_get_through(config):
    async with fp.connect(config, queue=4) as client:
        guard = (await client.transition(create("held"))).guard
        calls = [client.transition(create(f"k{n}")) for n in range(6)]
        bulk = client.transition_many(create(f"bulk{n}") for n in range(50))
        *results, lease, many = await asyncio.gather(
            *calls, client.keep_alive(guard, 60), bulk, return_exceptions=True
        )
        assert [type(result) for result in results] == [fp.Outcome] * 4 + [fp.Overloaded] * 2
        assert isinstance(lease, fp.Lease) and all(isinstance(each, fp.Outcome) for each in many)
        assert client.stats().overloads == 2 and await client.get("k5") is None


async def test_one_lane_to_one_follower_finds_the_leader(shared, config):
    follower = (await followers_of(shared))[0]
    with shared.editing(config.stem) as settings:
        settings["voters"] = {follower: settings["voters"][follower]}
    async with fp.connect(config, lanes=1) as client:
        assert (await client.transition(create("k"))).generation == 1


async def test_without_a_quorum_the_error_says_whether_the_request_may_have_run(launch):
    cluster = await launch()
    async with fp.connect(cluster.client_file) as client:
        doubted, unsent = client.prepare(create("doubted")), client.prepare(create("unsent"))
        cluster.signal(signal.SIGSTOP, *await followers_of(cluster))
        with pytest.raises(fp.OutcomeUnknown) as unknown:
            await client.execute(doubted, timeout=0.3)
        assert unknown.value.request is doubted
        await until(lambda: not client.ready)

        saved = client.prepare(create("saved"))
        loaded = fp.Request.from_bytes(saved.to_bytes())
        results = await client.execute_many([unsent, doubted, saved, loaded], timeout=0.2)
        assert [type(r) for r in results] == [fp.NotTransmitted, *[fp.OutcomeUnknown] * 3]
        with pytest.raises(fp.Unavailable):
            await client.get("doubted", timeout=0.2)
        with pytest.raises(fp.Unavailable, match="quorum"):
            await fp.connect(cluster.client_file, timeout=0.3)

        cluster.signal(signal.SIGCONT)
        assert (await client.execute(doubted)).generation == 1
        assert (await client.status(unsent)).state is fp.ReceiptState.NOT_FOUND


@pytest.mark.parametrize("lanes", [1, 4])
async def test_a_frozen_leader_is_left_behind(launch, lanes):
    cluster = await launch()
    async with fp.connect(cluster.client_file, lanes=lanes) as client:
        cluster.signal(signal.SIGSTOP, await cluster.leader())
        assert (await client.transition(create("k"))).generation == 1


async def test_closing_answers_every_caller(config):
    client = await fp.connect(config)
    watcher = asyncio.create_task(anext(client.watch("nothing")))
    await client.get("k")
    await client.close()
    with pytest.raises(fp.Unavailable, match="closed"):
        await watcher
    with pytest.raises(fp.NotTransmitted, match="closed"):
        await client.transition(create("k"))


@pytest.mark.parametrize("part", ["key.pem", "cert.pem", "ca.pem"])
async def test_a_half_written_file_leaves_the_last_whole_one_in_use(config, part):
    file = config.with_suffix("") / part
    whole, client = file.read_bytes(), fp.connect(config)
    file.write_bytes(b"")
    try:
        async with client:
            assert await client.get("k") is None
    finally:
        file.write_bytes(whole)


async def test_a_trickle_of_calls_gathers_while_the_voter_is_behind_but_a_release_goes(
    launch, monkeypatch
):
    monkeypatch.setattr(Frames, "tick", lambda _: None)  # which would let a frame go now and then
    cluster = await launch("--voters", 1)
    async with fp.connect(cluster.client_file, timeout=30) as client:
        cluster.signal(signal.SIGSTOP)
        calls = []
        for number in range(10):
            calls.append(asyncio.create_task(client.transition(create(f"k{number}"))))
            await until(lambda: client.stats().queued == len(calls))
        assert client.stats().reuses == 1
        releasing = asyncio.create_task(client.release(fp.Guard("other", "pod", 1)))
        await until(lambda: client.stats().reuses == 11 and not client.stats().retries)
        cluster.signal(signal.SIGCONT)
        await releasing
        assert [outcome.generation for outcome in await asyncio.gather(*calls)] == [1] * 10
