"""Simulated callers. Each is a generator that yields calls and is sent their replies."""

from itertools import count

from fencepost_model import request_id
from fencepost_model.identity import Identity, Role
from fencepost_proto import admin_pb2 as admin
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import obligations_pb2 as obligations
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.facts_pb2 import BindRequest
from fencepost_proto.history_pb2 import History, HistoryRequest
from fencepost_proto.sessions_pb2 import KeepAliveRequest, Key, LeaseReply, RecordReply
from tests.simulator.voter import Voter
from tests.simulator.world import member

KEYS = ("a", "b", "c", "brief")
ATTEMPT_S = 0.25
_REFUSED = (errors.NOT_LEADER, errors.OVERLOADED, errors.UNSUPPORTED)


class Caller:
    is_backlogged = False

    def __init__(self, world, identity):
        self.world, self.identity, self.random = world, identity, world.random
        self.queue = identity.name
        self.rate = self.random.uniform(0.995, 1.005)
        self.is_running = True
        self._target = None
        self._tags = count(1)
        self._awaited = 0
        self._script = self.script()
        world.after(self.random.uniform(0, 0.1), self._resume, 0, None)

    def reply(self, tag, data):
        if not self.world.chance(0.05):
            self.world.after(self.world.delay(), self._resume, tag, data)

    def _resume(self, tag, data):
        if tag != self._awaited or not self.is_running:
            return
        self._awaited = tag = next(self._tags)
        wanted = self._script.send(data)
        if isinstance(wanted, float):
            self.world.after(wanted, self._resume, tag, None)
            return
        if self._target is None:  # a hint at the leader, as a notice would give, or a guess
            guess = self.random.choice(list(self.world.voters.values()))
            self._target = guess if self.world.chance(0.3) else self.world.leader() or guess
        method, data = wanted
        late = self.random.uniform(0, 2) if self.world.chance(0.02) else 0
        self.world.after(self.world.delay() + late, self._target.submit, self, tag, method, data)
        self.world.after(ATTEMPT_S, self._resume, tag, None)

    def call(self, method, request, reply_type, attempts=3):
        """Returns the reply or None, and whether an attempt may be in a log unanswered."""
        in_doubt = False
        for _ in range(attempts):
            data = yield method, request.SerializeToString()
            code = (
                errors.OUTCOME_UNKNOWN if data is None else errors.Done.FromString(data).error.code
            )
            if code != errors.OUTCOME_UNKNOWN and code not in _REFUSED:
                return reply_type.FromString(data), in_doubt
            in_doubt |= code == errors.OUTCOME_UNKNOWN
            self._target = None
            yield 0.1
        return None, in_doubt


