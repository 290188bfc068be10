"""A revocation takes effect or is refused, on every voter, whatever that voter has missed."""

import asyncio
import shutil
import signal

import grpc
import pytest

import fencepost as fp
from fencepost import admin
from fencepost_proto.admin_pb2 import VoterStatus
from fencepost_proto.lanes_pb2 import SUBSCRIBE, Calls
from fencepost_proto.sessions_pb2 import EventPage, WatchRequest
from fencepost_testing.harness.outside_ca import ADMIN, CLIENT, VOTER, add_caller
from tests.service.wire import open_lane
from tests.support import channel_to, cli, followers_of, outrun, start_and_found, status_of, until

SHOP = "spiffe://example.org/ns/shop/sa"
DENIED = grpc.StatusCode.PERMISSION_DENIED


async def code_of(config, voter, method="Sessions/GetRecord", request=b"\x0a\x01k"):
    async with channel_to(config, voter) as channel:
        return await channel.unary_unary(f"/fencepost.{method}")(request).code()


async def answers(cluster, voter):
    async def has_a_status():
        return await status_of(cluster, voter)

    return await until(has_a_status)


async def subscribed(channel, after):
    lane, request = open_lane(channel), WatchRequest(after=after).SerializeToString()
    await lane.write(Calls(tags=[1], methods=[SUBSCRIBE], requests=[request]).SerializeToString())
    assert await keys_in_next_reply(lane) == []
    return lane


async def keys_in_next_reply(lane):
    while not (frame := await lane.read()).replies:
        pass
    return [event.key for page in frame.replies for event in EventPage.FromString(page).events]


async def keys_until_refused(lane):
    keys = []
    with pytest.raises(grpc.aio.AioRpcError, match="revoked"):
        while True:
            keys += await keys_in_next_reply(lane)
    return keys


async def test_any_name_in_any_letter_case_is_revoked_at_once(empty, authority):
    with empty.editing("voters") as settings:
        settings["identities"].append({"match": "*.example.net", "role": "reader"})
    await start_and_found(empty)
    leader, (follower, _) = await empty.leader(), await followers_of(empty)
    for at, given in enumerate((f"{SHOP}/POD-0", "Pod-1.example.net", "pod-2.example.net")):
        names = f"URI:{SHOP}/pod-{at}", f"DNS:pod-{at}.example.net"
        caller = add_caller(empty, authority, f"pod-{at}", *names)
        assert await code_of(caller, follower) is grpc.StatusCode.OK
        await cli("cert", "revoke", given, config=empty.admin_file)
        assert [await code_of(caller, voter) for voter in (follower, leader)] == [DENIED] * 2

    for wrong, cause in (
        (f"{SHOP}/*", "pattern"),
        (VOTER.replace("voter", "Voter"), "the voters' name"),
        (ADMIN.replace("operator", "Operator"), "itself"),
    ):
        assert cause in (await cli("cert", "revoke", wrong, config=empty.admin_file, status=1)).err


async def test_stored_patterns_and_other_cases_take_effect_but_spare_the_voters(empty, authority):
    empty.start()
    stored = ["spiffe://example.org/ns/bank/sa/*", f"{SHOP}/CART", VOTER.replace("voter", "vo*")]
    await admin.found(empty.admin_file, revoked=stored)
    await empty.settled()
    teller = add_caller(empty, authority, "teller", "URI:spiffe://example.org/ns/bank/sa/teller")
    other = add_caller(empty, authority, "other", f"URI:{SHOP}/other")
    codes = [await code_of(each, "voter-1") for each in (teller, empty.client_file, other)]
    assert codes == [DENIED, DENIED, grpc.StatusCode.OK]


async def test_no_event_after_a_revocation_reaches_an_open_watch(shared, client, issue):
    config, voters = issue(), [await shared.leader(), (await followers_of(shared))[0]]
    revision = (await client.put("before", b"")).revision
    async with (
        channel_to(config, voters[0]) as leader,
        channel_to(config, voters[1]) as follower,
        admin.connect(shared.admin_file) as operator,
    ):
        lanes = [await subscribed(channel, revision) for channel in (leader, follower)]
        request = WatchRequest(after=revision).SerializeToString()
        polls = [
            channel.unary_unary("/fencepost.Sessions/Watch")(request)
            for channel in (leader, follower)
        ]
        await client.get("before")  # by now, the polls wait
        await operator.revoke(config.stem)
        await client.put("after", b"")
        assert [await keys_until_refused(lane) for lane in lanes] == [[], []]
        assert [await poll.code() for poll in polls] == [DENIED, DENIED]


