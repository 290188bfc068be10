"""The `fencepost_cluster` fixture, as the tests of another program use it."""

import subprocess
import sys
import textwrap
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

import fencepost as fp
from fencepost import admin
from tests.cli.test_lock import has_ended
from tests.support import run, until

DAY_S = 24 * 3600


def pytest_on(source, folder):
    (folder / "test_theirs.py").write_text(textwrap.dedent(source))
    return sys.executable, "-m", "pytest", "-q", "-s", "test_theirs.py"


def test_time_moves_exactly_once_through_leader_kills_and_an_outage(fencepost_cluster):
    with fp.connect_sync(fencepost_cluster.client_config, timeout=60) as client:
        client.put("k", b"v", ttl=timedelta(days=10))

        def days_left():
            return round(client.get("k").time_left / DAY_S, 2)

        fencepost_cluster.advance(timedelta(days=3))
        assert days_left() == 7
        for expected in (6, 5):
            fencepost_cluster.advance(DAY_S)
            fencepost_cluster.kill_leader()
            assert days_left() == expected
        with fencepost_cluster.outage():
            with pytest.raises(fp.Unavailable):
                client.get("k", timeout=0.2)
            with pytest.raises(RuntimeError, match="inside outage"):
                fencepost_cluster.advance(1)
        assert days_left() == 5
        fencepost_cluster.advance(5 * DAY_S)
        assert client.get("k") is None


def test_its_clock_makes_timers_fire(fencepost_cluster):
    with fp.connect_sync(fencepost_cluster.client_config) as client:
        client.enqueue("q", b"tomorrow", after=DAY_S)
        with pytest.raises(TimeoutError), client.take("q", "worker", ttl=10, wait=0):
            pass
        fencepost_cluster.advance(DAY_S)
        with client.take("q", "worker", ttl=10, wait=5) as job:
            assert job.record.payload == b"tomorrow"


async def test_an_async_test_gets_a_ready_cluster_and_clear_errors(fencepost_cluster):
    async with admin.connect(fencepost_cluster.admin_config) as operator:
        assert (await operator.quota("default")).keys == 0
        fencepost_cluster.advance(DAY_S)
        assert (await operator.verify()).is_equal
    for amount in (-1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="time moves on by 0 to"):
            fencepost_cluster.advance(amount)
    with pytest.raises(TypeError, match="seconds or a timedelta"):
        fencepost_cluster.advance("1h")


async def test_tests_that_do_not_ask_for_it_import_nothing_heavy(tmp_path):
    source = """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith(("fencepost", "grpc"))}
            assert ours == {"fencepost_testing", "fencepost_testing.plugin"}
    """
    await run(*pytest_on(source, tmp_path), cwd=tmp_path)


async def test_no_voter_or_file_outlives_a_pytest_that_is_killed(tmp_path):
    source = """
        def test_waits(fencepost_cluster):
            print(fencepost_cluster.client_config, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(pytest_on(source, tmp_path), cwd=tmp_path, text=True, **pipes) as tests:
        config = Path(tests.stdout.readline().strip())
        voters = psutil.Process(tests.pid).children()
        assert config.is_file() and len(voters) == 3
        tests.kill()
    await until(lambda: all(has_ended(voter.pid) for voter in voters))
    assert not config.parents[1].exists()
