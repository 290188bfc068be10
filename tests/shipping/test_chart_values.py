"""What the chart renders, and refuses to."""

import re
import tomllib

import pytest
import yaml

from tests.support import ROOT, run

CHART = ROOT / "deploy/helm"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("voters=3", "tls.issuer"),
        ("tls.voterSecret=v", "tls.adminSecret"),
        ("tls.issuer=ca,voters=9", "voters"),
        ("tls.issuer=ca,namespaces={*}", "namespaces"),
        ("tls.issuer=ca,found.enabled=false,found.again=now", "found.enabled"),
        ("tls.isuer=ca", "isuer"),
        ("tls.issuer=ca,backup.schedule=@daily", "backup.claim"),
    ],
)
async def test_wrong_values_are_named(values, cause):
    assert cause in (await run("helm", "template", CHART, "--set", values, status=1)).err


async def rendered(kind, *values):
    options = (f"--set={value}" for value in ("tls.issuer=ca", *values))
    done = await run("helm", "template", "r" * 53, CHART, "--namespace=home", *options)
    return [each for each in yaml.safe_load_all(done.out) if each and each["kind"] == kind]


async def voters_file(*values):
    (voters,) = await rendered("StatefulSet", *values)
    return tomllib.loads(
        voters["spec"]["template"]["metadata"]["annotations"]["fencepost/voter.toml"]
    )


async def test_every_name_fits():
    names = {each["spec"]["commonName"] for each in await rendered("Certificate")}
    names |= {each["metadata"]["name"] for each in await rendered("Job", "found.again=yes")}
    assert len(names) == 6 and max(map(len, names)) <= 63


async def test_the_files_name_their_cluster_and_who_is_revoked():
    voters = await voters_file("revoked={spiffe://a/b,*.example.net}")
    (client,) = await rendered("ConfigMap")
    assert voters["revoked"] == ["spiffe://a/b", "*.example.net"]
    assert voters["cluster"] == tomllib.loads(client["data"]["client.toml"])["cluster"]


@pytest.mark.parametrize(
    ("values", "admitted"), [((), ["home"]), (("namespaces={shop,home}",), ["home", "shop"])]
)
async def test_only_the_named_namespaces_come_in(values, admitted):
    rules = (await voters_file(*values))["identities"]
    assert [(rule["match"], rule["tenant"]) for rule in rules if rule["role"] == "client"] == [
        (f"spiffe://cluster.local/ns/{name}/sa/*", name) for name in admitted
    ]
    (policy,) = await rendered("NetworkPolicy", *values)
    (source,) = policy["spec"]["ingress"][0]["from"]
    assert source["namespaceSelector"]["matchExpressions"][0]["values"] == admitted


async def test_voters_share_a_node_only_if_they_are_told_to():
    for values, are_apart in (((), True), (("shareNodes=true",), False)):
        (voters,) = await rendered("StatefulSet", *values)
        assert ("affinity" in voters["spec"]["template"]["spec"]) == are_apart


async def test_every_pod_has_the_users_settings_and_a_memory_limit():
    values = ("podLabels.team=a", "podAnnotations.note=b", "env[0].name=C", "priorityClassName=d")
    values += ("backup.schedule=@daily", "backup.claim=c", r"podLabels.app\.kubernetes\.io/name=x")
    kinds = ("StatefulSet", "Deployment", "Job", "CronJob")
    workloads = [each for kind in kinds for each in await rendered(kind, *values)]
    assert len(workloads) == 6
    for workload in workloads:
        pod = workload["spec"].get("jobTemplate", workload)["spec"]["template"]
        (container,), labels = pod["spec"]["containers"], pod["metadata"]["labels"]
        assert (labels["team"], labels["app.kubernetes.io/name"]) == ("a", "fencepost")
        assert pod["metadata"]["annotations"]["note"] == "b"
        assert {"name": "C"} in container["env"] and pod["spec"]["priorityClassName"] == "d"
        assert container["resources"]["limits"]["memory"]
    assert workloads[-1]["spec"]["jobTemplate"]["spec"]["activeDeadlineSeconds"]


@pytest.mark.parametrize(
    ("values", "flags"),
    [("found.gone={a,b}", ["--gone=a", "--gone=b"]), ("found.grace=5m", ["--grace=5m"])],
)
async def test_a_restore_is_given_only_the_flags_that_are_set(values, flags):
    job, *_ = await rendered("Job", "backup.claim=c", "found.from=f", values)
    assert job["spec"]["template"]["spec"]["containers"][0]["command"][5:] == ["--from=f", *flags]


async def test_secrets_of_ones_own_need_no_cert_manager():
    done = await run("helm", "template", CHART, "--set=tls.voterSecret=v,tls.adminSecret=a")
    assert "cert-manager" not in done.out
    assert set(re.findall(r'secret:\s+name: "(\w+)"', done.out)) == {"v", "a"}
