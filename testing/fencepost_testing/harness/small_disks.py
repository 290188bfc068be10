"""A small disk for each voter: a tmpfs over its data folder, which takes the right to mount."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fencepost_testing.harness.processes import Cluster


class CannotMount(Exception):
    """This user may not mount a tmpfs."""


@contextmanager
def mounted(cluster: Cluster, size_bytes: int) -> Iterator[None]:
    """For a cluster that has not started. Its voters are killed as the block ends."""
    with ExitStack() as stack:
        for folder in map(cluster.data, cluster.names):
            files = {file: file.read_bytes() for file in folder.iterdir()}
            command = ["mount", "-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs", str(folder)]
            if subprocess.run(command, capture_output=True).returncode:
                raise CannotMount("small disks need the right to mount a tmpfs")
            stack.callback(subprocess.check_call, ["umount", "--lazy", str(folder)])
            for file, data in files.items():
                file.write_bytes(data)
        stack.callback(cluster.kill)
        yield


def resize(cluster: Cluster, name: str, size_bytes: int) -> None:
    subprocess.run(["mount", "-o", f"remount,size={size_bytes}", cluster.data(name)], check=True)
