"""The command tree, and the one place where errors become a line and an exit status."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from fencepost import FencepostError
from fencepost_cli import (
    backups,
    certificates,
    facts,
    history,
    lock,
    members,
    sessions,
    status,
    voters,
)
from fencepost_cli.terminal import complain, say
from fencepost_service.runtime.process import FATAL_ERRORS

app = typer.Typer(
    help="A replicated session store with fenced leases and exactly-once writes.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (voters, status, sessions, lock, backups):
    app.add_typer(commands.app)
for name, group in (
    ("history", history.app),
    ("cert", certificates.app),
    ("member", members.app),
    ("leader", members.leader_app),
    ("fact", facts.app),
    ("obligation", facts.obligation_app),
):
    app.add_typer(group, name=name)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"fencepost {metadata.version('fencepost')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fencepost", standalone_mode=False))
    except typer.Abort:
        complain("cancelled")
        sys.exit(1)
    except typer.TyperException as error:
        complain(f"{error.format_message().rstrip('.')}; see --help")
        sys.exit(error.exit_code)
    except (FencepostError, *FATAL_ERRORS) as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
