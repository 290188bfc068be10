"""The blocking client offers what the asyncio one does."""

import inspect

import pytest

import fencepost as fp


def offers(thing):
    """Each public name, with its parameters if it is a method. A property is like an attribute."""
    return {
        name: parameters_of(member) if inspect.isroutine(member) else "an attribute"
        for name, member in inspect.getmembers_static(thing)
        if not name.startswith("_")
    }


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in parameters]


def test_both_clients_have_the_same_calls_parameters_and_defaults(shared_cluster):
    unopened = fp.connect(shared_cluster.client_file)
    with fp.connect_sync(shared_cluster.client_file, timeout=60) as blocking:
        assert offers(blocking) == offers(unopened)
        assert {"transition", "ready", "recovered"} <= offers(blocking).keys()
    assert parameters_of(fp.connect_sync) == parameters_of(fp.connect)


@pytest.mark.parametrize(
    ("blocking", "original"), [(fp.BlockingHeld, fp.Held), (fp.BlockingListing, fp.Listing)]
)
def test_what_they_return_offers_the_same(blocking, original):
    assert offers(blocking) == offers(original)


def test_a_blocking_lost_differs_only_in_that_its_wait_takes_a_timeout():
    timeout = ("timeout", inspect.Parameter.POSITIONAL_OR_KEYWORD, None)
    original = offers(fp.Lost)
    assert offers(fp.BlockingLost) == original | {"wait": [*original["wait"], timeout]}
