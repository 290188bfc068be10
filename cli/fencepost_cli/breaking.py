"""`fencepost break`: taking a key from whoever holds it, without making two owners."""

import asyncio

import typer

import fencepost as fp
from fencepost_cli.terminal import ConfigFile, Timeout, asynchronous, say

app = typer.Typer()

POLL_S = 0.1


@app.command("break")
@asynchronous
async def break_lease(config: ConfigFile, key: str, timeout: Timeout = 10) -> None:
    """End a key's lease, and wait until its keeper has heard or its time has run out."""
    async with fp.connect(config, timeout=timeout) as client:
        lease = await client.lease(key)
        if lease is None:
            say("not leased")
            return
        await client.release(lease.guard)
        if (broken := await client.lease(key)) and broken.fence == lease.fence:
            say(f"Broken. Waiting up to {broken.time_left:.1f} s for its keeper to hear.")
        while (now := await client.lease(key)) and now.fence == lease.fence:
            await asyncio.sleep(POLL_S)
    successor = f"{now.owner} has it now, with fence {now.fence}" if now else "it is free"
    say(f"The key's lease with fence {lease.fence} has ended; {successor}.")
