import json

from fencepost_bench.runs import faults
from fencepost_testing.harness.processes import Cluster


def test_the_logs_of_a_slow_failover_are_merged_and_timed_from_its_fault(tmp_path):
    for voter, times in {"voter-1": (10, 102), "voter-2": (99,)}.items():
        lines = [json.dumps({"time": at, "voter": voter, "message": f"at {at}"}) for at in times]
        (tmp_path / f"{voter}.log").write_text("\n".join([*lines, '{"time": 1']))
        (tmp_path / f"{voter}.toml").touch()
    assert faults.logged_around(Cluster(tmp_path, 0), fault_at=100) == [
        " -1.000 s voter-2: at 99",
        " +2.000 s voter-1: at 102",
    ]
