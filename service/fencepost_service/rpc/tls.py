"""A voter's own certificate, reloaded as it changes, and the check of each caller's."""

import logging
import math
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509

from fencepost_files.pem import KeyPair, PemFile, as_pem, identity_of
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity, Role, server_name
from fencepost_model.limits import CERTIFICATE_NAME_BYTES
from fencepost_service import authority
from fencepost_service.config import VoterConfig
from fencepost_service.core.identities import Identities, own_form
from fencepost_service.core.revocations import Revocations

logger = logging.getLogger(__name__)

RpcContext = grpc.aio.ServicerContext[Any, Any]

REVOKED = "the certificate is revoked"

_LINK_OPTIONS = (
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.enable_channelz", 0),  # it counts and times every message
    ("grpc.http2.lookahead_bytes", 1024 * 1024),
)
CLIENT_OPTIONS = (
    *_LINK_OPTIONS,
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 30_000),  # a ping may queue behind megabytes on a slow link
    ("grpc.http2.ping_timeout_ms", 30_000),
)
PEER_OPTIONS = (
    *_LINK_OPTIONS,
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.max_receive_message_length", 16 * 1024 * 1024),
)


@dataclass(frozen=True)
class Principal:
    identity: Identity
    chain: tuple[x509.Certificate, ...]
    """Its certificate, and the issuers that it sent."""
    names: tuple[str, ...]
    """All by which it can be revoked."""


