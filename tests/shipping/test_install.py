"""The package as a user gets it. This needs a package index."""

import asyncio
import os
import subprocess
import sys

import pytest

from fencepost_testing.harness.processes import free_ports
from tests.docs.test_pages import blocks
from tests.support import ROOT, run


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_it_installs_runs_and_type_checks_outside_the_checkout(tmp_path, source):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options, programs = {"cwd": tmp_path, "env": clean}, tmp_path / "venv" / "bin"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        await run(
            sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT
        )
        (package,) = tmp_path.glob("*.whl")
    await run(sys.executable, "-m", "venv", "venv", **options)
    await run(programs / "pip", "install", "--quiet", package, "mypy", **options)
    assert list(tmp_path.glob("venv/lib/*/site-packages/fencepost_proto/sessions.proto"))

    (tmp_path / "example.py").write_text(blocks("README.md", "python")[0])
    (tmp_path / "wrong.py").write_text("import fencepost as fp\nfp.connect_sync('f').get(1)\n")
    await run(programs / "mypy", "--strict", "example.py", ROOT / "examples/gateway.py", **options)
    assert (
        "arg-type"
        in (await run(programs / "mypy", "--strict", "wrong.py", status=1, **options)).out
    )

    with free_ports() as port:
        command = (programs / "fencepost", "dev", "cluster", "--base-port", str(port))
        dev = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, **options)
        try:
            while not (line := await dev.stdout.readline()).startswith(b"Ready"):
                assert line
            assert (await run(programs / "python", "example.py", **options)).out == "address 0\n"
        finally:
            dev.terminate()
        assert await dev.wait() == 0
