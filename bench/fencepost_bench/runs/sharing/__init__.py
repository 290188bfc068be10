"""The part of `fleet` in which pod processes share shards, under checked writes."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from rich.console import Console

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.background import Remote, in_a_process, in_tasks
from fencepost_bench.figures import Figure, Figures, exactly
from fencepost_bench.measuring import percentile_ms
from fencepost_bench.report import Counts
from fencepost_bench.runs.sharing import pod
from fencepost_bench.runs.sharing.pod import GROUP, SHARDS, Pod
from fencepost_bench.runs.sharing.router import Router
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, serving

PODS, SESSIONS, TTL_S, REST_S, PATIENCE_S = 10, 50_000, 10, 20, 180
MANY_SHARDS, MANY_MEMBERS = 4096, 100


class _Fleet:
    def __init__(self, cluster: Cluster, client: fp.Client, stack: ExitStack, ttl: float) -> None:
        self.pods: dict[str, Remote[Pod]] = {}
        self.phases: Counts = {}
        self.cluster, self.client, self.ttl = cluster, client, ttl
        self._stack, self._held = stack, set[str]()
        self._moves = self._freed = 0

    async def spawn(self) -> Remote[Pod]:
        remote = self._stack.enter_context(
            in_a_process(pod.connected, self.cluster.client_file, self.ttl)
        )
        await remote.call(Pod.shards)
        return remote

    async def join(self, name: str, remote: Remote[Pod]) -> None:
        await remote.call(Pod.join, name)
        self.pods[name] = remote

    async def count_moves(self, events: fp.Watch) -> None:
        async for event in events:
            if event.key.rpartition("/")[2].isdecimal():
                self._moves += event.kind is fp.EventKind.PUT and event.key in self._held
                self._freed += event.kind is fp.EventKind.EXPIRE
                if event.kind is not fp.EventKind.LEASE_ENDED:
                    (self._held.add if event.record else self._held.discard)(event.key)

    async def balanced(self) -> None:
        """As the pods themselves say."""

        async def is_balanced() -> bool:
            held = await asyncio.gather(*(each.call(Pod.shards) for each in self.pods.values()))
            is_whole = sorted(number for own in held for number in own) == list(range(SHARDS))
            return is_whole and max(map(len, held)) - min(map(len, held)) <= 1

        await eventually(is_balanced, PATIENCE_S, every=0.1)

    @asynccontextmanager
    async def phase(self, name: str, router: Router) -> AsyncIterator[Counts]:
        Console(stderr=True).print(f"Sharing: {name}")
        moves, freed, counts = self._moves, self._freed, dict[str, object]()
        async with router.writing() as latencies:
            yield counts
            counts["took_s"] = time.monotonic() - latencies.began
        counts |= {"moves": self._moves - moves, "freed": self._freed - freed}
        self.phases[name] = latencies.counts() | counts


async def run(scale: float, parent: Path | None) -> Counts:
    ttl, pods = max(TTL_S * scale, 5), max(round(PODS * scale), 3)
    async with (
        serving(parent=parent) as cluster,
        fp.connect(cluster.client_file, timeout=PATIENCE_S) as client,
        client.routes(GROUP) as routes,
    ):
        with ExitStack() as stack:
            fleet, router = _Fleet(cluster, client, stack, ttl), Router(routes)
            await (events := client.watch(f"shards/{GROUP}/")).started()
            async with in_tasks(fleet.count_moves(events)):
                remotes = [await fleet.spawn() for _ in range(pods)]
                async with fleet.phase("all start", router):
                    await asyncio.gather(
                        *(fleet.join(f"pod-{n}", r) for n, r in enumerate(remotes))
                    )
                    await fleet.balanced()
                await router.attach(round(SESSIONS * scale))
                await _come_and_go(fleet, router, max(REST_S * scale, 1))
                await _fail(fleet, router)
            sessions = await workload.read_back(client, "ue/", router.sessions)
            large = await _rest_in_a_large_group(fleet, scale)
    return {"ttl": ttl, "pods": pods, "sessions": sessions, "phases": fleet.phases, "large": large}


async def _come_and_go(fleet: _Fleet, router: Router, rest_s: float) -> None:
    spare = await fleet.spawn()
    async with fleet.phase("at rest", router):
        await asyncio.sleep(rest_s)
    async with fleet.phase("rolling restart", router):
        for name in list(fleet.pods):
            await (left := fleet.pods.pop(name)).call(Pod.leave)
            await asyncio.sleep(rest_s / 20)
            await fleet.join(name, spare)
            await fleet.balanced()
            await asyncio.sleep(rest_s / 20)
            spare = left
    async with fleet.phase("one more joins", router):
        await fleet.join("one-more", spare)
        await fleet.balanced()


async def _fail(fleet: _Fleet, router: Router) -> None:
    async with fleet.phase("killed", router):
        fleet.pods.pop("pod-0").kill()
        await fleet.balanced()
    await (frozen := fleet.pods.pop("pod-1")).call(Pod.remember_guards)
    async with fleet.phase("frozen", router):
        frozen.freeze()
        await fleet.balanced()
    async with fleet.phase("thawed", router):
        frozen.thaw()
        expect(not await frozen.call(Pod.write_as_before), "a thawed pod writes nothing")
        fleet.pods["pod-1"] = frozen
        await fleet.balanced()
    async with fleet.phase("outage", router):
        fleet.cluster.signal(signal.SIGSTOP)
        await asyncio.sleep(fleet.ttl / 2)
        fleet.cluster.signal(signal.SIGCONT)
        await asyncio.sleep(1.2 * fleet.ttl)


async def _rest_in_a_large_group(fleet: _Fleet, scale: float) -> Counts:
    """Each member has a client of its own, in one of the pods' processes."""
    shards, hosts = max(round(MANY_SHARDS * scale), SHARDS), list(fleet.pods.values())
    each = max(round(MANY_MEMBERS * scale) // len(hosts), 1)

    async def totals() -> list[int]:
        counts = await asyncio.gather(*(host.call(Pod.count_members) for host in hosts))
        return [sum(column) for column in zip(*counts, strict=True)]

    async def is_balanced() -> bool:
        held, _, uneven = await totals()
        return held == shards and not uneven

    Console(stderr=True).print("Sharing: a large group")
    await asyncio.gather(*(host.call(Pod.leave) for host in hosts))
    members = each * len(hosts)
    await asyncio.gather(*(host.call(Pod.add_members, each, members, shards) for host in hosts))
    await eventually(is_balanced, PATIENCE_S, every=1)
    await asyncio.sleep(fleet.ttl / 3)
    before, (_, calls, _) = await fleet.client.history(), await totals()
    await asyncio.sleep(fleet.ttl)
    after, (_, calls_after, _) = await fleet.client.history(), await totals()
    receipts = (
        after.bound_entries
        + after.reclaimed_entries
        - before.bound_entries
        - before.reclaimed_entries
    )
    return {
        "shards": shards,
        "members": members,
        "receipts": receipts,
        "calls": calls_after - calls,
    }


def figures(counts: Counts) -> Figures:
    phases, large = counts["phases"], counts["large"]
    p99 = {name: percentile_ms(phase["latency_us"], 0.99) for name, phase in phases.items()}
    yield exactly("pods that share shards", counts["pods"], PODS)
    yield exactly("their sessions, read back", counts["sessions"], SESSIONS)
    yield Figure("all start: balanced after, s", phases["all start"]["took_s"], most=5)
    yield Figure("all start: moves", phases["all start"]["moves"], most=512)
    yield Figure("at rest: p99, ms", p99["at rest"])
    yield exactly("rolling restart: shards that were free", phases["rolling restart"]["freed"], 0)
    yield Figure(
        "rolling restart: p99 over that at rest", p99["rolling restart"] / p99["at rest"], most=3
    )
    yield Figure("one more joins: moves", phases["one more joins"]["moves"], most=24)
    yield Figure("one more joins: balanced after, s", phases["one more joins"]["took_s"], most=3)
    for name in ("killed", "frozen"):
        yield Figure(
            f"{name}: served again after, s", phases[name]["took_s"], most=counts["ttl"] + 1
        )
    yield exactly("outage: moves", phases["outage"]["moves"] + phases["outage"]["freed"], 0)
    yield exactly("large group: shards", large["shards"], MANY_SHARDS)
    yield exactly("large group: members", large["members"], MANY_MEMBERS)
    yield exactly("large group: receipts at rest", large["receipts"], 0)
    yield Figure(
        "large group: a member's calls in a TTL", large["calls"] / large["members"], most=8
    )
