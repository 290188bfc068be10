"""`fencepost quota`: how much a tenant may store."""

import re
from decimal import Decimal
from typing import Annotated

import typer

from fencepost import admin
from fencepost_cli.terminal import AsJson, ConfigFile, Timeout, asynchronous, print_json, say

app = typer.Typer()

NO_LIMIT = -1
"""As `Admin.quota` takes it."""
HIGHEST_LIMIT = 2**63 - 1
UNIT_BYTES = {
    "": 1,
    "b": 1,
    "kb": 1000,
    "mb": 1000**2,
    "gb": 1000**3,
    "tb": 1000**4,
    "kib": 1024,
    "mib": 1024**2,
    "gib": 1024**3,
    "tib": 1024**4,
}


def _size(text: str) -> int:
    if text.lower() == "none":
        return NO_LIMIT
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.lower())
    if not match or match[2] not in UNIT_BYTES:
        raise typer.BadParameter(f"{text!r} is not a size such as 4096, 10MB or 64MiB, or `none`")
    return _limit(Decimal(match[1]) * UNIT_BYTES[match[2]])


def _count(text: str) -> int:
    if text.lower() == "none":
        return NO_LIMIT
    if not text.isdecimal():
        raise typer.BadParameter(f"{text!r} is not a whole number from 0 up, or `none`")
    return _limit(Decimal(text))


def _limit(amount: Decimal) -> int:
    if amount > HIGHEST_LIMIT:
        raise typer.BadParameter(f"a limit is at most {HIGHEST_LIMIT:,}; `none` lifts it")
    return int(amount)


@app.command()
@asynchronous
async def quota(
    config: ConfigFile,
    tenant: str,
    record_bytes: Annotated[
        int | None,
        typer.Option(parser=_size, metavar="SIZE", help="Of all payloads: 10MB, 64MiB or none."),
    ] = None,
    keys: Annotated[
        int | None,
        typer.Option(parser=_count, metavar="N", help="Keys with a record or a lease, or none."),
    ] = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show a tenant's use and limits, or set the limits. For admins."""
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.quota(tenant, record_bytes=record_bytes, keys=keys)
    if as_json:
        print_json(found)
    else:
        say(f"keys: {_describe(found.keys, found.most_keys)}")
        say(f"record bytes: {_describe(found.record_bytes, found.most_record_bytes)}")


def _describe(used: int, limit: int | None) -> str:
    return f"{used:,}, with no limit" if limit is None else f"{used:,} of {limit:,}"
