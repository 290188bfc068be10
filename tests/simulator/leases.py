"""The oracle's own account of who holds what, kept from the committed calls alone."""

from collections import defaultdict
from dataclasses import dataclass, field

from fencepost_proto import transitions_pb2 as pb

PUBLISHED = b"published"
"""The one payload that is written more than once: `hold` puts it at each try."""


@dataclass(eq=False)
class Lease:
    fence: int
    expires_us: int = 0
    parent: "Lease | None" = None
    is_broken: bool = False
    is_a_takers: bool = False
    keepers: dict = field(default_factory=dict)
    """Until when each was promised it."""
    child_keepers: dict = field(default_factory=dict)
    """The same for its children, with how many each keeps."""

    def ends_at(self):
        return min(self.expires_us, self.parent.expires_us) if self.parent else self.expires_us


class Leases:
    def __init__(self, world, head):
        self._world, self._head = world, head
        self._leases = {}
        self._highest = defaultdict(int)
        self._given_up = set()
        """The paths and fences of leases that a holder released or transferred."""
        self._beliefs = {}
        """By path: until when a program thinks, by its own count, that it holds the key."""
        self._ephemeral = {}
        """By payload: the lease that the record ends with."""
        self._latest = {}

    def is_live(self, path, fence):
        lease = self._leases.get(path)
        return lease and lease.fence == fence and lease.ends_at() > self._head.now_us

    def is_good(self, path, fence):
        """A broken lease holds its key, but its guard is stale."""
        lease = self._leases.get(path)
        return self.is_live(path, fence) and not (lease.parent or lease).is_broken

    def live_guards(self):
        return {
            (path, each.fence)
            for path, each in self._leases.items()
            if self.is_live(path, each.fence)
        }

    def highest_fence(self):
        return max(self._highest.values(), default=0)

    def ended_payloads(self):
        """Of ephemeral records, which nobody may read from now on."""
        now_us = self._head.now_us
        return {payload for payload, lease in self._ephemeral.items() if lease.ends_at() <= now_us}

    def believe(self, path, fence, until):
        if until > self._world.now and (path, fence) not in self._given_up:
            assert fence == self._highest[path], "a client counts on a lease that another has"
            self._beliefs[path] = max(until, self._beliefs.get(path, 0))

    def ran(self, tenant, request, steps, fences):
        """It rewrites each Under as the guard, or the AcquireUnder, that it stood for."""
        for step in steps:
            if step.lease == pb.UNDER:
                self._resolve(tenant, step)
            if step.fence:
                assert self.is_good(f"{tenant}/{step.key}", step.fence), (
                    "a stale guard was accepted"
                )
            if step.HasField("parent"):
                parent = f"{tenant}/{step.parent.key}"
                assert self.is_good(parent, step.parent.fence), "a stale guard was accepted"
        children_first = sorted(
            zip(steps, fences, strict=True), key=lambda each: self._ends_children(tenant, each[0])
        )
        for step, fence in children_first:
            path = f"{tenant}/{step.key}"
            if not (step.lease == pb.CHECK or (step.lease == pb.NO_LEASE and self._is_taken(path))):
                self._run(tenant, request, step, path, fence)

    def taken(self, path, fence, request):
        lease = self._grant(path, fence)
        lease.is_a_takers = True
        self._extend(lease, request.ttl_ms)
        self._keep(lease, request.keeper, request.ttl_ms)

    def renewed(self, path, fence, ttl_ms, keeper):
        assert self.is_good(path, fence), "a stale guard was accepted"
        self._extend(self._leases[path], ttl_ms)
        self._keep(self._leases[path], keeper, ttl_ms)

    def released(self, path, fence, keeper):
        if not self.is_live(path, fence):
            return
        lease, was_good = self._leases[path], self.is_good(path, fence)
        if not was_good and keeper not in self._keepers_of(lease):
            return
        self._give_up(path)
        self._forget(lease, keeper)
        if not was_good:
            lease = lease.parent or lease
        others = self._keepers_of(lease)
        for other in others:
            self._leave_parent(lease, other)
        lease.expires_us, lease.is_broken = max(others.values(), default=0), bool(others)
        if others:
            lease.parent = None
            self._world.tally["breaks"] += was_good

    def _resolve(self, tenant, step):
        lease = self._leases.get(path := f"{tenant}/{step.key}")
        parent = self._leases[f"{tenant}/{step.parent.key}"]
        if lease and lease.parent is parent and self.is_live(path, lease.fence):
            step.lease, step.fence = pb.GUARD, lease.fence
        else:
            step.lease = pb.ACQUIRE_UNDER

    def _is_taken(self, path):
        lease = self._leases.get(path)
        return lease and lease.is_a_takers and self.is_live(path, lease.fence)

    def _grant(self, path, fence):
        before = self._leases.get(path)
        assert not (before and self.is_live(path, before.fence)), "two holders at once"
        assert self._beliefs.pop(path, 0) <= self._world.now, "two holders at once"
        self._rise(path, fence)
        self._leases[path] = Lease(fence)
        return self._leases[path]

    def _keepers_of(self, lease):
        times = [*lease.keepers.items(), *((k, v[0]) for k, v in lease.child_keepers.items())]
        return dict(sorted(each for each in times if each[1] > self._head.now_us))

    def _keep(self, lease, keeper, ttl_ms):
        now_us = self._head.now_us
        if keeper and self._head.format >= 3:
            is_new = lease.keepers.get(keeper, 0) <= now_us
            lease.keepers[keeper] = max(lease.keepers.get(keeper, 0), now_us + ttl_ms * 1000)
            if parent := lease.parent:
                before, kept = parent.child_keepers.get(keeper, (0, 0))
                until = max(before, now_us + ttl_ms * 1000)
                parent.child_keepers[keeper] = until, kept * (before > now_us) + is_new

    def _forget(self, lease, keeper):
        self._leave_parent(lease, keeper)
        lease.keepers.pop(keeper, None)
        lease.child_keepers.pop(keeper, None)

    def _leave_parent(self, lease, keeper):
        if lease.parent and keeper in self._keepers_of(lease):
            until, kept = lease.parent.child_keepers.pop(keeper, (0, 0))
            if kept > 1:
                lease.parent.child_keepers[keeper] = until, kept - 1

    def _run(self, tenant, request, step, path, fence):
        lease = self._leases.get(path)
        if step.lease == pb.TRANSFER:
            assert self._keepers_of(lease).keys() <= {request.keeper}, "a kept lease was taken"
            self._give_up(path)
            self._forget(lease, request.keeper)
            lease.expires_us, lease.parent = lease.ends_at(), None
            for each in (path, *self._children_of(lease)):
                self._rise(each, fence)
                self._leases[each].fence, self._leases[each].keepers = fence, {}
        elif not step.fence:
            lease = self._grant(path, fence)
            if step.lease == pb.ACQUIRE_UNDER:
                lease.expires_us, lease.parent = (
                    1 << 62,
                    self._leases[f"{tenant}/{step.parent.key}"],
                )
                assert not lease.parent.parent, "a child became a parent"
                self._world.tally["children"] += 1
        assert fence == lease.fence
        if step.lease_ttl_ms:
            self._extend(lease, step.lease_ttl_ms)
        if step.lease == pb.ACQUIRE and request.keeps:
            self._keep(lease, request.keeper, step.lease_ttl_ms)
        stays_ephemeral = step.mutation == pb.UPDATE and self._latest[path] in self._ephemeral
        if (step.ephemeral or stays_ephemeral) and step.payload != PUBLISHED:
            self._ephemeral[step.payload] = lease
        if step.payload:
            self._latest[path] = step.payload
        if step.release:
            self.released(path, fence, 0 if step.fence and step.parent.fence else request.keeper)
        self._world.tally["transfers"] += step.lease == pb.TRANSFER

    def _rise(self, path, fence):
        assert fence > self._highest[path], "a fence did not rise"
        self._highest[path] = fence

    def _extend(self, lease, ttl_ms):
        lease = lease.parent or lease
        lease.expires_us = max(lease.expires_us, self._head.now_us + ttl_ms * 1000)

    def _give_up(self, path):
        for each in (path, *self._children_of(self._leases[path])):
            self._given_up.add((each, self._leases[each].fence))
            self._beliefs.pop(each, None)

    def _children_of(self, parent):
        return [
            path for path, each in self._leases.items() if each.parent is parent and each.expires_us
        ]

    def _ends_children(self, tenant, step):
        lease = self._leases.get(f"{tenant}/{step.key}")
        return bool(
            (step.release or step.lease == pb.TRANSFER) and lease and self._children_of(lease)
        )


