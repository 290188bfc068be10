"""Who a certificate says its holder is."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from fencepost_model.errors import InvalidRequest
from fencepost_proto.lanes_pb2 import Caller

CLUSTER_METADATA = "fencepost-cluster"
"""The gRPC metadata in which an empty voter names its cluster."""
TENANT_METADATA = "fencepost-tenant"
"""That in which an admin names the tenant that it looks into."""

_LABEL = "[a-z0-9][a-z0-9_-]{0,62}"
_HOST = r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9A-Fa-f:.]+\]"
_URI = re.compile(f"spiffe://({_LABEL})/({_LABEL})(?:/({_LABEL}))?/({_LABEL})")


class Role(StrEnum):
    VOTER = "voter"
    CLIENT = "client"
    READER = "reader"
    RECONCILER = "reconciler"
    ADMIN = "admin"


TENANT_ROLES = frozenset({Role.CLIENT, Role.READER, Role.RECONCILER})


@dataclass(frozen=True, slots=True)
class Identity:
    cluster: str
    role: Role
    tenant: str
    """Empty for voters, and for admins unless they have named one."""
    name: str
    """A label, or else the URI or DNS name that an identity rule matched."""

    @classmethod
    def from_wire(cls, caller: Caller) -> "Identity":
        return cls(caller.cluster, Role(caller.role), caller.tenant, caller.name)

    def to_wire(self) -> Caller:
        return Caller(cluster=self.cluster, role=self.role, tenant=self.tenant, name=self.name)

    @property
    def uri(self) -> str:
        parts = (self.cluster, self.role, self.tenant, self.name)
        return "spiffe://" + "/".join(part for part in parts if part)

    @classmethod
    def from_uri(cls, uri: str) -> "Identity | None":
        match = _URI.fullmatch(uri)
        if match is None or match[2] not in tuple(Role):
            return None
        identity = cls(match[1], Role(match[2]), match[3] or "", match[4])
        return identity if bool(identity.tenant) == (identity.role in TENANT_ROLES) else None


def is_label(text: str) -> bool:
    return bool(re.fullmatch(_LABEL, text))


def check_label(what: str, label: str) -> None:
    """Tenants and names go into paths, URIs and file names, so they keep to a small alphabet."""
    if not is_label(label):
        raise InvalidRequest(
            f"a {what} is 1 to 63 lower-case letters, digits, '-' or '_', and starts with"
            " a letter or digit"
        )


def check_address(address: str) -> None:
    match = re.fullmatch(rf"(?:{_HOST}):(\d{{1,5}})", address, re.ASCII)
    if match is None or not 0 < int(match[1]) < 65536:
        raise InvalidRequest(f"{address!r} is not an address; write HOST:PORT or [IPV6]:PORT")


def split_address(address: str) -> tuple[str, int]:
    """Of a checked address. An IPv6 host keeps its brackets."""
    host, _, port = address.rpartition(":")
    return host, int(port)


def server_name(cluster: str, voter: str) -> str:
    """The DNS name in a voter's certificate. Callers check it whatever address they dial."""
    return f"{voter}.{cluster}.fencepost"


def warning_time(valid_from: datetime, valid_until: datetime) -> int:
    """The Unix time from which a certificate should have been renewed.

    Issuers of short-lived ones renew them with a third or a half of their life left.
    """
    notice = min(timedelta(days=30), (valid_until - valid_from) / 4)
    return int((valid_until - notice).timestamp())


def name_of(member_id: str) -> str:
    """A member's ID is its name and a suffix, which the founders of early releases lack."""
    return member_id.partition("#")[0]
