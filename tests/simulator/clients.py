"""Programs that use the shipped client at random, and tell the oracle all that it says."""

import asyncio
from contextlib import aclosing, suppress
from itertools import count

import fencepost as fp
from fencepost._transport.dispatch import Dispatcher
from fencepost.admin import Admin
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import Member
from tests.simulator.lanes import Network
from tests.simulator.leases import PUBLISHED
from tests.simulator.loop import Loop
from tests.simulator.voter import Voter
from tests.simulator.world import entry

KEYS = ("a", "b", "c", "brief")
LOCK = "lock"
TIMEOUT_S = 1.0
_REFUSALS = (fp.Unavailable, fp.NotTransmitted, fp.HistoryFull, fp.EpochNotActive, fp.Unsupported)


class Program:
    def __init__(self, world, identity, lanes=None):
        self.world, self.random, self.oracle = world, world.random, world.oracle
        self.is_running = True
        self.loop = Loop(world, world.clock_rate())
        self.network = Network(world, identity)
        lanes = lanes or self.random.randint(1, 3)
        self.dispatcher = Dispatcher(self.network, lanes, 64, TIMEOUT_S)
        world.programs.append(self)
        self.loop.start(self._connect())

    async def _connect(self):
        with suppress(fp.Unavailable):  # its lanes go on trying
            await self.dispatcher.open()
        self.begin()

    def repeat(self, action):
        async def go_on():
            while self.is_running:
                with suppress(*_REFUSALS):
                    await action()

        self.loop.start(go_on())


