"""Reading a file of settings, with errors that name the file and the setting at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from fencepost_model.errors import InvalidRequest
from fencepost_model.limits import CONFIG_FILE_BYTES


class TlsFiles(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    authority: str
    certificate: str
    key: str

    def check(self, named_in: Path) -> None:
        """Names the setting of any that cannot be read."""
        for setting in TlsFiles.__struct_fields__:
            with blaming(f"tls.{setting} in {named_in}"):
                if not (name := getattr(self, setting)):
                    raise InvalidRequest("it is empty; name a PEM file")
                read_file(named_in.parent / name)


@contextmanager
def settings_in(path: Path, whose: str) -> Iterator[dict[str, Any]]:
    """Gives the file's TOML. Whatever the block finds wrong with it is blamed on the file."""
    data = read_file(path)
    try:
        yield msgspec.toml.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidRequest(f"{path} is not UTF-8; save it as UTF-8") from None
    except (msgspec.DecodeError, InvalidRequest) as error:
        raise InvalidRequest(f"{path} is not a valid {whose}'s file: {error}") from None


def read_file(path: Path) -> bytes:
    """Reads settings or PEM. A huge file, given by mistake, is not read to its end."""
    try:
        with path.open("rb") as file:
            data = file.read(CONFIG_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    if len(data) > CONFIG_FILE_BYTES:
        raise InvalidRequest(
            f"{path} has more than {CONFIG_FILE_BYTES:,} bytes, the most for settings or PEM"
        )
    return data


@contextmanager
def blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{setting}: {error}") from None
