"""A gateway's pods come and go under traffic, on three real voters. Every line is checked."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

import fencepost as fp
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, serving

GROUP, SHARDS = "gateway", 64
"""As the gateway has them."""
SESSIONS, CELLS = 60, 3


class _Fleet:
    """The pods, and a router in front of them."""

    def __init__(self, command: list[str], client: fp.Client, routes: fp.Routes) -> None:
        self.pods: dict[str, asyncio.subprocess.Process] = {}
        self.charged = 0
        self._command, self._client, self._routes = command, client, routes
        self._random = Random(0)

    @asynccontextmanager
    async def pod(self, name: str) -> AsyncIterator[None]:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *self._command, name, stdin=pipe, stdout=pipe
        )
        self.pods[name] = process
        try:
            yield
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def balanced(self) -> str:
        async def shares() -> Counter[str] | None:
            held = await self._client.list(f"shards/{GROUP}/")
            counts = Counter(each.owner for each in held if each.tags)
            is_whole = counts.keys() == self.pods.keys() and counts.total() == SHARDS
            return counts if is_whole and max(counts.values()) - min(counts.values()) <= 1 else None

        counts = await eventually(shares, 60)
        return ", ".join(f"{name} has {counts[name]}" for name in sorted(counts))

    async def charge_all(self) -> None:
        for ue in range(SESSIONS):
            await self._charge(ue, ue % CELLS)

    async def _charge(self, ue: int, cell: int) -> None:
        """A pod may refuse a session that has just moved, or has just been billed."""
        used = self._random.randrange(1, 1000)

        async def the_owner_answers() -> bool:
            target = self._routes.owner_of(f"ue/{ue}")
            if not (pod := self.pods.get(target.owner if target else "")):
                return False
            assert pod.stdin and pod.stdout
            pod.stdin.write(f"{ue} {cell} {used}\n".encode())
            expect(answer := (await pod.stdout.readline()).decode(), "a pod stays up")
            return "has address" in answer

        await eventually(the_owner_answers, 60)
        self.charged += used


async def run(command: list[str]) -> None:
    """The command runs one pod, once it is given a client's file and a name."""
    async with (
        serving() as cluster,
        fp.connect(cluster.client_file) as client,
        client.routes(GROUP) as routes,
        AsyncExitStack() as pods,
    ):
        print(f"Three voters are up over mTLS, and {await cluster.leader()} leads.")
        fleet = _Fleet([*command, str(cluster.client_file)], client, routes)
        print(f"\n1. Two pods share {SHARDS} shards, with no coordinator")
        for name in ("pod-a", "pod-b"):
            await pods.enter_async_context(fleet.pod(name))
        print(f"   {await fleet.balanced()}.")
        await fleet.charge_all()
        print(
            f"   {SESSIONS} sessions attach. Each takes an address, a timer and a place in a cell."
        )

        print("\n2. A pod joins")
        await pods.enter_async_context(fleet.pod("pod-c"))
        _, shares = await asyncio.gather(fleet.charge_all(), fleet.balanced())
        print(f"   {shares}. Each shard moved by transfer, with its sessions.")

        print("\n3. A pod is killed")
        fleet.pods.pop("pod-a").kill()
        _, shares = await asyncio.gather(fleet.charge_all(), fleet.balanced())
        print(f"   pod-a's leases run out. Now {shares}.")

        await _kill_the_leader(cluster, fleet)
        await _add_up(client, fleet)
    print("\nEvery line above was checked. The voters are stopped and their files are gone.")


async def _kill_the_leader(cluster: Cluster, fleet: _Fleet) -> None:
    print("\n4. The leader is killed")
    leader, charging = await cluster.leader(), asyncio.create_task(fleet.charge_all())
    await asyncio.sleep(0.05)
    cluster.kill(leader)
    await charging
    print(f"   {leader} dies under the traffic, and {await cluster.leader()} takes over.")
    print("   The clients retry by themselves, and no charge is applied twice.")


async def _add_up(client: fp.Client, fleet: _Fleet) -> None:
    async def all_are_billed() -> bool:
        return not await client.count("ue/")

    print("\n5. The bills add up")
    await eventually(all_are_billed, 60)
    billed = await client.add("billed", 0)
    expect(billed == fleet.charged, f"the bills add up to {fleet.charged}, not {billed}")
    expect(not any(cell.value for cell in await client.list("cell/")), "every cell is empty")
    print(f"   The sessions fall idle, and their timers close them: {fleet.charged:,} bytes were")
    print(f"   charged, and {billed:,} billed. Every address and every place in a cell is free.")
