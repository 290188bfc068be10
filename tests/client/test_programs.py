"""The client as a guest in real programs, which exit, fork, and run threads and event loops."""

import asyncio
import signal
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import fencepost as fp
from tests.support import create, program, run

HOLDER = """
    import asyncio, signal, sys, fencepost as fp

    async def work(client, is_holding):
        async with client.hold("k", "o", 3600) as held:
            try:
                is_holding.set()
                await asyncio.Event().wait()
            finally:
                await client.transition(fp.Step("k", held.guard, fp.Create(b"last words")))

    async def main(how):
        client, is_holding = await fp.connect(sys.argv[1]), asyncio.Event()
        task = asyncio.create_task(work(client, is_holding))
        await is_holding.wait()
        if how == "exit":
            async with client:
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sys.exit)
                print("holding")
                await asyncio.Event().wait()

    asyncio.run(main(sys.argv[2]))
"""

FORKER = """
    import os, signal, sys, time, fencepost as fp

    def in_child(work):
        if not (pid := os.fork()):
            signal.alarm(20)
            os._exit(work() or 0)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def is_refused(call):
        try:
            call()
        except fp.InvalidRequest as error:
            return all(word in str(error) for word in ("fork", "gunicorn", "multiprocessing"))

    def use_the_parents():
        assert held.lost.is_set() and not client.ready
        assert is_refused(lambda: client.get("k"))
        assert is_refused(lambda: fp.connect_sync(sys.argv[1]))
        holding.__exit__(None, None, None)
        client.close()

    def connect_afresh():
        with fp.connect_sync(sys.argv[1], journal=sys.argv[2]) as own:
            assert own.lease("k")

    client = fp.connect_sync(sys.argv[1], journal=sys.argv[2])
    held = (holding := client.hold("k", "parent", 60)).__enter__()
    assert {in_child(lambda: time.sleep(0.02)) for _ in range(30)} == {0}, "a bystander died"
    assert in_child(use_the_parents) == 0
    assert not held.lost.is_set() and client.lease("k").owner == "parent"

    read_end, write_end = os.pipe()
    if not os.fork():  # a bystander that outlives the client, and must not hold its journal
        os.close(write_end)
        os._exit(len(os.read(read_end, 1)))
    client.close()
    assert in_child(connect_afresh) == 0
"""


@pytest.mark.parametrize("how", ["return", "exit"])
async def test_a_program_that_ends_while_a_task_holds_a_lease_releases_it(client, config, how):
    async with program(HOLDER, config, how) as holder:
        if how == "exit":
            await holder.stdout.readline()
            holder.send_signal(signal.SIGTERM)
        assert await asyncio.wait_for(holder.wait(), 30) == 0
    assert (await client.get("k")).payload == b"last words" and await client.lease("k") is None


async def test_a_blocking_hold_that_is_never_left_does_not_keep_its_program_alive(config):
    source = """
        import sys, fencepost as fp
        holding = fp.connect_sync(sys.argv[1]).hold("k", "o", 60)
        holding.__enter__()
    """
    await run(sys.executable, "-c", textwrap.dedent(source), config, timeout=30)


async def test_a_client_serves_on_after_its_program_cancels_every_task(config):
    async def main():
        async with fp.connect(config) as client, client.hold("k", "o", 60) as held:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.wait(others)
            return (await asyncio.wait_for(client.lease("k"), 20)).fence == held.guard.fence

    assert await asyncio.to_thread(asyncio.run, main())


async def test_a_fork_harms_neither_side_and_a_child_is_told_what_to_do(config, tmp_path):
    source = textwrap.dedent(FORKER)
    await run(sys.executable, "-W", "ignore", "-c", source, config, tmp_path / "j", timeout=60)


async def test_a_client_on_a_second_event_loop_says_so(client):
    for call in (
        lambda: client.get("k"),
        lambda: client.transition(create("k")),
        lambda: client.transition_many([create("k")]),
        lambda: client.modify("k", lambda _: b"", owner="o"),
    ):
        with pytest.raises(fp.InvalidRequest, match="event loop"):
            await asyncio.to_thread(asyncio.run, asyncio.wait_for(call(), 5))
    assert await client.get("k") is None


def test_nested_blocking_changes_run_on_their_callers_threads(config):
    all_are_inside = threading.Barrier(40, timeout=20)  # more than any default pool has

    def nest(number):
        def outer(_):
            all_are_inside.wait()
            client.modify(f"inner/{number}", lambda _: b"v", owner="o")
            return threading.current_thread().name.encode()

        client.modify(f"outer/{number}", outer, owner="o")
        return client.get(f"outer/{number}").payload == threading.current_thread().name.encode()

    with fp.connect_sync(config) as client, ThreadPoolExecutor(40) as threads:
        assert all(threads.map(nest, range(40)))


