"""A voter's settings, from the file that all voters share or from one with its name filled in."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from fencepost_consensus.timing import Timing
from fencepost_files.settings import TlsFiles, blaming, settings_in
from fencepost_model import formats
from fencepost_model.durations import parse_duration
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import check_address, check_label, name_of, split_address
from fencepost_model.limits import CERTIFICATE_NAME_BYTES, HISTORY_BYTES, VOTERS
from fencepost_model.sizes import parse_size
from fencepost_model.validation import check_history_bytes, check_profile
from fencepost_proto.admin_pb2 import Member
from fencepost_proto.history_pb2 import Profile
from fencepost_service.core.identities import Identities, Rule
from fencepost_service.core.settings import Settings

LOG_KEEP_BYTES = 8 * 1024 * 1024
EPOCH_CAPACITY, FIXED_SLOTS = 131_072, 8
ELECTION_TIMEOUTS_S = 0.3, 30


class _Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Endpoint(_Section):
    listen: str
    advertise: str
    """What others dial."""


class HistorySettings(_Section):
    epoch_capacity: int = EPOCH_CAPACITY
    epochs: int | UnsetType = UNSET
    history_bytes: int | str | UnsetType = UNSET
    reclaim_batch: int = 1024
    retention: str = "15m"
    maintenance: str = "auto"
    tenant_share: int = 100

    @classmethod
    def of(cls, profile: Profile) -> "HistorySettings":
        return cls(
            epoch_capacity=profile.epoch_capacity,
            epochs=profile.epochs,
            reclaim_batch=profile.reclaim_batch,
            retention=f"{profile.retention_ms}ms",
            maintenance="manual" if profile.manual_maintenance else "auto",
            tenant_share=profile.tenant_share,
        )

    def profile(self) -> Profile:
        maintenance = self.maintenance.strip().lower()
        if maintenance not in ("auto", "manual"):
            raise InvalidRequest(f"maintenance is 'auto' or 'manual', not {self.maintenance!r}")
        retention_ms = round(parse_duration(self.retention) * 1000)
        try:
            profile = Profile(
                epoch_capacity=self.epoch_capacity,
                epochs=FIXED_SLOTS if self.epochs is UNSET else self.epochs,
                reclaim_batch=self.reclaim_batch,
                retention_ms=retention_ms,
                manual_maintenance=maintenance == "manual",
                tenant_share=self.tenant_share,
            )
        except ValueError as error:
            raise InvalidRequest(f"a history setting is negative or huge ({error})") from None
        check_profile(profile)
        return profile

    def growth_limit(self) -> int:
        """In bytes, or 0 for a fixed size. A file that spells out the default size still grows."""
        profile, given = self.profile(), self.history_bytes
        if given is UNSET:
            is_default = (self.epochs, self.epoch_capacity) == (FIXED_SLOTS, EPOCH_CAPACITY)
            grows = (self.epochs is UNSET or is_default) and not profile.manual_maintenance
            return HISTORY_BYTES if grows else 0
        with blaming("history_bytes"):
            check_history_bytes(limit := parse_size(str(given)), profile)
        return limit


@dataclass(frozen=True)
class VoterConfig:
    name: str
    data: str
    clients_listen: str
    peers_listen: str
    metrics: str
    """Where HTTP listens; empty for nowhere."""
    tls: TlsFiles
    settings: Settings
    keeps_quorum: bool = False
    """It holds back its stop while the others have no quorum without it."""


class _File(_Section, kw_only=True):
    data: str
    log_keep_bytes: int = LOG_KEEP_BYTES
    """Log kept for a voter that was away. One that missed more gets a snapshot."""
    without_features: list[str] = []
    """Features and formats not to advertise, so that an upgrade can still be rolled back."""
    election_timeout: str | UnsetType = UNSET
    """How long a follower waits to hear its leader. Raise it if voters are far apart."""
    tls: TlsFiles
    history: HistorySettings = msgspec.field(default_factory=HistorySettings)

    def _settings(self, name: str, listed: list[Member], identities: Identities) -> Settings:
        if unknown := set(self.without_features) - formats.ALL_FEATURES:
            raise InvalidRequest(f"without_features names no feature: {sorted(unknown)}")
        if self.log_keep_bytes < 0:
            raise InvalidRequest("log_keep_bytes is 0 or more")
        return Settings(
            name=name,
            profile=self.history.profile(),
            supported=formats.supported_without(self.without_features),
            log_keep_bytes=self.log_keep_bytes,
            identities=identities,
            listed=listed,
            history_bytes=self.history.growth_limit(),
            timing=self._timing(),
        )

    def _timing(self) -> Timing:
        if self.election_timeout is UNSET:
            return Timing()
        with blaming("election_timeout"):
            (least, most), seconds = ELECTION_TIMEOUTS_S, parse_duration(self.election_timeout)
            if not least <= seconds <= most:
                raise InvalidRequest(f"it is {least:g} s to {most:g} s, not {seconds:g} s")
        return Timing(seconds)


class OwnFile(_File, kw_only=True):
    """What `init` makes for each voter. Its certificate names the cluster."""

    id: str
    """Only the name in it counts: the data folder has the member's ID."""
    metrics: str = ""
    clients: Endpoint
    peers: Endpoint
    routes: dict[str, str] = {}
    """The other voters' peer addresses, by name or by member ID."""

    @property
    def names(self) -> list[str]:
        return [name_of(self.id)]

    def config_of(self, name: str) -> VoterConfig:
        addresses = {
            "clients.listen": self.clients.listen,
            "clients.advertise": self.clients.advertise,
            "peers.listen": self.peers.listen,
            "peers.advertise": self.peers.advertise,
            **({"metrics": self.metrics} if self.metrics else {}),
            **{f"routes.{member}": address for member, address in self.routes.items()},
        }
        for setting, address in addresses.items():
            with blaming(setting):
                check_address(address)
        listed = {
            name_of(id_): Member(id=id_, name=name_of(id_), peer_address=address)
            for id_, address in self.routes.items()
        }
        listed[name] = Member(
            name=name, client_address=self.clients.advertise, peer_address=self.peers.advertise
        )
        settings = self._settings(name, list(listed.values()), Identities())
        listens = self.clients.listen, self.peers.listen, self.metrics
        return VoterConfig(name, self.data, *listens, self.tls, settings)