class Lines:
    """Holds waiters to their order: one that had its place before another began is served first."""

    TURN_S = 0.85
    """A turn that is not used lapses, as when history is full. The news of it took time to come."""

    def __init__(self):
        self.are_kept = False
        """Only where no waiter can be away for a second."""
        self._placed, self._ahead_of, self._turns = {}, {}, {}
        self._were_served = set()

    def begins(self, owner, line):
        self._ahead_of[owner] = line, {each for each, at in self._placed.items() if at == line}

    def has_place(self, owner):
        if owner in self._ahead_of:
            self._placed[owner] = self._ahead_of[owner][0]

    def has_turn(self, owner, now):
        self._turns[owner] = now

    def leaves(self, owner):
        self._turns.pop(owner, None)
        self._placed.pop(owner, None)
        self._ahead_of.pop(owner, None)

    def on_new_leader(self):
        """It gives out a key that nobody has held at once, so the race for that starts again."""
        for owner, (line, ahead) in self._ahead_of.items():
            if line not in self._were_served:
                self._placed.pop(owner, None)
                ahead.clear()

    def is_granted(self, owner, now):
        line, ahead = self._ahead_of.get(owner, (None, set()))
        self._were_served.add(line)
        ahead -= {each for each, given_at in self._turns.items() if now > given_at + self.TURN_S}
        assert not (self.are_kept and ahead & self._placed.keys()), "a waiter was overtaken"
        self.leaves(owner)
        return bool(self.are_kept and ahead)