def test_a_blocking_watch_times_out_and_goes_on(config):
    with fp.connect_sync(config) as client:
        watch = client.watch(after=client.transition(create("a")).revision, timeout=1)
        with pytest.raises(TimeoutError):
            next(watch)
        client.transition(create("b"))
        assert next(watch).key == "b"
        watch.close()
        assert list(watch) == []


@pytest.mark.parametrize("is_blocking", [False, True])
async def test_a_bulk_call_forgets_the_payloads_that_it_is_done_with(config, client, is_blocking):
    count, live = 240, []

    def refused_writes():
        for _ in range(count):
            live.append(tracemalloc.get_traced_memory()[0])
            yield fp.Step("k", fp.Guard("k", "o", 1), fp.Create(bytes(512 * 1024)))

    def run_blocking():
        with fp.connect_sync(config) as blocking:
            return blocking.transition_many(refused_writes())

    tracemalloc.start()
    try:
        results = await (
            asyncio.to_thread(run_blocking)
            if is_blocking
            else client.transition_many(refused_writes())
        )
    finally:
        tracemalloc.stop()
    assert [type(result) for result in results] == [fp.StaleFence] * count
    assert max(live) < count * 512 * 1024 * 0.75


@pytest.mark.parametrize(
    ("library", "patch"),
    [
        ("gevent", "from gevent import monkey; monkey.patch_all()"),
        ("gevent", "from gevent import monkey; monkey.patch_all(thread=False)"),
        ("eventlet", "import eventlet; eventlet.monkey_patch()"),
    ],
)
async def test_a_program_with_green_threads_is_refused_at_once(config, library, patch):
    source = f"""
        import sys, fencepost as fp
        {patch}
        try:
            fp.connect_sync(sys.argv[1])
        except fp.InvalidRequest as error:
            print(error)
    """
    done = await run(sys.executable, "-c", textwrap.dedent(source), config, timeout=20)
    assert f"{library} has patched this program" in done.out


async def test_closing_a_client_closes_its_sockets_without_the_garbage_collector(config):
    source = """
        import asyncio, contextlib, gc, os, sys, time, fencepost as fp

        def sockets():
            found = 0
            for file in os.scandir("/proc/self/fd"):
                with contextlib.suppress(FileNotFoundError):
                    found += os.readlink(file).startswith("socket:")
            return found

        async def use_and_close():
            async with fp.connect(sys.argv[1]) as client, client.mirror():
                await client.put("k", b"")
            return client

        gc.disable()
        before = sockets()
        with fp.connect_sync(sys.argv[1]) as blocking, blocking.hold("job", "o", 60):
            assert sockets() >= before + 4
        client = asyncio.run(use_and_close())
        while sockets() > before:
            time.sleep(0.01)
    """
    await run(sys.executable, "-c", textwrap.dedent(source), config, timeout=20)


async def test_the_client_works_on_a_system_without_fork_or_fcntl(config, tmp_path):
    source = """
        import asyncio, os, sys, time

        del os.fork, os.register_at_fork, time.CLOCK_BOOTTIME, time.CLOCK_MONOTONIC
        sys.modules["fcntl"] = None
        import fencepost as fp

        with fp.connect_sync(sys.argv[1]) as client, client.hold("k", "o", 60) as held:
            assert not held.lost.is_set()
        try:
            fp.connect_sync(sys.argv[1], journal=sys.argv[2])
        except fp.InvalidRequest as error:
            print(error)
    """
    # The standard library's own modules ask whether there is a `fork` once, as they are imported.
    source = "import concurrent.futures.thread\n" + textwrap.dedent(source)
    assert "flock" in (await run(sys.executable, "-c", source, config, tmp_path / "j")).out


async def test_workers_from_a_fork_server_connect_while_their_parent_is_connected(config, tmp_path):
    source = """
        import multiprocessing, sys, fencepost as fp

        def look(config):
            with fp.connect_sync(config) as own:
                return own.lease("k").owner

        if __name__ == "__main__":
            with fp.connect_sync(sys.argv[1]) as client, client.hold("k", "parent", 60) as held:
                with multiprocessing.get_context("forkserver").Pool(2) as workers:
                    print(*workers.map(look, [sys.argv[1]] * 2), held.lost.is_set())
    """
    (script := tmp_path / "main.py").write_text(textwrap.dedent(source))
    assert (await run(sys.executable, script, config, timeout=60)).out == "parent parent False\n"
