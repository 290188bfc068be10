"""Adding a name to `revoked` in a shared file, with the operator's comments and layout kept."""

import fcntl
import json
import os
import re
import stat
from contextlib import ExitStack
from pathlib import Path

import msgspec

from fencepost_model.errors import InvalidRequest
from fencepost_service import config
from fencepost_service.config import SharedFile
from fencepost_service.provision.cluster_folder import replace_file

_LIST_OPENS = re.compile(r"""^[ \t]*["']?revoked["']?[ \t]*=[ \t]*\[""", re.MULTILINE)


def list_as_revoked(path: Path, cluster: str, name: str) -> None:
    """Raises InvalidRequest or OSError if the file is left without the name."""
    path = path.resolve()
    with ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        fcntl.flock(folder, fcntl.LOCK_EX)  # so that two at once both count
        file = config.read(path)
        if not isinstance(file, SharedFile) or file.cluster != cluster:
            raise InvalidRequest(f"it is not the shared file of {cluster}")
        if name not in file.revoked:
            text = _with_name(path.read_bytes().decode("utf-8-sig"), name)
            replace_file(path, text.encode(), stat.S_IMODE(path.stat().st_mode))


def _with_name(text: str, name: str) -> str:
    before, quoted = msgspec.toml.decode(text), json.dumps(name)
    if "revoked" not in before:
        return f"revoked = [{quoted}]\n{text}"
    item = f"{quoted}, " if before["revoked"] else quoted
    text = _LIST_OPENS.sub(lambda opening: opening[0] + item, text, count=1)
    if msgspec.toml.decode(text) != before | {"revoked": [name, *before["revoked"]]}:
        raise InvalidRequest("its list of revoked names is laid out in an unusual way")
    return text
