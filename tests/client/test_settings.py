"""Connecting without a file, and holding a lease without a block."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

import fencepost as fp


@pytest.fixture
def parts(config, monkeypatch):
    monkeypatch.delenv("FENCEPOST_CONFIG", raising=False)
    file = tomllib.loads(config.read_text())
    return file["voters"], {name: config.parent / path for name, path in file["tls"].items()}


@pytest.mark.parametrize("form", [lambda path: path, str, lambda path: path.read_bytes()])
async def test_settings_come_from_code(parts, form):
    voters, files = parts
    settings = fp.Settings(voters, **{name: form(path) for name, path in files.items()})
    async with fp.connect(settings) as client:
        assert (await client.put("k", b"")).generation == 1
    assert "PRIVATE" not in repr(settings)


async def test_settings_come_from_the_environment(parts, config, monkeypatch):
    voters, files = parts
    with pytest.raises(fp.InvalidRequest, match="FENCEPOST_VOTERS, FENCEPOST_TLS_AUTHORITY"):
        fp.connect()
    for name, path in files.items():
        monkeypatch.setenv(f"FENCEPOST_TLS_{name.upper()}", path.read_text().replace("\n", "\r\n"))
    monkeypatch.setenv("FENCEPOST_VOTERS", ", ".join(voters.values()))
    with pytest.raises(fp.InvalidRequest, match="NAME=HOST:PORT"):
        fp.connect()
    monkeypatch.setenv("FENCEPOST_VOTERS", ", ".join(map(" = ".join, voters.items())))
    async with fp.connect() as client:
        await client.put("k", b"v")

    monkeypatch.setenv("FENCEPOST_TLS_KEY", "c2VjcmV0")
    with pytest.raises(
        fp.InvalidRequest, match=r"^the key is neither PEM data nor the path of a file$"
    ):
        fp.connect()
    monkeypatch.setenv("FENCEPOST_CONFIG", str(config))
    async with fp.connect() as client:
        assert (await client.get("k")).payload == b"v"


async def test_a_lock_is_kept_until_another_thread_releases_it(config):
    with fp.connect_sync(config) as client, ThreadPoolExecutor() as threads:
        lock = client.acquire("k", "a", 1)
        with pytest.raises(fp.LeaseHeld):
            client.acquire("k", "b", 1, wait=1.5)
        assert threads.submit(lock.release).result()
        assert lock.lost.is_set() and not lock.release()
        assert client.acquire("k", "b", 1, wait=0).guard.fence > lock.guard.fence
