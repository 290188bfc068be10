"""Records and leases from a shell."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Timeout,
    asynchronous,
    complain,
    duration,
    print_json,
    printable,
    read_value,
    say,
    show_bytes,
    write_value,
)

app = typer.Typer()

WRITE_LEASE_S = 10
WATCH_RETRY_S = 0.1

Owner = Annotated[str | None, typer.Option(help="The lease's owner.  [default: HOST:PID]")]
Wait = Annotated[float, duration("How long to wait for a key that is leased.")]
IfRevision = Annotated[
    int | None, typer.Option(min=0, help="Only if the record is at this revision; 0 for no record.")
]


def default_owner() -> str:
    return f"{socket.gethostname()[:100]}:{os.getpid()}"


@app.command(cls=TakesText)
@asynchronous
async def put(
    config: ConfigFile,
    key: str,
    value: Annotated[str | None, typer.Argument(help="Standard input if absent or '-'.")] = None,
    ttl: Annotated[
        float | None, duration("The record's TTL. Without it, an existing expiry stays.")
    ] = None,
    if_revision: IfRevision = None,
    owner: Owner = None,
    wait: Wait = 2,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Create or update a record, under a lease taken for the purpose."""
    payload = read_value(value)
    async with (
        fp.connect(config, timeout=timeout) as client,
        client.hold(key, owner or default_owner(), WRITE_LEASE_S, wait) as held,
    ):
        record = await client.get(key)
        write: fp.Put | fp.Update | fp.Create
        if if_revision is not None:
            time_left = record.time_left if record else None  # or `Put` would clear the expiry
            write = fp.Put(payload, if_revision, time_left if ttl is None else ttl)
        elif record:
            write = fp.Update(payload, record.generation, ttl)
        else:
            write = fp.Create(payload, ttl)
        outcome = await client.transition(fp.Step(key, held.guard, write, release=True))
    if as_json:
        print_json({"key": key, "generation": outcome.generation, "revision": outcome.revision})
    else:
        say(f"generation {outcome.generation}, revision {outcome.revision}")


@app.command(cls=TakesText)
@asynchronous
async def get(config: ConfigFile, key: str, timeout: Timeout = 10, as_json: AsJson = False) -> None:
    """Print a record's payload. Exits 1 if there is none."""
    async with fp.connect(config, timeout=timeout) as client:
        record = await client.get(key)
    if record is None:
        complain("the key has no record")
        raise typer.Exit(1)
    if as_json:
        print_json(record)
    else:
        write_value(record.payload)


@app.command(cls=TakesText)
@asynchronous
async def delete(
    config: ConfigFile,
    key: str,
    if_revision: IfRevision = None,
    owner: Owner = None,
    wait: Wait = 2,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Delete a record, if there is one, under a lease taken for the purpose."""
    async with (
        fp.connect(config, timeout=timeout) as client,
        client.hold(key, owner or default_owner(), WRITE_LEASE_S, wait) as held,
    ):
        record = await client.get(key)
        if if_revision is not None:
            await client.transition(fp.Step(key, held.guard, fp.Remove(if_revision), True))
        elif record:
            await client.transition(fp.Step(key, held.guard, fp.Delete(record.generation), True))
    if as_json:
        print_json({"key": key, "deleted": record is not None})
    else:
        say("deleted" if record else "there was no record")


@app.command("list", cls=TakesText)
@asynchronous
async def list_records(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    owner: Annotated[
        str | None, typer.Option(help="Only those that this owner wrote last.")
    ] = None,
    count: Annotated[bool, typer.Option("--count", help="Print only how many there are.")] = False,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each record with the prefix, one to a line, or only count them."""
    async with fp.connect(config, timeout=timeout) as client:
        if count:
            print(await client.count(prefix, owner))  # a number is JSON too
            return
        async for record in client.list(prefix, owner):
            if as_json:
                print_json(record)
            else:
                print(printable(record.key), printable(show_bytes(record.payload)), sep="\t")


@app.command(cls=TakesText)
@asynchronous
async def watch(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    after: Annotated[
        int | None, typer.Option(help="Start after this revision.  [default: now]")
    ] = None,
    leases: Annotated[bool, typer.Option("--leases", help="Print grants of leases too.")] = False,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each change under the prefix as it happens, until stopped. It outlasts any outage."""
    async with fp.connect(config, timeout=timeout) as client:
        async for event in _through_outages(client.watch(prefix, after, leases=leases)):
            if as_json:
                print_json(event)
            elif event.kind is fp.EventKind.LEASE_GRANTED:
                grant = f"to {event.owner} with fence {event.fence}"
                say(f"{event.revision} {event.kind.name} {event.key} {grant}")
            else:
                payload = show_bytes(event.record.payload) if event.record else ""
                say(f"{event.revision} {event.kind.name} {event.key} {payload}".rstrip())


@app.command(cls=TakesText)
@asynchronous
async def lease(
    config: ConfigFile, key: str, timeout: Timeout = 10, as_json: AsJson = False
) -> None:
    """Show a key's lease: its owner, its fence, the time left, and any parent."""
    async with fp.connect(config, timeout=timeout) as client:
        held = await client.lease(key)
    if as_json:
        print_json(held)
    elif held:
        say(_describe(held))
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
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each live lease with the prefix, one to a line."""
    async with fp.connect(config, timeout=timeout) as client:
        async for held in client.leases(prefix, owner, under):
            if as_json:
                print_json(held)
            else:
                print(printable(held.key), printable(_describe(held)), sep="\t")


def _describe(held: fp.Lease) -> str:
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
