"""`fencepost break`: taking a key from whoever holds it, without making two owners."""

import asyncio

import typer

import fencepost as fp
from fencepost_cli.terminal import ConfigFile, Tenant, Timeout, asynchronous, say

app = typer.Typer()

PROMPT_S = 0.2


@app.command("break")
@asynchronous
async def break_lease(
    config: ConfigFile, key: str, tenant: Tenant = None, timeout: Timeout = 10
) -> None:
    """End a key's lease, and wait until its keeper has heard or its time has run out."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        lease = await client.lease(key)
        if lease is None:
            say("not leased")
            return
        patience = f"Waiting up to {lease.time_left:.1f} s for its keeper to hear."
        notice = asyncio.get_running_loop().call_later(PROMPT_S, say, patience)
        await client.break_lease(lease.guard)
        notice.cancel()
        now = await client.lease(key)
    successor = f"{now.owner} has it now, with fence {now.fence}" if now else "it is free"
    say(f"The key's lease with fence {lease.fence} has ended; {successor}.")
