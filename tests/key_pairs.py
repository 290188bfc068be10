"""Reading, redating and writing a caller's certificate, as an outside issuer would."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from fencepost_files.pem import KeyPair


def read_pair(folder):
    return KeyPair.read(folder / "cert.pem", folder / "key.pem")


def write_pair(folder, pair):
    (folder / "key.pem").write_bytes(pair.key_pem())
    (folder / "cert.pem").write_bytes(pair.certificate_pem())


def redated(pair, issuer, starts_in_s, ends_in_s):
    old, now = pair.chain[0], datetime.now(UTC).replace(tzinfo=None)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        x509.random_serial_number(),
        now + timedelta(seconds=starts_in_s),
        now + timedelta(seconds=ends_in_s),
        list(old.extensions),
    )
    return KeyPair([builder.sign(issuer.key, hashes.SHA256())], pair.key)
