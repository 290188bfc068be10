import sys
from pathlib import Path

import pytest

from fencepost_bench import report, verdicts
from tests.support import ROOT, run

BENCH = Path(sys.executable).with_name("fencepost-bench")
COUNTS = {
    "transitions": 131_072,
    "callers": 256,
    "seconds": 20,
    "latency_us": {"30000": 131_072},
    "timeline": [[131_072, 30]],
    "reclaim_batches": 128,
    "voter_bytes": 150e6,
    "disk_bytes": 50e6,
}


def objections(path, scale=1, counts=COUNTS, edit=("", ""), commit="c0ffee", filesystem="ext4"):
    made = report.begin("capacity", scale, path)
    made.counts, made.commit, made.hardware["filesystem"] = counts, commit, filesystem
    made.save(path / "report.json")
    (path / "report.json").write_text((path / "report.json").read_text().replace(*edit))
    return "; ".join(verdicts.objections(report.load(path / "report.json")))


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({"edit": ('"seconds":20', '"seconds":10')}, "digest"),
        ({"scale": 0.5}, "scaled"),
        ({"commit": "c0ffee-dirty"}, "not of a commit"),
        ({"filesystem": "tmpfs"}, "in memory"),
        ({"counts": COUNTS | {"timeline": [[5, 30]]}}, "off the timeline"),
        ({"counts": {}}, "cut short"),
        ({"counts": COUNTS | {"seconds": 30}}, "missed: a second"),
        ({"counts": COUNTS | {"latency_us": {"30000": 5}}}, "without a latency"),
        ({"counts": {"transitions": 1}}, "not those of a capacity run"),
    ],
)
def test_a_report_that_is_off_fails(tmp_path, change, objection):
    assert not objections(tmp_path)
    assert objection in objections(tmp_path, **change)


async def test_the_demo_tells_its_story():
    assert "Retired" in (await run(BENCH, "demo")).out


async def test_a_short_run_leaves_a_plot_and_a_report_that_does_not_count(tmp_path):
    await run(BENCH, "capacity", "--scale", 0.02, "--out", tmp_path)
    assert (tmp_path / "capacity.png").read_bytes().startswith(b"\x89PNG")
    text = (tmp_path / "capacity.json").read_text()
    assert str(ROOT) not in text and "/tmp" not in text
    assert "scaled" in (await run(BENCH, "check", tmp_path / "capacity.json", status=1)).err


async def test_without_matplotlib_a_run_says_that_it_drew_no_plot(tmp_path):
    (tmp_path / "capacity.png").write_text("an earlier run's")
    source = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from unittest.mock import AsyncMock; from fencepost_bench.runs import capacity\n"
        f"capacity.run = AsyncMock(return_value={COUNTS})\n"
        "from fencepost_bench.main import main; main()"
    )
    done = await run(sys.executable, "-c", source, "capacity", "--scale", 0.5, "--out", tmp_path)
    assert "no plot" in done.out
    assert [file.name for file in tmp_path.iterdir()] == ["capacity.json"]
