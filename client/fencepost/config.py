"""A client's file, and the channels that it describes."""

import os
from datetime import UTC, datetime
from pathlib import Path

import grpc
import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fencepost.arguments import path_of
from fencepost_model.errors import InvalidRequest, PermissionDenied
from fencepost_model.identity import (
    Identity,
    Role,
    check_address,
    check_label,
    server_name,
    warning_time,
)
from fencepost_model.limits import CONFIG_FILE_BYTES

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


class _File(msgspec.Struct, forbid_unknown_fields=True):
    voters: dict[str, str]
    tls: _TlsFiles
    cluster: str | None = None


class Config:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = path_of(path, "config").absolute()
        try:
            file = msgspec.toml.decode(_read(path).decode("utf-8-sig"), type=_File)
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
        self.voters, self.cluster = file.voters, file.cluster
        tls = file.tls
        self._paths = [path.parent / name for name in (tls.authority, tls.key, tls.certificate)]
        pems = [_read_setting(path, tls, name) for name in ("authority", "key", "certificate")]
        own = self._check_certificate(pems)
        self.identity = None if tls.check_host else _own_form(own)
        """If the certificate is in fencepost's own form. Otherwise only the cluster knows it."""
        if self.identity and self.identity.role is Role.VOTER:
            raise PermissionDenied(f"{self._paths[2]} names no role that may call a cluster")

    def channel_to(self, voter: str, address: str) -> grpc.aio.Channel:
        """Reads the certificates afresh, so that a new lane picks up a rotation."""
        pems = [_read(path) for path in self._paths]
        # gRPC aborts the whole process on a half-written key.
        if pems != self._sound_pems or self.expires < datetime.now(UTC):
            self._check_certificate(pems)
        options: list[tuple[str, int | str]] = [*_CHANNEL_OPTIONS]
        if self.identity:  # otherwise it is the host that we dial that is checked
            name = server_name(self.identity.cluster, voter)
            options.append(("grpc.ssl_target_name_override", name))
        return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)

    def _check_certificate(self, pems: list[bytes]) -> x509.Certificate:
        """A failed handshake would not say any of this."""
        trusted_path, key_path, own_path = self._paths
        trusted, chain = _certificates(trusted_path, pems[0]), _certificates(own_path, pems[2])
        own, key = chain[0], _private_key(key_path, pems[1])
        if key.public_key() != own.public_key():
            raise InvalidRequest(f"{key_path} is not the key of {own_path}")
        if all(each.issuer != authority.subject for each in chain for authority in trusted):
            raise PermissionDenied(f"{own_path} was not issued by an authority in {trusted_path}")
        if own.not_valid_after_utc < datetime.now(UTC):
            renew = "run `fencepost cert renew`" if _own_form(own) else "have its issuer renew it"
            raise PermissionDenied(f"{own_path} has expired; {renew}")
        self._sound_pems, self.expires = pems, own.not_valid_after_utc
        self.warn_from = warning_time(own.not_valid_before_utc, own.not_valid_after_utc)
        return own


def _own_form(certificate: x509.Certificate) -> Identity | None:
    uris = [
        uri
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
    ]
    return Identity.from_uri(uris[0]) if len(uris) == 1 else None


def _certificates(path: Path, pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise InvalidRequest(f"{path} holds no PEM certificate") from None


def _private_key(path: Path, pem: bytes) -> ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey:
    try:
        key = load_pem_private_key(pem, password=None)
    except (ValueError, TypeError):
        raise InvalidRequest(f"{path} holds no unencrypted PEM private key") from None
    except UnsupportedAlgorithm:
        key = None
    if isinstance(key, rsa.RSAPrivateKey) or (
        isinstance(key, ec.EllipticCurvePrivateKey)
        and isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    ):
        return key
    raise InvalidRequest(f"{path} holds a kind of key that gRPC lacks; use P-256, P-384 or RSA")


def _read_setting(path: Path, tls: _TlsFiles, setting: str) -> bytes:
    """The PEM file that a setting of the client's file at `path` names."""
    where = f"tls.{setting} in {path}"
    if not (name := getattr(tls, setting)):
        raise InvalidRequest(f"{where}: it is empty; name a PEM file")
    try:
        return _read(path.parent / name)
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}") from None


def _read(path: Path) -> bytes:
    """A huge file, given by mistake, is not read to its end."""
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
