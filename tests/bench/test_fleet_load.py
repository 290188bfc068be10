import asyncio
from itertools import repeat

from fencepost_bench.runs.fleet import _Load


async def test_a_slow_update_is_answered_before_its_session_gets_another():
    steps = []

    async def update():
        steps.append("sent")
        await asyncio.sleep(0.002)
        steps.append("answered")

    load = _Load(scale=1)
    load.updates = repeat(update)
    async with load.phase("slow"):
        while len(steps) < 4:
            await asyncio.sleep(0.001)
    assert steps == ["sent", "answered"] * load.phases["slow"]["transitions"]
