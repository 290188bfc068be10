"""`fencepost lock`: a command that runs only while it holds a key."""

import os
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.running import WAIT_EXIT, run_under
from fencepost_cli.sessions import Owner, default_owner
from fencepost_cli.terminal import ConfigFile, Timeout, asynchronous, complain, duration

app = typer.Typer()


@app.command()
@asynchronous
async def lock(
    config: ConfigFile,
    key: str,
    command: Annotated[list[str], typer.Argument(help="After `--`.")],
    ttl: Annotated[float, duration("The lease's TTL.")] = 10,
    owner: Owner = None,
    wait: Annotated[float | None, duration("Give up after this.  [default: never]")] = None,
    slots: Annotated[
        int | None, typer.Option(help="Hold any one of this many keys: KEY0, KEY1 and so on.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The key's record while it is held.")
    ] = None,
    timeout: Timeout = 10,
) -> None:
    """Run a command under a lease, named in FENCEPOST_KEY and FENCEPOST_FENCE.

    The key is held until all that the command started has ended. Exits with the command's status;
    75 if the key stays held; 76 if the lease was lost, which ends them all.
    """
    owner, payload = owner or default_owner(), None if publish is None else os.fsencode(publish)
    try:
        async with fp.connect(config, timeout=timeout) as client:
            if slots is None:
                holding = client.hold(key, owner, ttl, wait, payload)
            else:
                holding = client.hold_slot(key, slots, owner, ttl, wait, payload)
            async with holding as held:
                exit_status = await run_under(held, ttl, command)
    except (fp.LeaseHeld, fp.Blocked) as error:
        complain(f"{error}; try again, or --wait longer")
        exit_status = WAIT_EXIT
    raise typer.Exit(exit_status)
