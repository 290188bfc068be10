"""What Prometheus and systemd make of a cluster."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import urlencode

import pytest

import fencepost as fp
from fencepost import admin
from fencepost_testing.harness.expectations import CheckFailed
from fencepost_testing.harness.processes import free_ports
from tests.support import ROOT, checked_load, create, fetch, run, until

ALERTS = ROOT / "deploy/alerts.yml"


def scrape(address):
    """Each series' value; none while nothing listens."""
    lines = fetch(address, "/metrics")[1].splitlines()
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


@pytest.fixture
async def prometheus(tmp_path):
    """Starts one that scrapes a cluster, and gives a function that queries it."""
    with free_ports() as port, ExitStack() as stack:
        address = f"127.0.0.1:{port}"

        def query(expression):
            status, page = fetch(address, f"/api/v1/query?{urlencode({'query': expression})}")
            assert status in (0, 200, 503), page
            return json.loads(page)["data"]["result"] if status == 200 else []

        def start(cluster):
            targets = [f"127.0.0.1:{cluster.base_port + 3 * at + 2}" for at in range(3)]
            settings = {
                "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
                "rule_files": [str(ALERTS)],
                "scrape_configs": [
                    {"job_name": "fencepost", "static_configs": [{"targets": targets}]}
                ],
            }
            (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
            command = ("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data")
            process = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path)
            stack.enter_context(process)
            stack.callback(process.kill)
            return query

        yield start


@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
async def test_a_real_prometheus_answers_every_query_of_the_dashboard(launch, prometheus):
    cluster = await launch()
    query = prometheus(cluster)
    dashboard = json.loads((ROOT / "deploy/dashboard.json").read_text())
    queries = [each["expr"] for panel in dashboard["panels"] for each in panel["targets"]]
    queries += [
        re.sub(r"label_values\((.*), (\w+)\)", r"group by (\2) (\1)", each["query"])
        for each in dashboard["templating"]["list"][1:]
    ]
    queries += set(re.findall(r"\bfencepost_(?!cluster)\w+", ALERTS.read_text()))
    values = {"$instance": ".*", "$__rate_interval": "1m", '="$cluster"': '=~".+"'}
    for variable, value in values.items():
        queries = [each.replace(variable, value) for each in queries]

    async with admin.connect(cluster.admin_file) as operator:
        await operator.quota("default", keys=10, record_bytes=1 << 20)
    async with checked_load(cluster.client_file), fp.connect(cluster.client_file) as client:
        await client.bind("op", b"plan")
        await client.enqueue("q", b"")
        await client.transition(create("k", ttl=600))
        watch = client.watch("k")
        await watch.started()
        waiter = asyncio.create_task(client.hold("k", "another", 5).__aenter__())

        async def all_are_answered():
            with pytest.raises(fp.LeaseHeld):
                await client.transition(create("k"))
            queries[:] = [each for each in queries if not await asyncio.to_thread(query, each)]
            return not queries

        with suppress(CheckFailed):
            await until(all_are_answered, within=60)
        assert not queries
        for expression in (
            "max(fencepost_records) == 6",
            "max(fencepost_leases) == 5",
            "sum(fencepost_watches) == 1",
            "sum(fencepost_waiters) == 1",
            "max(fencepost_key_quota_ratio) == 0.6",
            'sum(fencepost_rejections_total{kind="lease_held"}) > 0',
            'sum(fencepost_call_seconds_count{method="execute"}) > 8',
        ):
            await until(partial(asyncio.to_thread, query, expression), within=60)
        waiter.cancel()
    assert not query('ALERTS{alertstate="firing",severity="critical"}')


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
async def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "deploy/fencepost@.service").read_text().replace("/opt/fencepost", sys.prefix)
    (tmp_path / "fencepost@.service").write_text(unit)
    checked = await run("systemd-analyze", "verify", tmp_path / "fencepost@.service")
    assert "fencepost@" not in checked.out + checked.err
