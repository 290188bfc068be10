"""Sizes as people write them in flags and files."""

import re
from decimal import Decimal

from fencepost_model.errors import InvalidRequest

_UNIT_BYTES = {
    "": 1,
    "b": 1,
    **{f"{letter}b": 1000**power for power, letter in enumerate("kmgt", start=1)},
    **{f"{letter}ib": 1024**power for power, letter in enumerate("kmgt", start=1)},
}


def parse_size(text: str) -> int:
    """Bytes, from forms such as `4096`, `10MB` or `1.5 GiB`."""
    match = re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?([a-z]*)", text.strip().lower(), re.ASCII)
    if not match or match[2] not in _UNIT_BYTES:
        raise InvalidRequest(f"{text!r} is not a size such as 4096, 10MB or 64MiB")
    return int(Decimal(match[1]) * _UNIT_BYTES[match[2]])