class Application(Program):
    def __init__(self, world, name, tenant, lanes=None):
        super().__init__(world, Identity("sim", Role.RECONCILER, tenant, name), lanes)
        self.client = fp.Client(self.dispatcher, None, None)
        self.tenant, self.name = tenant, name
        self.completed = 0
        self.guards, self.generations, self.successors = {}, {}, {}
        self.sent, self.old_guards, self.first_generations = [], [], {}
        self.watcher, self.revisions = None, {}
        self._serials = count()

    def begin(self):
        self.repeat(self.act)
        self.repeat(self.take_turn)
        if self.oracle.lines.are_kept:
            self.repeat(self.take_turn)
        self.loop.start(self.watch())
        self.repeat(self.watch_from_now)
        self.repeat(self.follow)

    async def act(self):
        await asyncio.sleep(self.random.uniform(0, 0.08))
        actions = (
            self.write,
            self.read,
            self.list,
            self.leases,
            self.renew,
            self.resend,
            self.bind,
        )
        await self.random.choices(actions, (14, 5, 1, 1, 2, 2, 1))[0](self.random.choice(KEYS))

    async def write(self, key):
        keys = {key: None, self.random.choice((key, key, *KEYS)): None}
        steps, sent_at = [self._step(each) for each in keys], self.world.now
        if self.random.random() < 0.1 and (other := self.random.choice(KEYS)) not in keys:
            steps.append(fp.Check(other, self.revisions.get(other, 0)))
        try:
            outcome = await self._execute(steps)
        except fp.StaleFence as stale:
            self.guards.pop(steps[stale.step].key, None)
        except fp.Blocked as blocked:
            await self.settle(blocked.obligation)
        except fp.Rejected:
            pass
        except fp.InvalidRequest as error:
            assert "releases or transfers" in str(error)
        else:
            for step, result in zip(steps, outcome.steps if outcome else (), strict=False):
                self.generations[step.key] = result.generation
                if result.generation == 1:
                    self.first_generations.setdefault(step.key, result.generation)
                if step.lease and not step.release:
                    self._receiver_of(result.guard).guards[step.key] = result.guard
                    if isinstance(step.lease, fp.Acquire | fp.Renew):
                        self._believe(result.guard, sent_at, step.lease.ttl)

    async def resend(self, _key):
        if self.sent:
            request = self.random.choice(self.sent[-8:])
            (answer,) = await self.client.execute_many([request], timeout=0.25)
            self.oracle.told(self.tenant, request, answer, may_be_resent=True)

    async def read(self, key):
        since = self.oracle.moment()
        record = await self.client.get(key)
        self.oracle.check_read(f"{self.tenant}/{key}", since, record and record.payload)
        self.generations[key] = record.generation if record else 0
        self.revisions[key] = record.revision if record else 0

    async def list(self, _key):
        since, listing = self.oracle.moment(), self.client.list()
        records = await listing
        self.oracle.check_listing(self.tenant, since, listing.revision, records)

    async def leases(self, key):
        """Also how it learns the guards of children that it was given with their parent."""
        since, under = self.oracle.moment(), self.random.choice((None, key))
        listed = await self.client.leases(under=under)
        self.oracle.check_leases(self.tenant, since, listed, is_whole=not under)
        self.guards |= {
            each.key: each.guard for each in listed if each.owner == self.name and each.key in KEYS
        }

    async def renew(self, key):
        if guard := self.guards.get(key):
            sent_at = self.world.now
            with suppress(fp.StaleFence):
                await self.client.keep_alive(guard, 0.7)
                self._believe(guard, sent_at, 0.7)

    async def bind(self, _key):
        with suppress(fp.QuotaExceeded):
            await self.client.bind("op", b"plan")

    async def settle(self, obligation):
        state = self.random.choice(list(fp.ObligationState)[1:])
        successor = None
        if state is fp.ObligationState.SUPERSEDED:
            successor = self.successors[obligation.key] = self._obligation()
        with suppress(fp.Rejected, fp.OutcomeUnknown, fp.Retired):
            await self.client.settle(obligation, state, self.random.randbytes(32), successor)

    async def take_turn(self):
        """Holds a key or a slot that the tenant's other program wants too."""
        random, client, lines = self.random, self.client, self.oracle.lines
        await asyncio.sleep(random.uniform(0, 0.05 if lines.are_kept else 0.5))
        ttl, wait = random.choice((0.4, 1, 3)), random.choice((None, None, 0, 0.5))
        owner, publish = f"{self.name}-{next(self._serials)}", random.choice((None, PUBLISHED))
        if lines.are_kept:
            wait = None
        if random.random() < 0.25:
            holding = client.hold_slot(LOCK, 2, owner, ttl, wait, publish)
        else:
            holding = client.hold(LOCK, owner, ttl, wait, publish)
            if wait is None:
                lines.begins(owner, self.tenant)
        patience = random.choice((None, None, None, random.uniform(0, 0.05)))
        try:
            with suppress(fp.Rejected, TimeoutError):
                async with asyncio.timeout(patience), holding as held:
                    self.oracle.holds(self.tenant, held, self.loop)
                    await asyncio.sleep(random.uniform(0, 0.1 if lines.are_kept else 1.3 * ttl))
                    if random.random() < 0.4 and not lines.are_kept:
                        await self._give_up_while_keeping(held.guard, ttl)
        finally:
            lines.leaves(owner)

    async def _give_up_while_keeping(self, guard, ttl):
        """A release or a transfer races with `keep`, of that lease or of a child."""
        random, kept = self.random, guard
        if random.random() < 0.6:
            outcome = await self._execute([fp.Step(f"{guard.key}/child", fp.AcquireUnder(guard))])
            kept = outcome.guard if outcome else guard
        ends = (
            fp.Step(guard.key, guard, release=True),
            fp.Step(guard.key, fp.Transfer(guard, "heir", 0.1)),
        )

        async def give_up():
            await asyncio.sleep(random.choice((0, 0.001, 0.05)))
            await self._in_the_background([random.choice(ends)])

        self.loop.start(give_up())
        await asyncio.sleep(random.choice((0, 0.001)))
        async with self.client.keep(kept, ttl) as held:
            self.oracle.holds(self.tenant, held, self.loop)
            await asyncio.sleep(0.1)

    async def watch(self):
        """Reads are cut short and fail, and still no event may be missed or repeated."""
        prefix, leases = self.random.choice(("", "b")), self.random.random() < 0.5
        self.watcher = self.oracle.watcher(self.tenant, prefix, leases)
        watch = self.client.watch(prefix, after=self.oracle.lineage, leases=leases)
        while True:
            await asyncio.sleep(0.01)
            with suppress(fp.Unavailable, fp.Overloaded, fp.Unsupported, TimeoutError):
                async with asyncio.timeout(0.3):
                    async for event in watch:
                        self.watcher.saw(event)
                    raise AssertionError("a watch ended in silence")

    async def watch_from_now(self):
        await asyncio.sleep(self.random.uniform(0, 1))
        prefix, since = self.random.choice(("", *KEYS)), self.oracle.moment()
        async with aclosing(self.client.watch(prefix)) as watch:
            watcher = self.oracle.watcher(self.tenant, prefix, leases=False)
            watcher.started(since, await watch.started())
            for _ in range(self.random.randint(1, 8)):
                watcher.saw(await anext(watch))

    async def follow(self):
        await asyncio.sleep(self.random.uniform(0, 2))
        async with self.client.mirror() as mirror:
            for _ in range(self.random.randint(5, 50)):
                revision = mirror.revision
                self.oracle.check_state(self.tenant, revision, mirror.values(), "wrong mirror")
                self.world.tally["mirror states"] += 1
                await mirror.changed()
                assert mirror.revision > revision, "a mirror went back"

    async def _in_the_background(self, steps):
        with suppress(fp.Rejected, *_REFUSALS):
            await self._execute(steps)

    async def _execute(self, steps):
        """Returns the outcome if it ran and we heard, and raises its rejection."""
        random, client = self.random, self.client
        fits_v1 = len(steps) == 1 and _fits_v1(steps[0])
        request = client.prepare(*steps, version=1 if fits_v1 and random.random() < 0.1 else 2)
        if not self.oracle.is_new(self.tenant, request):
            return None
        timeout, keeps_its_id = random.choice((0.1, 0.75)), random.random() < 0.5
        try:
            async with asyncio.timeout(random.uniform(0, 0.02) if self.world.chance(0.1) else None):
                call = client.execute if keeps_its_id else client.transition
                arguments = [request] if keeps_its_id else request.steps
                answer = await call(*arguments, timeout=timeout)
        except TimeoutError:
            return await self._settle_doubt(client.cancelled[-1])
        except fp.OutcomeUnknown as doubt:
            return await self._settle_doubt(doubt.request)
        except fp.FencepostError as error:
            answer = error
        self.oracle.told(self.tenant, request, answer)
        if isinstance(answer, fp.Outcome | fp.Rejected):
            self.completed += 1
        if keeps_its_id and not isinstance(answer, (*_REFUSALS, fp.Retired)):
            self.sent.append(request)
        if isinstance(answer, fp.Rejected):
            raise answer
        return answer if isinstance(answer, fp.Outcome) else None

    async def _settle_doubt(self, request):
        self.sent.append(request)
        self.world.tally["doubts"] += 1
        if self.random.random() < 0.5:
            with suppress(fp.Unavailable):
                self.oracle.voided(self.tenant, request, await self.client.void(request))

    def _step(self, key):
        random = self.random
        lease = self._lease_action(key)
        payload = random.randbytes(random.choice((8,) * 9 + (3000,)))
        life, generation = 0.3 if key == "brief" else None, self.generations.get(key, 0)
        if random.random() < 0.15:  # of a record that may have gone, and been created again
            generation = self.first_generations.get(key, generation)
        ephemeral = bool(lease) and random.random() < 0.25
        if random.random() < 0.2:
            mutation = random.choice((fp.Put(payload, None, life, ephemeral), fp.Remove()))
        elif not generation:
            mutation = fp.Create(payload, life, ephemeral)
        else:
            mutation = fp.Update(payload, generation, life)
            mutation = fp.Delete(generation) if random.random() < 0.16 else mutation
        if lease is None:
            return fp.Step(key, None, mutation)
        oblige = None
        if key in self.successors or random.random() < 0.12:
            oblige = self.successors.pop(key, None) or self._obligation()
        release = random.random() < 0.3
        if (release or isinstance(lease, fp.Transfer)) and key in self.guards:
            self.old_guards.append(self.guards.pop(key))
        return fp.Step(key, lease, mutation, release, oblige)

    def _lease_action(self, key):
        random = self.random
        ttl, roll = random.choice((0.15, 0.4, 1.2)), random.random()
        old = [guard for guard in self.old_guards[-4:] if guard.key == key]
        if old and roll < 0.1:
            return old[-1]
        if key in self.guards and roll < 0.3:
            return fp.Transfer(self.guards[key], random.choice(self._colleagues()).name, ttl)
        if (parents := [each for each in self.guards.values() if each.key != key]) and roll < 0.4:
            return fp.Under(random.choice(parents))
        if key in self.guards:
            return fp.Renew(self.guards[key], ttl)
        if self.guards and roll < 0.65:
            return fp.AcquireUnder(random.choice(list(self.guards.values())))
        return None if roll > 0.9 else fp.Acquire(self.name, ttl)

    def _colleagues(self):
        programs = [each for each in self.world.programs if isinstance(each, Application)]
        return [each for each in programs if each.network.identity.tenant == self.tenant]

    def _receiver_of(self, guard):
        return next(each for each in self._colleagues() if each.name == guard.owner)

    def _obligation(self):
        return fp.Obligation("op", "push", self.random.randbytes(32))

    def _believe(self, guard, sent_at, ttl):
        """As the manual tells a program that keeps its own count."""
        until = sent_at + 0.98 * ttl / self.loop.rate
        self.oracle.leases.believe(f"{self.tenant}/{guard.key}", guard.fence, until)


