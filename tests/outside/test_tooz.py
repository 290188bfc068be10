"""tooz's own suite, from its installed package, and what it leaves untried."""

import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tooz
from tooz import coordination

from tests.support import kill_leader, run

pytestmark = pytest.mark.timeout(600)


async def test_toozs_own_suite_passes(shared, config, tmp_path):
    suites = ("tooz.tests.test_coordination", "tooz.tests.test_partitioner")
    command = (sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", "--pyargs")
    environment = os.environ | {"TOOZ_TEST_URL": f"fencepost://{config}"}
    done = await run(*command, *suites, env=environment, cwd=tmp_path, status=None)
    passed, skipped = map(int, re.search(r"(\d+) passed, (\d+) skipped", done.out).groups())
    # That one is for three of tooz's own drivers, by name.
    assert not done.returncode and passed > 80 and skipped == 1, done.out
    print(done.out)


async def test_a_lock_and_a_group_outlast_the_leader_and_take_any_name(launch):
    cluster = await launch()
    ours, theirs = (
        coordination.get_coordinator(f"fencepost://{cluster.client_file}", name)
        for name in (b"\xff/ours", b"t" * 200)
    )
    ours.start(start_heart=True)
    theirs.start()
    ours.join_group_create(b"a/b", {"weight": 2})
    theirs.join_group_create(b"a")
    lock, taken = ours.get_lock(b"\0/"), theirs.get_lock(b"\0/")
    assert lock.acquire()
    await kill_leader(cluster)
    assert lock.is_still_owner() and not taken.acquire(blocking=False)
    assert theirs.get_members_with_capabilities(b"a/b").get() == {b"\xff/ours": {"weight": 2}}
    assert ours.get_members(b"a").get() == {b"t" * 200}
    fence = lock.fence
    assert lock.release() and taken.acquire(blocking=False)
    assert taken.fence > fence
    ours.stop()
    theirs.stop()


def test_a_lost_hold_or_membership_never_ends_its_successor(config):
    old, new = (
        coordination.get_coordinator(f"fencepost://{config}?timeout=1", b"id") for _ in "ab"
    )
    old.start()
    new.start(start_heart=True)
    old.join_group_create(b"group")
    lock = old.get_lock(b"lock")
    with ThreadPoolExecutor(1) as other_thread:
        assert lock.acquire() and new.get_lock(b"lock").break_()
        assert other_thread.submit(lock.acquire).result()
        assert not lock.is_still_owner() and not lock.release()
        assert other_thread.submit(lock.release).result()
    while new.get_members(b"group").get():
        time.sleep(0.1)
    new.join_group(b"group").get()
    old.stop()
    assert new.get_members(b"group").get() == {b"id"}
    new.stop()


@pytest.mark.parametrize("timeout", ["abc", "0", "nan"])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(tooz.ToozError, match="positive number"):
        coordination.get_coordinator(f"fencepost://?timeout={timeout}", b"id")
