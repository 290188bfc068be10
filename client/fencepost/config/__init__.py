"""A client's file, and the channels that it describes."""

import os
from datetime import datetime
from pathlib import Path

import grpc
import msgspec
from cryptography import x509

from fencepost._process import green_threads
from fencepost.arguments import path_of
from fencepost.config.credentials import Credentials, own_form, read_file
from fencepost_model.errors import InvalidRequest, PermissionDenied
from fencepost_model.identity import Role, check_address, check_label, server_name, warning_time

_CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),  # or every lane would share one connection
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),  # it counts and times every message
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 30_000),  # a ping may queue behind megabytes on a slow link
    ("grpc.http2.ping_timeout_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1024 * 1024),
)


class _TlsFiles(msgspec.Struct, forbid_unknown_fields=True):
    authority: str
    certificate: str
    key: str
    check_host: bool = False


class _ClientFile(msgspec.Struct, forbid_unknown_fields=True):
    voters: dict[str, str]
    tls: _TlsFiles
    cluster: str | None = None


class Config:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        green_threads.refuse_if_patched()  # here, since every way to a voter starts with a file
        path = path_of(path, "config").absolute()
        try:
            file = msgspec.toml.decode(read_file(path).decode("utf-8-sig"), type=_ClientFile)
        except UnicodeDecodeError:
            raise InvalidRequest(f"{path} is not UTF-8; save it as UTF-8") from None
        except msgspec.DecodeError as error:
            raise InvalidRequest(f"{path} is not a valid client's file: {error}") from None
        if not file.voters:
            raise InvalidRequest(f"{path} lists no voter under [voters]")
        for name, address in file.voters.items():
            check_label("voter's name", name)
            check_address(address)
        if file.cluster is not None:
            check_label("cluster's name", file.cluster)
        self.voters = file.voters
        authority, key, certificate = (
            _pem_file(path, file.tls, setting) for setting in ("authority", "key", "certificate")
        )
        self._credentials = Credentials(authority, key, certificate)
        self.identity = None if file.tls.check_host else own_form(self._credentials.certificate)
        """If the certificate is in fencepost's own form. Otherwise only the cluster knows it."""
        self.cluster = self.identity.cluster if self.identity else file.cluster
        """The only one that is used. If nothing here names it, the voters' answers settle it."""
        if self.identity and self.identity.role is Role.VOTER:
            raise PermissionDenied(f"{certificate} names no role that may call a cluster")
        if file.cluster not in (None, self.cluster):
            raise InvalidRequest(
                f"{path} is for the cluster {file.cluster!r}, but {certificate} is for"
                f" {self.cluster!r}"
            )

    @property
    def expires(self) -> datetime:
        return self._credentials.certificate.not_valid_after_utc

    @property
    def warn_from(self) -> int:
        return warning_time(self._credentials.certificate.not_valid_before_utc, self.expires)

    @property
    def suspicion(self) -> str:
        return self._credentials.suspicion

    def newest_certificate(self) -> x509.Certificate:
        """The one that a channel would have if it were made now."""
        self._credentials.reload()
        return self._credentials.certificate

    def channel_to(self, voter: str, address: str) -> grpc.aio.Channel:
        """Raises PermissionDenied while the certificate has expired and there is no next one."""
        options: list[tuple[str, int | str]] = [*_CHANNEL_OPTIONS]
        if self.identity:  # otherwise it is the host that we dial that is checked
            name = server_name(self.identity.cluster, voter)
            options.append(("grpc.ssl_target_name_override", name))
        return grpc.aio.secure_channel(address, self._credentials.for_channel(), options)


def _pem_file(path: Path, tls: _TlsFiles, setting: str) -> Path:
    """The file that a setting of the client's file at `path` names, if it can be read."""
    where = f"tls.{setting} in {path}"
    if not (name := getattr(tls, setting)):
        raise InvalidRequest(f"{where}: it is empty; name a PEM file")
    file: Path = path.parent / name
    try:
        read_file(file)
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}") from None
    return file
