from fencepost_bench.runs import cost
from fencepost_model import request_id
from tests.simulator.cost import calls_for


async def test_a_write_makes_no_more_calls_than_are_recorded():
    assert [each for each in cost.figures(await cost.run(1, None)) if not each.is_met] == []


def test_the_count_stays_put_and_rises_with_needless_work(monkeypatch):
    before = calls_for(8, 160)
    assert all(abs(calls / before[party] - 1) < 0.01 for party, calls in calls_for(8, 160).items())
    commits_to = request_id.commits_to
    monkeypatch.setattr(
        request_id, "commits_to", lambda *given: all(commits_to(*given) for _ in range(10))
    )
    after = calls_for(8, 160)
    assert after["followers"] > cost.MOST_RISE * before["followers"]
    assert after["client"] < cost.MOST_RISE * before["client"]


def test_a_rise_of_over_3_percent_misses_the_target():
    for rise, is_met in ((1.02, True), (1.04, False)):
        counts = {
            str(callers): {"writes": 1} | {party: calls * rise for party, calls in recorded.items()}
            for callers, recorded in cost.RECORDED.items()
        }
        assert {figure.is_met for figure in cost.figures(counts)} == {is_met}
