"""The command tree, and the one place where errors become a line and an exit status."""

import pkgutil
import sys
from importlib import metadata
from typing import Annotated

import typer

from fencepost import FencepostError
from fencepost_cli.terminal import complain, say

COMMANDS = {
    "clusters:app": ("init", "share", "found"),
    "voters:app": ("serve", "dev"),
    "status:app": ("status", "capabilities", "verify"),
    "sessions:app": ("put", "get", "add", "find", "delete", "list"),
    "watching:app": ("watch", "lease", "leases"),
    "story:app": ("log",),
    "top:app": ("top",),
    "console:app": ("console",),
    "moving:app": ("export", "import"),
    "shards:app": ("shards",),
    "queues:app": ("enqueue", "take", "queues"),
    "lock:app": ("lock",),
    "breaking:app": ("break",),
    "backups:app": ("backup",),
    "restore:app": ("restore",),
    "history:app": ("history",),
    "quotas:app": ("quota",),
    "certificates:app": ("cert",),
    "members:app": ("member",),
    "members:leader_app": ("leader",),
    "chart:app": ("chart",),
    "facts:app": ("fact",),
    "facts:obligation_app": ("obligation",),
}
"""The commands that each part of the program defines, in the order of `--help`."""


def app_for(arguments: list[str]) -> typer.Typer:
    """Imports only the chosen command's part. Help, completion and a typo get every part."""
    app = typer.Typer(
        help="A replicated session store with fenced leases and exactly-once writes.",
        callback=_options,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    chosen = [part for part, names in COMMANDS.items() if arguments and arguments[0] in names]
    for part in chosen or COMMANDS:
        app.add_typer(pkgutil.resolve_name(f"fencepost_cli.{part}"))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"fencepost {metadata.version('fencepost')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run(app: typer.Typer) -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fencepost", standalone_mode=False))
    except typer.Abort:
        complain("cancelled")
        sys.exit(1)
    except typer.TyperException as error:
        complain(f"{error.format_message().rstrip('.')}; see --help")
        sys.exit(error.exit_code)
    except FencepostError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
    except Exception as error:
        from fencepost_service.runtime.process import FATAL_ERRORS  # late: it imports the server

        if not isinstance(error, FATAL_ERRORS):
            raise
        complain(str(error))
        sys.exit(1)
