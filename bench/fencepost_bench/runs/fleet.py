"""Pods hold child leases under updates, and are drained and killed. Then they share shards."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from rich.console import Console

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.background import Remote, in_a_process, in_tasks
from fencepost_bench.checking.contract import TRUSTED_SHARE
from fencepost_bench.figures import Figure, Figures, exactly, rate_of
from fencepost_bench.measuring import Latencies, percentile_ms
from fencepost_bench.report import Counts
from fencepost_bench.runs import pods, sharing
from fencepost_bench.runs.pods import PATIENCE_S, Pod
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import CheckFailed, expect
from fencepost_testing.harness.processes import serving

SMALL_PODS, SMALL_POD_CHILDREN, LARGE_POD_CHILDREN = 10, 5000, 50_000
UPDATES_PER_S, TTL_S, STEADY_S, DRAIN_S = 1000, 10, 39, 2
LARGE_TRANSFERS = 15
REST_S = 3
"""Before a phase, so that it does not pay for what the voters put off while it was set up."""
RIVAL_PAUSE_S = 0.005
LARGE = "large"


async def run(scale: float, parent: Path | None) -> Counts:
    return await _hold_children(scale, parent) | {"sharing": await sharing.run(scale, parent)}


async def _hold_children(scale: float, parent: Path | None) -> Counts:
    small_size, large_size = round(SMALL_POD_CHILDREN * scale), round(LARGE_POD_CHILDREN * scale)
    ttl, steady_s, load = max(TTL_S * scale, 3), max(STEADY_S * scale, 2), _Load(scale)
    async with serving(parent=parent) as cluster:
        term, config = await cluster.term(), cluster.client_file
        async with AsyncExitStack() as stack:
            patient = fp.connect(config, queue=UPDATES_PER_S * PATIENCE_S, timeout=PATIENCE_S)
            client = await stack.enter_async_context(patient)
            rival = _Rival(await stack.enter_async_context(fp.connect(config)))
            large_pod = partial(pods.connected, config, LARGE, large_size, ttl)
            large = stack.enter_context(in_a_process(large_pod))
            standby = stack.enter_context(in_a_process(large_pod))
            small = [
                await stack.enter_async_context(pods.connected(config, str(n), small_size, ttl))
                for n in range(SMALL_PODS)
            ]
            await _measure_baseline(client, load, SMALL_PODS * small_size, steady_s)

            await large.call(Pod.start)
            for pod in small:
                await pod.start()
            load.updates = cycle(
                partial(pod.update, client, pod.sessions[at])
                for at in range(small_size)
                for pod in small
            )
            counts = await _hold(load, small, large, steady_s)
            counts |= await _drain(load, small, large, large_size, rival, DRAIN_S * scale)
            counts["children"] = [await pod.count_children() for pod in small]
            counts["large_children"] = await large.call(Pod.count_children)
            counts |= await _kill(load, client, large, standby)
            await load.rest()
            async with load.phase("clean-up"):
                await standby.call(Pod.end)

            counts["read_back"] = 0
            for pod in small:
                prefix = pods.children_prefix(pod.name)
                counts["read_back"] += await workload.read_back(client, prefix, pod.sessions)
        counts["elections"] = await cluster.term() - term
        return counts | {"settings": cluster.settings(), "ttl": ttl, "phases": load.phases}


class _Load:
    """Updates at a fixed rate, and the counts of each phase that they ran through."""

    def __init__(self, scale: float) -> None:
        self.updates: Iterator[workload.Write] = iter(())
        self.phases: dict[str, Counts] = {}
        self._rest_s = REST_S * scale

    async def rest(self) -> None:
        await asyncio.sleep(self._rest_s)

    @asynccontextmanager
    async def phase(self, name: str) -> AsyncIterator[None]:
        Console(stderr=True).print(f"Updating: {name}")
        latencies, is_over = Latencies(), asyncio.Event()
        offering = asyncio.create_task(
            workload.write_open_loop(self.updates, UPDATES_PER_S, latencies, is_over=is_over.is_set)
        )
        try:
            yield
        finally:
            is_over.set()
            sent = await offering
        self.phases[name] = latencies.counts() | {"transitions": sent}


class _Rival:
    """Waits in line for a pod's key, and keeps trying for that key and for the pod's children."""

    def __init__(self, client: fp.Client) -> None:
        self.tries = self.wins = 0
        self._client = client

    def against(self, name: str, children: list[Session]) -> AbstractAsyncContextManager[object]:
        parent, keys = pods.parent_key(name), [child.key for child in children]
        return in_tasks(self._wait_for(parent), self._try_for([parent]), self._try_for(keys))

    async def _wait_for(self, key: str) -> None:
        async with self._client.hold(key, "rival", TTL_S):
            self.wins += 1

    async def _try_for(self, keys: list[str]) -> None:
        for key in cycle(keys):
            with suppress(fp.LeaseHeld):
                await self._client.transition(fp.Step(key, fp.Acquire("rival", TTL_S)))
                self.wins += 1
            self.tries += 1
            await asyncio.sleep(RIVAL_PAUSE_S)


async def _measure_baseline(client: fp.Client, load: _Load, count: int, seconds: float) -> None:
    """The same guarded updates of as many sessions, whose leases outlast the run unrenewed."""
    sessions = workload.make_sessions(count, "baseline/")
    await workload.write_each(client, sessions)
    load.updates = cycle(partial(session.write, client, renew=False) for session in sessions)
    await load.rest()
    async with load.phase("baseline"):
        await asyncio.sleep(seconds)


async def _hold(load: _Load, small: list[Pod], large: Remote[Pod], seconds: float) -> Counts:
    """The updates go through another client, so all that a pod sends is the cost of holding."""

    async def calls_sent() -> list[int]:
        return [await large.call(Pod.calls_sent), *[await pod.calls_sent() for pod in small]]

    await load.rest()
    async with load.phase("holding"):
        began, before = time.monotonic(), await calls_sent()
        await asyncio.sleep(seconds)
        after, ended = await calls_sent(), time.monotonic()
    renewals = [last - first for first, last in zip(before, after, strict=True)]
    return {"renewals": renewals, "renewal_seconds": ended - began}


async def _drain(
    load: _Load, small: list[Pod], large: Remote[Pod], large_size: int, rival: _Rival, each_s: float
) -> Counts:
    large_children = workload.make_sessions(large_size, pods.children_prefix(LARGE))
    transfers, writes = [], []
    async with load.phase("draining"):
        for pod in small:
            async with rival.against(pod.name, pod.sessions):
                await asyncio.sleep(each_s / 2)
                await pod.hand_over()
                await asyncio.sleep(each_s / 2)
        async with rival.against(LARGE, large_children):
            for _ in range(LARGE_TRANSFERS):
                await asyncio.sleep(each_s / 10)
                writes.append(await large.call(Pod.write_alone))
                await asyncio.sleep(each_s / 10)
                transfers.append(await large.call(Pod.hand_over))
    expect(not rival.wins, "the rival wins nothing in a drain")
    return {
        "transfer_seconds": transfers,
        "lone_write_seconds": writes,
        "rival_tries": rival.tries,
        "rival_wins": rival.wins,
    }


async def _kill(load: _Load, client: fp.Client, large: Remote[Pod], standby: Remote[Pod]) -> Counts:
    await load.rest()
    async with load.phase("running out"):
        taking_over = asyncio.create_task(standby.call(Pod.take_over))
        large.kill()
        killed_at = time.monotonic()
        lease = await client.lease(pods.parent_key(LARGE))
        if lease is None:
            raise CheckFailed("the large pod's lease ended as soon as it was killed")
        # A read's time left is as of the last entry, which may be from before the kill. A renewal
        # that extends nothing has an entry of its own.
        lease = await client.keep_alive(lease.guard, 0.001)
        ends_at = killed_at + lease.time_left  # at the earliest
        await asyncio.sleep(ends_at - time.monotonic())
    async with load.phase("takeover"):
        held_parent_at, held_all_at = await taking_over
    expect(held_parent_at >= killed_at + TRUSTED_SHARE * lease.time_left, "no lease ends early")
    return {
        "parent_taken_seconds": held_parent_at - ends_at,
        "takeover_seconds": held_all_at - ends_at,
        "standby_children": await standby.call(Pod.count_children),
    }


def figures(counts: Counts) -> Figures:
    yield exactly("small pods with 5,000 children", counts["children"].count(5000), 10)
    yield exactly("children of the large pod", counts["large_children"], 50_000)
    yield exactly("records read back", counts["read_back"], 50_000)
    yield Figure("the rival's tries", counts["rival_tries"], least=1000)
    yield exactly("the rival's wins", counts["rival_wins"], 0)
    transfer, write = median(counts["transfer_seconds"]), median(counts["lone_write_seconds"])
    yield Figure("median transfer of the large pod, ms", 1000 * transfer)
    yield Figure("median lone write, ms", 1000 * write)
    yield Figure("a transfer, in lone writes", transfer / write, most=5)
    thirds = math.ceil(counts["renewal_seconds"] / (counts["ttl"] / 3))
    most_renewals = max(counts["renewals"])
    note = f"{most_renewals} in {counts['renewal_seconds']:.1f} s"
    yield Figure("a pod's renewals per third of a TTL", most_renewals / thirds, most=1, note=note)
    yield from _fleet_updates(counts["phases"])
    yield Figure("clean-up of an ended parent, s", counts["phases"]["clean-up"]["seconds"])
    yield exactly("children that the standby holds", counts["standby_children"], 50_000)
    yield Figure("from the TTL's end to holding the parent, s", counts["parent_taken_seconds"])
    yield Figure("from the TTL's end to holding all, s", counts["takeover_seconds"], most=5)
    yield exactly("elections", counts["elections"], 0)
    yield from sharing.figures(counts["sharing"])


def _fleet_updates(phases: Counts) -> Figures:
    p99 = {name: percentile_ms(phase["latency_us"], 0.99) for name, phase in phases.items()}
    untimed = sum(
        each["transitions"] - sum(each["latency_us"].values()) for each in phases.values()
    )
    yield exactly("updates without a latency", untimed, 0)
    judged = ("holding", "draining", "clean-up")
    slowest = min(rate_of(phases[name]) for name in ("baseline", *judged))
    yield Figure("updates a second, in the slowest phase", slowest, least=990)
    for name in ("baseline", *judged, "takeover"):
        yield Figure(f"{name}: p99, ms", p99[name])
    for name in judged:
        yield Figure(f"{name}: p99 over the baseline's", p99[name] / p99["baseline"], most=2)
