"""Durations as people write them in flags and files."""

import re

from fencepost_model.errors import InvalidRequest

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    """Seconds, from forms such as `90`, `1.5s`, `15m` or `1h30m`."""
    compact = re.sub(r"(?<=[a-z])\s+|\s+(?=[a-z])", "", text.strip().lower())
    number = r"(\d{1,12}(?:\.\d+)?)"
    if re.fullmatch(number, compact, re.ASCII):
        return float(compact)
    part = number + "(ms|s|m|h|d)"
    if not re.fullmatch(f"(?:{part})+", compact, re.ASCII):
        raise InvalidRequest(f"{text!r} is not a duration; write it like 500ms, 30s, 15m or 2h")
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(part, compact))
