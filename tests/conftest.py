"""Real clusters for the tests: one shared by each module, and a fresh one for whoever breaks it."""

import os
import signal
import uuid
from contextlib import ExitStack
from datetime import timedelta
from unittest import mock

os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import fencepost as fp
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_testing.harness import outside_ca
from tests.forking import ForkedCluster, founded

pytest.register_assert_rewrite("tests.support", "tests.consensus.stage")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever of our modules are imported, so its examples would
# depend on the tests that ran before. It has no setting for that.
mock.patch.object(providers, "_get_local_constants", providers.Constants).start()
# Programs inherit ignored signals, as from nohup or a shell's background job, but not caught ones.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def _timeout_repeats():
    """A test's timeout is raised in whichever task is running, and that task may swallow it."""
    left_s, _ = signal.getitimer(signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, left_s, 5)


@pytest.fixture
def found():
    """Founds clusters without starting them. No voter may crash or log a traceback."""
    with ExitStack() as stack:
        clusters = []

        def found(*flags, **settings):
            clusters.append(cluster := stack.enter_context(founded(*flags)))
            for name in cluster.names if settings else ():
                with cluster.editing(name) as voter:
                    voter.update(settings)
            return cluster

        yield found
        _check_none_crashed(clusters)


def _check_none_crashed(clusters):
    crashes = {each.poll() for cluster in clusters for each in cluster.processes.values()}
    logs = [cluster.log(name) for cluster in clusters for name in cluster.processes]
    for log in logs:
        assert "Traceback" not in log, log
    assert not crashes & {-signal.SIGSEGV, -signal.SIGABRT}


@pytest.fixture
def authority(request, tmp_path):
    """openssl's. Its parameter is the kind of key."""
    return outside_ca.Authority(tmp_path, getattr(request, "param", outside_ca.P256))


@pytest.fixture
def empty(authority):
    """Three voters that share a file and a certificate of `authority`, not yet started."""
    with outside_ca.prepared(authority, kind=ForkedCluster) as cluster:
        yield cluster
        _check_none_crashed([cluster])


@pytest.fixture
def launch(found):
    async def launch(*flags, **settings):
        cluster = found(*flags, **settings)
        cluster.start()
        await cluster.settled()
        return cluster

    return launch


@pytest.fixture(scope="module")
def shared_cluster():
    """Not kept for the session: idle voters would take CPU from every later test."""
    with founded() as cluster:
        cluster.start()
        yield cluster
        assert not [name for name in cluster.names if "Traceback" in cluster.log(name)]


@pytest.fixture
async def shared(shared_cluster):
    await shared_cluster.settled()
    return shared_cluster


@pytest.fixture
def issue(shared):
    """Files for callers in a tenant that this test has to itself."""
    own_tenant = f"t{uuid.uuid4().hex[:8]}"

    def issue(role="client", tenant=own_tenant):
        name = f"{role}-{uuid.uuid4().hex[:8]}"
        return ClusterFolder(shared.folder).issue_caller(name, role, tenant, timedelta(days=90))

    return issue


@pytest.fixture
def config(issue):
    return issue()


@pytest.fixture
async def client(config):
    async with fp.connect(config) as client:
        yield client


@pytest.fixture
async def reconciler(issue):
    async with fp.connect(issue("reconciler")) as client:
        yield client
