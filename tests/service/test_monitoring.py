"""What Prometheus is told, and what the shipped alerts make of it."""

import json
import shutil
import socket
import urllib.request

import pytest

import fencepost as fp
from tests.support import ROOT, create, run, until


def scrape(address):
    """Each series' value; none while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        lines = opener.open(f"http://{address}/metrics").read().decode().splitlines()
    except OSError:
        return {}
    return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))


async def test_a_restart_shows_no_zero_and_no_step_back(launch):
    cluster = await launch("--voters", 1)
    address = f"127.0.0.1:{cluster.base_port + 2}"
    async with fp.connect(cluster.client_file) as client:
        await client.transition_many(create(f"k{n}") for n in range(5))
    await until(lambda: scrape(address).get("fencepost_transitions_total") == "5.0")
    cluster.kill()
    cluster.start()

    def is_back():
        series = scrape(address)
        assert series.get("fencepost_transitions_total", "5.0") == "5.0"
        for gauge in ("history_room", "certificate_expiry_seconds", "disk_free_bytes"):
            assert series.get(f"fencepost_{gauge}") != "0.0"
        return "fencepost_transitions_total" in series and series

    (info,) = [name for name in await until(is_back) if name.startswith("fencepost_voter_info")]
    assert 'fencepost_cluster="' in info and 'voter="voter-1"' in info


async def test_metrics_are_served_on_ipv6(found):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    cluster = found("--voters", 1)
    with cluster.editing("voter-1") as voter:
        voter["metrics"] = address = f"[::1]:{cluster.base_port + 2}"
    cluster.start()
    await until(lambda: scrape(address) or not cluster.is_running("voter-1"))
    assert scrape(address)


def voter(instance, cluster, leads=0, index=0, goes_down=False):
    """Ten minutes of series. A voter of the first release names no cluster."""
    labels = f'job="fencepost",instance="{instance}"'
    values = {
        f"fencepost_is_leader{{{labels}}}": leads,
        f"fencepost_applied_index{{{labels}}}": index,
    }
    if cluster:
        values[f'fencepost_voter_info{{{labels},fencepost_cluster="{cluster}"}}'] = 1
    rest = "x1 stale" if goes_down else "x10"
    up = {"series": f"up{{{labels}}}", "values": "1+0x1 0+0x8" if goes_down else "1+0x10"}
    return [up, *({"series": name, "values": f"{n}+0{rest}"} for name, n in values.items())]


def scene(name, voters, *firing):
    query = 'ALERTS{alertstate="firing",alertname=~"Fencepost(NoLeader|VoterLagging)"}'
    return {
        "name": name,
        "interval": "1m",
        "input_series": [series for each in voters for series in each],
        "promql_expr_test": [
            {
                "expr": f"count by (alertname, fencepost_cluster, instance) ({query})",
                "eval_time": "9m",
                "exp_samples": [{"labels": f"{{{each}}}", "value": 1} for each in firing],
            }
        ],
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
async def test_alerts_judge_each_cluster_by_itself(tmp_path):
    busy = [voter("a1", "a", leads=1, index=900_000), voter("a2", "a", index=900_000)]
    no_leader, lagging = 'alertname="FencepostNoLeader"', 'alertname="FencepostVoterLagging"'
    in_b = f'{no_leader},fencepost_cluster="b"'
    scenes = [
        scene("both are well", [*busy, voter("b1", "b", leads=1)]),
        scene("one has no leader", [*busy, voter("b1", "b")], in_b),
        scene("one is all down", [*busy, voter("b1", "b", leads=1, goes_down=True)], in_b),
        scene("the only one has no leader", [voter("b1", "b")], in_b),
        scene(
            "a voter lags",
            [*busy, voter("a3", "a"), voter("b1", "b", leads=1)],
            f'{lagging},fencepost_cluster="a",instance="a3"',
        ),
        scene("an upgrade is under way", [voter("a1", "", leads=1), voter("a2", "a")]),
        scene(
            "none is upgraded",
            [voter("a1", "", index=900_000), voter("a2", "")],
            no_leader,
            f'{lagging},instance="a2"',
        ),
        scene("nothing is scraped", [], no_leader),
    ]
    suite = {"rule_files": [str(ROOT / "deploy/alerts.yml")], "tests": scenes}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    await run("promtool", "test", "rules", tmp_path / "suite.yml")
