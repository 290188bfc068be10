"""A worker that survives its own crash.

    python examples/worker.py cluster/client.toml worker.journal 100

It counts to the given number, one transition a step. Kill it whenever you like and start it again:
the journal settles the request that was under way, so no step is lost or done twice.
"""

import asyncio
import sys

import fencepost as fp

KEY = "worker/count"


async def main(config: str, journal: str, goal: str) -> None:
    async with fp.connect(config, journal=journal) as client:
        for recovered in client.recovered:
            print(f"settled a request from before the crash: {recovered.state.name}", flush=True)
        async with client.hold(KEY, "worker", ttl=2) as lease:
            record = await client.get(KEY)
            done = record.generation if record else 0
            for step in range(done + 1, int(goal) + 1):
                await client.transition(fp.Step(KEY, lease.guard, fp.Put(b"%d" % step)))
                print(f"did step {step}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
