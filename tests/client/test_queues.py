"""Timers and jobs."""

import asyncio
import time

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_proto.sessions_pb2 import Job, TakeRequest
from tests.support import (
    assert_equal_states,
    channel_to,
    cli,
    fetch,
    followers_of,
    kill_leader,
    outrun,
    program,
    until,
)

COUNT = fp.Step("done", None, fp.Add(1))


def timer(key, after=0):
    return fp.Step(key, None, fp.Put(b"", due=fp.Due("q", after)))


async def do_next(client, **options):
    async with client.take("q", "worker", ttl=10, **options) as job:
        await job.done(COUNT)
    return job


async def test_jobs_come_in_order_of_time_and_never_early(client):
    began = time.monotonic()
    await client.transition(timer("z"))
    await client.transition(timer("late", after=0.5), timer("soon"))
    assert [(await do_next(client)).record.key for _ in range(3)] == ["z", "soon", "late"]
    assert time.monotonic() - began >= 0.5
    assert [each.key for each in await client.list()] == ["done"] and not await client.queues()
    with pytest.raises(TimeoutError):
        await do_next(client, wait=0)


async def test_takers_are_served_in_order_and_their_wait_costs_no_history(client):
    before, takers = (await client.history()).bound_entries, []
    for _ in range(3):
        takers.append(asyncio.create_task(do_next(client)))
        await asyncio.sleep(0.1)
    assert (await client.history()).bound_entries == before
    await client.transition(*map(timer, "abc"))
    assert [job.record.key for job in await asyncio.gather(*takers)] == list("abc")


async def test_a_job_that_fails_is_due_again_and_holds_up_no_other(client):
    await client.transition(timer("bad"), timer("good"))
    with pytest.raises(ZeroDivisionError):
        async with client.take("q", "worker", ttl=10) as job:
            (queue,) = await client.queues()
            assert (queue.name, queue.waiting, queue.due, queue.taken) == ("q", 0, 1, 1)
            raise ZeroDivisionError
    assert (await do_next(client)).record.key == "good"
    assert [(each.key, each.attempts) for each in await client.jobs("q")] == [("bad", 1)]
    async with client.take("q", "worker", ttl=10) as job:
        assert job.attempts == 2
        outcome = await job.again(60, COUNT)
    assert outcome.steps[0].value == 2 and 59 < (await client.get("bad")).due.after <= 60
    await client.delete("bad")
    assert not await client.queues()


@pytest.mark.parametrize("reset", [timer("idle", 60), fp.Step("idle", None, fp.Remove())])
async def test_a_reset_beats_a_firing_that_has_not_committed(client, reset):
    await client.transition(timer("idle"))
    async with client.take("q", "worker", ttl=10) as job:
        with pytest.raises(fp.InvalidRequest, match="use Put"):
            later = fp.Reschedule(fp.Due("q", 60), job.record.revision)
            await client.transition(fp.Step("idle", None, later))
        await client.transition(reset)
        with pytest.raises(fp.RevisionMismatch):
            await job.done(COUNT)
    assert await client.get("done") is None
    with pytest.raises(TimeoutError):
        await do_next(client, wait=1.2)


async def test_a_record_whose_key_is_held_waits_for_its_holder(client):
    async with client.hold("k", "pod", ttl=30) as held:
        await client.transition(fp.Step("k", held.guard, fp.Put(b"", due=fp.Due("q"))))
        taking = asyncio.create_task(do_next(client))
        await client.transition(timer("behind"))
        assert (await taking).record.key == "behind"
        taking = asyncio.create_task(do_next(client))
        await asyncio.sleep(0.1)
        assert not taking.done()
    assert (await taking).record.key == "k"


async def test_a_cancelled_taker_takes_nothing_and_another_tenant_sees_nothing(client, issue):
    taking = asyncio.create_task(do_next(client))
    await asyncio.sleep(0.1)
    taking.cancel()
    await asyncio.sleep(0.1)
    await client.enqueue("q", b"")
    async with fp.connect(issue(tenant="neighbour")) as neighbour:
        assert not await neighbour.queues()
        with pytest.raises(TimeoutError):
            await do_next(neighbour, wait=0)
    async with fp.connect(issue("reader")) as reader:
        with pytest.raises(fp.PermissionDenied):
            await do_next(reader)
    assert (await do_next(client, wait=0)).attempts == 1


