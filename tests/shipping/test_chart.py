"""The chart, under real controllers and kubelets, as its page says to use it."""

import json
import re
from base64 import b64decode

import pytest

from tests.shipping.kubernetes import add_ons, cluster, release
from tests.shipping.kubernetes.release import (
    CONFIG,
    VOTERS,
    as_admin,
    get,
    helm,
    is_whole,
    kubectl,
    no_write_or_quorum_is_lost,
    type_from_page,
    upgrade,
    voter_pods,
)
from tests.support import until

pytestmark = pytest.mark.timeout(1800)

BACKUPS = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "backups"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, base_image, image, released_image):
    folder = tmp_path_factory.mktemp("kubernetes")
    with cluster.running(folder, base_image, [image, released_image]) as running:
        yield running


@pytest.fixture
async def beside(kubernetes, monkeypatch):
    """The add-ons, and an empty namespace that enforces `restricted`."""
    monkeypatch.setenv("KUBECONFIG", str(kubernetes.folder / "config"))
    monkeypatch.setenv("HOME", str(kubernetes.folder))  # for their caches
    monkeypatch.setenv("NO_PROXY", "*")
    async with add_ons.running(kubernetes) as running:
        await kubectl("create", "namespace", "fencepost")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        await kubectl("label", "namespace", "fencepost", *levels)
        await release.trust(running.authority)
        yield running
        print(await kubectl("get", "pods", "--output=wide"))
        every_pod = "--selector=app.kubernetes.io/name=fencepost"
        print(
            await kubectl(
                "logs", every_pod, "--prefix", "--tail=25", "--ignore-errors", status=None
            )
        )
        await kubectl("uncordon", *cluster.NODES)
        await kubectl("delete", "namespace", "fencepost", "--timeout=2m")  # no voter holds that up


def values_for(image):
    return f"--set=image.repository={image},image.tag=latest,image.pullPolicy=Never"


@pytest.fixture
async def installed(beside, image):
    """With a trust bundle, and an issuer that leaves `ca.crt` out."""
    beside.fills_in_ca = False
    more = "--set=tls.trustBundle=trusted,serviceMonitor.enabled=true"
    await type_from_page("Install", values_for(image), more)
    await release.start_application(image)
    return beside


async def uids():
    return {name: pod["metadata"]["uid"] for name, pod in (await voter_pods()).items()}


async def log_of(component):
    return await kubectl("logs", f"--selector=app.kubernetes.io/component={component}", status=None)


async def says(component, words):
    async def is_logged():
        return words in await log_of(component)

    await until(is_logged, within=120)


async def test_the_released_chart_is_upgraded_rolled_back_and_upgraded_again(
    beside, image, released_source, released_image
):
    chart, issuer = released_source / "deploy/helm", "--set=tls.issuer=internal-ca"
    await helm("install", chart, "--wait", issuer, values_for(released_image))
    await release.start_application(image)

    async def all_run(wanted):
        async def are_replaced():
            images = {
                pod["spec"]["containers"][0]["image"] for pod in (await voter_pods()).values()
            }
            return images == {f"{wanted}:latest"}

        await until(are_replaced, within=180)
        return await is_whole()

    async with no_write_or_quorum_is_lost() as goes_on:
        await type_from_page("Upgrade", values_for(image))
        assert (await all_run(image))["format"] == 2
        await goes_on()
        await helm("rollback", "1", "--wait")
        await all_run(released_image)
        await goes_on()
        await type_from_page("Upgrade", values_for(image))
        assert (await all_run(image))["format"] == 2
        once_sure = ("--reset-then-reuse-values", "--wait", "--set-json=withoutFeatures=[]")
        await helm("upgrade", "deploy/helm", *once_sure)
        assert (await is_whole())["format"] == 3
    assert (await get("statefulset/fencepost"))["spec"]["updateStrategy"] == {"type": "OnDelete"}


async def test_a_voter_that_is_down_holds_up_a_rollout_and_a_stop(installed):
    async with no_write_or_quorum_is_lost() as goes_on:
        await kubectl("cordon", *cluster.NODES)
        await kubectl("delete", "pod", "fencepost-0")
        before = await uids()
        # Only the voter is kept from a node: it finds those with the others taken.
        for name in ("fencepost-1", "fencepost-2"):
            await kubectl("uncordon", (await get("pod", name))["spec"]["nodeName"])
        await upgrade("podLabels.team=core", "electionTimeout=600ms", wait=False)
        await says("steward", "Waiting for fencepost-0 to be ready")
        await goes_on()
        pods = await voter_pods()
        assert pods["fencepost-0"]["status"]["phase"] == "Pending"
        for name in ("fencepost-1", "fencepost-2"):
            assert pods[name]["metadata"]["uid"] == before[name]
            assert "deletionTimestamp" not in pods[name]["metadata"]
        settings = await kubectl("exec", "fencepost-1", "--", "cat", "/etc/fencepost/voter.toml")
        assert "election_timeout" not in settings

        await kubectl("delete", "pod", "fencepost-2", "--wait=false")
        await says("voter", "not stopping yet")
        await goes_on()
        await kubectl("uncordon", *cluster.NODES)
        await kubectl("rollout", "status", "deploy/fencepost-steward", "--timeout=5m")
        assert {pod["metadata"]["labels"]["team"] for pod in (await voter_pods()).values()} == {
            "core"
        }


