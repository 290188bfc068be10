import subprocess

import pytest

from tests.rust.programs import CRATE


@pytest.fixture(scope="session", autouse=True)
def _built():
    build = ("cargo", "build", "--workspace", "--examples", "--bins")
    subprocess.run(build, cwd=CRATE, check=True)
