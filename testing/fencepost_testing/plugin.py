"""The pytest plugin. Every run of pytest loads it, so it imports the rest only when asked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from fencepost_testing.fixture.local_cluster import LocalCluster


@pytest.fixture
def fencepost_cluster() -> Iterator[LocalCluster]:
    """Three fencepost voters on free ports, which this test has to itself."""
    from fencepost_testing.fixture.local_cluster import running

    with running() as cluster:
        yield cluster
