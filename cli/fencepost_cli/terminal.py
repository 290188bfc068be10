"""What every command shares: its common options, and how it prints."""

import asyncio
import base64
import dataclasses
import enum
import json
import os
import re
import sys
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

import typer
from typer.core import TyperCommand

from fencepost import InvalidRequest
from fencepost_model.durations import parse_duration
from fencepost_model.sizes import parse_size as parse_size

Arguments = ParamSpec("Arguments")

MOST_INPUT_BYTES = 1 << 20
"""A payload's limit, which is the highest. Longer input is refused, never cut to fit."""
MOST_KEY_BYTES = 512


def _duration(text: str | float) -> float:
    try:
        return parse_duration(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration(help_: str) -> Any:
    return typer.Option(parser=_duration, metavar="DURATION", help=help_)


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def size(help_: str) -> Any:
    return typer.Option(parser=_size, metavar="SIZE", help=help_)


ConfigFile = Annotated[
    Path,
    typer.Option("--config", envvar="FENCEPOST_CONFIG", help="A client's or an admin's file."),
]
ClusterDir = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `init` made.")]
Timeout = Annotated[float, duration("How long to wait for a quorum.")]
Tenant = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="As an admin, look into this tenant. It is logged."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class TakesText(TyperCommand):
    """A command whose arguments may be negative numbers. A mistyped option is still refused."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        without_numbers = ["0" if re.match(r"-\.?\d", each) else each for each in args]
        self.make_parser(ctx).parse_args(without_numbers)
        ctx.ignore_unknown_options = True  # the numbers are the only ones left
        return super().parse_args(ctx, args)


def asynchronous(
    command: Callable[Arguments, Coroutine[Any, Any, None]],
) -> Callable[Arguments, None]:
    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        asyncio.run(command(*args, **kwargs))

    return run


def say(text: str) -> None:
    print(printable(text), flush=True)


def say_aside(text: str) -> None:
    """For when standard output has the data."""
    print(printable(text), file=sys.stderr, flush=True)


class Narrator:
    """For a command that tries the same thing again and again. It says only what is new."""

    def __init__(self) -> None:
        self.last = ""

    def say(self, text: str) -> None:
        if text != self.last:
            say(text)
        self.last = text


def complain(text: str) -> None:
    print(f"fencepost: {printable(text)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Users' text cannot move the cursor or forge a line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def show_bytes(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def show_time(unix_s: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat(" ", precision).replace("+00:00", " UTC")


def write_value(data: bytes) -> None:
    """Exact bytes for a pipe or a file; escaped text for a terminal."""
    if sys.stdout.isatty():
        say(show_bytes(data))
    else:
        sys.stdout.buffer.write(data)


def read_value(argument: str | None) -> bytes:
    if argument is not None and argument != "-":
        return os.fsencode(argument)
    value = sys.stdin.buffer.read(MOST_INPUT_BYTES + 1)
    if len(value) > MOST_INPUT_BYTES:
        raise InvalidRequest(
            f"standard input has more than {MOST_INPUT_BYTES:,} bytes, the most for any value"
        )
    return value


def print_json(value: object) -> None:
    print(json.dumps(plain(value)), flush=True)


def plain(value: Any) -> Any:
    """Payloads and contents come as text where they are UTF-8, and always as base 64."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        fields = {}
        for name, item in value.items():
            if name in ("payload", "content", "value") and isinstance(item, bytes):
                is_text = item.decode(errors="ignore").encode() == item
                fields[name] = item.decode() if is_text else None
                fields[f"{name}_base64"] = base64.b64encode(item).decode()
            else:
                fields[name] = plain(item)
        return fields
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    return value.name if isinstance(value, enum.Enum) else value
