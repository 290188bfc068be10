"""Sharing shards among members."""

import asyncio
import signal
import threading
from collections import Counter
from contextlib import AsyncExitStack, aclosing, suppress
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fencepost as fp
from fencepost.groups import plan
from tests.support import cli, cli_json, program, until

SHARDS = 12


def joining(client, name, ttl=30, **options):
    return client.assign("g", name, SHARDS, ttl, name.encode(), **options)


async def balanced(*members):
    counts = [SHARDS // len(members)] * len(members)
    await until(lambda: [len(member.shards) for member in members] == counts)


def test_a_key_is_hashed_whole_or_by_its_first_part():
    assert fp.shard_of("ue/1", 256) == int.from_bytes(sha256(b"ue/1").digest()[:8]) % 256
    parts = ("{ue/1}", "idle/{ue/1}/{x}", "a{}b{ue/1}", "{{ue/1}}")
    assert {fp.shard_of(key, 65536) for key in parts} == {fp.shard_of("ue/1", 65536)}
    with pytest.raises(fp.InvalidRequest, match="shards is a whole number"):
        fp.shard_of("k", 0)


@given(
    st.lists(st.integers(0, 7), min_size=1, max_size=40),
    st.sets(st.integers(1, 7), min_size=1),
    st.randoms(),
)
def test_a_plan_balances_with_the_fewest_moves_and_stays_as_it_is_carried_out(held, alive, random):
    holders, members = dict(enumerate(held)), sorted(alive)
    moves = plan(len(held), members, holders)
    share, extra = divmod(len(held), len(members))
    most_first = sorted((held.count(member) for member in members), reverse=True)
    assert len(held) - len(moves) == sum(
        min(n, share + (at < extra)) for at, n in enumerate(most_first)
    )
    for number in random.sample(list(moves), len(moves)):
        holders[number] = moves.pop(number)
        assert plan(len(held), members, holders) == moves
    counts = Counter(holders.values())
    assert counts.keys() <= alive and {counts[member] - share for member in members} <= {0, 1}


async def test_shards_move_by_transfer_with_their_sessions_and_work_saves_first(client, issue):
    running, saved = set(), []

    async def work(shard):
        assert shard.number not in running
        running.add(shard.number)
        try:
            await asyncio.Event().wait()
        finally:
            step = fp.Step(f"saved/{shard.number}", fp.Under(shard.guard), fp.Add(1))
            saved.append(await client.transition(step))
            running.remove(shard.number)

    async with AsyncExitStack() as later:
        router = await later.enter_async_context(fp.connect(issue("reader")))
        async with router.routes("g") as routes, aclosing(client.watch("shards/g/")) as watch:
            assert routes.owner_of("ue/1") is None
            await watch.started()
            async with joining(client, "a", work=work) as a:
                old = a.shard_for("ue/1").guard
                await client.transition(fp.Step("ue/1", fp.Under(old), fp.Put(b"v")))
                b, c = [
                    await later.enter_async_context(joining(client, n, work=work)) for n in "bc"
                ]
                await balanced(a, b, c)
            await balanced(b, c)
            assert (a.stats().handed_over, a.stats().lost, a.shards) == (SHARDS, 0, {})
            owner = (b.shard_for("ue/1") or c.shard_for("ue/1")).guard.owner
            await until(lambda: routes.owner_of("ue/1").payload == owner.encode())
            assert (await client.lease("ue/1")).owner == owner and len(saved) >= SHARDS
            with pytest.raises(fp.StaleFence):
                await client.transition(fp.Step("ue/1", fp.Under(old), fp.Put(b"late")))
            await client.put("shards/g/end", b"")
            while (event := await anext(watch)).key != "shards/g/end":
                assert event.kind is not fp.EventKind.EXPIRE or event.key == "shards/g/members/a"
    assert not running and not await client.leases()


async def test_at_rest_it_uses_no_history_and_one_call_renews_all_shards(client):
    async with client.assign("g", "a", 200, ttl=3) as member:
        await asyncio.sleep(0.3)
        receipts, calls = (await client.history()).bound_entries, client.stats().reuses
        await asyncio.sleep(3.2)
        assert client.stats().reuses - calls < 20 and len(member.shards) == 200
        assert (await client.history()).bound_entries == receipts


async def test_a_frozen_pod_loses_its_shards_writes_nothing_and_joins_again(client, config):
    source = """
        import sys, fencepost as fp
        with fp.connect_sync(sys.argv[1]) as client, client.assign("g", "b", 12, ttl=2) as member:
            shard = member.shards[0]
            print(len(member.shards))
            input()
            try:
                client.transition(fp.Step("ue/1", fp.Under(shard.guard), fp.Put(b"late")))
            except fp.StaleFence:
                print(shard.lost.is_set())
            input()
    """
    async with program(source, config) as frozen:
        assert await frozen.stdout.readline() == b"12\n"
        frozen.send_signal(signal.SIGSTOP)
        async with joining(client, "a") as member:
            await balanced(member)
            assert member.stats().unowned_seconds > 0
            frozen.send_signal(signal.SIGCONT)
            frozen.stdin.write(b"\n")
            assert await frozen.stdout.readline() == b"True\n"
            await until(lambda: len(member.shards) == SHARDS // 2)
            shown = await cli_json("shards", "g", config=config)
            assert [(each["name"], len(each["shards"])) for each in shown["members"]] == [
                ("a", 6),
                ("b", 6),
            ]
            assert "0-5" in (await cli("shards", "g", config=config)).out
    await cli("shards", "absent", config=config, status=1)


async def test_a_second_pod_with_one_name_waits_for_the_first(client, config):
    async with fp.connect(config) as other, AsyncExitStack() as later:
        async with joining(client, "a") as first:
            second = asyncio.create_task(later.enter_async_context(joining(other, "a")))
            await asyncio.sleep(0.5)
            assert len(first.shards) == SHARDS and not second.done()
        await balanced(await second)


async def test_only_an_empty_group_takes_another_count_and_bad_input_is_named(client):
    async with joining(client, "a"):
        for arguments, cause in [
            (("g", "b", 8, 30), "has 12 shards, not 8"),
            (("g/h", "b", 8, 30), "group's name"),
            (("h", "", 8, 30), "owner"),
            (("h", "b", 0, 30), "shards"),
            (("h", "b", 8, 0), "TTL"),
        ]:
            with pytest.raises(fp.InvalidRequest, match=cause):
                await client.assign(*arguments).__aenter__()
    async with client.assign("g", "b", 8, 30) as member:
        assert len(member.shards) == 8


async def test_work_that_fails_ends_the_block_after_a_handover(client):
    async def fail(shard):
        raise ZeroDivisionError

    async with joining(client, "a") as survivor:
        with pytest.raises(ZeroDivisionError):
            async with joining(client, "b", work=fail):
                await asyncio.Event().wait()
        assert not asyncio.current_task().cancelling()
        await balanced(survivor)


async def test_work_that_will_not_stop_delays_a_handover_by_one_ttl(client):
    stop = asyncio.Event()

    async def stubborn(shard):
        while not stop.is_set():
            with suppress(asyncio.CancelledError):
                await stop.wait()

    async with joining(client, "a", ttl=2, work=stubborn) as a, joining(client, "b") as b:
        await balanced(a, b)
        stop.set()


async def test_work_saves_when_its_program_is_interrupted(client, config):
    source = """
        import asyncio, contextlib, sys, fencepost as fp

        async def main():
            async def work(shard):
                try:
                    await asyncio.Event().wait()
                finally:
                    key = f"saved/{shard.number}"
                    await client.transition(fp.Step(key, fp.Under(shard.guard), fp.Add(1)))

            async def belong():
                async with client.assign("g", "a", 12, ttl=60, work=work):
                    joined.set()
                    await asyncio.Event().wait()

            client, joined = await fp.connect(sys.argv[1]), asyncio.Event()
            task = asyncio.create_task(belong())
            await joined.wait()
            await asyncio.sleep(0.1)

        asyncio.run(main())
    """
    async with program(source, config) as pod:
        assert await pod.wait() == 0
    assert await client.count("saved/") == SHARDS and not await client.leases()


async def test_an_outage_that_outlasts_the_ttl_moves_nothing_and_fails_no_member(launch):
    async def work(shard):
        with suppress(asyncio.CancelledError):
            await shard.leaving.wait()
        if shard.lost.is_set():
            await client.transition(fp.Step("saved", fp.Under(shard.guard)), timeout=0.1)

    cluster = await launch("--voters", 1)
    async with (
        fp.connect(cluster.client_file) as client,
        client.assign("g", "a", 1, 6, work=work) as member,
    ):
        before = member.shards[0]
        cluster.signal(signal.SIGSTOP)
        await before.lost
        await asyncio.sleep(0.3)
        cluster.signal(signal.SIGCONT)
        await until(lambda: member.shards)
        assert member.shards[0].guard == before.guard


async def test_a_broken_shard_is_taken_again(client, config):
    async def write_on(shard):
        while shard.number == 3:
            await client.transition(fp.Step("ue", fp.Under(shard.guard)))

    async with joining(client, "a", ttl=2, work=write_on) as member, fp.connect(config) as other:
        broken = member.shards[3]
        await other.release(broken.guard)
        await broken.leaving.wait()
        await balanced(member)
        assert member.shards[3].guard.fence > broken.guard.fence


def test_the_blocking_client_runs_work_on_threads(shared_cluster, config):
    saved, all_began = [], threading.Barrier(SHARDS + 1)

    def work(shard):
        all_began.wait()
        shard.leaving.wait()
        saved.append(client.transition(fp.Step(f"s{shard.number}", fp.Under(shard.guard))))

    with fp.connect_sync(config, keyring=fp.Keyring({"k": bytes(32)}, "k")) as client:
        with joining(client, "a", work=work) as member, client.routes("g") as routes:
            all_began.wait()
            assert member.shard_for("k").guard.owner == "a" == routes.owner_of("k").payload.decode()
        assert len(saved) == SHARDS
        with pytest.raises(ZeroDivisionError), joining(client, "a", work=lambda _: 1 / 0) as member:
            while True:
                member.shard_for("k")
