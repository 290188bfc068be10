"""Who has which of a group's shards."""

from itertools import groupby

import typer

import fencepost as fp
from fencepost.groups import Group, prefix_of
from fencepost_cli.display import print_table
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    complain,
    print_json,
)

app = typer.Typer()


@app.command(cls=TakesText)
@asynchronous
async def shards(
    config: ConfigFile,
    group: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show which shards each member of a group has, and which are free."""
    prefix = prefix_of(group)
    async with (
        fp.connect(config, timeout=timeout, tenant=tenant) as client,
        client.mirror(prefix) as mirror,
    ):
        found = Group(prefix, mirror.snapshot())
    if not found.counter:
        complain("there is no such group")
        raise typer.Exit(1)
    holders = {fence: (record.owner, list[int]()) for fence, record in found.members.items()}
    for number, fence in sorted(found.holders.items()):
        holders.setdefault(fence, (found.shards[number].owner, []))[1].append(number)
    rows = sorted((name, fence not in found.members, own) for fence, (name, own) in holders.items())
    free = [number for number in range(found.count) if number not in found.shards]
    if as_json:
        members = [{"name": name, "has_left": left, "shards": own} for name, left, own in rows]
        print_json({"shards": found.count, "members": members, "free": free})
        return
    named = [(name + " (has left)" * left, own) for name, left, own in rows]
    named += [("(free)", free)] if free else []
    print_table(
        ["MEMBER", "COUNT", "SHARDS"],
        [[name, f"{len(own):,}", _ranges(own)] for name, own in named],
    )


def _ranges(numbers: list[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    ends = [(run[0][1], run[-1][1]) for run in (list(each) for _, each in runs)]
    return " ".join(f"{first}-{last}" if last > first else str(first) for first, last in ends)
