"""`fencepost quota`: how much a tenant may store, and how fast it may write."""

from decimal import Decimal
from typing import Annotated

import typer

from fencepost import InvalidRequest, admin
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    Timeout,
    asynchronous,
    parse_size,
    print_json,
    say,
)

app = typer.Typer()

NO_LIMIT = -1
"""As `Admin.quota` takes it."""
HIGHEST_LIMIT = 2**63 - 1


def _size(text: str) -> int:
    try:
        return NO_LIMIT if text.lower() == "none" else _limit(parse_size(text))
    except InvalidRequest as error:
        raise typer.BadParameter(f"{error}, or `none`") from None


def _count(text: str) -> int:
    if text.lower() == "none":
        return NO_LIMIT
    if not text.isdecimal():
        raise typer.BadParameter(f"{text!r} is not a whole number from 0 up, or `none`")
    return _limit(Decimal(text))


def _limit(amount: Decimal | int) -> int:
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
    writes_per_second: Annotated[
        int | None,
        typer.Option(parser=_count, metavar="N", help="Past this, its writes wait; or none."),
    ] = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show a tenant's use and limits, or set the limits. For admins."""
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.quota(
            tenant, record_bytes=record_bytes, keys=keys, writes_per_second=writes_per_second
        )
    if as_json:
        print_json(found)
    else:
        say(f"keys: {_describe(found.keys, found.most_keys)}")
        say(f"record bytes: {_describe(found.record_bytes, found.most_record_bytes)}")
        rate = found.most_writes_per_second
        say(f"writes a second: {f'at most {rate:,}' if rate else 'no limit'}")


def _describe(used: int, limit: int | None) -> str:
    return f"{used:,}, with no limit" if limit is None else f"{used:,} of {limit:,}"
