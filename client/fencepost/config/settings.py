"""Where a client's settings come from: a file, the program, or the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from fencepost.arguments import path_of
from fencepost_files.pem import PemFile
from fencepost_files.settings import TlsFiles, settings_in
from fencepost_model.errors import InvalidRequest

Pem = bytes | str | os.PathLike[str]

_VARIABLES = "VOTERS", "TLS_AUTHORITY", "TLS_CERTIFICATE", "TLS_KEY"


@dataclass(frozen=True)
class Settings:
    """What a client's file holds, for a program that has no file."""

    voters: Mapping[str, str]
    """From each voter's name to its address."""
    authority: Pem
    """PEM data or its file's path, as are the next two. A file is read again when it changes."""
    certificate: Pem
    key: Pem = field(repr=False)
    cluster: str | None = None
    check_host: bool = False


Source = Settings | str | os.PathLike[str] | None
"""Settings, the path of a file, or None for the environment's."""


class _ClientTls(TlsFiles):
    check_host: bool = False


class _ClientFile(msgspec.Struct, forbid_unknown_fields=True):
    voters: dict[str, str]
    tls: _ClientTls
    cluster: str | None = None


def settings_from(source: Source) -> tuple[Settings, str]:
    """Also gives what to call their origin in a message."""
    if isinstance(source, Settings):
        return source, "the Settings"
    if source is None and not (source := os.environ.get("FENCEPOST_CONFIG")):
        return _from_environment(), "the environment"
    path = path_of(source, "config").absolute()
    with settings_in(path, "client") as settings:
        file = msgspec.convert(settings, _ClientFile)
    (tls := file.tls).check(named_in=path)
    authority, certificate, key = (
        path.parent / n for n in (tls.authority, tls.certificate, tls.key)
    )
    return Settings(file.voters, authority, certificate, key, file.cluster, tls.check_host), str(
        path
    )


def read_pem(pem: Pem, what: str) -> PemFile:
    if isinstance(pem, bytes):
        return PemFile(Path(f"the {what}"), pem)
    if isinstance(pem, str) and "-----BEGIN" in pem:
        return read_pem(pem.encode(), what)
    if isinstance(pem, str) and not os.path.exists(pem):  # noqa: PTH110
        # It may be a key in some other form, so it is not shown.
        raise InvalidRequest(f"the {what} is neither PEM data nor the path of a file")
    return PemFile.read(path_of(pem, f"the {what}"))


def _from_environment() -> Settings:
    given = {name: os.environ.get(f"FENCEPOST_{name}", "").strip() for name in _VARIABLES}
    if missing := [f"FENCEPOST_{name}" for name, value in given.items() if not value]:
        raise InvalidRequest(f"give a config, or set FENCEPOST_CONFIG, or {', '.join(missing)}")
    listed, authority, certificate, key = given.values()
    pairs = [each.partition("=") for each in listed.split(",") if each.strip()]
    voters = {name.strip(): address.strip() for name, is_pair, address in pairs if is_pair}
    if len(voters) < len(pairs):
        raise InvalidRequest("FENCEPOST_VOTERS is NAME=HOST:PORT for each voter, parted by commas")
    cluster = os.environ.get("FENCEPOST_CLUSTER", "").strip() or None
    return Settings(voters, authority, certificate, key, cluster)
