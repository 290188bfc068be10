"""A session gateway: `python examples/gateway.py cluster/client.toml pod-a`. Run several.

Each line of input, `UE CELL BYTES`, charges traffic to a session. One that is idle is billed.
"""

import asyncio
import sys
from contextlib import suppress
from functools import partial

import fencepost as fp

TTL_S, IDLE_S, CELL_LIMIT = 3, 2, 50


async def charge(client: fp.Client, shard: fp.Shard, key: str, cell: str, used: int) -> str:
    old = await client.get(key)
    total, revision = (int(old.payload), old.revision) if old else (0, 0)
    tags = old.tags if old else {"cell": cell}
    session = fp.Put(b"%d" % (total + used), revision, unique={"ip": fp.Pick(65536)}, tags=tags)
    timer = fp.Put(key.encode(), due=fp.Due(f"idle/{shard.number}", IDLE_S))
    outcome = await client.transition(
        fp.Step(key, fp.Under(shard.guard), session),  # refused if the shard has moved
        fp.Step(f"idle/{key}", None, timer),
        fp.Step(f"cell/{tags['cell']}", None, fp.Add(0 if old else 1, most=CELL_LIMIT)),
    )
    return f"{key} has address {outcome.unique['ip']}"


async def bill_idle_sessions(client: fp.Client, shard: fp.Shard) -> None:
    while True:
        async with client.take(f"idle/{shard.number}", shard.guard.owner, TTL_S) as job:
            if session := await client.get(job.record.payload.decode()):
                with suppress(fp.Rejected):  # it has woken up, or has another owner
                    await job.done(
                        fp.Step(session.key, fp.Under(shard.guard), fp.Remove(), release=True),
                        fp.Step(f"cell/{session.tags['cell']}", None, fp.Add(-1)),
                        fp.Step("billed", None, fp.Add(int(session.payload))),
                    )


async def main(config: str, name: str) -> None:
    async with fp.connect(config, timeout=60) as client:
        work = partial(bill_idle_sessions, client)
        async with client.assign("gateway", name, shards=64, ttl=TTL_S, work=work) as member:
            while line := await asyncio.to_thread(sys.stdin.readline):
                ue, cell, used = line.split()
                answer = f"ue/{ue} is another pod's"
                if shard := member.shard_for(key := f"ue/{ue}"):
                    try:
                        answer = await charge(client, shard, key, cell, int(used))
                    except fp.Rejected as rejection:
                        answer = f"{key} is refused: {rejection}"
                print(answer, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
