"""Records from a shell."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any

import typer

import fencepost as fp
from fencepost.inspection import Inspector
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    complain,
    duration,
    print_json,
    printable,
    read_value,
    say,
    say_aside,
    show_bytes,
    write_value,
)

app = typer.Typer()

WRITE_LEASE_S = 10

Owner = Annotated[str | None, typer.Option(help="The lease's owner.  [default: HOST:PID]")]
Wait = Annotated[float, duration("How long to wait for a key that is leased.")]
IfRevision = Annotated[
    int | None, typer.Option(min=0, help="Only if the record is at this revision; 0 for no record.")
]


def pair(help_: str) -> Any:
    return typer.Option(metavar="NAME=VALUE", help=help_)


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
    unique: Annotated[list[str] | None, pair("A unique value. May be given again.")] = None,
    pick: Annotated[list[str] | None, pair("A unique number below the value.")] = None,
    tag: Annotated[list[str] | None, pair("A tag. May be given again.")] = None,
    due: Annotated[str | None, typer.Option(metavar="QUEUE", help="Make it due there.")] = None,
    after: Annotated[float, duration("With --due: after this long.")] = 0,
    owner: Owner = None,
    wait: Wait = 2,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Create or update a record, under a lease taken for the purpose.

    It keeps its unique values, its tags and its timer, each unless that is given.
    """
    if after and due is None:
        raise fp.InvalidRequest("--after goes with --due QUEUE")
    payload, tags = read_value(value), _pairs(tag)
    values = _pairs(unique) | {name: _pool(size) for name, size in _pairs(pick).items()}
    timer = None if due is None else fp.Due(due, after)
    async with (
        fp.connect(config, timeout=timeout) as client,
        _writing(client, key, owner, wait) as guard,
    ):
        record = await client.get(key)
        write: fp.Put | fp.Update
        if record and not (values or tags or timer) and if_revision in (None, record.revision):
            write = fp.Update(payload, record.generation, ttl)
        else:
            write = fp.Put(payload, if_revision, ttl, unique=values, tags=tags, due=timer)
            write = _keeping(write, record) if record else write
        outcome = await client.transition(fp.Step(key, guard, write, release=bool(guard)))
    if as_json:
        result = {"key": key, "generation": outcome.generation, "revision": outcome.revision}
        print_json(result | ({"unique": outcome.unique} if values else {}))
    else:
        given = "".join(f", {name}={value}" for name, value in outcome.unique.items())
        say(f"generation {outcome.generation}, revision {outcome.revision}{given}")