class Rival(Program):
    """Takes others' guards from a listing, and releases, transfers or keeps their leases."""

    def __init__(self, world, tenant):
        super().__init__(world, Identity("sim", Role.CLIENT, tenant, "rival"))
        self.client, self.tenant = fp.Client(self.dispatcher, None, None), tenant

    def begin(self):
        self.repeat(self.act)

    async def act(self):
        random, client = self.random, self.client
        await asyncio.sleep(random.uniform(0, 0.3))
        guards = [lease.guard for lease in await client.leases(LOCK) if lease.owner]
        if not guards:
            return
        guard, roll = random.choice(guards), random.random()
        with suppress(fp.Rejected, fp.OutcomeUnknown, fp.Retired):
            if roll < 0.3:
                await client.release(guard)
            elif roll < 0.5:
                await self._run(fp.Step(guard.key, guard, release=True))
            elif roll < 0.8:
                await self._run(fp.Step(guard.key, fp.Transfer(guard, "rival", 0.1)))
            else:
                await self._keep(guard)

    async def _run(self, step):
        if self.oracle.is_new(self.tenant, self.client.prepare(step)):
            await self.client.transition(step)

    async def _keep(self, guard):
        """The lease itself or a child of it, beside its holder."""
        if self.random.random() < 0.5:
            step = fp.Step(f"{guard.key}/rival", fp.AcquireUnder(guard))
            guard = (await self.client.transition(step)).guard
        async with self.client.keep(guard, 0.6) as held:
            self.oracle.holds(self.tenant, held, self.loop)
            await asyncio.sleep(self.random.uniform(0, 0.5))