async def test_a_dead_takers_job_goes_to_the_next(client, config):
    source = """
        import sys, time, fencepost as fp
        with fp.connect_sync(sys.argv[1]) as client, client.take("q", "doomed", ttl=1) as job:
            print(job.attempts)
            time.sleep(60)
    """
    await client.enqueue("q", b"")
    async with program(source, config) as doomed:
        assert await doomed.stdout.readline() == b"1\n"
    assert (await do_next(client)).attempts == 2


def test_the_blocking_client_with_a_keyring(shared_cluster, config):
    with fp.connect_sync(config, keyring=fp.Keyring({"k": bytes(32)}, "k")) as client:
        key = client.enqueue("q", b"secret").guard.key
        with fp.connect_sync(config) as without_keys:
            assert b"secret" not in without_keys.get(key).payload
        for finish in (lambda job: job.again(0, COUNT), lambda job: job.done(COUNT)):
            with client.take("q", "worker", ttl=10) as job:
                assert job.record.payload == b"secret"
                finish(job)
        client.transition(fp.Step("ue", None, fp.Put(b"secret", unique={"ip": fp.Pick(1)})))
        assert client.add("done", 1) == 3 and client.find("ip", "0").payload == b"secret"
        assert [each.value for each in client.read("done", "ue")] == [3, None]
        assert client.delete_all("u") == 1 and client.queues() == []


async def test_a_unary_call_takes_a_job(shared, client, config):
    await client.enqueue("q", b"work")
    async with channel_to(config, await shared.leader()) as channel:
        take = channel.unary_unary(
            "/fencepost.Sessions/TakeJob", TakeRequest.SerializeToString, Job.FromString
        )
        asking = TakeRequest(queue="q", owner="o", ttl_ms=9000, wait_ms=200)
        job, none = await take(asking), await take(asking)
    assert (job.record.payload, none.fence) == (b"work", 0)
    assert (await client.lease(job.record.key)).fence == job.fence


async def test_a_shell_counts_finds_and_runs_jobs(client, config, tmp_path):
    async def out(*arguments, **options):
        return (await cli(*arguments, config=config, **options)).out.strip()

    assert await out("add", "n", "-2") == "-2"
    await out("put", "ue/1", "v", "--unique", "imsi=7", "--pick", "ip=9", "--tag", "cell=1")
    await out("put", "ue/1", "w", "--tag", "cell=1")
    assert "ue/1" in await out("find", "ip", "0")
    assert "ue/1" in await out("list", "--tag", "cell=1")
    assert "1" in await out("delete", "ue/", "--all") and not await client.find("imsi", "7")
    key = await out("enqueue", "q", "work")
    await out("take", "q", "--", "sh", "-c", "exit 3", status=3)
    assert f"{key}\t" in await out("queues", "q") and "LATE BY" in await out("queues")
    assert await out("take", "q", "--", "cat") == "work"
    await out("take", "q", "--wait", "0s", "--", "cat", status=75)


async def test_all_of_it_lasts_through_failover_snapshot_backup_and_restore(launch, tmp_path):
    cluster = await launch(log_keep_bytes=0)
    session = fp.Put(b"", unique={"ip": fp.Pick(2)}, tags={"cell": "7"}, due=fp.Due("idle", 900))
    async with fp.connect(cluster.client_file, timeout=60) as client:
        waiting = asyncio.create_task(do_next(client))
        cluster.kill(behind := (await followers_of(cluster))[0])
        await client.transition(fp.Step("ue/1", None, session))
        await outrun(cluster, client)
        cluster.start(behind)
        await assert_equal_states(cluster)
        await kill_leader(cluster)
        await client.transition(timer("first"), timer("second"))
        assert (await waiting).record.key == "first"
    async with admin.connect(cluster.admin_file) as operator:
        await operator.backup(tmp_path / "backup")
    cluster.kill()
    await cli("restore", tmp_path / "backup", cluster.folder, "--grace", "0s", "--yes")
    cluster.start()
    async with fp.connect(cluster.client_file, timeout=60) as client:
        assert (await do_next(client)).record.key == "second" and await client.add("done", 0) == 2
        assert (await client.transition(fp.Step("ue/2", None, session))).unique == {"ip": "1"}
        assert await client.count(tag=("cell", "7")) == 2
    leader = await cluster.leader()
    with cluster.editing(leader) as voter:
        address = voter["metrics"]
    depth = 'fencepost_queue_records{queue="idle",tenant="default"} 2.0'
    await until(lambda: depth in fetch(address, "/metrics")[1])
