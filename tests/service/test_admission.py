"""Every call counts against its certificate, and ends with the certificate's standing."""

import asyncio

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost_proto.admin_pb2 import Position
from tests.support import channel_to, create, followers_of, until

WATCH = "/grpc.health.v1.Health/Watch"
REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
CALLS_PER_CERTIFICATE = 1536


async def revoke(cluster, config):
    async with admin.connect(cluster.admin_file) as operator:
        await operator.revoke(config.stem)


async def codes_of(calls):
    await until(lambda: all(call.done() for call in calls), within=15)
    return {await call.code() for call in calls}


async def test_one_certificates_health_watches_leave_room_for_others(shared, config, issue):
    async with channel_to(config, leader := await shared.leader()) as channel:
        watches = []
        while len(watches) < CALLS_PER_CERTIFICATE:  # gRPC drops a burst of over a thousand
            watches += (batch := [channel.unary_stream(WATCH)(b"") for _ in range(256)])
            await asyncio.gather(*(watch.read() for watch in batch))
        one_more = channel.unary_stream(WATCH)(b"")
        assert await codes_of([one_more]) == {grpc.StatusCode.UNAVAILABLE}
        async with channel_to(issue(), leader) as other:
            await other.unary_unary("/fencepost.Voter/Status")(b"")
        watches.pop().cancel()

        async def has_room_again():
            status = channel.unary_unary("/fencepost.Voter/Status")(b"")
            return await status.code() is grpc.StatusCode.OK

        await until(has_room_again)


async def test_a_revoked_certificate_loses_its_calls_to_every_service(shared, issue):
    config, far_ahead = issue("admin"), Position(index=2**60).SerializeToString()
    async with channel_to(config, "voter-1") as channel:

        def open_calls():
            silent = ("/fencepost.Admin/Advance", "/fencepost.Voter/Status", REFLECT)
            return [
                channel.unary_stream(WATCH, None, HealthCheckResponse.FromString)(b""),
                channel.unary_unary("/fencepost.Voter/Digest")(far_ahead),
                channel.unary_stream("/fencepost.Voter/Backup")(far_ahead),
                *(channel.stream_stream(method)() for method in silent),
            ]

        calls = open_calls()
        while (await calls[0].read()).status != HealthCheckResponse.SERVING:
            pass
        await calls[-1].write(ServerReflectionRequest(list_services="").SerializeToString())
        listed = ServerReflectionResponse.FromString(await calls[-1].read()).list_services_response
        assert "grpc.health.v1.Health" in {service.name for service in listed.service}
        assert not any(call.done() for call in calls)

        await revoke(shared, config)
        assert await codes_of(calls) == {grpc.StatusCode.PERMISSION_DENIED}
        assert await codes_of(open_calls()) == {grpc.StatusCode.PERMISSION_DENIED}


async def test_a_client_cannot_hold_a_place_on_the_peers_port_by_sending_nothing(shared, config):
    async with Config(config).channel_to("voter-1", f"127.0.0.1:{shared.base_port + 1}") as channel:
        methods = ("Link", "Snapshot", "Forward")
        calls = [channel.stream_stream(f"/fencepost.peer.Peer/{name}")() for name in methods]
        assert await codes_of(calls) == {grpc.StatusCode.PERMISSION_DENIED}


async def test_unread_forwarded_replies_count_against_their_caller_alone(shared, config, issue):
    async with fp.connect(config) as client:
        await client.transition(create("k", bytes(1 << 20)))
    follower, method = (await followers_of(shared))[0], "/fencepost.Sessions/GetRecord"
    async with channel_to(config, follower) as deaf, channel_to(issue(), follower) as polite:
        unread = []
        while len(unread) < 64 and not any(call.done() for call in unread):
            unread.append(call := deaf.unary_stream(method)(b"\x0a\x01k"))
            await call.initial_metadata()
        await until(lambda: any(call.done() for call in unread), within=5)
        assert {await call.code() for call in unread if call.done()} == {
            grpc.StatusCode.UNAVAILABLE
        }
        assert len(await polite.unary_unary(method)(b"\x0a\x01k")) > 1 << 20
