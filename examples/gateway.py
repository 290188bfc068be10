"""A session gateway whose pods can be drained, and whose sessions outlive a pod that dies.

    python examples/gateway.py cluster/client.toml pod-a

Run several, each with a name of its own. A line of input is one of:

    SESSION BYTES    Charge traffic to a session, unless another pod has it.
    drain POD        Hand every session to that pod in one step, and exit.

A pod renews one lease, and its sessions are that lease's children. If it is killed, they are all
free two seconds later, with their totals intact.
"""

import asyncio
import sys
from contextlib import AsyncExitStack

import fencepost as fp

TTL_S = 2


class Pod:
    def __init__(self, client: fp.Client, own: fp.Held) -> None:
        self.client, self.own, self.name = client, own, own.guard.owner
        self.parents = [own]  # and those that drained pods have handed to us

    async def charge(self, session: str, used: int) -> str:
        key = f"session/{session}"
        lease, record = await self.client.lease(key), await self.client.get(key)
        total = int(record.payload if record else 0) + used
        write = fp.Put(b"%d" % total, if_revision=record.revision if record else 0)
        is_ours = lease and lease.owner == self.name
        claim = lease.guard if lease and is_ours else fp.AcquireUnder(self.own.guard)
        try:
            # Refused if we have lost the lease, however long we were frozen before this line.
            await self.client.transition(fp.Step(key, claim, write))
        except fp.LeaseHeld as held:
            return f"{session} belongs to {held.owner}"
        return f"{self.name} charged {session}: {total} in all"

    async def drain(self, to: str) -> None:
        guards = [parent.guard for parent in self.parents if not parent.lost.is_set()]
        steps = [fp.Step(guard.key, fp.Transfer(guard, to, TTL_S)) for guard in guards]
        await self.client.transition(*steps)

    async def receive(self, kept: AsyncExitStack) -> None:
        """Keeps each lease that is handed to us. A fence is a revision, so none is missed."""
        async for event in self.client.watch("pods/", after=self.own.guard.fence, leases=True):
            if event.owner == self.name and event.fence:
                guard = fp.Guard(event.key, self.name, event.fence)
                self.parents.append(await kept.enter_async_context(self.client.keep(guard, TTL_S)))
                print(f"{self.name} took over {event.key}", flush=True)


async def main(config: str, name: str) -> None:
    async with (
        fp.connect(config) as client,
        client.hold(f"pods/{name}", name, TTL_S) as own,
        AsyncExitStack() as kept,
        asyncio.TaskGroup() as tasks,
    ):
        pod = Pod(client, own)
        receiving = tasks.create_task(pod.receive(kept))
        while line := await asyncio.to_thread(sys.stdin.readline):
            match line.split():
                case ["drain", to]:
                    await pod.drain(to)
                    print(f"{name} handed its sessions to {to}", flush=True)
                    break
                case [session, used] if used.isdecimal():
                    print(await pod.charge(session, int(used)), flush=True)
                case _:
                    print("a line is `SESSION BYTES` or `drain POD`", flush=True)
        receiving.cancel()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
