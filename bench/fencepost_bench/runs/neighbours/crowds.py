"""Phases with many callers or clients: for slots, in one line, watching, and opening lanes."""

import asyncio
import resource
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import grpc

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost_bench import workload
from fencepost_bench.background import Remote, in_a_process
from fencepost_bench.measuring import Latencies
from fencepost_bench.runs.neighbours.stage import PATIENCE_S, Stage
from fencepost_testing.harness.expectations import eventually, expect

FEW_SLOTS, MANY_SLOTS = 128, 1024
DEAD_WAITERS, LOCK = 30, "wanted"
WATCHERS, WRITES_PER_S, BEFORE_KILL_S, AFTER_KILL_S = 400, 4000, 3, 10
LANES_TRIED = 1024
"""By each of two certificates."""


class Crowd:
    """Many clients in one process."""

    def __init__(self, clients: list[fp.Client], tasks: asyncio.TaskGroup) -> None:
        self._clients, self._tasks = clients, tasks

    async def count_clients(self) -> int:
        return len(self._clients)

    async def line_up(self) -> None:
        async def wait(client: fp.Client) -> None:
            async with client.hold(LOCK, "doomed", PATIENCE_S):
                pass

        async def all_have_their_places() -> bool:
            """A waiter's second call follows the answer that gave it its place."""
            return all(client.stats().reuses >= 2 for client in self._clients)

        for client in self._clients:
            self._tasks.create_task(wait(client))
        await eventually(all_have_their_places)

    async def watch(self) -> None:
        watches = [client.watch(f"quiet/{at}/") for at, client in enumerate(self._clients)]
        await asyncio.gather(*(watch.started() for watch in watches))
        self._firsts = [asyncio.ensure_future(anext(watch)) for watch in watches]

    async def count_first_events(self) -> int:
        done, _ = await asyncio.wait(self._firsts, timeout=PATIENCE_S)
        return sum(not first.exception() for first in done)


@asynccontextmanager
async def _crowd(config: Path, size: int) -> AsyncIterator[Crowd]:
    _allow_many_files()
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        connect = partial(fp.connect, config, lanes=3)
        yield Crowd([await stack.enter_async_context(connect()) for _ in range(size)], tasks)


async def slots(stage: Stage) -> None:
    async def seconds_to_take(count: int) -> float:
        async with AsyncExitStack() as stack:
            began, hold = (
                time.monotonic(),
                partial(stage.client.hold_slot, f"slots/{count}/", count),
            )
            holds = [stack.enter_async_context(hold(f"o{n}", PATIENCE_S)) for n in range(count)]
            held = await asyncio.gather(*holds)
            expect(len({each.guard.key for each in held}) == count, "each has a slot of its own")
            seconds = time.monotonic() - began
            await asyncio.gather(*(stage.client.release(each.guard) for each in held))
            return seconds

    async with stage.phase("slots") as counts:
        counts["few_s"] = await seconds_to_take(FEW_SLOTS)
        counts["many_s"] = await seconds_to_take(MANY_SLOTS)


async def dead_waiters(stage: Stage) -> None:
    client, size = stage.client, stage.scaled(DEAD_WAITERS, 5)

    async def wait() -> float:
        async with client.hold(LOCK, "alive", PATIENCE_S):
            return time.monotonic()

    for name, strike in (("killed waiters", Remote.kill), ("frozen waiters", Remote.freeze)):
        with in_a_process(_crowd, stage.cluster.client_file, size) as crowd:
            async with stage.phase(name) as counts:
                async with client.hold(LOCK, "holder", PATIENCE_S):
                    await crowd.call(Crowd.line_up)
                    waiting = asyncio.create_task(wait())
                    strike(crowd)
                    await client.lease(LOCK)
                    freed_at = time.monotonic()
                counts |= {"waiters": size, "idle_s": await waiting - freed_at}


async def a_watched_follower_is_killed(stage: Stage) -> None:
    cluster, client, size = stage.cluster, stage.client, stage.scaled(WATCHERS, 20)
    leader = await cluster.leader()
    victim, spare = (name for name in cluster.names if name != leader)
    sessions = workload.make_sessions(WRITES_PER_S, "busy/")
    with in_a_process(_crowd, cluster.client_file, size) as crowd:
        await crowd.call(Crowd.count_clients)
        await cluster.stop(spare)  # so that every watch goes to the other
        await crowd.call(Crowd.watch)
        cluster.start(spare)
        await cluster.settled()
        async with (
            fp.connect(cluster.client_file, timeout=PATIENCE_S) as writer,
            stage.phase("a watched follower is killed") as counts,
        ):
            writes = cycle(partial(session.write, writer) for session in sessions)
            rate, is_over = stage.scaled(WRITES_PER_S, 200), asyncio.Event()
            writing = workload.write_open_loop(writes, rate, Latencies(), is_over=is_over.is_set)
            load = asyncio.create_task(writing)
            await asyncio.sleep(stage.scaled(BEFORE_KILL_S, 1))
            cluster.kill(victim)
            await asyncio.sleep(stage.scaled(AFTER_KILL_S, 1))
            await asyncio.gather(*(client.put(f"quiet/{at}/mark", b"") for at in range(size)))
            counts |= {"watches": size, "went_on": await crowd.call(Crowd.count_first_events)}
            is_over.set()
            counts["writes"] = await load
    cluster.start(victim)
    await cluster.settled()


async def lanes(stage: Stage) -> None:
    _allow_many_files()
    cluster, leader = stage.cluster, await stage.cluster.leader()
    hogs = [Config(cluster.issue(f"hog-{number}", tenant="hogs")) for number in range(2)]
    async with stage.phase("lanes") as counts, AsyncExitStack() as stack:
        opened = []
        for hog in hogs:
            channel = await stack.enter_async_context(hog.channel_to(leader, hog.voters[leader]))
            for _ in range(LANES_TRIED):
                lane = channel.stream_stream("/fencepost.Lanes/Open", bytes, bytes)()
                try:
                    await lane.read()
                except grpc.aio.AioRpcError as refusal:
                    expect(refusal.code() is grpc.StatusCode.RESOURCE_EXHAUSTED, "it says why")
                    break
                opened.append(lane)
        async with fp.connect(stage.quiet_file) as other, admin.connect(cluster.admin_file) as boss:
            await asyncio.gather(other.history(), boss.history())
        counts |= {"tried": len(hogs) * LANES_TRIED, "opened": len(opened)}


def _allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
