"""The compose cluster, run as its page says."""

import os
import re
import shlex
import subprocess
import uuid

import pytest

from tests.support import ROOT, checked_load, cli, cli_json, run, until

VOTERS = ("voter-1", "voter-2", "voter-3")

pytestmark = pytest.mark.timeout(1800)


class Compose:
    def __init__(self, source, base_image, folder):
        self.source, self.folder = source, folder
        self.project, self.access = f"fencepost{uuid.uuid4().hex[:8]}", folder / "access"
        self.client, self.network = self.access / "client.toml", f"{self.project}_default"
        self.access.mkdir()
        self._environment = os.environ | {
            "FENCEPOST_IMAGE": self.project,
            "FENCEPOST_BASE": base_image,
            "FENCEPOST_NO_INDEX": "1",
            "FENCEPOST_ACCESS": str(self.access),
        }
        lacks_plugin = subprocess.run(["docker", "compose", "version"], capture_output=True)
        self._program = ("docker-compose",) if lacks_plugin.returncode else ("docker", "compose")
        lacks_wait = subprocess.run([*self._program, "wait", "--help"], capture_output=True)
        assert not lacks_wait.returncode, "these tests need Compose 2.20 or later"

    async def __call__(self, *arguments, status=0):
        options = ("--project-name", self.project, "--file", self.source / "deploy/compose.yaml")
        done = await run(*self._program, *options, *arguments, env=self._environment, status=status)
        return done.out.strip() if status == 0 else done.out + done.err

    async def type(self, heading):
        """The commands under a heading of the page. Returns what the last one printed."""
        page = (ROOT / "docs/compose.md").read_text().replace("$PWD", str(self.folder))
        section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        lines = re.findall("^docker compose (.*)", section, re.MULTILINE)
        return [await self(*shlex.split(line)) for line in lines][-1]

    async def leader(self):
        async def all_are_healthy():
            containers = (await self("ps", "-q", *VOTERS)).split()
            health = await run("docker", "inspect", "-f", "{{.State.Health.Status}}", *containers)
            return health.out.split() == ["healthy"] * 3

        async def has_one():
            return (await cli_json("status", config=self.client, status=None))["leader"]

        await until(all_are_healthy, within=120)
        return await until(has_one)

    async def assert_equal_states(self):
        await self.leader()
        assert "All equal" in await self("run", "--rm", "admin", "verify")


@pytest.fixture
async def compose(context, base_image, image, tmp_path):
    """`image` has left its layers in the cache."""
    compose = Compose(context, base_image, tmp_path)
    yield compose
    print(await compose("logs", "--tail", 30, status=None))
    await compose("down", "--volumes", "--timeout", 2)
    await run("docker", "rmi", compose.project, status=None)


async def test_the_compose_cluster_loses_nothing_through_faults_and_upkeep(compose):
    assert await compose.type("Start") == "world"
    container = await compose("ps", "-q", first := await compose.leader())
    keys = await run("docker", "exec", container, "grep", "-rl", "PRIVATE KEY", "/voter")
    assert keys.out.split() == [f"/voter/{first}/key.pem"]
    assert (await run("docker", "exec", container, "id", "-u")).out == "10001\n"
    for address in ("voter-1:7402", "voter-2:7405", "voter-3:7408"):
        scrape = f"import urllib.request as u; print(u.urlopen('http://{address}/metrics').read())"
        assert "fencepost_term" in await compose("exec", "-T", "voter-1", "python", "-c", scrape)

    async with checked_load(compose.client) as load:
        await run("docker", "kill", container)
        await load.goes_on()
        await run("docker", "start", container)

        container = await compose("ps", "-q", name := await compose.leader())
        await run("docker", "network", "disconnect", compose.network, container)
        await load.goes_on()
        await run("docker", "network", "connect", "--alias", name, compose.network, container)
        await compose.leader()

        await compose("down")
        await compose("up", "--detach")
        await compose.leader()
        await compose.type("Run an operator's commands")
        await compose.type("Replace a voter's data")
        await compose.assert_equal_states()

    await compose.type("Back up")
    await cli("put", "later", "v", config=compose.client)
    await compose("run", "--rm", "admin", "cert", "revoke", "client")
    await compose.type("Restore")
    await compose("run", "--rm", "admin", "cert", "issue", "cluster", "heir")
    await compose("run", "--rm", "init")
    assert "revoked" in (await cli("get", "hello", config=compose.client, status=1)).err
    compose.client = compose.access / "heir.toml"
    assert (await cli("get", "hello", config=compose.client)).out == "world"
    await cli("get", "later", config=compose.client, status=1)
    await compose.assert_equal_states()


async def test_losing_every_voters_volume_founds_no_new_cluster(compose):
    await compose.type("Start")
    await compose("down")
    await run("docker", "volume", "rm", *(f"{compose.project}_{name}" for name in VOTERS))
    await compose("up", "--detach")
    await run("docker", "wait", await compose("ps", "--all", "-q", "found"))

    async def all_wait():
        return "every voter is empty" in (await cli("status", config=compose.client, status=1)).err

    await until(all_wait)


async def test_a_deployment_of_the_release_upgrades_in_place(compose, context, released_context):
    compose.source = released_context
    await compose("up", "--detach")
    await compose.leader()
    await cli("put", "old", "kept", config=compose.client)
    assert (await cli_json("status", config=compose.client))["format"] == 2

    async def has_switched():
        return (await cli_json("status", config=compose.client, status=None))["format"] == 3

    compose.source = context
    async with checked_load(compose.client):
        await compose.type("Upgrade")
        await until(has_switched)
        await compose("up", "--detach")
        await compose.type("Replace a voter's data")
        await compose.assert_equal_states()
    assert (await cli("get", "old", config=compose.client)).out == "kept"
