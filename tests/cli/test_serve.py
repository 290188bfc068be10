"""A voter under a service manager."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from fencepost_testing.harness.processes import PROGRAM
from tests.support import ROOT, run, until

UNIT = (ROOT / "deploy/fencepost@.service").read_text()


def setting(name):
    return re.findall(f"^{name}=(.*)", UNIT.replace("%i", "voter-1"), re.MULTILINE)


async def is_restarted_after_failing(cluster):
    """Stands in for systemd."""
    environment = os.environ | dict(each.split("=") for each in setting("Environment"))
    file = cluster.folder / "voter-1.toml"
    done = await run(*PROGRAM, "serve", file, env=environment, status=None)
    assert done.returncode > 0
    return str(done.returncode) not in setting("RestartPreventExitStatus")


async def test_the_unit_restarts_a_voter_only_if_that_may_help(found):
    cluster = found("--voters", 1)
    with socket.create_server(("127.0.0.1", cluster.base_port)):
        assert await is_restarted_after_failing(cluster)
    for damaged in ("state.db", "log.db"):
        (cluster.data("voter-1") / damaged).write_bytes(b"damage" * 1000)
        assert not await is_restarted_after_failing(cluster)
    with cluster.editing("voter-1") as voter:
        voter["tls"]["key"] = "absent.pem"
    assert not await is_restarted_after_failing(cluster)
    assert setting("Restart") == ["always"]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it needs Linux's /proc")
async def test_a_hangup_does_not_stop_a_voter_even_as_it_starts(found):
    cluster = found("--voters", 1)
    cluster.start(environment=os.environ)  # not forked, so it has its imports before it
    maps = Path(f"/proc/{cluster.processes['voter-1'].pid}/maps")
    await until(lambda: "cygrpc" in maps.read_text())  # well before its imports end

    def serves_through_hangups():
        assert cluster.is_running("voter-1")
        cluster.signal(signal.SIGHUP)
        return "the leader is voter-1" in cluster.log("voter-1")

    await until(serves_through_hangups)
    assert await cluster.stop("voter-1") == 0
