"""The check of `compare`'s watches passes every write given once, and notices anything else."""

import pytest

from fencepost_bench.peers.deliveries import Delivery
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import CheckFailed


@pytest.fixture
def delivery():
    """Of a watch that started at generation 1, and has given the first of three writes since."""
    session = Session("ue/a", generation=1)
    delivery = Delivery("ue/", [session])
    session.generation = 4
    delivery.take("ue/a", 2)
    return delivery


def test_a_watch_has_everything_only_once_it_has_given_the_last_write(delivery):
    delivery.take("ue/a", 3)
    assert not delivery.has_everything()
    delivery.take("ue/a", 4)
    assert delivery.has_everything()
    assert delivery.events == 3


def test_a_gap_is_noticed(delivery):
    with pytest.raises(CheckFailed, match="generation 4 after 2"):
        delivery.take("ue/a", 4)


def test_a_repeat_is_noticed(delivery):
    with pytest.raises(CheckFailed, match="generation 2 after 2"):
        delivery.take("ue/a", 2)


def test_an_event_of_another_prefix_is_noticed(delivery):
    with pytest.raises(CheckFailed, match="other/a"):
        delivery.take("other/a", 1)
