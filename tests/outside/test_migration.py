"""The steps of a migration, on 100,000 keys of a real etcd."""

import os
import subprocess
from base64 import b64encode
from random import Random

import aiohttp
import pytest

import fencepost as fp
from fencepost_testing.harness.processes import PROGRAM
from tests.support import ROOT, cli, run, until

KEYS = 100_000


async def fill(etcd):
    random = Random(1)
    pairs = {
        f"/service/{n % 97}/é{n}": random.randbytes(random.randrange(60)) if n % 3 else b"%d" % n
        for n in range(KEYS)
    }
    puts = [
        {
            "request_put": {
                "key": b64encode(key.encode()).decode(),
                "value": b64encode(value).decode(),
            }
        }
        for key, value in pairs.items()
    ]
    async with aiohttp.ClientSession(etcd.address, raise_for_status=True) as session:
        for at in range(0, KEYS, 1000):
            (await session.post("/v3/kv/txn", json={"success": puts[at : at + 1000]})).release()
    await etcd("put", "/locks/a", "held", f"--lease={await etcd.lease(600)}")
    return pairs


async def content_of(config):
    async with fp.connect(config) as client:
        return {record.key: record.payload async for record in client.list()}


async def import_with_a_kill(file, config, halfway):
    with subprocess.Popen([*PROGRAM, "import", file, "--config", config]) as first:
        async with fp.connect(config) as client:
            await until(lambda: client.get(halfway), within=300)
        first.kill()
    told = (await cli("import", file, config=config)).out
    written, there = (int(word.replace(",", "")) for word in told.split()[1:4:2])
    assert written and there and written + there == KEYS, told
    return told


@pytest.mark.timeout(900)
async def test_keys_move_in_and_out_and_in_again_though_imports_are_killed(etcd, issue, tmp_path):
    pairs, first, second = await fill(etcd), issue(tenant="first"), issue(tenant="second")
    halfway = sorted(pairs)[KEYS // 2]
    page = (ROOT / "docs/from-etcd.md").read_text()
    (saving,) = (line for line in page.splitlines() if line.startswith("etcdctl "))
    environment = os.environ | {"ETCDCTL_ENDPOINTS": etcd.address}
    await run("bash", "-ec", saving, cwd=tmp_path, env=environment)

    assert "Left out 1 " in await import_with_a_kill(tmp_path / "etcd.json", first, halfway)
    assert await content_of(first) == pairs
    (tmp_path / "export").write_bytes(exported := (await cli("export", config=first)).stdout)
    await import_with_a_kill(tmp_path / "export", second, halfway)
    assert await content_of(second) == pairs
    assert (await cli("export", config=second)).stdout == exported
