"""Between tooz's names and errors, and ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote_to_bytes

import tooz
from tooz import coordination

import fencepost as fp


def key_for(kind: str, *names: bytes | str) -> str:
    """tooz's names are any bytes. Quoted, they have no `/`, so none starts like another's keys."""
    return "/".join(["tooz", kind, *(quote(name, safe="") for name in names)])


def name_in(key: str) -> bytes:
    return unquote_to_bytes(key.rpartition("/")[2])


@contextmanager
def as_tooz_errors() -> Iterator[None]:
    try:
        yield
    except (fp.Unavailable, fp.NotTransmitted, fp.OutcomeUnknown) as error:
        raise coordination.ToozConnectionError(str(error), error) from error
    except fp.FencepostError as error:
        raise tooz.ToozError(str(error), error) from error
