"""A run's raw counts, bound to the commit, settings and hardware that produced them."""

import hashlib
import json
import os
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import psutil

Counts = dict[str, Any]

CHECKOUT = Path(__file__).parents[2]
"""Unless this is an installed copy."""


class Report(msgspec.Struct, forbid_unknown_fields=True):
    run: str
    scale: float
    began: str
    commit: str
    hardware: dict[str, Any]
    counts: Counts = {}
    """With the run's settings. Empty if it was cut short."""
    digest: str = ""
    """Catches an edit or damage. It is no signature."""

    def computed_digest(self) -> str:
        content = msgspec.to_builtins(msgspec.structs.replace(self, digest=""))
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def save(self, path: Path) -> None:
        self.digest = self.computed_digest()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(self) + b"\n")


def begin(run: str, scale: float, data: Path) -> Report:
    hardware = {
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "filesystem": _filesystem(data.resolve()),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "grpcio": metadata.version("grpcio"),
    }
    return Report(
        run, float(scale), datetime.now(UTC).isoformat(timespec="seconds"), _commit(), hardware
    )


def load(path: Path) -> Report:
    return msgspec.json.decode(path.read_text("utf-8-sig"), type=Report)


def _commit() -> str:
    """The checkout's, or the release's version if this is an installed copy."""
    if not (CHECKOUT / ".git").exists():
        return metadata.version("fencepost")
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True).stdout.strip()


def _filesystem(folder: Path) -> str:
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next(mounts[above] for above in (folder, *folder.parents) if above in mounts)


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()
