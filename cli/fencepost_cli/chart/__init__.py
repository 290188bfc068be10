"""`fencepost chart ...`: what the Helm chart's own pods run."""

from typing import Annotated

import typer

from fencepost_cli.chart import kubernetes
from fencepost_cli.chart.founding import Order, found_once
from fencepost_cli.chart.release import Release
from fencepost_cli.chart.steward import Steward
from fencepost_cli.restore import Gone, Grace
from fencepost_cli.terminal import ConfigFile, asynchronous

app = typer.Typer(name="chart", help="What the Helm chart's own pods run.")

Name = Annotated[str, typer.Argument(help="The StatefulSet of the voters.")]
Revision = Annotated[str, typer.Argument(help="Act only while it is of this revision.")]


@app.command()
@asynchronous
async def found(
    config: ConfigFile,
    name: Name,
    revision: Revision,
    again: Annotated[str, typer.Option(help="A new word allows one more founding.")] = "",
    backup: Annotated[str, typer.Option("--from", help="Start from this backup.")] = "",
    grace: Grace = None,
    gone: Gone = None,
    may_found: Annotated[bool, typer.Option(help="If not, only record a founding.")] = True,
) -> None:
    """Found the cluster, unless a ConfigMap says that it was founded before."""
    async with kubernetes.connect() as api:
        await found_once(
            Release(api, name, revision, config), Order(again, backup, grace, gone or [], may_found)
        )


@app.command()
@asynchronous
async def steward(
    config: ConfigFile,
    name: Name,
    revision: Revision,
    port: Annotated[int, typer.Option(help="Where /readyz says whether all is done.")] = 7402,
) -> None:
    """Restart outdated voters and remove surplus ones, as far as the quorum allows."""
    async with kubernetes.connect() as api:
        await Steward(Release(api, name, revision, config)).run(port)
