"""A voter keeps its data on a local file system."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from fencepost_storage import mounts
from tests.support import run

SERVE_ON_NFS = """
import runpy, sys, types, psutil
mount = types.SimpleNamespace(mountpoint=sys.argv.pop(1), fstype="nfs4")
psutil.disk_partitions = lambda all: [mount]
runpy.run_module("fencepost_cli", run_name="__main__")
"""


async def test_a_voter_refuses_a_data_folder_on_a_network_file_system(found):
    cluster = found("--voters", 1)
    arguments = cluster.folder.resolve(), "serve", cluster.file_of("voter-1")
    done = await run(sys.executable, "-c", SERVE_ON_NFS, *arguments, status=1, timeout=15)
    assert "network file system (nfs4 at" in done.err


@pytest.mark.parametrize(
    ("folder", "kind"),
    [("net/data", "nfs"), ("link/data", "nfs"), ("net/disk/data", None), ("network", None)],
)
def test_the_nearest_and_latest_mount_decides(tmp_path, monkeypatch, folder, kind):
    (tmp_path / "link").symlink_to(net := tmp_path.resolve() / "net")
    table = [("/", "ext4"), (net, "autofs"), (net, "nfs"), (net / "disk", "xfs")]
    rows = [SimpleNamespace(mountpoint=str(place), fstype=fstype) for place, fstype in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: rows)
    assert mounts.network_file_system(tmp_path / folder) == (kind and f"{kind} at {net}")
