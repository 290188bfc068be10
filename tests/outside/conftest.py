import pytest

from tests.outside.etcd import started


@pytest.fixture
async def etcd(tmp_path):
    async with started(tmp_path / "etcd") as running:
        yield running
