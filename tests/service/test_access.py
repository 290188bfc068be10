"""Roles, tenants and bad input, as the voter itself checks them."""

import asyncio
import shutil
from random import Random

import grpc
import pytest

import fencepost as fp
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as lanes
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.peer_pb2 import Frame, Hello
from fencepost_proto.sessions_pb2 import Key, RecordReply
from tests.service.wire import as_voter, open_lane, request
from tests.support import channel_to, cli, create, followers_of


async def exchange(lane, calls):
    methods, requests = zip(*calls, strict=True)
    frame = lanes.Calls(tags=range(len(calls)), methods=methods, requests=requests)
    await lane.write(frame.SerializeToString())
    replies = {}
    while len(replies) < len(calls):
        frame = await lane.read()
        replies.update(zip(frame.tags, frame.replies, strict=True))
    return [errors.Done.FromString(replies[tag]).error for tag in range(len(calls))]


async def code_of(call):
    with pytest.raises(grpc.aio.AioRpcError) as failure:
        await call
    return failure.value.code()


async def test_one_tenant_cannot_see_or_replay_anothers(client, issue):
    outcome = await client.execute(sent := client.prepare(create("k", b"ours")))
    async with fp.connect(issue(tenant="neighbour")) as other:
        assert (await other.get("k"), await other.lease("k"), await other.list()) == (
            None,
            None,
            [],
        )
        assert (await other.status(sent)).state is fp.ReceiptState.NOT_FOUND
        await other.release(outcome.guard)
        assert (await other.execute(sent)).revision > outcome.revision
        assert (await anext(other.watch(after=outcome.revision - 1))).revision > outcome.revision
    assert (await client.lease("k")).fence == outcome.guard.fence


async def test_each_role_may_do_only_its_own_work(shared, issue):
    leader = await shared.leader()
    write, read = (lanes.EXECUTE, request()), (lanes.GET_RECORD, Key(key="k").SerializeToString())
    calls = [write, read, (lanes.ADVANCE, b""), (lanes.EXPIRE, b"")]
    for role, denied in (
        ("client", [0, 0, 1, 1]),
        ("reader", [1, 0, 1, 1]),
        ("admin", [1, 1, 0, 1]),
    ):
        async with channel_to(issue(role), leader) as channel:
            answers = await exchange(open_lane(channel), calls)
            assert [error.code == errors.PERMISSION_DENIED for error in answers] == denied
            if role != "admin":
                backup = channel.unary_stream("/fencepost.Voter/Backup")(b"")
                assert await code_of(backup.read()) is grpc.StatusCode.PERMISSION_DENIED


async def test_voters_and_clients_cannot_use_each_others_service(shared, config):
    async with as_voter(shared, "voter-1", "voter-2", "clients") as channel:
        assert await code_of(open_lane(channel).read()) is grpc.StatusCode.PERMISSION_DENIED
    with shared.editing(config.stem) as settings:
        settings["voters"]["voter-1"] = f"127.0.0.1:{shared.base_port + 1}"
    async with channel_to(config, "voter-1") as channel:
        for method in ("Link", "Snapshot", "Forward"):
            call = channel.unary_stream(f"/fencepost.peer.Peer/{method}")(b"")
            assert await code_of(call.read()) is grpc.StatusCode.PERMISSION_DENIED


async def test_a_foreign_certificate_is_refused(shared, config, found):
    foreign, own = found("--voters", 1).folder / "client", config.with_suffix("")
    credentials = grpc.ssl_channel_credentials(
        (own / "ca.pem").read_bytes(),
        *((foreign / n).read_bytes() for n in ("key.pem", "cert.pem")),
    )
    async with grpc.aio.secure_channel(
        f"127.0.0.1:{shared.base_port}", credentials, [("grpc.enable_http_proxy", 0)]
    ) as channel:
        assert await code_of(open_lane(channel).read()) is grpc.StatusCode.UNAVAILABLE
    for name in ("key.pem", "cert.pem"):
        shutil.copy(foreign / name, own / name)
    with pytest.raises(fp.InvalidRequest, match="is for the cluster"):
        fp.connect(config)
    shutil.rmtree(own)


