"""Watching changes, and looking at leases, from a shell."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.sessions import content_of
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    complain,
    print_json,
    printable,
    say,
    show_bytes,
)

app = typer.Typer()

WATCH_RETRY_S = 0.1


@app.command(cls=TakesText)
@asynchronous
async def watch(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    after: Annotated[
        int | None, typer.Option(help="Start after this revision.  [default: now]")
    ] = None,
    leases: Annotated[bool, typer.Option("--leases", help="Print grants of leases too.")] = False,
    exact: Annotated[bool, typer.Option("--exact", help="PREFIX is one whole key.")] = False,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each change under the prefix as it happens, until stopped. It outlasts any outage."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        async for event in _through_outages(
            client.watch(prefix, after, leases=leases, exact=exact)
        ):
            if as_json:
                print_json(event)
            elif event.kind is fp.EventKind.LEASE_GRANTED:
                grant = f"to {event.owner} with fence {event.fence}"
                say(f"{event.revision} {event.kind.name} {event.key} {grant}")
            else:
                payload = show_bytes(content_of(event.record)) if event.record else ""
                say(f"{event.revision} {event.kind.name} {event.key} {payload}".rstrip())


@app.command(cls=TakesText)
@asynchronous
async def lease(
    config: ConfigFile,
    key: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show a key's lease: its owner, its fence, the time left, and any parent."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        held = await client.lease(key)
    if as_json:
        print_json(held)
    elif held:
        say(describe_lease(held))
    else:
        say("not leased")


@app.command("leases", cls=TakesText)
@asynchronous
async def list_leases(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    under: Annotated[
        str | None, typer.Option(metavar="KEY", help="Only the children of this key's lease.")
    ] = None,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each live lease with the prefix, one to a line."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        async for held in client.leases(prefix, owner, under):
            if as_json:
                print_json(held)
            else:
                print(printable(held.key), printable(describe_lease(held)), sep="\t")


def describe_lease(held: fp.Lease) -> str:
    if not held.owner:
        return f"broken, and free once its keeper has heard, or in {held.time_left:.1f} s"
    text = f"held by {held.owner} with fence {held.fence}, for {held.time_left:.1f} s more"
    return f"{text}, under {held.parent}" if held.parent else text


async def _through_outages(events: fp.Watch) -> AsyncIterator[fp.Event]:
    """A watch goes on from where it was after a read that failed, so nothing is missed."""
    await events.started()
    has_complained = False
    while True:
        try:
            yield await anext(events)
            has_complained = False
        except (fp.Unavailable, fp.Overloaded) as error:
            if not has_complained:
                complain(f"{error}; still watching")
            has_complained = True
            await asyncio.sleep(WATCH_RETRY_S)
