"""`fencepost log` and `fencepost top`."""

import asyncio
import json
import re

import fencepost as fp
from fencepost_model.identity import Identity, Role
from fencepost_model.methods import METHODS
from fencepost_service.core.traffic import TrafficMeter
from tests.support import cli, cli_json, create, lease_ends, until


async def live_through_five_leases(client, other):
    first = await client.transition(create("ue/1", b"one\nline", owner="pod-a"))
    await client.release(first.guard)
    await client.transition(fp.Step("ue/1", fp.Acquire("pod-b", 0.2)))
    await lease_ends(client, "ue/1")
    third = await client.transition(fp.Step("ue/1", fp.Acquire("pod-c", 60)))
    fourth = await client.transition(fp.Step("ue/1", fp.Transfer(third.guard, "pod-d", 60)))
    await other.break_lease(fourth.guard)
    parent = await client.transition(fp.Step("pods/e", fp.Acquire("pod-e", 60)))
    await client.transition(fp.Step("ue/1", fp.AcquireUnder(parent.guard)))
    parent = await client.transition(fp.Step("pods/e", fp.Transfer(parent.guard, "pod-f", 60)))
    await client.release(parent.guard)


async def test_log_tells_who_held_a_key_and_why_each_lease_ended(client, config, issue):
    async with fp.connect(others := issue()) as other:
        await live_through_five_leases(client, other)
    reach, *lines, now = (await cli("log", "ue/1", config=config)).out.splitlines()
    assert "whole story" in reach and now.endswith("it is not leased.")
    assert all(re.match(r"\d{4}-\d\d-\d\d [\d:.]{12} UTC  ", line) for line in lines)
    told = [re.sub(r" \(fence \d+\)|; asked for by .*", "", line[29:]) for line in lines]
    assert told == [
        "pod-a got the lease",
        'pod-a wrote "one\\nline"',
        f"the lease of pod-a ended: released by the caller '{config.stem}'",
        "pod-b got the lease",
        "the lease of pod-b ended: it ran out, as it was not renewed in time",
        "pod-c got the lease",
        f"the lease of pod-c ended: handed over to the next holder by the caller '{config.stem}'",
        "pod-d got the lease",
        f"the lease of pod-d ended: broken by the caller '{others.stem}',"
        " up to a TTL before its key came free here",
        "pod-e got the lease, as a child of pods/e",
        "pod-f took the lease over, as its parent pods/e was handed over",
        "the lease of pod-f ended with its parent pods/e."
        f" The parent's end: released by the caller '{config.stem}'",
    ]
    events = (await cli("log", "ue/1", "--json", "--since=1h", config=config)).out.splitlines()
    assert [json.loads(each)["reason"] for each in events][2:5] == ["RELEASED", None, "EXPIRED"]
    assert "12 from before" in (await cli("log", "ue/1", "--since=1ms", config=config)).out
    assert len((await cli("log", "ue/1", config=issue(tenant="apart"))).out.splitlines()) == 2


async def test_log_gives_no_heir_to_a_child_that_was_broken_first(client, config):
    parent = await client.transition(fp.Step("pods/a", fp.Acquire("pod-a", 60)))
    child = await client.transition(fp.Step("ue/1", fp.AcquireUnder(parent.guard)))
    async with fp.connect(config) as keeper, keeper.keep(child.guard, 60):
        await client.release(child.guard)
        heir = await client.transition(fp.Step("pods/a", fp.Transfer(parent.guard, "pod-b", 60)))
        await client.release(heir.guard)
        assert "pod-b" not in (await cli("log", "ue/1", config=config)).out
    told = (await cli("log", "ue/1", config=config)).out
    assert "pod-b" not in told and "broken by" in told


async def test_an_admin_is_told_of_a_missing_or_mistyped_tenant(shared):
    assert "--tenant" in (await cli("log", "k", config=shared.admin_file, status=1)).err
    for command in (("log", "k"), ("export",)):
        done = await cli(*command, "--tenant=defualt", config=shared.admin_file)
        assert "Is that its name?" in done.err


def test_any_call_can_be_counted():
    meter, caller = TrafficMeter(), Identity("c", Role.ADMIN, "t", "n")
    meter.report("", {}, now=0)
    for method in METHODS.values():
        meter.count(caller, method.request())
    meter.advance(now=1)
    assert meter.report("", {}, now=1).tenants[0].value == len(METHODS)


async def test_top_shows_an_admin_every_tenant_and_others_their_own(shared, issue):
    async with fp.connect(busy := issue(tenant="busy")) as client, client.hold("locks/a", "a", 60):

        async def read():
            while True:
                await client.get("ue/1")
                await asyncio.sleep(0.02)

        tasks = [read(), *(client.acquire("locks/a", f"w{n}", 60) for n in range(3))]
        tasks = list(map(asyncio.create_task, tasks))

        async def all_are_waiting():
            found = await cli_json("top", config=shared.admin_file)
            return found["lines"] == [{"tenant": "busy", "key": "locks/a", "waiters": 3}] and found

        found = await until(all_are_waiting)
        assert found["tenants"][0]["tenant"] == "busy" and found["tenants"][0]["calls_per_second"]
        assert (found["callers"][0]["caller"], found["prefixes"][0]["prefix"]) == (busy.stem, "ue/")
        assert re.search(r"busy +locks/a +3", (await cli("top", config=busy)).out)
        assert "busy" not in (await cli("top", config=issue())).out
        assert "read with get_traffic" in "".join(map(shared.log, shared.names))
        for task in tasks:
            task.cancel()