class Application(Caller):
    def __init__(self, world, name, tenant):
        super().__init__(world, Identity("sim", Role.RECONCILER, tenant, name))
        self.oracle, self.tenant, self.name = world.oracle, tenant, name
        self.epoch, self.completed = 1, 0
        self.fences, self.generations, self.sent = {}, {}, []
        self.successors = {}

    def script(self):
        while True:
            key = self.random.choice(KEYS)
            actions = (self.write, self.read, self.keep_alive, self.resend, self.bind)
            yield from self.random.choices(actions, (12, 6, 2, 2, 1))[0](key)
            yield self.random.uniform(0, 0.08)

    def write(self, key):
        keys = {key: None, self.random.choice((key, key, *KEYS)): None}
        steps = [self._step(each) for each in keys]
        sent_at = self.world.now
        outcome = yield from self.execute(pb.Transition(steps=steps))
        if outcome is None:
            return
        for step, fence, generation in zip(
            steps, outcome.fences, outcome.generations, strict=False
        ):
            self.generations[step.key] = generation
            if not step.release:
                self.fences[step.key] = fence
                self._believe(step.key, fence, sent_at, step.lease_ttl_ms)
        if outcome.error.code == errors.STALE_FENCE:
            self.fences.pop(steps[outcome.error.step].key, None)
        if outcome.error.code == errors.BLOCKED:
            yield from self.settle(outcome.error.obligation)

    def execute(self, transition):
        """Returns the outcome, if it ran and we heard."""
        body, nonce = transition.SerializeToString(), self.random.randbytes(16)
        fits_v1 = len(transition.steps) == 1 and not transition.steps[0].HasField("oblige")
        is_v1 = fits_v1 and self.random.random() < 0.1
        request = pb.Request(
            id=nonce if is_v1 else request_id.make(self.epoch, nonce, body), body=body
        )
        outcome, in_doubt = yield from self.call(methods.EXECUTE, request, pb.Outcome)
        if outcome is None and in_doubt and self.random.random() < 0.5:
            receipt, _ = yield from self.call(methods.VOID, request, pb.Receipt)
            if receipt and receipt.never_ran:
                self.oracle.never_sent.add((self.tenant, request.id))
                self.world.tally["voids"] += 1
        elif outcome is None and not in_doubt:  # NotTransmitted
            self.oracle.never_sent.add((self.tenant, request.id))
            return None
        self.sent.append(request)
        return self._heard(request, outcome)

    def resend(self, _key):
        if self.sent:
            request = self.random.choice(self.sent[-8:])
            outcome, _ = yield from self.call(methods.EXECUTE, request, pb.Outcome, attempts=1)
            self._heard(request, outcome)

    def read(self, key):
        since = self.oracle.state.head.index
        reply, _ = yield from self.call(methods.GET_RECORD, Key(key=key), RecordReply)
        if reply:
            self.oracle.check_read(f"{self.tenant}/{key}", since, reply.record.payload or None)
            self.generations[key] = reply.record.generation
            self.world.tally["reads"] += 1

    def keep_alive(self, key):
        if fence := self.fences.get(key):
            guard, sent_at = pb.Guard(key=key, owner=self.name, fence=fence), self.world.now
            renewal = KeepAliveRequest(guard=guard, ttl_ms=700)
            reply, _ = yield from self.call(methods.KEEP_ALIVE, renewal, LeaseReply)
            if reply and reply.fence:
                self._believe(key, fence, sent_at, renewal.ttl_ms)

    def bind(self, _key):
        yield from self.call(methods.BIND, BindRequest(name="op", content=b"plan"), errors.Done)

    def settle(self, obligation):
        settle = pb.Settle(obligation=obligation.id, evidence=self.random.randbytes(32))
        settle.state = self.random.choice(obligations.ObligationState.values()[2:])
        if settle.state == obligations.SUPERSEDED:
            settle.successor.CopyFrom(self._obligation())
            self.successors[obligation.id.key] = settle.successor
        yield from self.execute(pb.Transition(settle=settle))

    def _step(self, key):
        random = self.random
        step = pb.Step(key=key, owner=self.name, lease_ttl_ms=random.choice((150, 400, 1200)))
        step.lease, step.fence = (
            (pb.RENEW, self.fences[key]) if key in self.fences else (pb.ACQUIRE, 0)
        )
        step.expected_generation = self.generations.get(key, 0)
        step.mutation = (
            random.choice((pb.UPDATE,) * 5 + (pb.DELETE,))
            if step.expected_generation
            else pb.CREATE
        )
        if step.mutation != pb.DELETE:
            step.payload = random.randbytes(random.choice((8,) * 9 + (3000,)))
            step.record_ttl_ms = 300 if key == "brief" else 0
        if key in self.successors or random.random() < 0.15:
            step.oblige.CopyFrom(self.successors.pop(key, None) or self._obligation())
        if random.random() < 0.4:
            step.release = True
            self.oracle.give_up(f"{self.tenant}/{key}", self.fences.pop(key, -1))
        return step

    def _obligation(self):
        fingerprint = self.random.randbytes(32)
        return obligations.ObligationId(operation="op", step="push", fingerprint=fingerprint)

    def _heard(self, request, outcome):
        if outcome is None:
            return None
        self.epoch = max(self.epoch, outcome.error.active_epoch)
        if outcome.error.never_ran:
            self.oracle.never_sent.add((self.tenant, request.id))
        if outcome.error.code >= errors.REQUEST_CONFLICT:
            return None
        self.oracle.check_acknowledged(self.tenant, request.id, outcome.SerializeToString())
        self.completed += 1
        return outcome

    def _believe(self, key, fence, sent_at, ttl_ms):
        until = sent_at + 0.98 * ttl_ms / 1000 / self.rate
        self.oracle.believe(f"{self.tenant}/{key}", fence, until)


class Operator(Caller):
    def __init__(self, world):
        super().__init__(world, Identity("sim", Role.ADMIN, "", "admin"))

    def script(self):
        while True:
            yield self.random.uniform(0.1, 0.8)
            actions = (self.add, self.remove, self.move, self.resize)
            yield from self.random.choices(actions, (3, 3, 2, 1))[0]()

    def add(self):
        world, head = self.world, self.world.oracle.state.head
        if len(head.membership.members) < 5 and len(world.voters) < 7:
            new = member(f"v{len(world.voters) + 1}")
            start = type(head)(
                index=1, format=head.format, cluster=head.cluster, membership=head.membership
            )
            start.v1.capacity = head.v1.capacity
            world.voters[new.id] = Voter(world, new.id, start)
            yield from self.call(methods.CHANGE_MEMBERS, admin.MemberChange(add=new), errors.Done)

    def remove(self):
        members = self.world.oracle.state.head.membership.members
        if len(members) > self.random.choice((1, 2, 2)):
            change = admin.MemberChange(remove=self.random.choice(members).id)
            yield from self.call(methods.CHANGE_MEMBERS, change, errors.Done, attempts=5)

    def move(self):
        yield from self.call(methods.MOVE_LEADER, admin.LeaderChoice(), errors.Done, attempts=1)

    def resize(self):
        history, _ = yield from self.call(methods.GET_HISTORY, HistoryRequest(), History)
        if history and history.active_epoch:
            change = admin.ResizeRequest(generation=history.generation, limits=history.limits)
            change.limits.epoch_capacity = self.random.randint(3, 12)
            change.limits.epochs = self.random.randint(2, 4)
            change.limits.tenant_share = self.random.choice((60, 100))
            yield from self.call(methods.RESIZE, change, errors.Done)
            self.world.tally["resizes"] += 1
