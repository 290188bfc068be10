import asyncio
import signal
import subprocess

import pytest

from fencepost_testing.harness.processes import PROGRAM, free_ports
from tests.support import cli


@pytest.mark.parametrize("wrapper", ["env", "nohup"])
async def test_a_hangup_stops_dev_and_its_voters_except_under_nohup(tmp_path, wrapper):
    with free_ports() as port:
        command = (wrapper, *PROGRAM, "dev", tmp_path, "--base-port", str(port))
        dev = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        try:
            while not (line := await dev.stdout.readline()).startswith(b"Ready"):
                assert line
            dev.send_signal(signal.SIGHUP)
            if wrapper == "nohup":
                await cli("put", "k", "v", config=tmp_path / "client.toml")
            else:
                await dev.wait()
        finally:
            if dev.returncode is None:
                dev.terminate()
        assert await dev.wait() == 0
        await cli("status", config=tmp_path / "client.toml", status=1)
