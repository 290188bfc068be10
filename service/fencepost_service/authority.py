"""The cluster's certificate authority, and what its certificates say."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fencepost_files.pem import Key, KeyPair, alternative_names, is_in_date
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity, Role, server_name, warning_time

AUTHORITY_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=365)
_CLOCK_SLACK, _SLACK_SHARE = timedelta(hours=1), 0.1
"""A certificate starts this early, or by this share of its life: a short one must not look old."""
_AUTHORITY_NOTICE, _AUTHORITY_NOTICE_SHARE = timedelta(days=30), 0.1
"""Less than a leaf's share, since SPIRE uses a CA until a sixth of its life is left."""


def new_authority(cluster: str) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"fencepost {cluster} {x509.random_serial_number() % 10**8}")
    builder = (
        _builder(name, name, key, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
    )
    return KeyPair([builder.sign(key, hashes.SHA256())], key)


def issue(issuer: KeyPair, identity: Identity, hosts: Sequence[str], life: timedelta) -> KeyPair:
    _check_in_date(issuer)
    key = ec.generate_private_key(ec.SECP256R1())
    names: list[x509.GeneralName] = [x509.UniformResourceIdentifier(identity.uri)]
    purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
    if identity.role is Role.VOTER:  # nobody else may pose as a server
        purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
        own_name = server_name(identity.cluster, identity.name)
        names += map(_host_name, dict.fromkeys([own_name, *hosts]))
    builder = (
        _builder(_name(identity.name), issuer.chain[0].subject, key, life)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(_key_identifier_of(issuer), critical=False)
    )
    return KeyPair([builder.sign(issuer.key, hashes.SHA256())], key)


def names_of(certificate: x509.Certificate) -> list[str]:
    """Its URIs, and then its DNS names in lower case."""
    hosts = [host.lower() for host in alternative_names(certificate, x509.DNSName)]
    return alternative_names(certificate, x509.UniformResourceIdentifier) + hosts


def serves_and_calls(certificate: x509.Certificate) -> bool:
    needed = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}
    return all(
        needed.issubset(extension.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.ExtendedKeyUsage)
    )


def hosts_of(certificate: x509.Certificate) -> list[str]:
    return alternative_names(certificate, x509.DNSName, x509.IPAddress)


def issuer_among(
    certificate: x509.Certificate, trusted: Sequence[x509.Certificate]
) -> x509.Certificate | None:
    """Of an authority and its renewal with the same key, the one that is good for longer."""
    for issuer in sorted(trusted, key=_standing, reverse=True):
        try:
            certificate.verify_directly_issued_by(issuer)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return issuer
    return None


def path_to_trust(
    chain: Sequence[x509.Certificate], trusted: Sequence[x509.Certificate]
) -> list[x509.Certificate] | None:
    """From the first of `chain`, through any of the rest, to a trusted authority.

    TLS has checked the path in full. This finds it again, to see whether it still stands.
    """
    path, rest = [chain[0]], [each for each in chain[1:] if is_authority(each)]
    while (root := issuer_among(path[-1], trusted)) is None:
        if (issuer := issuer_among(path[-1], rest)) is None:
            return None
        path.append(issuer)
        rest.remove(issuer)
    return [*path, root]


def is_current(certificate: x509.Certificate, others: Sequence[x509.Certificate]) -> bool:
    """It is in date, and none of the others is a renewal of it that is in date too."""
    return is_in_date(certificate) and not any(
        (other.subject, other.issuer) == (certificate.subject, certificate.issuer)
        and other.public_key() == certificate.public_key()
        and _standing(other) > _standing(certificate)
        for other in others
    )


def renewal_time(path: Sequence[x509.Certificate]) -> int:
    """The Unix time by which a certificate, or one of its issuers, should have been renewed."""
    own, *issuers = path
    times = [warning_time(own.not_valid_before_utc, own.not_valid_after_utc)]
    for issuer in issuers:
        start, end = issuer.not_valid_before_utc, issuer.not_valid_after_utc
        notice = min(_AUTHORITY_NOTICE, (end - start) * _AUTHORITY_NOTICE_SHARE)
        times.append(int((end - notice).timestamp()))
    return min(times)


def is_authority(certificate: x509.Certificate) -> bool:
    return any(
        isinstance(extension.value, x509.BasicConstraints) and extension.value.ca
        for extension in certificate.extensions
    )


def constrains_names(issuer: KeyPair) -> bool:
    return any(
        isinstance(extension.value, x509.NameConstraints)
        for certificate in issuer.chain
        for extension in certificate.extensions
    )


def _standing(certificate: x509.Certificate) -> tuple[bool, datetime]:
    return is_in_date(certificate), certificate.not_valid_after_utc


def _check_in_date(issuer: KeyPair) -> None:
    for certificate in issuer.chain:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        name = certificate.subject.rfc4514_string()
        if end < datetime.now(UTC):
            raise InvalidRequest(
                f"the CA {name} expired on {end:%F}; give `init` or `cert rotate-ca` another"
            )
        if start > datetime.now(UTC):
            raise InvalidRequest(f"the CA {name} is not valid until {start:%F %R} UTC")


def _key_identifier_of(issuer: KeyPair) -> x509.AuthorityKeyIdentifier:
    """It tells two CAs with one subject apart. A CA that states its own may derive it any way."""
    try:
        stated = issuer.chain[0].extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
    except x509.ExtensionNotFound:
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key())
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(stated.value)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: Key, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - min(_CLOCK_SLACK, life * _SLACK_SHARE)).replace(tzinfo=None),
        not_valid_after=(now + life).replace(tzinfo=None),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _key_usage(signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return x509.DNSName(host)
