"""The chart's release in the namespace `fencepost`, and an application beside it."""

import asyncio
import json
import re
import shlex
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from tests.shipping.loads import APPLICATION, load_in
from tests.support import ROOT, run, until

KUBECTL = ("kubectl", "--namespace=fencepost")
VOTERS = "--selector=app.kubernetes.io/component=voter"
CONFIG = "/etc/fencepost/client.toml"
QUORUM_WATCH = Path(__file__).with_name("quorum_watch.py")
APPLICATION_POD = """
apiVersion: v1
kind: Pod
metadata: {name: application}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: application
      image: %s
      imagePullPolicy: Never
      command: [sleep, infinity]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: settings, mountPath: /etc/fencepost}
        - {name: tls, mountPath: /tls/client}
  volumes:
    - {name: settings, configMap: {name: fencepost}}
    - name: tls
      projected:
        sources:
          - secret:
              name: fencepost-client-tls
              items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
          - configMap: {name: trusted}
"""


async def kubectl(*arguments, **options):
    return (await run(*KUBECTL, *arguments, **options)).out


async def helm(verb, *arguments, status=0):
    return await run("helm", verb, "fencepost", *arguments, "-n=fencepost", cwd=ROOT, status=status)


async def upgrade(*values, wait=True, status=0):
    options = ["--reset-then-reuse-values", *(f"--set={value}" for value in values)]
    return await helm(
        "upgrade", "deploy/helm", *options, *(["--wait"] if wait else []), status=status
    )


async def get(*what):
    return json.loads(await kubectl("get", *what, "--output=json"))


async def voter_pods():
    return {pod["metadata"]["name"]: pod for pod in (await get("pods", VOTERS))["items"]}


async def as_admin(*arguments, status=0):
    return await kubectl(
        "exec", "deploy/fencepost-admin", "--", "fencepost", *arguments, status=status
    )


async def status():
    return json.loads(await as_admin("status", "--json", status=None) or "{}")


async def is_whole(voters=3):
    async def every_pod_is_ready():
        pods = [
            pod
            for pod in (await voter_pods()).values()
            if "deletionTimestamp" not in pod["metadata"]
        ]
        ready = [c["ready"] for pod in pods for c in pod["status"].get("containerStatuses", ())]
        return ready == [True] * voters

    async def every_member_answers():
        found = await status()
        return found and len(found["voters"]) == voters and not found["problems"] and found

    await until(every_pod_is_ready, within=180)
    return await until(every_member_answers, within=60)


async def type_from_page(heading, *extra, **replacements):
    """The `helm` and `kubectl` commands under a heading. Returns what the last one printed."""
    page = (ROOT / "docs/kubernetes.md").read_text()
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = re.findall("^(?:helm|kubectl) .*", section, re.MULTILINE)
    for line in lines:
        for old, new in replacements.items():
            line = line.replace(old, new)
        is_with_chart = "deploy/helm" in line
        done = await run(*shlex.split(line), *(extra if is_with_chart else ()), cwd=ROOT)
        assert "PodSecurity" not in done.err
    return done.out


async def trust(*authorities):
    bundle = "".join(each.certificate.read_text() for each in authorities)
    thing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trusted"}}
    await kubectl("apply", "-f-", stdin=json.dumps(thing | {"data": {"ca.crt": bundle}}).encode())


async def start_application(image):
    pod = yaml.safe_load(APPLICATION_POD % image)
    await kubectl("apply", "-f-", stdin=json.dumps(pod).encode())
    await kubectl("wait", "--for=condition=Ready", "pod/application", "--timeout=2m")


def _in_application(script, *arguments):
    return (
        *KUBECTL,
        "exec",
        "-i",
        "application",
        "--",
        "python",
        "-c",
        script.read_text(),
        *arguments,
    )


@asynccontextmanager
async def quorum_losses():
    """Gives a list, which is filled at the end."""
    losses, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    watch = await asyncio.create_subprocess_exec(*_in_application(QUORUM_WATCH, CONFIG), **pipes)
    try:
        yield losses
    finally:
        watch.stdin.close()
        losses += (await watch.stdout.read()).decode().splitlines()
        status = await watch.wait()
    assert status == 0


@asynccontextmanager
async def no_write_or_quorum_is_lost():
    async with (
        quorum_losses() as losses,
        load_in(*_in_application(APPLICATION, "load", CONFIG)) as goes_on,
    ):
        yield goes_on
    assert not losses, losses
    assert "All equal" in await as_admin("verify")
