"""A voter's own certificate, reloaded as it changes, and the check of each caller's."""

import logging
import time
from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509

from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity, Role, server_name
from fencepost_service import authority
from fencepost_service.config import VoterConfig, read_file

logger = logging.getLogger(__name__)

RpcContext = grpc.aio.ServicerContext[Any, Any]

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
    certificate: x509.Certificate


class Tls:
    def __init__(self, base: Path, config: VoterConfig) -> None:
        files = config.tls
        self._paths = [base / files.authority, base / files.certificate, base / files.key]
        self._name = config.name
        self._failed: list[bytes] = []
        self.cluster = ""
        self.generation = 0
        """Counts the reloads."""
        self._adopt([read_file(path) for path in self._paths])

    def reload(self) -> None:
        """Files that are half replaced, or wrong, leave the old ones in use."""
        pems: list[bytes] = []
        try:
            pems = [read_file(path) for path in self._paths]
            if pems != self._pems:
                self._adopt(pems)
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
        trusted, certificate, key = self._pems
        options = (
            *PEER_OPTIONS,
            ("grpc.ssl_target_name_override", server_name(self.cluster, name)),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
        )
        credentials = grpc.ssl_channel_credentials(trusted, key, certificate)
        return grpc.aio.secure_channel(address, credentials, options)

    async def admit(
        self, context: RpcContext, roles: Container[Role], revoked: Container[str] = ()
    ) -> Principal:
        """The caller, unless its call is aborted."""
        (pem,) = context.auth_context()["x509_pem_cert"]
        principal = _principal(pem)
        deny = partial(context.abort, grpc.StatusCode.PERMISSION_DENIED)
        if principal is None or principal.identity.cluster != self.cluster:
            await deny("the certificate names no role in this cluster")
        assert principal
        if principal.identity.role not in roles:
            await deny(f"the {principal.identity.role} role may not call this service")
        if objection := self.objection(principal, revoked):
            await deny(objection)
        return principal

    def objection(self, principal: Principal, revoked: Container[str] = ()) -> str:
        """TLS checks a certificate once, and a stream can outlive what it found."""
        issuer = self._issuer_of(principal.certificate)
        if issuer is None:
            return "the certificate's authority is no longer trusted"
        if _expiry(principal.certificate, issuer) < time.time():
            return "the certificate has expired"
        if principal.identity.name in revoked:
            return "the certificate is revoked"
        return ""

    def _adopt(self, pems: list[bytes]) -> None:
        where = self._paths[1]
        try:
            own = authority.KeyPair.from_pem(pems[1], pems[2]).chain[0]
        except InvalidRequest as error:
            raise InvalidRequest(f"{where}: {error}") from None
        try:
            trusted = x509.load_pem_x509_certificates(pems[0])
        except ValueError:
            raise InvalidRequest(f"{self._paths[0]} holds no PEM certificate") from None
        identity, issuer = authority.identity_of(own), authority.issuer_among(own, trusted)
        if not identity or identity != Identity(
            self.cluster or identity.cluster, Role.VOTER, "", self._name
        ):
            raise InvalidRequest(f"{where} is not a certificate for the voter {self._name!r}")
        if issuer is None:
            raise InvalidRequest(f"{where} was not issued by an authority in {self._paths[0]}")
        if _expiry(own, issuer) < time.time():
            raise InvalidRequest(f"{where} has expired; run `fencepost cert renew`")
        self._pems, self.cluster, self.expires = pems, identity.cluster, _expiry(own, issuer)
        self._issuer_of = lru_cache(4096)(lambda leaf: authority.issuer_among(leaf, trusted))
        self._server_config = grpc.ssl_server_certificate_configuration(
            [(pems[2], pems[1])], pems[0]
        )


@lru_cache(4096)
def _principal(pem: bytes) -> Principal | None:
    certificate = x509.load_pem_x509_certificate(pem)
    identity = authority.identity_of(certificate)
    return Principal(identity, certificate) if identity else None


def _expiry(*certificates: x509.Certificate) -> int:
    return int(min(each.not_valid_after_utc for each in certificates).timestamp())
