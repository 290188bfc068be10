"""Runs in a pod until its input ends, and prints a line whenever most voters do not answer."""

import asyncio
import sys

from fencepost.config import Config
from fencepost.status import cluster_status


async def main(config):
    ended = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
    while not ended.done():
        found = await cluster_status(Config(config))
        voting = {member.name for member in found.members if member.voting}
        answering = {voter.name for voter in found.voters if voter.status}
        if 2 * len(voting & answering) <= len(voting):
            print(sorted(voting), [voter.problem for voter in found.voters], flush=True)
        await asyncio.sleep(0.3)


asyncio.run(main(sys.argv[1]))
