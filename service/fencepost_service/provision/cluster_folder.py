"""The folder that `fencepost init` makes: the authority, and a file and a folder per identity."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from cryptography import x509

from fencepost_files.pem import KeyPair, PemFile, identity_of
from fencepost_files.settings import TlsFiles
from fencepost_files.syncing import append
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import TENANT_ROLES, Identity, Role, check_label
from fencepost_service import authority, config
from fencepost_service.config import OwnFile, SharedFile, VoterConfig
from fencepost_service.provision import trial_handshake

AUTHORITY = "ca"
NEXT_AUTHORITY = "ca/next"
SHARED = "voters"
"""The name of the file that all voters share, if they do. Their own files then count no more."""
REVOCATIONS = "revoked.txt"
"""One name a line. A restore reads it, since the voters' data may be elsewhere, or lost."""
REMOVED = ".removed"
"""The suffix of a voter's file once it has left the cluster."""
LINEAGE = "lineage.txt"
"""That of the last restore here, which the next must pass even if that one's clock was fast."""


class ClusterFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def identities(self) -> dict[str, tuple[Identity, x509.Certificate]]:
        found = {}
        for file in sorted(self.path.glob("*/cert.pem")):
            certificate = PemFile.read(file).certificates()[0]
            if identity := identity_of(certificate):
                found[file.parent.name] = identity, certificate
        if not found:
            raise InvalidRequest(f"{self.path} holds no cluster; make one with `fencepost init`")
        return found

    @property
    def cluster(self) -> str:
        return next(iter(self.identities().values()))[0].cluster

    def file_of(self, name: str) -> Path:
        return self.path / f"{name}.toml"

    def removed_voters(self) -> list[str]:
        return [file.stem for file in self.path.glob(f"*{REMOVED}")]

    @property
    def is_shared(self) -> bool:
        file = self.file_of(SHARED)
        return file.exists() and not (self.path / SHARED).exists()  # a client may have that name

    def voter_file(self, name: str) -> Path:
        return self.file_of(SHARED if self.is_shared else name)

    def has_authority(self) -> bool:
        return (self.path / AUTHORITY).is_dir()

    def revocations(self) -> set[str]:
        file = self.path / REVOCATIONS
        return set(file.read_text("utf-8-sig", "replace").split()) if file.exists() else set()

    def record_revocation(self, name: str) -> None:
        with (self.path / REVOCATIONS).open("ab") as file:  # appended, so two at once both count
            append(file, f"{name}\n".encode())

    def last_lineage(self) -> int:
        file = self.path / LINEAGE
        text = file.read_text("utf-8-sig", "replace").strip() if file.exists() else "0"
        if not text.isdecimal():
            raise InvalidRequest(f"{file} holds no number; delete it if this clock is right")
        return int(text)

    def record_lineage(self, lineage: int) -> None:
        replace_file(self.path / LINEAGE, b"%d\n" % lineage)

    def voters(self) -> list[VoterConfig]:
        names = [name for name, (who, _) in self.identities().items() if who.role is Role.VOTER]
        files = [config.read(path) for path in {*map(self.voter_file, names)} if path.exists()]
        if not files:
            raise InvalidRequest(f"{self.path} has no voter's .toml file; put copies of them back")
        voters = [file.config_of(name) for file in files for name in file.names]
        return sorted(voters, key=attrgetter("name"))

    def issue_caller(self, name: str, role: str, tenant: str, life: timedelta) -> Path:
        """Issuing the same identity again renews it."""
        check_label("name", name)
        role = Role(role)
        tenant = tenant if role in TENANT_ROLES else ""
        if role in TENANT_ROLES:
            check_label("tenant", tenant)
        identity = Identity(self.cluster, role, tenant, name)
        is_taken = (self.path / name).exists() or (name == SHARED and self.is_shared)
        if is_taken and self.identities().get(name, (None,))[0] != identity:
            raise InvalidRequest(f"the name {name!r} is taken in {self.path}; choose another")
        self.issue(identity, (), life)
        if not self.file_of(name).exists():
            self.write_caller(
                name, {v.name: v.settings.own_entry.client_address for v in self.voters()}
            )
        return self.file_of(name)

    def write_caller(self, name: str, voters: Mapping[str, str]) -> None:
        settings = {"cluster": self.cluster, "voters": voters, "tls": tls_files(name)}
        replace_file(self.file_of(name), msgspec.toml.encode(settings))

    def write_voter(self, file: OwnFile) -> None:
        replace_file(self.file_of(file.id), msgspec.toml.encode(file))

    @contextmanager
    def editing(self, name: str) -> Iterator[dict[str, Any]]:
        """A file's settings, to change with its comments and layout kept."""
        path = self.file_of(name).resolve()
        with ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)  # so that two changes at once both count
            config.read(path)  # which names what is wrong with it
            yield (settings := tomlkit.parse(path.read_bytes().decode("utf-8-sig")))
            replace_file(path, settings.as_string().encode(), stat.S_IMODE(path.stat().st_mode))

    def write_shared(self, file: SharedFile) -> None:
        if (self.path / SHARED).exists():
            raise InvalidRequest(f"the name {SHARED!r} is taken in {self.path}; rename its files")
        replace_file(self.file_of(SHARED), msgspec.toml.encode(file))

    def issue(self, identity: Identity, hosts: Sequence[str], life: timedelta) -> None:
        check_life(life)
        issuer = self.read_pair(AUTHORITY)
        self.write_pair(identity.name, authority.issue(issuer, identity, hosts, life))
        replace_file(self.path / identity.name / "ca.pem", self._trusted_path.read_bytes())

    def renew(self, names: Sequence[str], life: timedelta) -> list[str]:
        """New keys and certificates for the names, or for all."""
        identities = self.identities()
        if unknown := set(names) - set(identities):
            raise InvalidRequest(f"{self.path} has no certificate for {sorted(unknown)}")
        for name in names or identities:
            identity, certificate = identities[name]
            self.issue(identity, authority.hosts_of(certificate), life)
        return list(names or identities)

    def trust(self, pems: bytes) -> None:
        for file in self.path.glob("*/ca.pem"):
            replace_file(file, pems)
        replace_file(self._trusted_path, pems)  # last: it says how far a rotation has come

    def trust_next_authority(self, given: KeyPair | None) -> None:
        """The first step of a rotation: everyone trusts both."""
        trusted = self._trusted_path.read_bytes()
        if given and given.certificate_pem() == trusted:
            raise InvalidRequest("that is the cluster's authority already; give a new one")
        begun = self.read_pair(NEXT_AUTHORITY) if not given and self._has_next_authority() else None
        coming = given or begun or authority.new_authority(self.cluster)
        both = (
            trusted if coming.certificate_pem() in trusted else trusted + coming.certificate_pem()
        )
        self._prove_rotation(coming, both)
        self.write_pair(NEXT_AUTHORITY, coming)
        self.trust(both)

    def switch_authority(self, life: timedelta) -> None:
        """The second: every certificate is from the new one."""
        self._check_rotating()
        check_life(life)
        if self._has_next_authority():
            self._prove_rotation(self.read_pair(NEXT_AUTHORITY), self._trusted_path.read_bytes())
            coming = self.path / NEXT_AUTHORITY
            self.write_pair(AUTHORITY, self.read_pair(NEXT_AUTHORITY))
            (coming / "cert.pem").unlink()
            (coming / "key.pem").unlink()
        self.renew((), life)

    def withdraw_old_authorities(self) -> None:
        """The last: only the new one is trusted."""
        self._check_rotating()
        if self._has_next_authority():
            raise InvalidRequest("the old authority still issues; run `--step reissue`")
        current = self.read_pair(AUTHORITY)
        for name, (_, certificate) in self.identities().items():
            if not authority.issuer_among(certificate, current.chain):
                raise InvalidRequest(f"{name} still has the old authority; run `--step reissue`")
        self.trust(current.certificate_pem())

    def read_pair(self, name: str) -> KeyPair:
        return KeyPair.read(self.path / name / "cert.pem", self.path / name / "key.pem")

    def write_pair(self, name: str, pair: KeyPair) -> None:
        folder = self.path / name
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / "key.pem", pair.key_pem(), mode=0o600)
        replace_file(folder / "cert.pem", pair.certificate_pem())

    def _prove_rotation(self, coming: KeyPair, both: bytes) -> None:
        """The new certificates must work, and so must today's while both CAs are trusted."""
        identities = self.identities()
        holders = {who: authority.hosts_of(certificate) for who, certificate in identities.values()}
        voter = trial_handshake.prove_authority(coming, holders)
        problems = (
            trial_handshake.failure(both, voter, pair) for pair in (voter, *self._pairs_in_use())
        )
        if problem := next(filter(None, problems), ""):
            raise InvalidRequest(
                "a trial handshake failed with both CAs trusted, so nothing was written; give a CA"
                f" whose subject differs from the old one's ({problem})"
            )

    def _pairs_in_use(self) -> list[KeyPair]:
        """Those that work today. The rest have nothing to lose, and a rotation may fix them."""
        trusted, pairs, voters = self._trusted_path.read_bytes(), [], []
        for name, (identity, _) in self.identities().items():
            with suppress(InvalidRequest):
                pairs.append(pair := self.read_pair(name))
                if identity.role is Role.VOTER and not trial_handshake.failure(trusted, pair, pair):
                    voters.append(pair)
        return [
            pair
            for pair in pairs
            if voters and not trial_handshake.failure(trusted, voters[0], pair)
        ]

    def _has_next_authority(self) -> bool:
        return (self.path / NEXT_AUTHORITY / "cert.pem").exists()

    def _check_rotating(self) -> None:
        """From the end of the first step to the end of the last, the newest is one of several."""
        newest = self.read_pair(NEXT_AUTHORITY if self._has_next_authority() else AUTHORITY)
        pem, trusted = newest.certificate_pem(), self._trusted_path.read_bytes()
        if pem == trusted or pem not in trusted:
            raise InvalidRequest("no rotation is under way; start one with `--step trust`")

    @property
    def _trusted_path(self) -> Path:
        return self.path / AUTHORITY / "trusted.pem"


def read_authority(certificate: Path | None, key: Path | None) -> KeyPair | None:
    """An operator's own authority, if one is given."""
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InvalidRequest("--ca-cert and --ca-key go together")
    pair = KeyPair.read(certificate, key)
    if not authority.is_authority(pair.chain[0]):
        raise InvalidRequest(f"the first certificate in {certificate} is not a CA's")
    if not authority.issuer_among(pair.chain[-1], pair.chain[-1:]):
        raise InvalidRequest(f"{certificate} does not end in a root; append the rest of its chain")
    return pair


def check_life(life: timedelta) -> None:
    if not timedelta(seconds=1) <= life <= authority.AUTHORITY_LIFE:
        raise InvalidRequest("a certificate is valid for 1 s to 3650 days")


def tls_files(name: str) -> TlsFiles:
    return TlsFiles(
        authority=f"{name}/ca.pem", certificate=f"{name}/cert.pem", key=f"{name}/key.pem"
    )


def replace_file(path: Path, data: bytes, mode: int = 0o644) -> None:
    """A running voter or client never reads half a file, and a key is never open to others."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    Path(file.name).replace(path)