@pytest.mark.parametrize("by_snapshot", [False, True])
async def test_a_voter_that_missed_a_revocation_serves_nothing_as_it_returns(launch, by_snapshot):
    cluster = await launch(**({"log_keep_bytes": 0} if by_snapshot else {}))
    await cli("cert", "issue", cluster.folder, "leaked")
    await cli("cert", "issue", cluster.folder, "former", "--role", "admin")
    leaked, former = cluster.folder / "leaked.toml", cluster.folder / "former.toml"
    away, *others = [*await followers_of(cluster), await cluster.leader()]
    async with fp.connect(cluster.client_file) as client, admin.connect(cluster.admin_file) as boss:
        await client.put("before", b"")
        await boss.quota("default", keys=1000)
        await boss.verify()  # every voter saves its state
        cluster.kill(away)
        for name in ("leaked", "former"):
            await boss.revoke(name)
        await asyncio.gather(*(client.put(f"after/{n}", b"") for n in range(50)))
        if by_snapshot:
            await outrun(cluster, client)

    cluster.signal(signal.SIGSTOP, *others)
    cluster.start(away)
    async with channel_to(leaked, away) as channel, channel_to(former, away) as admins:
        await until(lambda: cluster.log(away).count("serving clients") == 2)
        lane = await subscribed(channel, after=0)
        backup = admins.unary_stream("/fencepost.Voter/Backup")(b"")
        status = await admins.unary_unary("/fencepost.Voter/Status")(b"")
        cluster.signal(signal.SIGCONT, *others)
        assert await keys_until_refused(lane) == []
        with pytest.raises(grpc.aio.AioRpcError, match="revoked"):
            await backup.read()
    assert not VoterStatus.FromString(status).tenant_quotas


async def test_without_a_quorum_a_voter_refuses_a_name_that_is_only_in_its_log(launch):
    cluster = await launch()
    await cli("cert", "issue", cluster.folder, "former", "--role", "admin")
    leader = await cluster.leader()
    async with admin.connect(cluster.admin_file) as operator:
        await operator.verify()  # so that the state is not saved again for a while
        await operator.revoke("former")
        cluster.kill()
    cluster.start(leader)
    await answers(cluster, leader)
    assert await code_of(cluster.folder / "former.toml", leader, "Voter/Status", b"") is DENIED


async def test_empty_voters_refuse_the_names_in_their_file(empty, authority):
    with empty.editing("voters") as settings:
        settings["revoked"] = [f"{ADMIN}-old", f"{SHOP}/*"]
        settings["identities"].insert(0, {"match": f"{ADMIN}-old", "role": "admin"})
    former = add_caller(empty, authority, "former", f"URI:{ADMIN}-old")
    empty.start()
    assert "revoked" in (await cli("found", config=former, status=1)).err
    assert await admin.found(empty.admin_file)
    await empty.settled()
    assert await code_of(empty.client_file, "voter-2") is DENIED


async def test_revoke_adds_to_the_shared_file_or_says_that_it_cannot(empty, tmp_path):
    empty.shared_file.write_text(text := f"# Our notes.\n{empty.shared_file.read_text()}")
    await start_and_found(empty)
    for name in (CLIENT, f"{SHOP}/two", CLIENT):
        assert "Added it" in (await cli("cert", "revoke", name, config=empty.admin_file)).out
    line = f'revoked = ["{CLIENT}", "{SHOP}/two"]\n'
    assert line in (edited := empty.shared_file.read_text()) and edited.replace(line, "") == text

    (elsewhere := tmp_path / "elsewhere").mkdir()
    for name in ("admin.toml", "admin.pem", "admin.key", "ca.pem"):
        shutil.copy(empty.folder / name, elsewhere)
    said = await cli("cert", "revoke", f"{SHOP}/three", config=elsewhere / "admin.toml")
    assert "add the name to `revoked`" in said.out


async def test_a_name_without_a_valid_tenant_does_not_fall_through_to_a_later_rule(
    empty, authority
):
    with empty.editing("voters") as settings:
        settings["identities"][2:] = [
            {"match": "spiffe://example.org/ns/{tenant}/sa/viewer", "role": "reader"},
            {"match": "spiffe://example.org/ns/*/sa/*", "role": "client"},
        ]
    await start_and_found(empty)
    for namespace in ("Shop", "shop.eu"):
        name = f"URI:spiffe://example.org/ns/{namespace}/sa/viewer"
        viewer = add_caller(empty, authority, "viewer", name)
        assert namespace in (await cli("put", "k", "v", config=viewer, status=1)).err
