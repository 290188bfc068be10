"""The contract as a small in-memory model. It shares no code with the product."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from hashlib import sha256

import fencepost as fp
from tests.model.reference_extras import TAKEN, Extras, No, require, settle

BLOCKING = ("OUTSTANDING", "QUARANTINED")
TABLES = (
    *("records", "leases", "parents", "duties", "extras", "taken"),
    *("broken", "keepers", "child_keepers", "fact_bytes", "dependants", "ends"),
)


def size_of(named):
    """Its four parts, each with a tag and a length, and 64 bytes for its state."""
    return len(f"{named.operation}{named.step}{named.key}".encode()) + 32 + 4 * 2 + 64


@dataclass(frozen=True)
class Duty:
    state: str
    fence: int
    version: int
    settled_as: tuple = ()
    """Settling it the same way again changes nothing."""


class Reference:
    def __init__(self, capacity, slots, batch, retention):
        self.capacity, self.slots, self.batch, self.retention = capacity, slots, batch, retention
        self.now = self.revision = 0
        self.records, self.leases = {}, {}  # by (tenant, key); the last item is the expiry
        self.parents = {}  # of each live child
        self.dependants = set()  # the paths whose leases are children's, live or not
        self.ends = []  # each lease's path, owner, fence and reason, once its row has gone
        self.extras = {}  # of each record
        self.taken = set()  # the paths whose leases are takers'
        self.picked = {}  # by key and name: what the product chose, in the call that is being made
        self.broken = set()  # children too
        self.keepers = {}  # by (path, fence, keeper): until when
        self.child_keepers = {}  # by a parent's (path, fence, keeper): until when, and of how many
        self.keeper, self.keeps = 0, False  # of the call that is being made
        self.fact_quota, self.fact_bytes = float("inf"), Counter()
        self.quotas = {}  # by tenant: the most keys, and the most bytes
        self.is_short_of_room = False
        self.most_receipts = None  # if history grows
        self.v1, self.v2 = {}, {}
        self.active, self.retired, self.reclaiming = 1, 0, []
        self.bound, self.last_bound = Counter(), {}
        self.facts, self.progress, self.duties = {}, {}, {}

    def record(self, path):
        """Its payload, generation, fence, owner, revision, ephemeral flag and expiry."""
        found = self.records.get(path)
        is_live = found and found[-1] > self.now and (self.lease(path) or not found[5])
        return found if is_live else None

    def lease(self, path):
        found = self.leases.get(path)
        return found if found and found[-1] > self.now else None

    def children(self, path):
        return [
            child for child, parent in self.parents.items() if parent == path and self.lease(child)
        ]

    def use(self, tenant):
        """What has expired counts until it is swept."""
        keys = [path for path in self.records.keys() | self.leases.keys() if path[0] == tenant]
        stored = [path for path in keys if path in self.records]
        return len(keys), sum(
            len(self.records[path][0]) + self.extras[path].size for path in stored
        )

    def unique_values(self, tenant):
        """Of its live records, by key."""
        live = [path for path in self.records if path[0] == tenant and self.record(path)]
        return {path[1]: self.extras[path].unique for path in live}

    def holds(self, tenant, guard):
        return self.names(tenant, guard) and (tenant, guard.key) not in self.broken

    def keepers_of(self, path):
        """Until when each counts on the live lease, or on a child of it."""
        times = [*self.keepers.items(), *((k, v[0]) for k, v in self.child_keepers.items())]
        lease = path, self.leases[path][1]
        current = [(who[2], until) for who, until in times if who[:2] == lease and until > self.now]
        return dict(sorted(current))

    def names(self, tenant, guard):
        return (self.lease((tenant, guard.key)) or ())[:2] == (guard.owner, guard.fence)

    def execute(self, tenant, id_, made_for, body, run):
        """`made_for` is the body that the ID was prepared with."""
        if len(id_) == 16:
            if (tenant, id_) not in self.v1:
                self.v1[tenant, id_] = body, self._attempt(run)
            first_body, outcome = self.v1[tenant, id_]
            return outcome if first_body == body else "REQUEST_CONFLICT"
        epoch = int.from_bytes(id_[:8])
        if made_for != body:
            return "REQUEST_CONFLICT"
        if epoch <= self.retired:
            return "RETIRED"
        if (tenant, id_) in self.v2:
            return self.v2[tenant, id_]
        if epoch != self.active:
            return "EPOCH_NOT_ACTIVE"
        if self.bound[epoch] == self.capacity:
            return "HISTORY_FULL"
        self.bound[epoch] += 1
        self.last_bound[epoch] = self.now
        self.v2[tenant, id_] = self._attempt(run)
        return self.v2[tenant, id_]

    def maintain(self):
        taken = self.active - self.retired + bool(self.reclaiming)
        is_full, has_slot = self.bound[self.active] == self.capacity, taken < self.slots
        if self.most_receipts:
            with_next = len(self.v2) - self.bound[self.active] + 2 * self.capacity
            has_slot = with_next <= self.most_receipts
        if is_full and has_slot and (self.most_receipts or not self.reclaiming):
            self.active += 1
            return
        wants_slot = not self.reclaiming and (taken >= self.slots or not has_slot)
        if wants_slot and self.last_bound[self.retired + 1] + self.retention <= self.now:
            self.retired += 1
            self.reclaiming = [k for k in self.v2 if int.from_bytes(k[1][:8]) == self.retired]
        for receipt in self.reclaiming[: self.batch]:
            del self.v2[receipt]
        del self.reclaiming[: self.batch]

    def transition(self, tenant, steps):
        """Each step is judged as if it were alone. A parent is then given up last."""
        for step in steps:
            self._copy()._step(tenant, step)
        ends = {
            step.key
            for step in steps
            if (step.release or isinstance(step.lease, fp.Transfer))
            and self.children((tenant, step.key))
        }
        given = {(tenant, step.key) for step in steps if isinstance(step.lease, fp.Transfer)}
        declares_in_transfer = any(
            step.oblige
            and isinstance(step.lease, fp.Guard | fp.Renew | fp.Under)
            and self.parents.get((tenant, step.key)) in given
            for step in steps
        )
        after = self._copy()
        results = {
            step.key: after._step(tenant, step)
            for step in sorted(steps, key=lambda step: step.key in ends)
        }
        for key, unique in self._settle_unique(tenant, steps, after).items():
            after.extras[tenant, key] = replace(after.extras[tenant, key], unique=unique)
        self._check_fact_quota(tenant, self._added_by(tenant, steps))
        limits = self.quotas.get(tenant, (None, None))
        for before, use, most in zip(self.use(tenant), after.use(tenant), limits, strict=True):
            require(most is None or use <= max(before, most), "QUOTA_EXCEEDED")
        if self.is_short_of_room:
            added_bytes = after.use(tenant)[1] - self.use(tenant)[1]
            require(
                len(after.records) <= len(self.records) and added_bytes <= 130, "QUOTA_EXCEEDED"
            )
        require(not declares_in_transfer, "OBLIGATION_CONFLICT")
        for table in TABLES:
            setattr(self, table, getattr(after, table))
        self.revision += 1
        return self.revision, [results[step.key] for step in steps]

    def take(self, tenant, queue, key, owner, ttl):
        """The fence, or 0 if that record cannot be taken."""
        path = tenant, key
        if not self.record(path) or self.lease(path) or self._blockers(path):
            return 0
        if (job := self.extras[path]).queue != queue or job.due_at > self.now:
            return 0
        self._end(path)
        self.revision += 1
        self.leases[path] = owner, self.revision, self.now + ttl
        self.extras[path] = replace(job, due_at=TAKEN, attempts=job.attempts + 1)
        self.taken.add(path)
        self._keep(path, ttl)
        return self.revision

    def keep_alive(self, tenant, guard, ttl):
        require(self.holds(tenant, guard), "STALE_FENCE")
        self._extend((tenant, guard.key), ttl)
        self._keep((tenant, guard.key), ttl)

    def release(self, tenant, guard):
        path = tenant, guard.key
        if self.holds(tenant, guard):
            self._give_up(path)
        elif self.names(tenant, guard) and self.keeper in self.keepers_of(path):
            self._forget(path, self.keeper)
            self._break_or_end(self.parents.get(path, path))
        else:
            return
        self.revision += 1

    def sweep(self):
        dead = [
            (table, path)
            for table in (self.records, self.leases)
            for path, row in table.items()
            if row[-1] <= self.now or (table is self.records and not self.record(path))
        ]
        self.revision += len({path for _, path in dead})
        for table, path in dead:
            if table is self.leases:
                self._back_off(path)
                self._note_end(path)
            del table[path]
        self.parents = {child: self.parents[child] for child in self.parents if self.lease(child)}

    def bind(self, tenant, name, content, requires, size):
        if (tenant, name) in self.facts:
            require(self.facts[tenant, name] == (content, requires), "FACT_CONFLICT")
            return False
        for other, digest in requires.items():
            found = self.facts.get((tenant, other))
            require(found and sha256(found[0]).digest() == digest, "MISSING_DEPENDENCY")
        self._check_fact_quota(tenant, size)
        require(not self.is_short_of_room, "QUOTA_EXCEEDED")
        self.fact_bytes[tenant] += size
        self.facts[tenant, name] = content, requires
        return True

    def set_progress(self, tenant, operation, expected, size):
        require((tenant, operation) in self.facts, "MISSING_DEPENDENCY")
        version, size_before = self.progress.get((tenant, operation), (0, 0))
        require(version == expected, "STALE_VERSION")
        self._check_fact_quota(tenant, size - size_before)
        self.fact_bytes[tenant] += size - size_before
        self.progress[tenant, operation] = expected + 1, size
        return expected + 1

    def settle(self, tenant, named, state, evidence, successor, guard):
        duty = self.duties.get((tenant, named))
        require(duty, "MISSING_DEPENDENCY")
        heir = replace(successor, key=named.key) if state == "SUPERSEDED" else None
        if duty.settled_as == (state, evidence, heir):
            return state
        require(duty.state in BLOCKING, "OBLIGATION_CONFLICT")
        if guard:
            is_declarer = (guard.key, guard.fence) == (named.key, duty.fence)
            require(is_declarer and self.holds(tenant, guard), "STALE_FENCE")
        if state in ("NOT_APPLIED", "SUPERSEDED"):
            lease = self.lease((tenant, named.key))
            require(not lease or lease[1] != duty.fence, "OBLIGATION_CONFLICT")
        if heir:
            self._copy()._declare(tenant, heir, 0)
            self._check_fact_quota(tenant, size_of(heir))
            self._declare(tenant, heir, 0)
        self.duties[tenant, named] = Duty(
            state, duty.fence, duty.version + 1, (state, evidence, heir)
        )
        return state

    def _attempt(self, run):
        try:
            return run()
        except No as no:
            return no.args[0]

    def _settle_unique(self, tenant, steps, after):
        own, stepped = self.unique_values(tenant), {step.key for step in steps}
        replaced = {step.key for step in steps if isinstance(step.mutation, fp.Create | fp.Put)}
        gone = replaced | {key for key in stepped if (tenant, key) not in after.records}
        lasting = [pair for key in own.keys() - gone for pair in own[key].items()]
        ended = [path for path in self.records if path[0] == tenant and path[1] not in own]
        lingering = [pair for path in ended for pair in self.extras[path].unique.items()]
        return settle(steps, own, lasting, lingering, self.picked)

    def _back_off(self, path):
        if path in self.taken and path in self.extras:
            ended_at = min(self.now, self.leases[path][-1])
            self.extras[path] = self.extras[path].backed_off(ended_at, self.revision + 1)
        self.taken.discard(path)

    def _declare(self, tenant, named, fence):
        require((tenant, named.operation) in self.facts, "MISSING_DEPENDENCY")
        require((tenant, named) not in self.duties, "OBLIGATION_CONFLICT")
        self.duties[tenant, named] = Duty("OUTSTANDING", fence, 1)
        self.fact_bytes[tenant] += size_of(named)

    def _added_by(self, tenant, steps):
        named = [replace(step.oblige, key=step.key) for step in steps if step.oblige]
        return sum(size_of(each) for each in named if (tenant, each) not in self.duties)

    def _check_fact_quota(self, tenant, added):
        require(added <= 0 or self.fact_bytes[tenant] + added <= self.fact_quota, "QUOTA_EXCEEDED")
        require(added <= 130 or not self.is_short_of_room, "QUOTA_EXCEEDED")

    def _keep(self, path, ttl):
        if not self.keeper:
            return
        mine, until = (path, self.leases[path][1], self.keeper), self.now + ttl
        is_new = self.keepers.get(mine, 0) <= self.now
        self.keepers[mine] = max(until, self.keepers.get(mine, 0))
        if parent := self.parents.get(path):
            theirs = parent, self.leases[parent][1], self.keeper
            before, kept = self.child_keepers.get(theirs, (0, 0))
            self.child_keepers[theirs] = max(until, before), kept * (before > self.now) + is_new

    def _forget(self, path, keeper):
        self._leave_parent(path, keeper)
        for table in (self.keepers, self.child_keepers):
            table.pop((path, self.leases[path][1], keeper), None)

    def _leave_parent(self, path, keeper):
        if (parent := self.parents.get(path)) and keeper in self.keepers_of(path):
            theirs = parent, self.leases[parent][1], keeper
            until, kept = self.child_keepers.pop(theirs, (0, 0))
            if kept > 1:
                self.child_keepers[theirs] = until, kept - 1

    def _give_up(self, path):
        self._forget(path, self.keeper)
        for other in self.keepers_of(path):
            self._leave_parent(path, other)
        self._break_or_end(path)

    def _break_or_end(self, path):
        if not (others := self.keepers_of(path)):
            return self._end(path)
        self.parents.pop(path, None)
        self.dependants.discard(path)
        for each in (path, *self.children(path)):
            self.broken.add(each)
            self.leases[each] = *self.leases[each][:2], max(others.values())
        return None

    def _copy(self):
        copied = copy(self)
        for table in TABLES:
            setattr(copied, table, copy(getattr(self, table)))
        return copied

    def _extend(self, path, ttl):
        root = self.parents.get(path, path)
        for each in (root, *self.children(root)):
            owner, fence, expiry = self.leases[each]
            self.leases[each] = owner, fence, max(expiry, self.now + ttl)

    def _note_end(self, path):
        if path in self.dependants:
            reason = "RELEASED" if self.lease(path) else "PARENT_ENDED"
        elif path in self.broken:
            reason = "BROKEN"
        else:
            reason = "RELEASED" if self.lease(path) else "EXPIRED"
        self.ends.append((*path, *self.leases[path][:2], reason))
        self.dependants.discard(path)

    def _end(self, path):
        """A child's row stays until it is swept."""
        self._back_off(path)
        if path in self.leases:
            self._note_end(path)
        for child in [child for child, parent in self.parents.items() if parent == path]:
            self.leases[child] = (*self.leases[child][:2], 0)
            del self.parents[child]
        if path in self.records and self.records[path][5]:
            del self.records[path]
        self.parents.pop(path, None)
        self.leases.pop(path, None)
        self.broken.discard(path)

    def _blockers(self, path):
        return {
            other: duty
            for (owner, other), duty in self.duties.items()
            if (owner, other.key) == path and duty.state in BLOCKING
        }

    def _step(self, tenant, step):
        path, action, revision = (tenant, step.key), step.lease, self.revision + 1
        record, named = self.record(path), step.oblige and replace(step.oblige, key=step.key)
        blockers, claims, keeper = self._blockers(path), False, self.keeper
        if isinstance(step, fp.Check):
            require(step.if_revision == (record[4] if record else 0), "REVISION_MISMATCH")
            return 0, record[1] if record else 0
        if isinstance(action, fp.Under):
            is_child = self.lease(path) and self.parents.get(path) == (tenant, action.parent.key)
            if is_child and self.holds(tenant, action.parent):
                self.keeper, action = 0, fp.Guard(step.key, *self.leases[path][:2])
            else:
                action = fp.AcquireUnder(action.parent)
        if isinstance(action, fp.AcquireUnder):
            require(self.holds(tenant, action.parent), "STALE_FENCE")
            require((tenant, action.parent.key) not in self.parents, "NESTED_LEASE")
        if passes_taker := action is None and path in self.taken and self.lease(path):
            require(not blockers, "BLOCKED")
        elif isinstance(action, fp.Acquire | fp.AcquireUnder | None):
            claims = named in blockers and blockers[named] == Duty("OUTSTANDING", 0, 1)
            require(claims or not blockers, "BLOCKED")
            require(not self.lease(path), "LEASE_HELD")
            expected_fence = action and action.expected_fence
            require(expected_fence in (None, record[2] if record else 0), "STALE_FENCE")
            self._end(path)
        else:
            require(self.holds(tenant, getattr(action, "guard", action)), "STALE_FENCE")

        if isinstance(action, fp.Acquire):
            self.leases[path] = action.owner, revision, self.now + action.ttl
            if self.keeps:
                self._keep(path, action.ttl)
        elif isinstance(action, fp.AcquireUnder):
            self.dependants.add(path)
            parent = self.parents[path] = tenant, action.parent.key
            self.leases[path] = action.parent.owner, revision, self.leases[parent][-1]
        elif isinstance(action, fp.Transfer):
            family = [path, *self.children(path)]
            require(not any(map(self._blockers, family)), "BLOCKED")
            require(self.keepers_of(path).keys() <= {self.keeper}, "LEASE_HELD")
            self._forget(path, self.keeper)
            self.parents.pop(path, None)
            self.dependants.discard(path)
            self.ends.append((*path, *self.leases[path][:2], "TRANSFERRED"))
            for each in family:
                self.leases[each] = action.to, revision, self.leases[each][-1]
        if isinstance(action, fp.Renew | fp.Transfer):
            self._extend(path, action.ttl)
        owner, fence, _ = self.leases.get(None if passes_taker else path, ("", revision, 0))
        if claims:
            self.duties[tenant, named] = Duty("OUTSTANDING", fence, 2)
        elif named:
            require(not blockers, "BLOCKED")
            self._declare(tenant, named, fence)

        self.records.pop(path, None)
        extras = self.extras[path] if record else Extras()
        if isinstance(step.mutation, fp.Add):
            require(not record or extras.value is not None, "NOT_A_COUNTER")
        if record := self._mutate(record, step.mutation, fence, owner):
            self.records[path] = record
        require(extras.queue or not isinstance(step.mutation, fp.Reschedule), "NO_RECORD")
        self.extras[path] = extras.after(step.mutation, self.now, revision)
        if step.release:
            self._give_up(path)
        self.keeper = keeper
        return fence, self.records[path][1] if path in self.records else 0

    def _mutate(self, record, mutation, fence, owner):
        _, generation, _, _, revision, ephemeral, expiry = record or (b"", 0, 0, "", 0, False, 0)
        if isinstance(mutation, fp.Add):
            if not record:
                expiry = self.now + (mutation.ttl or float("inf"))
            return b"", generation + 1, fence, owner, self.revision + 1, ephemeral, expiry
        if isinstance(mutation, fp.Reschedule):
            require(mutation.if_revision == revision, "REVISION_MISMATCH")
            return record
        if isinstance(mutation, fp.Create):
            require(not record, "ALREADY_EXISTS")
        elif isinstance(mutation, fp.Put | fp.Remove):
            require(mutation.if_revision in (None, revision), "REVISION_MISMATCH")
        elif mutation:
            require(record, "NO_RECORD")
            require(generation == mutation.expected_generation, "GENERATION_MISMATCH")
            seen_at = getattr(mutation.expected_generation, "seen_revision", revision)
            require(revision <= seen_at, "GENERATION_MISMATCH")
        if mutation is None:
            return record
        if isinstance(mutation, fp.Delete | fp.Remove):
            return None
        if isinstance(mutation, fp.Create | fp.Put):
            ephemeral, expiry = mutation.ephemeral, float("inf")
        if mutation.ttl:
            expiry = self.now + mutation.ttl
        if isinstance(mutation, fp.RefreshTtl):
            return (*record[:-1], expiry)
        return mutation.payload, generation + 1, fence, owner, self.revision + 1, ephemeral, expiry
