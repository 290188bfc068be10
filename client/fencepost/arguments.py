"""Turning callers' values into the protocol's, or saying what is wrong with them."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from fencepost_model.errors import InvalidRequest
from fencepost_model.limits import REQUEST_BYTES, TTL_MS

Duration = float | timedelta
"""Seconds, or a timedelta."""

Built = TypeVar("Built", bound=Message)
Item = TypeVar("Item")


def seconds(duration: Duration, what: str) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, bool) or not isinstance(duration, (int, float)) or not duration >= 0:
        raise InvalidRequest(f"{what} is a number of seconds or a timedelta, and not negative")
    return duration


def ttl_ms(ttl: Duration) -> int:
    """Rounded up, so that nothing ends early."""
    milliseconds = seconds(ttl, "a TTL") * 1000
    if not 0 < milliseconds <= TTL_MS:
        raise InvalidRequest("a TTL is above 0 and at most 365 days")
    return math.ceil(milliseconds - 1e-6) or 1


def delay_ms(delay: Duration) -> int:
    """Rounded up, so that nothing is due early."""
    milliseconds = seconds(delay, "`after`") * 1000
    if milliseconds > TTL_MS:
        raise InvalidRequest("a record is due after at most 365 days")
    return math.ceil(milliseconds - 1e-6)


def path_of(path: str | os.PathLike[str], what: str) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise InvalidRequest(f"{what} is a path, not a {type(path).__name__}") from None


def check_function(value: object, what: str) -> None:
    if not callable(value):
        raise InvalidRequest(f"{what} is a function, not a {type(value).__name__}")


def each_of(items: Iterable[Item]) -> Iterator[Item]:
    try:
        return iter(items)
    except TypeError:
        kind = type(items).__name__
        raise InvalidRequest(f"a `_many` call takes an iterable, not a {kind}") from None


def build(kind: Callable[..., Built], **fields: Any) -> Built:
    """Refuses None, which protobuf would take for empty or 0. Give it no nested dicts."""
    if None in fields.values():
        raise wrong_type()
    check_lengths(fields)
    try:
        return kind(**fields)
    except (TypeError, ValueError):
        raise wrong_type() from None


def check_lengths(fields: dict[str, Any]) -> None:
    """Refuses what no request could hold, before protobuf copies it. Exact limits come later."""
    for name, value in fields.items():
        if isinstance(value, (str, bytes)) and len(value) > REQUEST_BYTES:
            raise InvalidRequest(
                f"the {name} is too long: a whole request is at most {REQUEST_BYTES} bytes"
            )


def optional(**fields: Any) -> dict[str, Any]:
    """For `build`: fields where None does mean "not given"."""
    return {name: value for name, value in fields.items() if value is not None}


def wrong_type() -> InvalidRequest:
    """protobuf's own message would quote the value, which may be a key or a payload."""
    return InvalidRequest(
        "an argument has the wrong type: keys, owners and names are valid str; payloads and"
        " digests are bytes; fences, generations, versions and revisions are ints from 0"
    )
