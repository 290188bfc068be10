"""A client's PEM files, which their issuer may replace at any moment."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import grpc
from cryptography import x509

from fencepost.config.settings import Settings, read_pem
from fencepost_files.pem import KeyPair, PemFile, as_pem, identity_of, is_in_date
from fencepost_model.errors import InvalidRequest, PermissionDenied

CLOCK_SLACK = timedelta(minutes=5)
"""A first certificate may start this far ahead, as our clock may be behind the voters'."""


class Credentials:
    """What is in use. Files that are half replaced, wrong or not yet valid do not change it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, trusted = settings, read_pem(settings.authority, "authority")
        self._authority_path, self._authorities = trusted.path, trusted.certificates()
        self._chain_file, self._key_file = self._read_own()
        self.name = self._chain_file.path
        self._chain = KeyPair.parse(self._chain_file, self._key_file).chain
        self._check_not_expired()
        if (start := self.certificate.not_valid_before_utc) > datetime.now(UTC) + CLOCK_SLACK:
            raise PermissionDenied(f"{self.name} is not valid until {start:%F %T} UTC")

    @property
    def certificate(self) -> x509.Certificate:
        return self._chain[0]

    @property
    def suspicion(self) -> str:
        """The end of a message on why no handshake worked. A voter does not say why it refuses."""
        trusted = [each.subject for each in self._authorities]
        if any(each.issuer in trusted for each in self._chain):
            return ""
        return (
            f"; {self.name} was not issued by an authority in {self._authority_path},"
            " so see that the voters trust its issuer"
        )

    def reload(self) -> None:
        """Takes up the certificate on the disk, if it is a new one and good now."""
        with suppress(InvalidRequest):
            files = self._read_own()
            if files != (self._chain_file, self._key_file):
                chain = KeyPair.parse(*files).chain
                if is_in_date(chain[0]):
                    self._chain = chain
                    self._chain_file, self._key_file = files

    def for_channel(self) -> grpc.ChannelCredentials:
        self.reload()
        self._check_not_expired()
        with suppress(InvalidRequest):
            self._authorities = read_pem(self._settings.authority, "authority").certificates()
        # gRPC tries only the first authority of a name, even if its renewal comes next.
        trusted = as_pem(list(filter(is_in_date, self._authorities)) or self._authorities)
        return grpc.ssl_channel_credentials(trusted, self._key_file.data, self._chain_file.data)

    def _read_own(self) -> tuple[PemFile, PemFile]:
        return read_pem(self._settings.certificate, "certificate"), read_pem(
            self._settings.key, "key"
        )

    def _check_not_expired(self) -> None:
        """Says so itself, since a failed handshake would not."""
        if self.certificate.not_valid_after_utc < datetime.now(UTC):
            is_ours = identity_of(self.certificate)
            renew = "run `fencepost cert renew`" if is_ours else "have its issuer renew it"
            raise PermissionDenied(f"{self.name} has expired; {renew}")
