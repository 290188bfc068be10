"""Clients that ask too much meet stated limits, and others are still served."""

import asyncio
import os
import resource
import socket
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import grpc
import psutil

import fencepost as fp
from fencepost_model.identity import Identity, Role
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as lanes
from fencepost_service.core import calls
from fencepost_service.core.places import Places
from fencepost_service.rpc.lanes import LANES_PER_CERTIFICATE
from tests.service.wire import open_lane, request
from tests.support import channel_to, checked_load, cli, create, until


def call(queue, data=b"", tenant="t"):
    caller = SimpleNamespace(queue=queue, identity=Identity("c", Role.CLIENT, tenant, "pod"))
    return calls.Call(caller, 0, lanes.EXECUTE, data)


def test_a_flood_fills_only_its_own_queue_and_takes_only_its_own_turn():
    queue = calls.FairQueue()
    accepted = sum(queue.offer(call("flood")) for _ in range(2 * calls.QUEUE_CALLS))
    assert accepted == calls.QUEUE_CALLS
    assert queue.offer(call("polite"))
    assert "polite" in [each.caller.queue for each in queue.take(30)]


def test_a_tenant_with_many_lanes_gets_no_more_than_one_with_one():
    queue = calls.FairQueue()
    for number in range(1000):
        assert queue.offer(call(number % 100, tenant="many")) and queue.offer(call(0, tenant="one"))
    tenants = [each.caller.identity.tenant for each in queue.take(400)]
    assert abs(tenants.count("one") - 200) <= 5


def test_a_tenant_takes_half_of_what_others_leave_and_an_admin_always_gets_in():
    places = Places(64, most_per_certificate=20)
    assert [sum(places.take("t", name) for _ in range(99)) for name in "abc"] == [20, 12, 0]
    assert [sum(places.take(name, name) for _ in range(99)) for name in "uvwxyz"][:2] == [16, 8]
    assert not places.take("late", "late") and places.take("", "admin")


def test_all_queues_together_are_bounded_and_give_their_room_back():
    queue, large = calls.FairQueue(), bytes(1 << 20)
    for _ in range(2):
        assert sum(queue.offer(call(n, data=large)) for n in range(100)) == calls.TOTAL_BYTES >> 20
        assert queue.offer(call("small"))
        while queue:
            assert len(queue.take(512, 1 << 20)) <= 2


async def test_a_flooder_is_told_to_back_off_and_one_that_never_reads_is_cut_off(launch):
    cluster = await launch()
    with suppress(PermissionError):  # so that the flood is what they suffer, not other tests
        for process in cluster.processes.values():
            for thread in psutil.Process(process.pid).threads():
                os.setpriority(os.PRIO_PROCESS, thread.id, -10)
    leader, term = await cluster.leader(), await cluster.term()
    async with fp.connect(cluster.client_file) as client:
        await client.transition(create("k", bytes(1 << 20)))

    def frame(method, data):
        return lanes.Calls(tags=range(1024), methods=[method] * 1024, requests=[data] * 1024)

    async with (
        checked_load(cluster.client_file) as load,
        channel_to(cluster.client_file, leader) as channel,
    ):
        deaf = open_lane(channel)
        await deaf.write(
            frame(lanes.GET_RECORD, b"\x0a\x01k").SerializeToString()
        )  # asks for 1 GiB
        flooder, flood = open_lane(channel), frame(lanes.EXECUTE, request()).SerializeToString()

        async def keep_flooding():
            for _ in range(200):
                await flooder.write(flood)

        flooding = asyncio.create_task(keep_flooding())
        while calls.OVERLOADED not in (replies := (await flooder.read()).replies):
            codes = {errors.Done.FromString(reply).error.code for reply in replies}
            assert errors.NOT_LEADER not in codes
        await load.goes_on()
        flooding.cancel()

        await until(lambda: "reads no replies" in cluster.log(leader))
        replies = []
        while not deaf.done() and isinstance(more := await read_or_end(deaf), lanes.Replies):
            replies += more.replies
        assert sum(not errors.Done.FromString(reply).error.code for reply in replies) < 20
    assert await cluster.term() == term


async def read_or_end(lane):
    try:
        return await lane.read()
    except grpc.aio.AioRpcError:
        return None


async def test_thousands_of_idle_connections_and_lanes_shut_nobody_out(launch):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    cluster = await launch("--voters", 1)
    await cli("cert", "issue", cluster.folder, "hog")
    with ExitStack() as stack:
        address = ("127.0.0.1", cluster.base_port)
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(3000)]
        async with channel_to(cluster.folder / "hog.toml", "voter-1") as channel:
            hogged = []
            for _ in range(LANES_PER_CERTIFICATE + 1):
                hogged.append(lane := open_lane(channel))
                await read_or_end(lane)
            assert not {await lane.details() for lane in hogged[:-1] if lane.done()}
            assert await hogged[-1].code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            async with fp.connect(cluster.client_file) as client:
                assert (await client.transition(create("k"))).generation == 1
        idle[0].settimeout(30)
        assert (
            await asyncio.to_thread(idle[0].recv, 1) == b""
        )  # no handshake came, so it was closed
