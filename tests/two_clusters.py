"""Fixtures: two clusters under one CA, and clients' files that mix their addresses."""

import asyncio
from contextlib import ExitStack

import msgspec
import pytest

from fencepost import admin
from fencepost_testing.harness import outside_ca
from tests.forking import ForkedCluster
from tests.support import start_and_found

BANK = "spiffe://example.org/ns/bank/sa/teller"


def address(cluster, position=0):
    return outside_ca.listing(cluster, position)["clients"]


def edit(file, **changes):
    settings = msgspec.toml.decode(file.read_bytes()) | changes
    return msgspec.toml.encode({name: value for name, value in settings.items() if value})


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    """Under one CA: prod has three voters, and staging has one. Staging refuses the `bank`."""
    authority = outside_ca.Authority(tmp_path_factory.mktemp("ca"))
    with ExitStack() as stack:
        prod, staging = (
            stack.enter_context(outside_ca.prepared(authority, kind=ForkedCluster)) for _ in "ab"
        )
        members = {"voter-1": outside_ca.listing(staging, 0)}
        staging.shared_file.write_bytes(
            edit(staging.shared_file, cluster="staging", members=members)
        )
        for file in (staging.admin_file, staging.client_file):
            file.write_bytes(edit(file, cluster="staging", voters={"voter-1": address(staging)}))
        outside_ca.add_caller(prod, authority, "bank", f"URI:{BANK}")

        async def start():
            await asyncio.gather(start_and_found(prod), start_and_found(staging))
            async with admin.connect(staging.admin_file) as operator:
                await operator.revoke(BANK)

        asyncio.run(start())
        yield prod, staging


@pytest.fixture
def file_with(clusters):
    """A file of prod's. Each address is a position in prod, or is `staging`'s or `nobody`'s."""
    prod, staging = clusters

    def file_with(*places, cluster=None, caller="client"):
        known = {"staging": address(staging), "nobody": address(staging, 1)}
        known["nobody else"] = address(staging, 2)
        voters = {
            f"voter-{at + 1}": known.get(place) or address(prod, place)
            for at, place in enumerate(places)
        }
        file = prod.folder / f"edited-{caller}.toml"
        file.write_bytes(edit(prod.folder / f"{caller}.toml", voters=voters, cluster=cluster))
        return file

    return file_with
