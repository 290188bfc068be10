"""A voter's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fencepost_model import formats
from fencepost_model.durations import parse_duration
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import check_address, name_of
from fencepost_model.limits import CONFIG_FILE_BYTES
from fencepost_model.validation import check_profile
from fencepost_proto.admin_pb2 import Capabilities, Member
from fencepost_proto.history_pb2 import Profile


class _Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Endpoint(_Section):
    listen: str
    advertise: str
    """What others dial. It is recorded when the voter is founded, added or restored."""


class TlsFiles(_Section):
    authority: str
    certificate: str
    key: str


class HistorySettings(_Section):
    epoch_capacity: int = 131_072
    epochs: int = 8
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
                epochs=self.epochs,
                reclaim_batch=self.reclaim_batch,
                retention_ms=retention_ms,
                manual_maintenance=maintenance == "manual",
                tenant_share=self.tenant_share,
            )
        except ValueError as error:
            raise InvalidRequest(f"a history setting is negative or huge ({error})") from None
        check_profile(profile)
        return profile


class VoterConfig(_Section, kw_only=True):
    id: str
    data: str
    metrics: str = ""
    """Where HTTP listens; empty for nowhere."""
    log_keep_bytes: int = 8 * 1024 * 1024
    """Log kept for a voter that was away. One that missed more gets a snapshot."""
    without_features: list[str] = []
    """Features and formats not to advertise, so that an upgrade can still be rolled back."""
    clients: Endpoint
    peers: Endpoint
    tls: TlsFiles
    history: HistorySettings
    routes: dict[str, str] = {}
    """Peer addresses by member ID. They win over the recorded ones."""

    @property
    def name(self) -> str:
        return name_of(self.id)

    def addresses(self) -> dict[str, str]:
        """By the name of their setting."""
        return {
            "clients.listen": self.clients.listen,
            "clients.advertise": self.clients.advertise,
            "peers.listen": self.peers.listen,
            "peers.advertise": self.peers.advertise,
            **({"metrics": self.metrics} if self.metrics else {}),
            **{f"routes.{member}": address for member, address in self.routes.items()},
        }

    def supported(self) -> Capabilities:
        features = [name for name in formats.FEATURES if name not in self.without_features]
        newest = formats.FOUNDING_FORMAT
        while newest < formats.FORMAT:
            if formats.feature_for(newest + 1) in self.without_features:
                break
            newest += 1
        return Capabilities(formats=range(1, newest + 1), features=features)

    def member(self) -> Member:
        return Member(
            id=self.id,
            name=self.name,
            client_address=self.clients.advertise,
            peer_address=self.peers.advertise,
            voting=True,
        )


def load(path: Path) -> VoterConfig:
    data = read_file(path)
    try:
        config = msgspec.toml.decode(data.decode("utf-8-sig"), type=VoterConfig)
        config.history.profile()
        for setting, address in config.addresses().items():
            with _blaming(setting):
                check_address(address)
        if unknown := set(config.without_features) - formats.ALL_FEATURES:
            raise InvalidRequest(f"without_features names no feature: {sorted(unknown)}")
        if config.log_keep_bytes < 0:
            raise InvalidRequest("log_keep_bytes is 0 or more")
    except UnicodeDecodeError:
        raise InvalidRequest(f"{path} is not UTF-8; save it as UTF-8") from None
    except (msgspec.DecodeError, InvalidRequest) as error:
        raise InvalidRequest(f"{path} is not a valid voter's file: {error}") from None
    return config


def check_tls_files(path: Path, config: VoterConfig) -> None:
    """Names the setting of any that cannot be read. `path` is the voter's file."""
    for setting, name in msgspec.structs.asdict(config.tls).items():
        with _blaming(f"tls.{setting} in {path}"):
            if not name:
                raise InvalidRequest("it is empty; name a PEM file")
            read_file(path.parent / name)


def read_file(path: Path) -> bytes:
    """Settings or PEM. A huge file, given by mistake, is not read to its end."""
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


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{setting}: {error}") from None
