"""The chart, installed into a real kube-apiserver. No controller or kubelet runs."""

import json
import re
import secrets
import shlex
import subprocess
import textwrap
import tomllib
from contextlib import ExitStack

import pytest

from fencepost_testing.harness import outside_ca
from fencepost_testing.harness.processes import free_ports
from tests.support import ROOT, run, until

CHART = ROOT / "deploy/helm"
EVERYTHING = ("--set=backup.schedule=0 3 * * *,backup.claim=backups,serviceMonitor.enabled=true",)
EXTENSIONS = {"Certificate": "cert-manager.io", "ServiceMonitor": "monitoring.coreos.com"}


def definition(kind, group):
    """Stands in for the operator's own, and checks no field."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


async def create(thing, *options, status=0):
    given = json.dumps(thing).encode()
    return await run("kubectl", "create", "-f-", *options, stdin=given, status=status)


@pytest.fixture
async def kubernetes(tmp_path, monkeypatch):
    authority, token = outside_ca.Authority(tmp_path, outside_ca.RSA), secrets.token_hex()
    authority.issue(tmp_path / "api.pem", tmp_path / "api.key", "IP:127.0.0.1")
    (tmp_path / "tokens").write_text(f"{token},admin,1,system:masters\n")
    with free_ports() as port, ExitStack() as stack:
        store, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        server = f"https://127.0.0.1:{port + 2}"
        for command in (
            f"etcd --listen-client-urls={store} --advertise-client-urls={store}"
            f" --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
            f" --initial-cluster=default={peer}",
            f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1"
            f" --secure-port={port + 2} --tls-cert-file=api.pem --tls-private-key-file=api.key"
            f" --token-auth-file=tokens --service-account-issuer={server}"
            " --service-account-key-file=ca.key --service-account-signing-key-file=ca.key"
            " --advertise-address=192.0.2.1 --endpoint-reconciler-type=none"
            " --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount",
        ):
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=tmp_path))
            stack.callback(process.kill)
        cluster = {"server": server, "certificate-authority": str(authority.certificate)}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (tmp_path / "config").write_text(json.dumps(settings))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        monkeypatch.setenv("HOME", str(tmp_path))  # for their caches

        async def is_ready():
            return (await run("kubectl", "get", "--raw=/readyz", status=None)).out == "ok"

        await until(is_ready, within=120)
        for extension in EXTENSIONS.items():
            await create(definition(*extension))
        await run("kubectl", "wait", "--for=condition=established", "crd", "--all")
        yield


async def installed(kinds):
    found = await run("kubectl", "get", kinds, "-n", "fencepost", "-o", "json")
    return json.loads(found.out)["items"]


def pod_of(workload):
    spec = workload["spec"]
    pod = spec.get("jobTemplate", workload)["spec"]["template"]["spec"]
    for claim in spec.get("volumeClaimTemplates", ()):
        name = claim["metadata"]["name"]
        pod["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    metadata = {"name": workload["metadata"]["name"], "namespace": "fencepost"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}


async def test_a_restricted_namespace_accepts_it_and_only_an_install_founds(kubernetes):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    metadata = {"name": "fencepost", "labels": labels}
    await create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    page = (ROOT / "docs/kubernetes.md").read_text()
    install, *upgrades = re.findall("^helm .*", page, re.MULTILINE)
    done = await run(*shlex.split(install.replace(" --wait", "")), *EVERYTHING, cwd=ROOT)
    assert not re.search("(?i)warn", done.err), done.err

    workloads = await installed("statefulsets,deployments,jobs,cronjobs")
    assert len(workloads) == 4 and len(await installed("certificates,servicemonitors,pdb")) == 5
    for workload in workloads:
        await create(pod := pod_of(workload), "--dry-run=server")
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in (await create(pod, "--dry-run=server", status=1)).err

    for upgrade in upgrades:
        await run(*shlex.split(upgrade.replace(" --wait", "")), cwd=ROOT)
    (voters,) = await installed("statefulsets,jobs")
    assert voters["spec"]["replicas"] == 5


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("voters=3", "tls.issuer"),
        ("tls.voterSecret=v", "tls.adminSecret"),
        ("tls.issuer=ca,voters=9", "voters"),
        ("tls.issuer=ca,voters=4", "1, 3 or 5"),
        ("tls.isuer=ca", "isuer"),
        ("tls.issuer=ca,backup.schedule=@daily", "backup.claim"),
    ],
)
async def test_wrong_values_are_named(values, cause):
    assert cause in (await run("helm", "template", CHART, "--set", values, status=1)).err


async def rendered(template, *values):
    options = ("--show-only", f"templates/{template}.yaml", "--set=tls.issuer=ca", *values)
    return (await run("helm", "template", "r" * 53, CHART, *options)).out


async def test_every_certificate_has_a_common_name_that_fits():
    names = re.findall(r"commonName: (\S+)", await rendered("certificates"))
    assert len(set(names)) == 3 and max(map(len, names)) <= 64


async def test_the_files_name_their_cluster_and_who_is_revoked():
    settings = await rendered("settings", "--set=revoked={spiffe://a/b,*.example.net}")
    _, *texts = re.split(r"  \w+\.toml: \|\n", settings)
    voters, admin, client = (tomllib.loads(textwrap.dedent(text)) for text in texts)
    assert voters["revoked"] == ["spiffe://a/b", "*.example.net"]
    assert voters["cluster"] == admin["cluster"] == client["cluster"]


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ("found.gone={a,b}", ["--gone=a", "--gone=b"]),
        ("found.grace=5m", ["--grace=5m"]),
    ],
)
async def test_a_restore_is_given_only_the_flags_that_are_set(values, flags):
    job = await rendered("found", f"--set=backup.claim=c,found.from=f,{values}")
    assert json.loads(re.search("command: (.*)", job)[1])[3:] == ["--from=f", *flags]


async def test_secrets_of_ones_own_need_no_cert_manager():
    done = await run("helm", "template", CHART, "--set=tls.voterSecret=v,tls.adminSecret=a")
    assert "cert-manager" not in done.out
    assert set(re.findall(r'secretName: "(\w+)"', done.out)) == {"v", "a"}
