"""A cluster as a platform's user has it: openssl's certificates, one file, and empty folders."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fencepost_testing.harness.processes import Cluster, blank

P256 = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-newkey", "rsa:2048")
VOTER = "spiffe://example.org/ns/fencepost/sa/voter"
ADMIN = "spiffe://example.org/ns/fencepost/sa/operator"
CLIENT = "spiffe://example.org/ns/shop/sa/cart"


class Authority:
    def __init__(
        self, folder: Path, key: Sequence[str] = P256, parent: "Authority | None" = None
    ) -> None:
        self.certificate, self.key, self._kind = folder / "ca.pem", folder / "ca.key", key
        options: list[str | Path] = [*key, "-subj", f"/CN={folder.name[:64]}"]
        options += ["-keyout", self.key, "-out", self.certificate]
        if parent:
            options += ["-CA", parent.certificate, "-CAkey", parent.key]
        _openssl(*options)

    def issue(self, certificate: Path, key: Path, *names: str) -> None:
        """Names are as openssl spells them, such as `URI:spiffe://...` or `IP:127.0.0.1`."""
        options: list[str | Path] = [*self._kind, "-subj", "/O=example"]
        options += ["-keyout", key, "-out", certificate]
        options += ["-CA", self.certificate, "-CAkey", self.key]
        options += ["-addext", "basicConstraints=critical,CA:FALSE"]
        options += ["-addext", "extendedKeyUsage=serverAuth,clientAuth"]
        options += ["-addext", f"subjectAltName={','.join(names)}"]
        _openssl(*options)


@contextmanager
def prepared(
    authority: Authority, parent: Path | None = None, kind: type[Cluster] = Cluster
) -> Iterator[Cluster]:
    """Three voters that share one certificate, not yet started."""
    with blank(parent, kind) as cluster:
        (folder := cluster.folder).mkdir()
        (folder / "ca.pem").write_bytes(authority.certificate.read_bytes())
        authority.issue(folder / "voter.pem", folder / "voter.key", f"URI:{VOTER}", "IP:127.0.0.1")
        settings = {
            "cluster": "prod",
            "data": "{name}/data",
            "listen_host": "127.0.0.1",
            "members": {f"voter-{at + 1}": listing(cluster, at) for at in range(3)},
            "tls": _tls("voter"),
            "identities": [
                {"match": VOTER, "role": "voter"},
                {"match": ADMIN, "role": "admin"},
                {"match": "spiffe://example.org/ns/{tenant}/sa/*", "role": "client"},
            ],
        }
        cluster.shared_file.write_bytes(msgspec.toml.encode(settings))
        add_caller(cluster, authority, "admin", f"URI:{ADMIN}")
        add_caller(cluster, authority, "client", f"URI:{CLIENT}")
        yield cluster


def listing(cluster: Cluster, position: int) -> dict[str, str | int]:
    port = cluster.base_port + 3 * position
    clients, peers = f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"
    return {"clients": clients, "peers": peers, "metrics_port": port + 2}


def add_caller(cluster: Cluster, authority: Authority, name: str, *names: str) -> Path:
    folder = cluster.folder
    authority.issue(folder / f"{name}.pem", folder / f"{name}.key", *names)
    voters = {voter: listing(cluster, at)["clients"] for at, voter in enumerate(cluster.names)}
    file = folder / f"{name}.toml"
    file.write_bytes(msgspec.toml.encode({"voters": voters, "tls": _tls(name)}))
    return file


def _tls(name: str) -> dict[str, str]:
    return {"authority": "ca.pem", "certificate": f"{name}.pem", "key": f"{name}.key"}


def _openssl(*arguments: str | Path) -> None:
    command = ("openssl", "req", "-x509", "-noenc", "-days", "2", *arguments)
    subprocess.run(command, check=True, capture_output=True)
