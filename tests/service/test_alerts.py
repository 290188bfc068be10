"""The shipped alerts, under `promtool test rules`."""

import json
import re
import shutil

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")

ALERTS = ROOT / "deploy/alerts.yml"
HEALTHY = {
    "up": 1,
    "is_leader": 1,
    "is_empty": 0,
    "is_voting": 1,
    "term": 2,
    'voter_info{fencepost_cluster="c"}': 1,
    "members": 1,
    "last_backup_seconds": 1,
    "applied_index": 1,
    "transitions_total": "0+600x60",
    "sustained_rate": 1000,
    "history_room": 150,
    "active_epoch": 1,
    "epoch_entries": 50,
    "epoch_capacity": 100,
    "disk_bytes": 10**9,
    "disk_free_bytes": 10**10,
    'log_sync_seconds_bucket{le="0.01"}': "0+60x60",
    'log_sync_seconds_bucket{le="1.0"}': "0+60x60",
    'log_sync_seconds_bucket{le="+Inf"}': "0+60x60",
    "certificate_expiry_seconds": 86400,
    "certificate_warning_seconds": 64800,
    "fact_quota_ratio": 0.5,
    "key_quota_ratio": 0.5,
    "record_quota_ratio": 0.5,
    "blocking_obligations": 0,
}
CAUSES = {
    "VoterDown": {"up": 0},
    "VoterMissing": {"members": 3},
    "VoterNotVoting": {"is_empty": 1},
    "NoLeader": {"is_leader": 0},
    "FrequentElections": {"term": "1+1x60"},
    "VoterLagging": {
        'applied_index{instance="b"}': 60_000,
        'voter_info{instance="b",fencepost_cluster="c"}': 1,
    },
    "HistoryFilling": {"sustained_rate": 5},
    "HistoryFull": {"history_room": 0},
    "EpochFull": {"history_room": 200},
    "DiskLow": {"disk_free_bytes": 10**9},
    "HistorySlowsTenants": {"tenants_slowed": 1},
    "NoRoomForSnapshot": {"snapshot_needs_bytes": 10**11},
    "DiskNearlyFull": {"disk_is_short": 1},
    "SlowDisk": {'log_sync_seconds_bucket{le="0.01"}': 0},
    "CertificateExpiring": {"certificate_warning_seconds": 60},
    "FactQuota": {"fact_quota_ratio": 0.9},
    "KeyQuota": {"key_quota_ratio": 0.9},
    "RecordQuota": {"record_quota_ratio": 0.9},
    "QueueLate": {"queue_late_seconds": 61},
    "ObligationsNeverDrain": {"blocking_obligations": 1},
}
AFTER_A_DAY = {"BackupOld": "1+0x1700", "NeverBackedUp": "0+0x1700"}


async def check(scenes, folder):
    (folder / "suite.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": scenes}))
    await run("promtool", "test", "rules", folder / "suite.yml")


def an_hour_of(name, values):
    metric, _, labels = name.removesuffix("}").partition("{")
    where = 'job="fencepost"' if "instance" in labels else 'job="fencepost",instance="a"'
    return {
        "series": f"{'' if metric == 'up' else 'fencepost_'}{metric}{{{where},{labels}}}",
        "values": values if isinstance(values, str) else f"{values}+0x60",
    }


def only_fires(alerts, changes):
    samples = [{"labels": f'{{alertname="Fencepost{each}"}}', "value": 1} for each in alerts]
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [an_hour_of(*series) for series in (HEALTHY | changes).items()],
        "promql_expr_test": [{"expr": query, "eval_time": "50m", "exp_samples": samples}],
    }


async def test_each_alert_fires_for_its_cause_alone(tmp_path):
    assert {*CAUSES, *AFTER_A_DAY} == set(re.findall(r"alert: Fencepost(\w+)", ALERTS.read_text()))
    scenes = [only_fires([alert], changes) for alert, changes in CAUSES.items()]
    await check([only_fires([], {}), *scenes], tmp_path)


async def test_a_day_without_a_good_backup_is_noticed(tmp_path):
    def day_of(backups, alerts):
        series = {"is_leader": "1+0x1700", "last_backup_seconds": backups}
        firing = only_fires(alerts, {})["promql_expr_test"][0] | {"eval_time": "27h"}
        inputs = [an_hour_of(*each) for each in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    late = [day_of(backups, [alert]) for alert, backups in AFTER_A_DAY.items()]
    await check([day_of("0+0x1439 86400+0x260", []), *late], tmp_path)


def voter(instance, cluster, leads=0, index=0, goes_down=False, namespace=""):
    """Ten minutes of series. A voter of the first release names no cluster."""
    labels = f'job="fencepost",instance="{instance}",namespace="{namespace}"'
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


async def test_alerts_judge_each_cluster_by_itself(tmp_path):
    busy = [voter("a1", "a", leads=1, index=900_000), voter("a2", "a", index=900_000)]
    no_leader, lagging = 'alertname="FencepostNoLeader"', 'alertname="FencepostVoterLagging"'
    in_b = f'{no_leader},fencepost_cluster="b"'
    scenes = [
        scene("both are well", [*busy, voter("b1", "b", leads=1)]),
        scene("one has no leader", [*busy, voter("b1", "b")], in_b),
        scene("one is all down", [*busy, voter("b1", "b", leads=1, goes_down=True)], in_b),
        scene(
            "one of two with the same name has no leader",
            [
                voter("b1", "b", leads=1, index=900_000, namespace="x"),
                voter("b2", "b", namespace="y"),
            ],
            in_b,
        ),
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
    await check(scenes, tmp_path)