async def test_nodes_are_drained_a_volume_is_lost_and_the_ca_is_changed(installed):
    nodes = [pod["spec"]["nodeName"] for pod in (await voter_pods()).values()]
    assert len({int(node[-1]) % 3 for node in nodes}) == 3, "each has a zone of its own"
    async with no_write_or_quorum_is_lost() as goes_on:
        ours = "--pod-selector=app.kubernetes.io/name=fencepost"
        for node in cluster.NODES:  # with no wait between them, but for the disruption budget's
            await kubectl("drain", node, ours, "--delete-emptydir-data", "--timeout=3m")
            await kubectl("uncordon", node)
        await is_whole()
        await goes_on()

        await kubectl("delete", "pvc/data-fencepost-1", "pod/fencepost-1")
        await is_whole()
        await goes_on()

        async def every_pod_has(file, text):
            pods = (await get("pods", "--field-selector=status.phase=Running"))["items"]
            for pod in pods:
                command = ("exec", pod["metadata"]["name"], "--", "sh", "-c", f"cat /tls/*/{file}")

                async def has_it(command=command):
                    return text(await kubectl(*command))

                await until(has_it, within=90)

        old = installed.authority
        new = installed.another_authority()
        await release.trust(old, new)
        await every_pod_has("ca.crt", lambda text: new.certificate.read_text() in text)
        secrets = (await get("secrets", "--field-selector=type=Opaque"))["items"]
        stale = [b64decode(each["data"]["tls.crt"]).decode() for each in secrets]
        installed.issue_from(new)
        await every_pod_has("tls.crt", lambda text: not any(each in text for each in stale))
        await goes_on()
        await release.trust(new)
        await every_pod_has("ca.crt", lambda text: old.certificate.read_text() not in text)
    await helm("test")


async def test_it_grows_and_shrinks(installed):
    async def has(voters):
        await is_whole(voters)
        claims = (await get("pvc"))["items"]
        assert sum("deletionTimestamp" not in each["metadata"] for each in claims) == voters

    async with no_write_or_quorum_is_lost() as goes_on:
        await type_from_page("Grow and shrink")
        await has(5)
        await goes_on()
        await upgrade("voters=3")
        await has(3)
        await goes_on()
        await upgrade("voters=5")  # on the names of those that were removed
        await has(5)
        await helm("rollback", "1", "--wait")
        await has(3)
    await upgrade("voters=1")  # the last one must restart, so that is an outage
    await has(1)
    assert await as_admin("get", "hello", f"--config={CONFIG}") == "world"


async def test_a_cluster_is_founded_once_and_then_only_restored(beside, image):
    await kubectl("apply", "-f-", stdin=json.dumps(BACKUPS).encode())
    values = (values_for(image), "--set=backup.claim=backups,backup.schedule=@yearly")
    await helm("install", "deploy/helm", *values, "--set=tls.issuer=a-typo,history.epochs=3")
    await upgrade("tls.issuer=internal-ca", "history.epochs=4")  # which mends the install
    assert (await is_whole())["history"]["limits"]["epochs"] == 4
    await as_admin("put", "hello", "world", f"--config={CONFIG}")
    await kubectl("create", "job", "now", "--from=cronjob/fencepost-backup")
    await kubectl("wait", "job/now", "--for=condition=Complete", "--timeout=2m")
    (backup,) = re.findall(r"Saved (\S+):", await kubectl("logs", "job/now"))
    assert (await release.status())["backed_up_at"]

    done = await upgrade(f"found.from={backup}", "found.again=too-soon", wait=False, status=1)
    assert "fencepost-check" in done.err
    await says("found", "the voters have data, so nothing was founded or restored")
    await helm("rollback", "2", "--wait")

    await release.start_application(image)
    async with release.quorum_losses() as losses:
        await kubectl("delete", "statefulset/fencepost", "--cascade=foreground")
        await kubectl("delete", "pvc", VOTERS)
        await kubectl("delete", "jobs", "--all", "--cascade=foreground")
    assert losses, "the other tests would not notice a lost quorum"

    async def nothing_is_founded():
        await says("found", "was founded before, so nothing was founded")

        async def all_say_that_they_are_empty():
            return [each["empty"] for each in (await release.status()).get("voters", ())] == [
                True
            ] * 3

        await until(all_say_that_they_are_empty)

    await helm("rollback", "3")  # its consent came too soon, and is not kept for later
    await nothing_is_founded()
    await kubectl("delete", "jobs", "--all", "--cascade=foreground")
    await helm("rollback", "2")
    await nothing_is_founded()
    await helm("uninstall", "--wait", "--cascade=foreground")
    values = (*values, "--set=tls.issuer=internal-ca,history.epochs=4")
    rendered = (await helm("template", "deploy/helm", "--skip-tests", *values)).stdout
    await kubectl("apply", "-f-", stdin=rendered)
    await nothing_is_founded()
    await kubectl("delete", "-f-", "--cascade=foreground", stdin=rendered)

    await helm("install", "deploy/helm", *values)
    await type_from_page("Restore", FILE=backup)
    assert await as_admin("get", "hello", f"--config={CONFIG}") == "world"
    assert (await release.status())["grace_seconds"] > 0
    await upgrade("podLabels.after=restore")  # the values stay, and ask for nothing more