@app.command(cls=TakesText)
@asynchronous
async def get(
    config: ConfigFile,
    key: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print a record's payload. Exits 1 if there is none."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        record = await client.get(key)
    if record is None:
        complain("the key has no record")
        raise typer.Exit(1)
    if as_json:
        print_json(record)
    else:
        write_value(content_of(record))


@app.command(cls=TakesText)
@asynchronous
async def add(
    config: ConfigFile,
    key: str,
    amount: int,
    least: Annotated[int | None, typer.Option(help="Refuse to go below this.")] = None,
    most: Annotated[int | None, typer.Option(help="Refuse to go above this.")] = None,
    ttl: Annotated[float | None, duration("The counter's TTL, if this creates it.")] = None,
    timeout: Timeout = 10,
) -> None:
    """Change a counter, and print its new value."""
    async with fp.connect(config, timeout=timeout) as client:
        print(await client.add(key, amount, least, most, ttl))  # a number is JSON too


@app.command(cls=TakesText)
@asynchronous
async def find(
    config: ConfigFile,
    name: str,
    value: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print the key and payload of the record that has a unique value. Exits 1 if none has."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        record = await client.find(name, value)
    if record is None:
        complain("no record has that value")
        raise typer.Exit(1)
    _print_line(record, as_json)


@app.command(cls=TakesText)
@asynchronous
async def delete(
    config: ConfigFile,
    key: str,
    if_revision: IfRevision = None,
    all_: Annotated[
        bool, typer.Option("--all", help="KEY is a prefix: delete all that nobody holds.")
    ] = False,
    owner: Owner = None,
    wait: Wait = 2,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Delete a record, if there is one, under a lease taken for the purpose."""
    if all_ and if_revision is not None:
        raise fp.InvalidRequest("--if-revision is for one key, so it does not go with --all")
    async with fp.connect(config, timeout=timeout) as client:
        if all_:
            count = await client.delete_all(key)
            result, text = {"prefix": key, "deleted": count}, f"deleted {count:,}"
        else:
            was_there = await _delete_one(client, key, if_revision, owner, wait)
            result = {"key": key, "deleted": was_there}
            text = "deleted" if was_there else "there was no record"
    if as_json:
        print_json(result)
    else:
        say(text)


@app.command("list", cls=TakesText)
@asynchronous
async def list_records(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    owner: Annotated[
        str | None, typer.Option(help="Only those that this owner wrote last.")
    ] = None,
    tag: Annotated[str | None, pair("Only those with this tag.")] = None,
    after: Annotated[str | None, typer.Option(metavar="KEY", help="Start after this key.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, help="At most this many.")] = None,
    count: Annotated[bool, typer.Option("--count", help="Print only how many there are.")] = False,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each record with the prefix, one to a line, or only count them."""
    if count and (after is not None or limit is not None):
        raise fp.InvalidRequest(
            "--count counts them all, so it does not go with --after or --limit"
        )
    wanted = None if tag is None else _pairs([tag]).popitem()
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        if count:
            print(await client.count(prefix, owner, tag=wanted))  # a number is JSON too
            return
        async for record in client.list(prefix, owner, tag=wanted, after=after, limit=limit):
            _print_line(record, as_json)


def _keeping(put: fp.Put, record: fp.Record) -> fp.Put:
    """`Put` would clear whatever it is not given."""
    return replace(
        put,
        ttl=record.time_left if put.ttl is None else put.ttl,
        unique=put.unique or record.unique,
        tags=put.tags or record.tags,
        due=put.due or record.due,
    )


@asynccontextmanager
async def _writing(
    client: fp.Client, key: str, owner: str | None, wait: float
) -> AsyncIterator[fp.Guard | None]:
    """A timer gets no lease, since a taker may have one, and lets a write without one pass."""
    if (record := await client.get(key)) and record.due:
        yield None
    else:
        async with client.hold(key, owner or default_owner(), WRITE_LEASE_S, wait) as held:
            yield held.guard


async def _delete_one(
    client: fp.Client, key: str, if_revision: int | None, owner: str | None, wait: float
) -> bool:
    async with _writing(client, key, owner, wait) as guard:
        record = await client.get(key)
        if if_revision is not None:
            await client.transition(fp.Step(key, guard, fp.Remove(if_revision), bool(guard)))
        elif record:
            await client.transition(fp.Step(key, guard, fp.Delete(record.generation), bool(guard)))
    return record is not None


def _pairs(given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for each in given or ():
        name, is_pair, value = each.partition("=")
        if not is_pair or name in pairs:
            raise fp.InvalidRequest(f"{each!r} is not NAME=VALUE with a name of its own")
        pairs[name] = value
    return pairs


def _pool(size: str) -> fp.Pick:
    if not (size.isascii() and size.isdecimal() and len(size) < 20):
        raise fp.InvalidRequest(f"a pool's size is a whole number, not {size!r}")
    return fp.Pick(int(size))


async def doubt_empty_tenant(client: fp.Client, tenant: str | None) -> None:
    """Tenants are not registered, so a mistyped one would pass for a true, empty answer."""
    if tenant and not (await Inspector(client).browse("", ""))[0]:
        say_aside(f"The tenant '{tenant}' has no records or leases. Is that its name?")


def content_of(record: fp.Record) -> bytes:
    return record.payload if record.value is None else b"%d" % record.value


def _print_line(record: fp.Record, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print(printable(record.key), printable(show_bytes(content_of(record))), sep="\t")
