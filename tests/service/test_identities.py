"""Anyone's certificates, and the rules that give them roles."""

import json

import grpc
import pytest

import fencepost as fp
from fencepost_proto.sessions_pb2 import Key, RecordReply
from fencepost_service.core.identities import Identities, Rule
from fencepost_testing.harness import outside_ca
from fencepost_testing.harness.outside_ca import add_caller
from tests.support import channel_to, cli, followers_of, start_and_found, until

RULES = [
    Rule.parse("spiffe://example.org/ns/ops/sa/root", "Admin ", None),
    Rule.parse("spiffe://example.org/ns/{tenant}/sa/*", "client", None),
    Rule.parse("*.Reports.example.org", "reader", "shop"),
]


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["spiffe://example.org/ns/ops/sa/root"], ("admin", "")),
        (["spiffe://example.org/ns/ops/sa/root2"], ("client", "ops")),
        (["a.reports.example.org", "spiffe://example.org/ns/x/sa/y"], ("client", "x")),
        (["a.reports.example.org"], ("reader", "shop")),
        (["a.b.reports.example.org"], None),
        (["spiffe://example.org/ns/x/sa/y/z"], None),
        (["spiffe://example.org/ns/x/y/sa/z"], None),
        (["spiffe://example.org/ns//sa/z"], None),
        (["spiffe://example.org/ns/../sa/z"], None),
        (["spiffe://exampleXorg/ns/x/sa/y"], None),
        (["spiffe://prod/admin/root"], None),
    ],
)
def test_the_first_rule_that_matches_a_whole_name_decides(names, found):
    identity = Identities("prod", RULES).of(names)
    assert (identity and (identity.role, identity.tenant)) == found


@pytest.mark.parametrize("authority", [outside_ca.RSA], indirect=True)
async def test_callers_are_who_the_rules_say_and_admins_are_logged(empty, authority, tmp_path):
    await start_and_found(empty)
    keyring = fp.Keyring({"k": bytes(32)}, active="k")
    async with fp.connect(empty.client_file, journal=tmp_path / "j", keyring=keyring) as client:
        await client.put("k", b"shop's")
        assert (await client.get("k")).payload == b"shop's"
    async with channel_to(empty.client_file, (await followers_of(empty))[0]) as channel:
        reply = await channel.unary_unary("/fencepost.Sessions/GetRecord")(
            Key(key="k").SerializeToString()
        )
        assert RecordReply.FromString(reply).record.generation == 1

    name = "spiffe://example.org/ns/bank/sa/teller"
    other = add_caller(empty, authority, "other", f"URI:{name}")
    assert (await cli("list", "--count", config=other)).out == "0\n"
    assert "admin role" in (await cli("quota", "bank", config=other, status=1)).err
    await cli("quota", "shop", "--keys", 1, config=empty.admin_file)
    assert "shop uses 1 of its 1 keys" in (await cli("status", config=empty.admin_file)).out

    for wrong, cause in (("teller", "no rule"), (outside_ca.VOTER, "the voters' name")):
        assert cause in (await cli("cert", "revoke", wrong, config=empty.admin_file, status=1)).err
    await cli("cert", "revoke", name, config=empty.admin_file)

    async def is_refused():
        return "revoked" in (await cli("list", config=other, status=None)).err

    await until(is_refused)
    lines = [line for voter in empty.names for line in empty.log(voter).splitlines()]
    entries = [json.loads(line) for line in lines if "admin action" in line]
    assert {entry["admin"] for entry in entries} == {outside_ca.ADMIN}
    for action in ("limit a tenant", name):
        assert any(action in entry["message"] for entry in entries)

    stranger = add_caller(empty, authority, "stranger", "DNS:shop.example.net")
    assert "shop.example.net" in (await cli("get", "k", config=stranger, status=1)).err


async def test_a_client_checks_the_host_that_it_dials(empty):
    await start_and_found(empty)
    file = empty.client_file
    file.write_text(file.read_text().replace("127.0.0.1", "localhost"))
    async with channel_to(file, "voter-1") as channel:
        with pytest.raises(grpc.aio.AioRpcError, match=r"(?i)verif|peer name"):
            await channel.unary_unary("/fencepost.Voter/Status")(b"")


async def test_a_certificate_may_come_from_an_intermediate_that_is_not_trusted_by_itself(
    empty, authority, tmp_path
):
    (tmp_path / "middle").mkdir()
    middle = outside_ca.Authority(tmp_path / "middle", parent=authority)
    middle.issue(
        empty.folder / "voter.pem",
        empty.folder / "voter.key",
        f"URI:{outside_ca.VOTER}",
        "IP:127.0.0.1",
    )
    add_caller(empty, middle, "client", f"URI:{outside_ca.CLIENT}")
    for name in ("voter", "client"):
        with (empty.folder / f"{name}.pem").open("ab") as chain:
            chain.write(middle.certificate.read_bytes())
    await start_and_found(empty)
    await cli("put", "k", "v", config=empty.client_file)
