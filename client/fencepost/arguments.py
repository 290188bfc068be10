"""Turning callers' values into the protocol's, or saying what is wrong with them."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from google.protobuf.message import Message

from fencepost_model.errors import InvalidRequest
from fencepost_model.limits import TTL_MS

Duration = float | timedelta
"""Seconds, or a timedelta."""

Built = TypeVar("Built", bound=Message)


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


def build(kind: Callable[..., Built], **fields: Any) -> Built:
    try:
        return kind(**fields)
    except (TypeError, ValueError):
        raise wrong_type() from None


def wrong_type() -> InvalidRequest:
    """protobuf's own message would quote the value, which may be a key or a payload."""
    return InvalidRequest(
        "an argument has the wrong type: keys, owners and names are valid str; payloads and"
        " digests are bytes; fences, generations, versions and revisions are ints from 0"
    )
