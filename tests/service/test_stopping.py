"""`serve --keep-quorum`: a voter holds back its stop while the others need it."""

import os
import signal
import subprocess

import pytest

from fencepost_testing.harness.processes import PROGRAM
from tests.support import checked_load, cli, cli_json, fetch, until


def start(cluster, *names):
    for name in names:
        with (cluster.folder / f"{name}.log").open("ab") as log:
            command = (*PROGRAM, "serve", cluster.file_of(name), "--keep-quorum")
            cluster.processes[name] = subprocess.Popen(command, stderr=log, env=os.environ)


@pytest.fixture
async def cluster(found):
    start(cluster := found(), *cluster.names)
    for port in range(cluster.base_port + 2, cluster.base_port + 9, 3):
        await until(lambda port=port: fetch(f"127.0.0.1:{port}", "/readyz")[0] == 200)
    return cluster


async def holds_back(cluster, name):
    async def says_so():
        problems = (await cli_json("status", config=cluster.admin_file, status=None))["problems"]
        return any(each.startswith(f"{name} was told to stop") for each in problems)

    await until(says_so)


async def test_a_second_voter_serves_until_the_first_is_back(cluster):
    async with checked_load(cluster.client_file) as load:
        assert await cluster.stop("voter-1") == 0
        cluster.signal(signal.SIGTERM, "voter-2")
        await holds_back(cluster, "voter-2")
        await load.goes_on()
        assert cluster.is_running("voter-2")
        assert "cannot count on voter-1" in cluster.log("voter-2")
        start(cluster, "voter-1")
        assert await cluster.exit_status("voter-2") == 0


async def test_of_two_that_stop_at_once_one_goes_first(cluster):
    cluster.signal(signal.SIGTERM, "voter-2", "voter-3")
    await until(lambda: not (cluster.is_running("voter-2") and cluster.is_running("voter-3")))
    await holds_back(cluster, "voter-2" if cluster.is_running("voter-2") else "voter-3")
    await cli("put", "k", "v", config=cluster.client_file)

    cluster.signal(signal.SIGTERM, "voter-1")  # so the whole cluster is to stop
    assert [await cluster.exit_status(name) for name in cluster.names] == [0, 0, 0]
