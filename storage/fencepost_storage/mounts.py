"""Which file system a folder is on."""

from pathlib import Path

import psutil

_NETWORK_KINDS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "sshfs"}
    | {"ceph", "ceph-fuse", "glusterfs", "lustre", "beegfs", "gpfs", "juicefs", "mfs"}
    | {"s3fs", "gcsfuse", "rclone"}
)


def network_file_system(folder: Path) -> str | None:
    """Its kind and where it is mounted, unless the folder is on a local one."""
    folder = folder.resolve()
    # Of two mounts in one place, the later hides the earlier.
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    place = next((each for each in (folder, *folder.parents) if each in mounts), None)
    if place and mounts[place].removeprefix("fuse.") in _NETWORK_KINDS:
        return f"{mounts[place]} at {place}"
    return None