async def test_bad_requests_never_enter_the_log_or_disturb_their_neighbours(shared, client, config):
    bad = [
        request(key=""),
        request(key="k" * 513),
        request(lease_ttl_ms=0),
        request(lease_ttl_ms=2**63),
        request(lease=9),
        request(mutation=9),
        request(mutation=pb.CREATE, payload=bytes(1_048_577)),
        request(id_=bytes(16)),
        request(id_=bytes(56)),
        request(id_=b"short"),
        request(extra=b"\x78\x01"),  # a field from the future
        request(extra=b"\xff"),
        b"\xff",
    ]
    before = (await client.history()).bound_entries
    async with channel_to(config, await shared.leader()) as channel:
        calls = [(lanes.EXECUTE, data) for data in bad] + [(999, b""), (lanes.EXECUTE, request())]
        *refusals, good = await exchange(open_lane(channel), calls)
    assert {error.code for error in refusals} == {errors.INVALID_REQUEST} and not good.code
    assert all(error.message for error in refusals)
    assert (await client.history()).bound_entries == before + 1


async def test_a_unary_call_works_through_a_follower(shared, client, config):
    async with channel_to(config, (await followers_of(shared))[0]) as channel:
        execute = channel.unary_unary("/fencepost.Sessions/Execute")
        first = await execute(data := request(mutation=pb.CREATE, payload=b"v"))
        assert await execute(data) == first and pb.Outcome.FromString(first).generations == [1]
        reply = await channel.unary_unary("/fencepost.Sessions/GetRecord")(b"\x0a\x01k")
        assert RecordReply.FromString(reply).record.payload == b"v"
        assert await code_of(execute(b"\xff")) is grpc.StatusCode.INVALID_ARGUMENT


def mangle(random, data):
    data = bytearray(data)
    for _ in range(random.randint(0, 3)):
        at = random.randrange(len(data) + 1)
        data[at : at + random.randint(0, 3)] = random.randbytes(random.randint(0, 3))
    return bytes(data)


async def test_generated_malformed_frames_crash_nothing(launch):
    cluster, random = await launch(), Random(0)
    leader, term = await cluster.leader(), await cluster.term()
    seeds = [request(mutation=pb.CREATE, payload=b"v"), b"\x0a\x01k", b"\x0a\x02op\x10\x01", b""]
    async with channel_to(cluster.client_file, leader) as channel:
        may_wait = (lanes.WATCH, lanes.SUBSCRIBE)
        methods = [m for m in lanes.Method.values() if m not in may_wait]
        calls = [
            (random.choice(methods), mangle(random, random.choice(seeds))) for _ in range(4000)
        ]
        for at in range(0, len(calls), 1000):
            assert len(await exchange(open_lane(channel), calls[at : at + 1000])) == 1000
        for frame in (b"\xff\xff", lanes.Calls(tags=[1]).SerializeToString()):
            await (lane := open_lane(channel)).write(frame)
            assert await code_of(drain(lane)) is grpc.StatusCode.INVALID_ARGUMENT

    source = (await followers_of(cluster))[0]
    hello = Frame(hello=Hello(id=source, to=leader, supported={"formats": [1]})).SerializeToString()
    async with as_voter(cluster, source, leader, "peers") as channel:
        for _ in range(100):
            for method in ("Link", "Snapshot", "Forward"):
                call = channel.unary_stream(f"/fencepost.peer.Peer/{method}")(mangle(random, hello))
                await asyncio.gather(drain(call), return_exceptions=True)
    async with fp.connect(cluster.client_file) as client:
        assert (await client.transition(create("after"))).generation == 1
    assert await cluster.term() == term and all(map(cluster.is_running, cluster.names))


async def drain(call):
    while await call.read() is not grpc.aio.EOF:
        pass


async def test_a_lane_that_fails_at_once_always_gets_its_status(shared, config):
    async with channel_to(config, "voter-1") as channel:
        for _ in range(300):
            await (lane := open_lane(channel)).write(b"\xff\xff")
            assert await code_of(drain(lane)) is grpc.StatusCode.INVALID_ARGUMENT


async def test_a_client_closes_even_while_its_lanes_are_being_refused(shared, config):
    await cli("cert", "revoke", config.stem, config=shared.admin_file)
    for _ in range(60):
        with pytest.raises(fp.PermissionDenied):
            await fp.connect(config, lanes=8)
