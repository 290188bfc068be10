"""A client's PEM files, which their issuer may replace at any moment."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from fencepost_model.errors import InvalidRequest, PermissionDenied
from fencepost_model.identity import Identity
from fencepost_model.limits import CONFIG_FILE_BYTES

CLOCK_SLACK = timedelta(minutes=5)
"""A first certificate may start this far ahead, as our clock may be behind the voters'."""


@dataclass(frozen=True)
class _KeyPair:
    key_pem: bytes
    chain_pem: bytes
    certificate: x509.Certificate


class Credentials:
    """What is in use. Files that are half replaced, wrong or not yet valid do not change it."""

    def __init__(self, authority: Path, key: Path, certificate: Path) -> None:
        self._authority_path, self._key_path, self._chain_path = authority, key, certificate
        self._authorities = _certificates(authority, read_file(authority))
        self._pair = self._checked_pair(read_file(key), read_file(certificate))
        self._check_not_expired()
        if (start := self.certificate.not_valid_before_utc) > datetime.now(UTC) + CLOCK_SLACK:
            raise PermissionDenied(f"{certificate} is not valid until {start:%F %T} UTC")

    @property
    def certificate(self) -> x509.Certificate:
        return self._pair.certificate

    @property
    def suspicion(self) -> str:
        """To end a message on why no handshake worked. A voter that refuses us does not say why."""
        chain = x509.load_pem_x509_certificates(self._pair.chain_pem)
        if any(each.issuer == trusted.subject for each in chain for trusted in self._authorities):
            return ""
        return (
            f"; {self._chain_path} was not issued by an authority in {self._authority_path},"
            " so see that the voters trust its issuer"
        )

    def reload(self) -> None:
        """Takes up the certificate on the disk, if it is a new one and good now."""
        with suppress(InvalidRequest):
            pems = read_file(self._key_path), read_file(self._chain_path)
            if pems != (self._pair.key_pem, self._pair.chain_pem):
                pair = self._checked_pair(*pems)
                if _is_in_date(pair.certificate):
                    self._pair = pair

    def for_channel(self) -> grpc.ChannelCredentials:
        self.reload()
        self._check_not_expired()
        with suppress(InvalidRequest):
            self._authorities = _certificates(self._authority_path, read_file(self._authority_path))
        # gRPC tries only the first authority of a name, even if its renewal comes next.
        authorities = list(filter(_is_in_date, self._authorities)) or self._authorities
        trusted = b"".join(each.public_bytes(Encoding.PEM) for each in authorities)
        return grpc.ssl_channel_credentials(trusted, self._pair.key_pem, self._pair.chain_pem)

    def _checked_pair(self, key_pem: bytes, chain_pem: bytes) -> _KeyPair:
        """gRPC aborts the whole process on a half-written key."""
        certificate = _certificates(self._chain_path, chain_pem)[0]
        if _private_key(self._key_path, key_pem).public_key() != certificate.public_key():
            raise InvalidRequest(f"{self._key_path} is not the key of {self._chain_path}")
        return _KeyPair(key_pem, chain_pem, certificate)

    def _check_not_expired(self) -> None:
        """A failed handshake would not say why."""
        if self.certificate.not_valid_after_utc < datetime.now(UTC):
            is_ours = own_form(self.certificate)
            renew = "run `fencepost cert renew`" if is_ours else "have its issuer renew it"
            raise PermissionDenied(f"{self._chain_path} has expired; {renew}")


def _is_in_date(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def own_form(certificate: x509.Certificate) -> Identity | None:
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


def read_file(path: Path) -> bytes:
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