class Operator(Program):
    def __init__(self, world):
        super().__init__(world, Identity("sim", Role.ADMIN, "", "admin"))
        self.admin = Admin(self.network, self.dispatcher)

    def begin(self):
        self.repeat(self.act)
        self.repeat(self.act)

    async def act(self):
        await asyncio.sleep(self.random.uniform(0.2, 1.6))
        actions = (
            self.add,
            self.replace,
            self.remove,
            self.admin.move_leader,
            self.resize,
            self.limit,
        )
        with suppress(fp.InvalidRequest):  # such as a change that would lose the quorum
            if self.is_running:
                await self.random.choices(actions, (3, 2, 3, 2, 1, 2))[0]()

    async def add(self):
        world, head = self.world, self.oracle.state.head
        if len(head.membership.members) >= 5 or len(world.voters) >= 7:
            return
        new = entry(f"v{len(world.voters) + 1}")
        world.voters[new.name] = Voter(world, new.name)
        world.list_in_files(new)
        await self.admin.add_member(_place_for(new))

    async def replace(self, old=None):
        """A voter that may well be running, by one on a new host."""
        world, host = self.world, f"v{len(self.world.voters) + 1}"
        if len(world.voters) < 7 and not any(each.successor for each in world.voters.values()):
            old = old or self.random.choice(list(world.voters.values()))
            old.own_settings["listed"] = world.settings.listed
            old.successor = new = entry(old.name, host)
            world.voters[host] = Voter(world, new.name, host)
            world.voters[host].own_settings["listed"] = world.listed_with(new)
            world.tally["replacements"] += 1
            await self.admin.replace_member(_place_for(new))
            world.list_in_files(new)  # only now, as `member replace` does

    async def remove(self):
        members = self.oracle.state.head.membership.members
        if len(members) > self.random.choice((1, 2, 2)):
            await self.admin.remove_member(self.random.choice(members).id)

    async def resize(self):
        await self.admin.resize(
            epoch_capacity=self.random.randint(3, 12),
            epochs=self.random.randint(2, 4),
            tenant_share=self.random.choice((60, 100)),
        )
        self.world.tally["resizes"] += 1

    async def limit(self):
        await self.admin.quota("x", keys=self.random.choice((-1, 3, 5, 7)))
        if self.oracle.state.head.format >= 3:
            await self.admin.quota("y", writes_per_second=self.random.choice((-1, 10)))
            await self.admin.set_fact_quota(self.random.choice("xy"), self.random.choice((1, 250)))
        self.world.tally["quotas"] += 1


def _place_for(new):
    place = Member(id=f"{new.name}#place")
    place.MergeFrom(new)
    return place


def _fits_v1(step):
    is_old_lease = isinstance(step.lease, fp.Acquire | fp.Renew | fp.Guard)
    return is_old_lease and not step.oblige and isinstance(step.mutation, fp.Update | fp.Delete)
