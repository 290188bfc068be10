"""A session gateway that a standby takes over.

    python examples/gateway.py cluster/client.toml pod-a

Each line of input is `SESSION BYTES`: traffic to charge. Run two, and kill the first: the second
takes each session over with its total intact.
"""

import asyncio
import sys
from contextlib import AsyncExitStack

import fencepost as fp

TTL_S = 2


async def main(config: str, name: str) -> None:
    async with fp.connect(config) as client, AsyncExitStack() as leases:
        held: dict[str, fp.Held] = {}
        while line := await asyncio.to_thread(sys.stdin.readline):
            session, used = line.split()
            key = f"session/{session}"
            if key not in held or held[key].lost.is_set():
                held[key] = await leases.enter_async_context(client.hold(key, name, TTL_S))
            record = await client.get(key)
            total = int(record.payload if record else 0) + int(used)
            payload = b"%d" % total
            write = fp.Update(payload, record.generation) if record else fp.Create(payload)
            # Refused if we have lost the lease, however long we were frozen before this line.
            await client.transition(fp.Step(key, held[key].guard, write))
            print(f"{name} charged {session}: {total} in all", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