class Tls:
    def __init__(self, base: Path, config: VoterConfig) -> None:
        files = config.tls
        self._paths = [base / files.authority, base / files.certificate, base / files.key]
        self._name = config.name
        self._failed: list[PemFile] = []
        self.identities = config.settings.identities
        """If the file names no cluster, it is the one that the first certificate names."""
        self.generation = 0
        """Counts the reloads."""
        self._adopt([PemFile.read(path) for path in self._paths], is_first=True)

    @property
    def cluster(self) -> str:
        return self.identities.cluster

    def reload(self) -> None:
        """Files that are half replaced, wrong or not yet valid leave the old ones in use."""
        pems: list[PemFile] = []
        try:
            pems = [PemFile.read(path) for path in self._paths]
            if pems != self._files or time.time() > self._dates_change_at:
                self._adopt(pems, is_first=False)
                self.generation += 1
                logger.info("certificates reloaded")
        except InvalidRequest as error:
            if pems != self._failed:
                logger.warning("keeping the old certificates: %s", error)
            self._failed = pems

    def server_credentials(self) -> grpc.ServerCredentials:
        in_use = self._server_config

        def fetch() -> Any:
            """Called at each handshake. It must give None unless something has changed: gRPC can
            crash if it swaps certificates while another handshake is starting.
            """
            nonlocal in_use
            before, in_use = in_use, self._server_config
            return None if in_use is before else in_use

        return grpc.dynamic_ssl_server_credentials(
            in_use, fetch, require_client_authentication=True
        )

    def channel_to(self, name: str, address: str) -> grpc.aio.Channel:
        trusted, certificate, key = self._in_use
        options: list[tuple[str, int | str]] = [
            *PEER_OPTIONS,
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
        ]
        if not self.identities.rules:  # under rules, it is the host that we dial that is checked
            options.append(("grpc.ssl_target_name_override", server_name(self.cluster, name)))
        credentials = grpc.ssl_channel_credentials(trusted, key, certificate)
        return grpc.aio.secure_channel(address, credentials, options)

    async def admit(
        self, context: RpcContext, roles: Container[Role], revocations: Revocations
    ) -> Principal:
        """The caller, unless its call is aborted."""
        found = context.auth_context()
        chain = _chain(b"".join([*found["x509_pem_cert"], *found.get("x509_pem_cert_chain", ())]))
        deny = partial(context.abort, grpc.StatusCode.PERMISSION_DENIED)
        identity = self.identities.of(names := authority.names_of(chain[0]))
        if identity is None:
            await deny(f"the certificate names no role in this cluster: {_shown(chain[0])}")
        assert identity
        if identity.role not in roles:
            await deny(f"the {identity.role} role may not call this service")
        if (own := own_form(names)) and own.cluster == self.cluster:
            names.append(own.name)  # it may have been revoked before the file had rules
        principal = Principal(identity, chain, tuple(names))
        if objection := self.objection(principal, revocations):
            await deny(objection)
        return principal

    def objection(self, principal: Principal, revocations: Revocations) -> str:
        """TLS checks a certificate once, and a stream can outlive what it found."""
        path = self._path_to_trust(principal.chain)
        if path is None:
            return "the certificate's authority is no longer trusted"
        if _expiry(path) < time.time():
            return "the certificate has expired"
        if revocations.cover(principal.identity, principal.names):
            return REVOKED
        return ""

    def _adopt(self, pems: list[PemFile], *, is_first: bool) -> None:
        authorities, certificate, key = pems
        where, now = certificate.path, time.time()
        chain, trusted = KeyPair.parse(certificate, key).chain, authorities.certificates()
        identities = self._check_is_ours(chain[0])
        path = authority.path_to_trust(chain, trusted)
        if path is None:
            raise InvalidRequest(f"{where} was not issued by an authority in {authorities.path}")
        if _expiry(path) < time.time():
            renew = "have its issuer renew it" if identities.rules else "run `fencepost cert renew`"
            raise InvalidRequest(f"{where} has expired; {renew}")
        if (start := max(each.not_valid_before_utc for each in path)).timestamp() > now:
            early = f"{where} is not valid until {start:%F %T} UTC"
            if not is_first:
                raise InvalidRequest(early)
            logger.warning("%s, and nobody can connect before then", early)
        self._files, self.identities = pems, identities
        self.expires, self.warn_from = _expiry(path), authority.renewal_time(path)
        self._dates_change_at = _next_date([*trusted, *chain], now)
        roots, own = _for_grpc(trusted, path), _for_grpc(chain, path)
        self._in_use = roots, own, key.data
        self._path_to_trust = lru_cache(4096)(lambda each: authority.path_to_trust(each, trusted))
        self._server_config = grpc.ssl_server_certificate_configuration([(key.data, own)], roots)

    def _check_is_ours(self, own: x509.Certificate) -> Identities:
        identities, where = self.identities, self._paths[1]
        if not identities.cluster and (named := identity_of(own)):
            identities = Identities(named.cluster)
        identity = identities.of(authority.names_of(own))
        if identity is None or not identities.may_be_voter(identity, self._name):
            raise InvalidRequest(
                f"{where} is not a certificate for the voter {self._name!r}: {_shown(own)}; give"
                " it its own, or in a shared file give that name the voter role in [[identities]]"
            )
        if identities.rules and identity.name in identities.revoked:
            raise InvalidRequest(f"{where} is for {identity.name}, which the file lists as revoked")
        if not authority.serves_and_calls(own):
            raise InvalidRequest(f"{where} must be for both uses, serverAuth and clientAuth")
        names = {name.lower() for name in authority.names_of(own)}
        return replace(identities, voter_names=identities.voter_names | names)


@lru_cache(4096)
def _chain(pems: bytes) -> tuple[x509.Certificate, ...]:
    return tuple(x509.load_pem_x509_certificates(pems))


def _shown(certificate: x509.Certificate) -> str:
    names = ", ".join(map(ascii, authority.names_of(certificate)))
    return f"it is for {names[:CERTIFICATE_NAME_BYTES]}" if names else "it has no URI or DNS name"


def _for_grpc(given: list[x509.Certificate], own_path: list[x509.Certificate]) -> bytes:
    """It takes the first issuer that it finds, even one that has expired and been renewed."""
    kept = [each for each in given if each in own_path or authority.is_current(each, given)]
    return as_pem(kept)


def _next_date(certificates: Iterable[x509.Certificate], now: float) -> float:
    """When the next of them starts or ends."""
    dates = (
        date.timestamp()
        for each in certificates
        for date in (each.not_valid_before_utc, each.not_valid_after_utc)
    )
    return min((date for date in dates if date > now), default=math.inf)


def _expiry(certificates: Iterable[x509.Certificate]) -> int:
    return int(min(each.not_valid_after_utc for each in certificates).timestamp())
