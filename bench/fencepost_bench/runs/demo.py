"""The story of fencepost in one screen, on three real voters. Every line is checked."""

import asyncio
import signal

import fencepost as fp
from fencepost_bench.workload import expect_error, make_sessions, write_each
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, serving

KEY = "ue/1"
CAPACITY = 64
SESSIONS = 30


async def run() -> None:
    async with serving("--epoch-capacity", CAPACITY, "--epochs", 2, "--retention", "1s") as cluster:
        print(f"Three voters are up over mTLS, and {await cluster.leader()} leads.")
        async with fp.connect(cluster.client_file) as client:
            guard = await _fence_out_a_stalled_owner(client)
            request = await _kill_the_leader_under_a_write(cluster, client, guard)
            await _outlive_an_epoch(client, request)
            await _hand_over_a_pod(client)
    print("\nEvery line above was checked. The voters are stopped and their files are gone.")


async def _fence_out_a_stalled_owner(client: fp.Client) -> fp.Guard:
    print("\n1. One owner at a time")
    first = await client.transition(fp.Step(KEY, fp.Acquire("pod-a", 1), fp.Create(b"attached")))
    print(f"   pod-a creates the session {KEY} under fence {first.guard.fence}, then stalls.")

    async def lease_has_run_out() -> bool:
        return await client.lease(KEY) is None

    await eventually(lease_has_run_out)
    second = await client.transition(fp.Step(KEY, fp.Acquire("pod-b", 60)))
    expect(second.guard.fence > first.guard.fence, "fences only rise")
    print(f"   Its lease runs out, and pod-b takes over with fence {second.guard.fence}.")
    late = client.prepare(fp.Step(KEY, first.guard, fp.Update(b"stale", 1)))
    await expect_error(client, late, fp.StaleFence)
    print("   pod-a wakes and writes: StaleFence.")
    return second.guard


async def _kill_the_leader_under_a_write(
    cluster: Cluster, client: fp.Client, guard: fp.Guard
) -> fp.Request:
    print("\n2. Exactly once")
    leader = await cluster.leader()
    request = client.prepare(fp.Step(KEY, guard, fp.Update(b"charged", 1)))
    others = [name for name in cluster.names if name != leader]
    cluster.signal(signal.SIGSTOP, *others)  # so that the write is in the log, and unanswered
    write = asyncio.create_task(client.execute(request))
    await asyncio.sleep(0.1)
    expect(not write.done(), "a write needs a majority")
    cluster.kill(leader)
    cluster.signal(signal.SIGCONT, *others)
    print(f"   pod-b sends an update, and {leader} is killed before it can answer.")
    outcome = await write
    expect(client.stats().retries and outcome.generation == 2, "the retry takes effect once")
    print(f"   {await cluster.leader()} takes over. The client retries the same ID: generation 2.")
    expect(await client.execute(request) == outcome, "a replay gives the first outcome")
    print("   Sent once more, it gets the same outcome and changes nothing.")
    return request


async def _outlive_an_epoch(client: fp.Client, old: fp.Request) -> None:
    print("\n3. History never fills for good")
    await write_each(client, make_sessions(CAPACITY, "other/"))
    expect((await client.history()).active_epoch == 2, "a full epoch gets a successor")
    print(f"   {CAPACITY} more writes fill epoch 1 and go on in epoch 2.")

    async def first_epoch_is_reclaimed() -> bool:
        return (await client.history()).reclaimed_entries == CAPACITY

    await eventually(first_epoch_is_reclaimed)
    print(f"   After the retention, epoch 1's {CAPACITY} receipts are deleted.")
    await expect_error(client, old, fp.Retired)
    record = await client.get(KEY)
    expect(record and (record.generation, record.payload) == (2, b"charged"), "it ran only once")
    print("   pod-b's old update turns up again: Retired. The session is still at generation 2.")


async def _hand_over_a_pod(client: fp.Client) -> None:
    print("\n4. A handover in one step")
    async with client.hold("pods/c", "pod-c", ttl=60) as pod:
        steps = [fp.Step(f"call/{n}", fp.AcquireUnder(pod.guard)) for n in range(SESSIONS)]
        old = (await client.transition(*steps)).guard
        print(f"   pod-c holds {SESSIONS} sessions as children of one lease, and renews only that.")
        new = (
            await client.transition(fp.Step("pods/c", fp.Transfer(pod.guard, "pod-d", 60)))
        ).guard
    holders = [(lease.owner, lease.fence) async for lease in client.leases(under="pods/c")]
    expect(holders == [("pod-d", new.fence)] * SESSIONS, "children go with their parent")
    print(f"   One Transfer gives all {SESSIONS} to pod-d, under fence {new.fence}.")
    rival = client.prepare(fp.Step(old.key, fp.Acquire("rival", 60)))
    await expect_error(client, rival, fp.LeaseHeld)
    late = client.prepare(fp.Step(old.key, old, fp.Put(b"late")))
    await expect_error(client, late, fp.StaleFence)
    print("   A rival tries for one: LeaseHeld. pod-c writes to one: StaleFence.")
