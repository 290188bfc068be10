"""Snapshots and backups on disks that are nearly full. Each such disk is a small tmpfs."""

import os
import re
import subprocess

import pytest

import fencepost as fp
from tests.support import assert_equal_states, cli, followers_of, outrun, until


@pytest.fixture
def small_disks(found):
    """A cluster that is not started yet, and a way to set the size of a voter's disk."""
    cluster, mounted = found(log_keep_bytes=0), []

    def resize(name, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", cluster.data(name)], check=True)

    try:
        for name in cluster.names:
            files = {file: file.read_bytes() for file in cluster.data(name).iterdir()}
            command = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", cluster.data(name)]
            if os.geteuid() or subprocess.run(command, capture_output=True).returncode:
                pytest.skip("needs the right to mount a tmpfs")
            mounted.append(cluster.data(name))
            for file, data in files.items():
                file.write_bytes(data)
        yield cluster, resize
    finally:
        cluster.kill()
        for path in mounted:
            subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize(("full", "job"), [("leader", "making a copy"), ("follower", "receiving")])
async def test_a_snapshot_waits_for_room_and_says_so(small_disks, full, job):
    cluster, resize = small_disks
    cluster.start()
    await cluster.settled()
    leader, behind = await cluster.leader(), (await followers_of(cluster))[0]
    cluster.kill(behind)
    async with fp.connect(cluster.client_file) as client:
        await outrun(cluster, client)
        resize(tight := leader if full == "leader" else behind, "40m")
        cluster.start(behind)

        async def status_says_what_is_needed():
            text = (await cli("status", config=cluster.admin_file, status=None)).out
            return job in text and re.search(r"needs 6\d MB free", text)

        await until(status_says_what_is_needed)
        assert (await client.put("k", b"still served")).generation == 1
    resize(tight, "200m")
    await assert_equal_states(cluster)


async def test_a_backup_that_would_not_fit_is_refused_and_harms_nothing(small_disks, tmp_path):
    cluster, resize = small_disks
    cluster.start()
    await cluster.settled()
    for name in cluster.names:
        resize(name, "40m")
    refusal = await cli("backup", tmp_path / "backup", config=cluster.admin_file, status=1)
    assert "making a backup needs 64 MB free" in refusal.err
    await cli("put", "k", "still served", config=cluster.client_file)
