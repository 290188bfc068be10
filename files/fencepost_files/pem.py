"""Certificates and keys in PEM files, checked before gRPC sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from fencepost_files.settings import read_file
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


class PemFile(NamedTuple):
    """A file as it was when read. Its issuer may replace it at any moment."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, read_file(path))

    def certificates(self) -> list[x509.Certificate]:
        try:
            return x509.load_pem_x509_certificates(self.data)
        except ValueError:
            raise InvalidRequest(f"{self.path} holds no PEM certificate") from None

    def private_key(self) -> Key:
        try:
            key = serialization.load_pem_private_key(self.data, password=None)
        except (ValueError, TypeError):
            raise InvalidRequest(f"{self.path} holds no unencrypted PEM private key") from None
        except UnsupportedAlgorithm:
            key = None
        if isinstance(key, rsa.RSAPrivateKey) or (
            isinstance(key, ec.EllipticCurvePrivateKey)
            and isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
        ):
            return key
        raise InvalidRequest(
            f"{self.path} holds a kind of key that gRPC lacks; use P-256, P-384 or RSA"
        )


@dataclass(frozen=True)
class KeyPair:
    chain: list[x509.Certificate]
    """The certificate itself, then any issuers."""
    key: Key

    @classmethod
    def parse(cls, certificate: PemFile, key: PemFile) -> Self:
        """Checks both, since gRPC aborts the whole process on a half-written key."""
        pair = cls(certificate.certificates(), key.private_key())
        if pair.key.public_key() != pair.chain[0].public_key():
            raise InvalidRequest(f"{key.path} is not the key of {certificate.path}")
        return pair

    @classmethod
    def read(cls, certificate: Path, key: Path) -> Self:
        return cls.parse(PemFile.read(certificate), PemFile.read(key))

    def certificate_pem(self) -> bytes:
        return as_pem(self.chain)

    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


def as_pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)


def is_in_date(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def identity_of(certificate: x509.Certificate) -> Identity | None:
    """Whom it names, if it is in fencepost's own form."""
    uris = alternative_names(certificate, x509.UniformResourceIdentifier)
    return Identity.from_uri(uris[0]) if len(uris) == 1 else None


def alternative_names(certificate: x509.Certificate, *kinds: type[x509.GeneralName]) -> list[str]:
    return [
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, kinds)
    ]
