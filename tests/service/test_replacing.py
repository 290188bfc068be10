"""A voter that `init` made heals, moves and is replaced as one that shares a file is."""

import msgspec

from tests.support import HOSTS, assert_equal_states, checked_load, cli, until


async def member(cluster, *arguments, **options):
    return await cli("member", *arguments, config=cluster.admin_file, **options)


async def members_of(cluster):
    return {each.id: each for each in (await cluster.status()).members}


async def test_a_wiped_disk_heals_by_itself_even_if_its_file_lists_nobody(launch):
    cluster = await launch()
    with cluster.editing("voter-2") as voter:
        del voter["routes"]
    before = await members_of(cluster)
    async with checked_load(cluster.client_file):
        cluster.lose_disk("voter-2")
        cluster.start("voter-2")
        await assert_equal_states(cluster)
    assert len(await members_of(cluster) | before) == 4


async def test_losing_every_disk_founds_nothing(launch):
    cluster = await launch()
    for name in cluster.names:
        cluster.lose_disk(name)
    cluster.start()
    await until(lambda: "waiting for `fencepost found`" in cluster.log("voter-1"))
    assert all(voter.is_empty for voter in (await cluster.status()).voters)
    await cli("found", config=cluster.admin_file)
    await assert_equal_states(cluster)


async def test_a_stopped_voter_is_replaced_on_a_host_that_the_others_files_lack(launch):
    cluster = await launch(*HOSTS)
    async with checked_load(cluster.client_file):
        assert "is running" in (await member(cluster, "replace", "voter-2", status=1)).err
        cluster.kill("voter-2")
        for _ in range(2):  # safe to repeat
            await member(cluster, "replace", "voter-2", "--host", "127.0.0.14")
        assert list(cluster.folder.glob("voter-2/data-before-*/log.db"))
        cluster.start("voter-2")
        await assert_equal_states(cluster)
        cluster.kill("voter-1")
    routes = msgspec.toml.decode(cluster.file_of("voter-1").read_bytes())["routes"]
    assert routes["voter-2"].startswith("127.0.0.14:")


async def test_a_running_leader_is_replaced_while_another_voter_is_down(launch):
    cluster = await launch(*HOSTS)
    name, before = await cluster.leader(), await members_of(cluster)
    down = next(other for other in cluster.names if other != name)
    async with checked_load(cluster.client_file) as load:
        await member(cluster, "replace", name, "--host", "127.0.0.14")
        cluster.kill(down)
        await load.goes_on()
        cluster.processes["old"] = cluster.processes.pop(name)
        cluster.start(name)
        assert await cluster.exit_status("old") == 1
        del cluster.processes["old"]
        await load.goes_on()
        cluster.start(down)
        await assert_equal_states(cluster)
    after = await members_of(cluster)
    (new,) = after.keys() - before.keys()
    assert len(after) == 3 and after[new].peer_address.startswith("127.0.0.14:")


async def test_a_replacement_that_is_called_off_leaves_the_files_as_they_were(launch):
    def settings():
        return [msgspec.toml.decode(cluster.file_of(name).read_bytes()) for name in cluster.names]

    cluster = await launch(*HOSTS)
    before, members = settings(), await members_of(cluster)
    await member(cluster, "replace", "voter-2", "--host", "127.0.0.14")
    assert settings() != before
    assert "called off" in (await member(cluster, "remove", "voter-2")).out
    assert settings() == before and await members_of(cluster) == members
