"""The compose cluster, on a base image built here so that nothing is pulled. It needs root."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid

import pytest

from tests.support import ROOT, checked_load, cli, cli_json, run, until

VOTERS = ("voter-1", "voter-2", "voter-3")


@pytest.fixture
async def compose(tmp_path):
    project = f"fencepost{uuid.uuid4().hex[:8]}"
    source, system, access = tmp_path / "source", tmp_path / "system", tmp_path / "access"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache"))
    access.mkdir()
    pip, wheels = (sys.executable, "-m", "pip", "--quiet"), source / "deploy/wheels"
    pinned = ("--constraint", ROOT / "constraints.txt")
    await run(*pip, "wheel", *pinned, "--no-deps", "--wheel-dir", wheels, "pysyncobj")  # has none
    for_base = ("--python-version", "3.11", "--only-binary", ":all:", "--find-links", wheels)
    await run(*pip, "download", *pinned, *for_base, "--dest", wheels, "hatchling", source)
    packages = "--include=python3,python3-venv"
    await run("debootstrap", "--variant=minbase", packages, "bookworm", system)
    await run("tar", "-C", system, "-cf", tmp_path / "base.tar", ".")
    await run("docker", "import", tmp_path / "base.tar", f"{project}-base")
    environment = os.environ | {
        "FENCEPOST_IMAGE": project,
        "FENCEPOST_BASE": f"{project}-base",
        "FENCEPOST_NO_INDEX": "1",
        "FENCEPOST_ACCESS": str(access),
    }
    has_plugin = not subprocess.run(
        ["docker", "compose", "version"], capture_output=True
    ).returncode
    program = ("docker", "compose") if has_plugin else ("docker-compose",)

    async def compose(*arguments, status=0):
        command = (*program, "--project-name", project, "--file", source / "deploy/compose.yaml")
        done = await run(*command, *arguments, env=environment, status=status)
        return done.out + done.err if status else done.out.strip()

    compose.network, compose.access = f"{project}_default", access
    try:
        yield compose
    finally:
        await compose("down", "--volumes", "--timeout", 2)
        await run("docker", "rmi", project, f"{project}-base", status=None)


async def type_the_operations_page(compose, folder):
    """Renews the certificates, opens the metrics and takes a backup into `folder`."""
    page = (ROOT / "docs/operations.md").read_text().replace("$PWD", str(folder))
    for line in re.findall(r"`docker compose (run [^`]+)`", page):
        await compose(*shlex.split(line))
    await compose("run", "--rm", "init")


def recipe(holding, folder):
    """The arguments of each line of the operations page's compose recipe that has these words."""
    page = (ROOT / "docs/operations.md").read_text().replace("$PWD", str(folder))
    (block,) = (each for each in re.findall("```console\n(.*?)```", page, re.S) if holding in each)
    return [shlex.split(line.removeprefix("docker compose ")) for line in block.splitlines()]


@pytest.mark.timeout(1800)
async def test_the_compose_cluster_loses_nothing_through_faults_and_upkeep(compose, tmp_path):
    async def all_are_healthy():
        containers = (await compose("ps", "-q", *VOTERS)).split()
        health = await run("docker", "inspect", "--format", "{{.State.Health.Status}}", *containers)
        return health.out.split() == ["healthy"] * 3

    async def leader():
        await until(all_are_healthy, within=120)
        return (await cli_json("status", config=compose.access / "client.toml"))["leader"]

    async def voter_2_answers():
        report = await cli_json("status", config=compose.access / "admin.toml", status=1)
        return any(voter["reachable"] for voter in report["voters"] if voter["name"] == "voter-2")

    await compose("up", "--detach")
    first = await leader()
    container = await compose("ps", "-q", first)
    keys = await run("docker", "exec", container, "grep", "-rl", "PRIVATE KEY", "/voter")
    assert keys.out.split() == [f"/voter/{first}/key.pem"]
    assert (await run("docker", "exec", container, "id", "-u")).out == "10001\n"

    async with checked_load(compose.access / "client.toml") as load:
        await run("docker", "kill", container)
        await load.goes_on()
        await run("docker", "start", container)

        container = await compose("ps", "-q", name := await leader())
        await run("docker", "network", "disconnect", compose.network, container)
        await load.goes_on()
        await run("docker", "network", "connect", "--alias", name, compose.network, container)
        await leader()

        await compose("down")
        await compose("up", "--detach")
        await leader()

        await type_the_operations_page(compose, tmp_path)
        await compose("restart", *VOTERS)
        await leader()
    assert (tmp_path / "fencepost.backup").stat().st_size
    for address in ("voter-1:7402", "voter-2:7405", "voter-3:7408"):
        scrape = f"import urllib.request as u; print(u.urlopen('http://{address}/metrics').read())"
        assert "fencepost_term" in await compose("exec", "-T", "voter-1", "python", "-c", scrape)
    assert "All equal" in await compose("run", "--rm", "-T", "admin", "verify")

    client = compose.access / "client.toml"
    stop, replace, hand_out, start = recipe("member replace", tmp_path)
    async with checked_load(client):
        await compose(*stop)
        advice = await compose(*replace)
        assert f"`docker compose {shlex.join(hand_out)}`" in advice
        assert f"`docker compose {shlex.join(start)}`" in advice
        await compose(*hand_out)
        await compose(*start)
        await leader()
    assert "All equal" in await compose("run", "--rm", "-T", "admin", "verify")

    stop, restore, hand_out, start = recipe("restore", tmp_path)
    await cli("put", "later", "v", config=client)
    await compose("run", "--rm", "admin", "cert", "revoke", "client")
    assert "is running" in await compose(*restore, status=1)
    await compose(*stop)
    await compose(*restore)
    await run("docker", "start", await compose("ps", "--all", "-q", "voter-2"))  # too soon
    await until(voter_2_answers)
    assert "voter-2 is running" in await compose(*hand_out, status=1)
    for line in (stop, hand_out, start):
        await compose(*line)
    await until(all_are_healthy, within=120)
    assert "revoked" in (await cli("get", "later", config=client, status=1)).err
    assert "All equal" in await compose("run", "--rm", "-T", "admin", "verify")
    assert "data-before-" in await compose("exec", "-T", "voter-1", "ls", "/voter/voter-1")
