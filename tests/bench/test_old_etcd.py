import sys

import pytest

from tests.support import run

# The workloads end as they start, so that only the look at etcd is tested.
BENCH = """
from fencepost_bench import main
main._perform = lambda name, *_: print("started", name)
main.main()
"""
NATIVE = ("compare", "--native", sys.executable)


async def bench_beside_an_etcd_with(flag, folder, *command, status=0):
    (folder / "etcd").write_text(f"#!/bin/sh\necho '  {flag}'\n")
    (folder / "etcd").chmod(0o755)
    arguments = (*command, "--etcd", "etcd")
    return await run(sys.executable, "-c", BENCH, *arguments, status=status, cwd=folder)


@pytest.mark.parametrize("command", [NATIVE, ("locks",)])
async def test_a_run_that_needs_more_calls_than_etcd_takes_is_refused(tmp_path, command):
    done = await bench_beside_an_etcd_with("--max-txn-ops", tmp_path, *command, status=1)
    assert "only 250 calls at once" in done.err and not done.out


async def test_the_python_comparison_runs_with_a_warning(tmp_path):
    done = await bench_beside_an_etcd_with("--max-txn-ops", tmp_path, "compare")
    assert "warning" in done.err and "started compare" in done.out


@pytest.mark.parametrize("command", [NATIVE, ("locks",), ("compare",)])
async def test_an_etcd_without_the_cap_draws_no_remark(tmp_path, command):
    done = await bench_beside_an_etcd_with("--max-concurrent-streams", tmp_path, *command)
    assert "started" in done.out and not done.err
