"""What the pages tell people to type, typed."""

import ast
import operator
import os
import re
import shutil
import sys
from hashlib import sha256
from pathlib import Path

import pytest

import fencepost as fp
from fencepost_model import request_id
from fencepost_testing.harness.processes import Cluster, free_ports
from tests.support import ROOT, cli, run, until

WITH_OUR_PROGRAMS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


async def shell(script, folder, status=0):
    environment = os.environ | WITH_OUR_PROGRAMS
    command = ("bash", "-euo", "pipefail", "-c", script)
    return await run(*command, cwd=folder, env=environment, status=status)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/client.md", "docs/obligations.md", "docs/recipes.md", "docs/from-etcd.md"],
)
async def test_the_python_snippets_run(launch, monkeypatch, page):
    cluster = await launch("--voters", 1)
    await cli("cert", "issue", cluster.folder, "fixer", "--role", "reconciler")
    monkeypatch.chdir(cluster.folder.parent)
    source = "\n".join(blocks(page, "python"))
    assert "assert " in source
    if running := eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {}):
        await running


def test_the_recipe_for_testing_passes(fencepost_cluster):
    exec(blocks("docs/recipes.md", "python")[-1], recipe := {})
    recipe["test_a_standby_takes_over_from_a_dead_owner"](fencepost_cluster)


def test_the_guide_says_what_to_do_about_every_error():
    errors = {
        name
        for name in fp.__all__
        if isinstance(kind := getattr(fp, name), type) and issubclass(kind, fp.FencepostError)
    }
    section = (ROOT / "docs/client.md").read_text().partition("\n## Errors\n")[2]
    explained = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert set(explained) == errors - {"FencepostError", "Rejected"}


def test_every_link_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            text = target.read_text().lower().replace("'", "") if anchor else ""
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text, (page, anchor)


async def test_the_shell_session_runs(launch):
    sessions, quotas = blocks("docs/command-line.md", "sh")
    beside = (await launch("--voters", 1)).folder.parent
    done = await shell(sessions, beside)
    assert '"payload": "any bytes"' in done.out and done.out.splitlines()[-1].isdigit()
    assert "with no limit" in (await shell(quotas, beside)).out


def test_the_request_id_vectors_are_right():
    vectors = re.findall(
        r"\| (\d+) \| `(\w+)` \| `(\w+)` \| `(\w+)`", (ROOT / "docs/protocol.md").read_text()
    )
    assert len(vectors) == 2
    for epoch, *parts in vectors:
        nonce, body, commitment = map(bytes.fromhex, parts)
        prefix = int(epoch).to_bytes(8) + nonce
        assert sha256(b"fencepost/v2/request\0" + prefix + body).digest() == commitment
        assert request_id.make(int(epoch), nonce, body) == prefix + commitment


def test_the_sealing_vectors_are_what_a_keyring_makes(monkeypatch):
    vectors = re.findall(r"`(667001\w+)`", (ROOT / "docs/protocol.md").read_text())
    monkeypatch.setattr(os, "urandom", lambda count: bytes(range(0xA0, 0xA0 + count)))
    keyring = fp.Keyring({"k1": bytes(range(32))}, "k1")
    assert vectors == [keyring.seal("default", "ue/1", each).hex() for each in (b"", b"attached")]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
async def test_grpcurl_commits_a_transition_and_replays_it(launch):
    cluster = await launch()
    script = blocks("docs/protocol.md", "sh")[0].replace(":7400", f":{cluster.base_port}")
    output = (await shell(script, cluster.folder.parent)).out
    assert output.count('"revision": "1"') == 2 and "error" not in output
    async with fp.connect(cluster.client_file) as client:
        assert (await client.get("ue/1")).payload == b"v1"
        assert (await client.history()).bound_entries == 1


def reloads(cluster):
    return [cluster.log(name).count("reloaded") for name in cluster.processes]


async def test_the_page_for_three_hosts_leads_to_a_first_write(tmp_path):
    """Here the hosts are this one, on ports of their own."""
    with free_ports() as port:
        cluster = Cluster(tmp_path, port)

        def here(text):
            for position, host in enumerate("abc"):
                text = text.replace(f"{host}.example.net:7400", f"localhost:{port + 2 * position}")
                text = text.replace(
                    f"{host}.example.net:7401", f"localhost:{port + 2 * position + 1}"
                )
            return text.replace("c.example.net", "localhost").replace(", metrics_port = 7402", "")

        issue, found = map(here, blocks("docs/hosts.md", "sh"))
        voters, client = map(here, blocks("docs/hosts.md", "toml"))
        cluster.shared_file.write_text(f'listen_host = "127.0.0.1"\n{voters}')
        cluster.client_file.write_text(client)
        cluster.admin_file.write_text(client.replace('"client.', '"admin.'))
        await shell(issue, tmp_path)
        try:
            cluster.start()
            assert (await shell(found, tmp_path)).out.endswith("world")
        finally:
            cluster.kill()


@pytest.mark.parametrize("page", ["operations", "certificates", "failures"])
async def test_every_task_and_mend_for_an_operator_works(launch, page):
    """The test stands in for systemd."""
    cluster, export = await launch(), blocks("docs/operations.md", "sh")[0]
    beside = cluster.folder.parent
    await cli("put", "k", "kept", config=cluster.client_file)
    await cli("backup", beside / "fencepost.backup", config=cluster.admin_file)
    for line in "".join(blocks(f"docs/{page}.md", "sh")).splitlines():
        program, verb, *rest = line.split()
        if program == "systemctl":
            names = [unit.partition("@")[2] for unit in rest]
            for name in names if verb in ("stop", "restart") else ():
                assert await cluster.stop(name) == 0
            if verb in ("start", "restart"):
                cluster.start(*names)
                await cluster.settled()
        else:
            before = reloads(cluster)
            await shell(export + line, beside, status=int(line.endswith("# exits 1")))
            if "--step" in line or line.endswith("renew cluster"):
                await until(lambda old=before: all(map(operator.gt, reloads(cluster), old)))
    assert (await cli("get", "k", config=cluster.client_file)).out == "kept"