class ListedVoter(_Section):
    clients: str
    peers: str
    metrics_port: int | None = None


class IdentityRule(_Section):
    match: str
    role: str
    tenant: str | None = None


class SharedFile(_File, kw_only=True, omit_defaults=True):
    cluster: str
    listen_host: str = ""
    """Empty for every interface."""
    revoked: list[str] = []
    """Names and patterns that every voter refuses, whatever its state says."""
    members: dict[str, ListedVoter]
    identities: list[IdentityRule] = []

    @property
    def names(self) -> list[str]:
        return list(self.members)

    def config_of(self, name: str) -> VoterConfig:
        self._check()
        own, host = self.members[name], bracketed(self.listen_host.strip() or _every_interface())
        with blaming("listen_host"):
            check_address(f"{host}:1")
        files = {key: _named(path, name) for key, path in msgspec.structs.asdict(self.tls).items()}
        listed = [
            Member(name=other, client_address=each.clients, peer_address=each.peers)
            for other, each in self.members.items()
        ]
        hosts = frozenset(host.lower() for member in listed for host in hosts_of(member))
        identities = Identities(self.cluster, self._rules(), frozenset(self.revoked), hosts)
        return VoterConfig(
            name=name,
            data=_named(self.data, name),
            clients_listen=f"{host}:{_port(own.clients)}",
            peers_listen=f"{host}:{_port(own.peers)}",
            metrics="" if own.metrics_port is None else f"{host}:{own.metrics_port}",
            tls=TlsFiles(**files),
            settings=self._settings(name, listed, identities),
        )

    def _check(self) -> None:
        check_label("cluster's name", self.cluster)
        used_by: dict[str, str] = {}
        for name, voter in self.members.items():
            check_label("voter's name", name)
            for side, address in (("clients", voter.clients), ("peers", voter.peers)):
                with blaming(setting := f"members.{name}.{side}"):
                    check_address(address)
                    if used_by.setdefault(address.lower(), setting) != setting:
                        raise InvalidRequest(f"{used_by[address.lower()]} has that address too")
            if voter.metrics_port is not None and not 0 < voter.metrics_port < 65536:
                raise InvalidRequest(f"members.{name}.metrics_port is 1 to 65535")
        for name in self.revoked:
            if not re.fullmatch(f"[!-~]{{1,{CERTIFICATE_NAME_BYTES}}}", name):
                raise InvalidRequest(f"revoked: {name!r} is not a name in ASCII, with no space")

    def _rules(self) -> list[Rule]:
        rules = []
        for number, rule in enumerate(self.identities, start=1):
            with blaming(f"rule {number} of [[identities]]"):
                rules.append(Rule.parse(rule.match, rule.role, rule.tenant))
        return rules


def load(path: Path, name: str | None = None) -> VoterConfig:
    """`name` chooses a voter from a shared file."""
    file = read(path)
    if name is None and isinstance(file, SharedFile):
        raise InvalidRequest(
            f"{path} is shared by {', '.join(file.names)}; say which this is with --name or"
            " FENCEPOST_NAME"
        )
    if name is not None and name not in file.names:
        raise InvalidRequest(f"{path} has no voter named {name!r}, only {', '.join(file.names)}")
    return file.config_of(name or file.names[0])


def read(path: Path) -> OwnFile | SharedFile:
    with settings_in(path, "voter") as settings:
        file: OwnFile | SharedFile
        if "members" in settings or "cluster" in settings:
            file = msgspec.convert(settings, SharedFile)
        else:
            file = msgspec.convert(settings, OwnFile)
        if not 1 <= len(file.names) <= VOTERS:
            raise InvalidRequest(f"[members] lists 1 to {VOTERS} voters")
        file.config_of(file.names[0])
    return file


def hosts_of(member: Member) -> list[str]:
    """That which clients dial, and that which peers do."""
    return [split_address(each)[0] for each in (member.client_address, member.peer_address)]


def bracketed(host: str) -> str:
    """A host as an address spells it. An operator may give an IPv6 one either way."""
    try:
        return f"[{ipaddress.IPv6Address(host)}]"
    except ValueError:
        return host


def _every_interface() -> str:
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def _named(path: str, name: str) -> str:
    return path.replace("{name}", name)


def _port(address: str) -> int:
    return split_address(address)[1]
