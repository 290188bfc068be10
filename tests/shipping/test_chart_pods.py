"""The chart's pods, as containers with its commands, environment, mounts and probes."""

import json
import shutil

import pytest
import yaml

from tests.shipping.loads import APPLICATION, load_in
from tests.shipping.pods import Node
from tests.support import ROOT, run, until

VOTERS = ("fencepost-0", "fencepost-1", "fencepost-2")


async def render(image, *values):
    values = (f"image.repository={image},image.tag=latest,tls.issuer=ca", *values)
    command = ("helm", "template", "fencepost", ROOT / "deploy/helm", "--namespace=shop")
    rendered = await run(*command, "--set", ",".join(("backup.claim=backups", *values)))
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered.out)
    }


def pod_of(objects, kind):
    (workload,) = (each for (its_kind, _), each in objects.items() if its_kind == kind)
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


@pytest.fixture
async def objects(image):
    return await render(image, "backup.schedule=@daily", "backup.keep=1", "history.epochs=4")


@pytest.fixture
async def node(objects, authority, tmp_path):
    await (node := Node(list(objects.values()), tmp_path, authority)).open()
    yield node
    await node.close()


async def all_become_ready(node):
    for name in VOTERS:
        await until(lambda name=name: node.passes(name, "readinessProbe"), within=60)


@pytest.mark.timeout(1800)
async def test_pods_are_founded_moved_wiped_recertified_and_restored(node, objects, image):
    admin = pod_of(objects, "Deployment")
    for name in VOTERS:
        await node.start_voter(name)
        assert await node.passes(name, "livenessProbe")
        assert not await node.passes(name, "readinessProbe")
    assert "Founded a cluster of 3" in await node.run_to_end(pod_of(objects, "Job"))
    await all_become_ready(node)

    options = ("--interactive", f"--volume={APPLICATION}:/application.py:ro")
    command = ("python", "/application.py", "load", "/etc/fencepost/client.toml")
    async with load_in(*node.command_for("load", admin, *options, command=command)) as goes_on:
        for name in VOTERS:
            await node.delete(name)
            await node.start_voter(name)
            await all_become_ready(node)
            await goes_on()

        await node.delete(VOTERS[0], grace_s=0)
        shutil.rmtree(node.volume(f"data-{VOTERS[0]}"))
        await node.start_voter(VOTERS[0])
        await all_become_ready(node)
        await goes_on()

        async def all_have_reloaded():
            return all(["certificates reloaded" in await node.log(name) for name in VOTERS])

        node.issue_certificates()
        await until(all_have_reloaded)
    assert "All equal" in await node.run_to_end(admin, ("fencepost", "verify"))

    listing = ("fencepost", "list", "--json", "--config=/etc/fencepost/client.toml")
    records = await node.run_to_end(admin, listing)
    for _ in range(2):
        await node.run_to_end(pod_of(objects, "CronJob"))
    (backup,) = node.volume("backups").iterdir()
    for name in VOTERS:
        await node.delete(name)
        shutil.rmtree(node.volume(f"data-{name}"))
    for name in VOTERS:
        await node.start_voter(name)
    await node.run_to_end(pod_of(await render(image, f"found.from={backup.name}"), "Job"))
    assert await node.run_to_end(admin, listing) == records and "load/" in records
    report = json.loads(await node.run_to_end(admin, ("fencepost", "status", "--json")))
    assert report["grace_seconds"] > 0 and report["history"]["limits"]["epochs"] == 4
