"""An operator's slips around `restore` lose no write, and stop no healthy cluster."""

import asyncio
import os
import pty
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_proto.state_pb2 import Head
from fencepost_service.provision import presence
from fencepost_storage import images, log
from fencepost_storage.backups import wall_clock_us
from fencepost_storage.folder import Folder
from fencepost_storage.log import LogHeader
from fencepost_testing.harness.processes import PROGRAM
from tests.forking import founded, run_here
from tests.storage.copying import copy_state
from tests.support import cli, create, until


async def fencepost(*arguments):
    """A command, without the cost of a process."""
    await asyncio.to_thread(run_here, list(map(str, arguments)))


async def back_up(cluster):
    async with admin.connect(cluster.admin_file) as operator:
        await operator.backup(backup := cluster.folder.parent / "backup")
    return backup


def without_data(cluster, target):
    """The cluster's folder as it is when the voters run elsewhere."""
    return shutil.copytree(cluster.folder, target, ignore=shutil.ignore_patterns("data"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def restore_alone(cluster, name, members):
    """Gives one stopped voter a restored folder, as if the others' had not been copied out."""
    copy_state(cluster.data(name) / "state.db", image := cluster.folder / "image")
    head = images.head_of(image)
    voters = [member for member in head.membership.members if member.name in members]
    restored = Head(cluster=head.cluster, lineage=wall_clock_us(), membership={"members": voters})
    images.rewrite_for_restore(image, restored, 0, covers_leases=False)
    header = log.read_header(cluster.data(name) / "log.db")
    header = LogHeader(cluster=head.cluster, lineage=restored.lineage, id=header.id, name=name)
    shutil.rmtree(cluster.data(name))
    cluster.data(name).mkdir()
    with closing(Folder(cluster.data(name))) as folder:
        folder.fill(header, image)


@pytest.fixture(scope="module")
def stopped():
    """Three voters that have run and been backed up. A test changes only copies of their files."""

    async def run_and_back_up():
        cluster.start()
        await cluster.settled()
        cluster.backup = await back_up(cluster)
        cluster.kill()

    with founded() as cluster:
        asyncio.run(run_and_back_up())
        yield cluster


@pytest.mark.parametrize("has_data", [True, False])
async def test_a_folder_that_lacks_some_voters_is_refused(stopped, tmp_path, has_data):
    for name in ("voter-1", "admin"):
        shutil.copytree(stopped.folder / name, tmp_path / name)
        shutil.copy(stopped.folder / f"{name}.toml", tmp_path)
    if not has_data:
        shutil.rmtree(tmp_path / "voter-1/data")
    with pytest.raises(fp.InvalidRequest, match="add: --gone voter-2 --gone voter-3"):
        await fencepost("restore", stopped.backup, tmp_path)
    assert not list(tmp_path.glob("*/data-before-*"))
    assert (tmp_path / "voter-1/data").exists() == has_data


async def test_a_lone_voters_folder_is_refused_even_if_nothing_names_others(stopped, found):
    host = found("--voters", 1).folder
    for name in ("ca", "admin", "client"):
        shutil.rmtree(host / name)
    with pytest.raises(fp.InvalidRequest, match="no CA or admin"):
        await fencepost("restore", stopped.backup, host)


async def test_a_voter_that_has_left_and_a_ca_kept_elsewhere_are_not_missed(stopped, tmp_path):
    folder = without_data(stopped, tmp_path / "cluster")
    shutil.rmtree(folder / "ca")
    (folder / "voter-3.toml").unlink()
    with pytest.raises(fp.InvalidRequest, match="add: --gone voter-3"):
        await fencepost("restore", stopped.backup, folder)
    (folder / "voter-3.removed").touch()
    await fencepost("restore", stopped.backup, folder)
    members = images.head_of(folder / "voter-1/data/state.db").membership.members
    assert [member.name for member in members] == ["voter-1", "voter-2"]


async def test_a_terminal_is_asked_first_and_replaced_data_is_set_aside(stopped, tmp_path):
    folder = shutil.copytree(stopped.folder, tmp_path / "cluster")
    before, old_log = contents(folder), (folder / "voter-2/data/log.db").read_bytes()

    def on_a_terminal(typed, *flags):
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal, "rb") as stdin:
            keys.write(typed)
            command = (*PROGRAM, "restore", stopped.backup, folder, *flags)
            return subprocess.run(command, stdin=stdin, capture_output=True, text=True)

    declined = on_a_terminal(b"\n")
    assert declined.returncode == 1 and "lose every write since?" in declined.stderr
    assert contents(folder) == before
    assert on_a_terminal(b"y\n").returncode == on_a_terminal(b"", "--yes").returncode == 0
    first, _second = sorted(folder.glob("voter-2/data-before-*"))
    assert (first / "log.db").read_bytes() == old_log


async def test_a_voter_that_runs_elsewhere_is_noticed(launch, tmp_path, monkeypatch):
    cluster = await launch("--voters", 1)
    backup, folder = await back_up(cluster), without_data(cluster, tmp_path / "cluster")
    before = contents(folder)

    async def is_refused():
        with pytest.raises(fp.InvalidRequest, match="voter-1 is running"):
            await fencepost("restore", backup, folder)

    await is_refused()
    cluster.signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(presence, "ANSWER_TIMEOUT_S", 0.2)
        await is_refused()
    cluster.signal(signal.SIGCONT)
    assert contents(folder) == before

    file, port = folder / "voter-1.toml", cluster.base_port
    file.write_text(file.read_text().replace(f":{port}", f":{port + 10}"))  # onto a new host
    await is_refused()


@pytest.mark.parametrize("kept_in", ["the log", "the cluster's folder"])
async def test_a_revocation_outlives_a_restore_of_an_earlier_backup(launch, kept_in):
    cluster = await launch("--voters", 1)
    backup = await back_up(cluster)
    if kept_in == "the log":
        async with admin.connect(cluster.admin_file) as operator:
            await operator.revoke("client")
        cluster.kill()
    else:
        await fencepost("cert", "revoke", "client", "--config", cluster.admin_file)
        await cluster.stop("voter-1")
        shutil.rmtree(cluster.data("voter-1"))
    await fencepost("restore", backup, cluster.folder)
    cluster.start()
    await cluster.settled()
    with pytest.raises(fp.PermissionDenied, match="revoked"):
        await fp.connect(cluster.client_file)


async def test_one_restored_voter_stops_no_others_and_is_reported(launch, tmp_path):
    cluster = await launch()

    async def is_reported(*commands):
        for command in commands:
            with pytest.raises(fp.Unavailable, match=r"different restores.*voter-1: lineage"):
                await fencepost(*command, "--config", cluster.admin_file)

    async def answer(count):
        return sum(bool(voter.status) for voter in (await cluster.status()).voters) == count

    cluster.kill("voter-1")
    restore_alone(cluster, "voter-1", members=cluster.names)
    cluster.start("voter-1")
    for name in ("voter-2", "voter-3"):
        await until(lambda name=name: "before a restore" in cluster.log(name))
    await until(lambda: answer(3), within=10)
    assert (await cluster.status()).newest.lineage == 0
    assert "different restores" in (await cli("status", config=cluster.client_file, status=1)).err
    await is_reported(["verify"], ["backup", tmp_path / "backup"], ["member", "remove", "voter-2"])

    async with fp.connect(cluster.client_file, timeout=30) as client:
        assert (await client.transition(create("k"))).revision == 1  # not the restored voter's

    cluster.kill()
    for name in cluster.names:
        restore_alone(cluster, name, members=[name])
    cluster.start()
    await until(lambda: answer(3))
    await is_reported(["status"], ["verify"])
    with pytest.raises(fp.Unavailable, match="different restores"):
        await fp.connect(cluster.client_file)


async def test_an_old_folder_stops_even_if_the_cluster_has_shrunk_since(launch, tmp_path):
    cluster = await launch()

    async def stops_with_its_old_folder(name, cause):
        shutil.rmtree(cluster.data(name))
        shutil.copytree(tmp_path / name, cluster.data(name))
        cluster.start(name)
        assert await cluster.exit_status(name) == 1 and cause in cluster.log(name).splitlines()[-1]

    async def remove_and_restore(name):
        await fencepost("member", "remove", name, "--config", cluster.admin_file)
        backup = await back_up(cluster)
        cluster.kill()
        await fencepost("restore", backup, cluster.folder)
        cluster.start()
        await cluster.settled()
        await cluster.verify()  # every voter has now seen the restored cluster commit

    for name in cluster.names:  # each knows of three members
        cluster.signal(signal.SIGSTOP, name)
        shutil.copytree(cluster.data(name), tmp_path / name)
        cluster.signal(signal.SIGCONT, name)
    await remove_and_restore("voter-3")
    cluster.kill("voter-2")
    restored = shutil.move(cluster.data("voter-2"), tmp_path / "restored")
    cluster.data("voter-2").mkdir()
    await stops_with_its_old_folder("voter-2", "before a restore")

    shutil.rmtree(cluster.data("voter-2"))
    shutil.move(restored, cluster.data("voter-2"))
    cluster.start("voter-2")
    await cluster.settled()
    await remove_and_restore("voter-2")
    shutil.copy(cluster.folder / "voter-3.removed", cluster.folder / "voter-3.toml")
    await stops_with_its_old_folder("voter-3", "before a restore")
