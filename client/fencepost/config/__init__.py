"""A client's settings, checked, and the channels that they describe."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import grpc
from cryptography import x509

from fencepost._process import green_threads
from fencepost.config.credentials import Credentials
from fencepost.config.settings import Source as Source
from fencepost.config.settings import settings_from
from fencepost_files.pem import identity_of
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


class Config:
    def __init__(self, source: Source, tenant: str | None = None) -> None:
        """`tenant` is the one that an admin looks into."""
        green_threads.refuse_if_patched()  # here, since every way to a voter starts with this
        settings, origin = settings_from(source)
        if not isinstance(settings.voters, Mapping):
            raise InvalidRequest("voters is a mapping from each voter's name to its address")
        if not settings.voters:
            raise InvalidRequest(f"{origin} lists no voter under [voters]")
        for name, address in settings.voters.items():
            check_label("voter's name", str(name))
            check_address(str(address))
        for what, label in (("cluster's name", settings.cluster), ("tenant", tenant)):
            if label is not None:
                check_label(what, str(label))
        self.voters, self.tenant = dict(settings.voters), tenant
        self._credentials = own = Credentials(settings)
        self.identity = None if settings.check_host else identity_of(own.certificate)
        """Who we are, if the certificate is in our own form. Otherwise only the cluster knows."""
        self.cluster = self.identity.cluster if self.identity else settings.cluster
        """The only one that is used. If nothing here names it, the voters' answers settle it."""
        if self.identity and self.identity.role is Role.VOTER:
            raise PermissionDenied(f"{own.name} names no role that may call a cluster")
        if settings.cluster not in (None, self.cluster):
            raise InvalidRequest(
                f"{origin} is for the cluster {settings.cluster!r}, but {own.name} is for"
                f" {self.cluster!r}"
            )
        if self.identity and tenant:
            self.identity = replace(self.identity, tenant=tenant)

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
