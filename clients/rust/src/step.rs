//! The parts that a transition is made of.

use std::time::Duration;

use bytes::Bytes;

use crate::proto::{self, Attribute, LeaseAction, Mutation};
use crate::{Error, Generation, Guard, Result};

const LONGEST_TTL: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a transition does to one key: a lease action, then at most one mutation, then perhaps a
/// release. Parts that do not go together are refused as [`Error::Invalid`].
///
/// ```
/// # use std::time::Duration;
/// # use fencepost::Step;
/// let attach = Step::acquire("ue/1", "pod-a", Duration::from_secs(30)).create("attached");
/// let set_once = Step::unleased("config/mtu").put("1500").if_revision(0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    wire: proto::Step,
    lease_ttl: Option<Duration>,
    record_ttl: Option<Duration>,
    mutations: usize,
}

/// Lease actions. Every step starts with one.
impl Step {
    /// Takes a key that has no live lease.
    pub fn acquire(key: impl Into<String>, owner: impl Into<String>, ttl: Duration) -> Step {
        let mut step = Step::new(key.into(), LeaseAction::Acquire, Some(ttl));
        step.wire.owner = owner.into();
        step
    }

    /// Takes a key as a child: it has its parent's owner, and ends with it.
    pub fn acquire_under(key: impl Into<String>, parent: &Guard) -> Step {
        let mut step = Step::new(key.into(), LeaseAction::AcquireUnder, None);
        step.wire.parent = Some(parent.clone());
        step
    }

    /// Acts under the key's lease if that is this parent's child, or else as `acquire_under`.
    pub fn under(key: impl Into<String>, parent: &Guard) -> Step {
        let mut step = Step::acquire_under(key, parent);
        step.wire.set_lease(LeaseAction::Under);
        step
    }

    /// Changes nothing, whoever holds the key. Its record must be at this revision, or 0 for none.
    pub fn check(key: impl Into<String>, revision: u64) -> Step {
        Step::new(key.into(), LeaseAction::Check, None).if_revision(revision)
    }

    /// Goes on only if the guard names its key's live lease.
    pub fn guarded(guard: &Guard) -> Step {
        Step::with_guard(guard, LeaseAction::Guard, None)
    }

    /// Extends the guard's lease. The fence stays, and the lease never gets shorter.
    pub fn renew(guard: &Guard, ttl: Duration) -> Step {
        Step::with_guard(guard, LeaseAction::Renew, Some(ttl))
    }

    /// Gives a live lease, with its children, to a new owner under a new fence.
    pub fn transfer(guard: &Guard, to: impl Into<String>, ttl: Duration) -> Step {
        let mut step = Step::with_guard(guard, LeaseAction::Transfer, Some(ttl));
        step.wire.new_owner = to.into();
        step
    }

    /// Writes to a key that nobody holds, and takes no lease.
    pub fn unleased(key: impl Into<String>) -> Step {
        Step::new(key.into(), LeaseAction::NoLease, None)
    }

    fn with_guard(guard: &Guard, action: LeaseAction, ttl: Option<Duration>) -> Step {
        let mut step = Step::new(guard.key.clone(), action, ttl);
        step.wire.owner.clone_from(&guard.owner);
        step.wire.fence = guard.fence;
        step
    }

    fn new(key: String, action: LeaseAction, lease_ttl: Option<Duration>) -> Step {
        let wire = proto::Step { key, lease: action.into(), ..Default::default() };
        Step { wire, lease_ttl, record_ttl: None, mutations: 0 }
    }
}

/// Mutations.
impl Step {
    /// Writes a record for a key that has none.
    pub fn create(self, payload: impl Into<Bytes>) -> Step {
        self.mutate(Mutation::Create, payload.into(), 0)
    }

    /// Replaces the payload of the record at this generation. Its expiry stays.
    pub fn update(self, payload: impl Into<Bytes>, generation: impl Into<Generation>) -> Step {
        self.mutate(Mutation::Update, payload.into(), generation)
    }

    /// Creates or replaces the record, with its expiry.
    pub fn put(self, payload: impl Into<Bytes>) -> Step {
        self.mutate(Mutation::Put, payload.into(), 0)
    }

    /// Deletes the record at this generation. The lease stays.
    pub fn delete(self, generation: impl Into<Generation>) -> Step {
        self.mutate(Mutation::Delete, Bytes::new(), generation)
    }

    /// Deletes the record if there is one.
    pub fn remove(self) -> Step {
        self.mutate(Mutation::Remove, Bytes::new(), 0)
    }

    /// Sets the expiry of the record at this generation, and nothing else about it.
    pub fn refresh_ttl(self, generation: impl Into<Generation>, ttl: Duration) -> Step {
        self.mutate(Mutation::RefreshTtl, Bytes::new(), generation).record_ttl(ttl)
    }

    /// Changes a counter: a record that has a number, and no payload. An absent one counts as 0.
    #[allow(clippy::should_implement_trait, reason = "it is named as in Python, and is no sum")]
    pub fn add(mut self, amount: i64) -> Step {
        self.wire.amount = amount;
        self.mutate(Mutation::Add, Bytes::new(), 0)
    }

    /// Makes the record due anew, and changes nothing else. It needs `if_revision`.
    pub(crate) fn reschedule(self, queue: &str, after: Duration) -> Step {
        self.mutate(Mutation::Reschedule, Bytes::new(), 0).due(queue, after)
    }

    fn mutate(
        mut self,
        mutation: Mutation,
        payload: Bytes,
        generation: impl Into<Generation>,
    ) -> Step {
        self.wire.set_mutation(mutation);
        self.wire.payload = payload;
        let generation = generation.into();
        self.wire.expected_generation = generation.get();
        self.wire.seen_revision = generation.seen_revision;
        self.mutations += 1;
        self
    }
}

/// Conditions and options.
impl Step {
    /// With `acquire` or `acquire_under`: the fence of the record's last writer, or 0 for no record.
    pub fn if_fence(mut self, fence: u64) -> Step {
        self.wire.expected_fence = Some(fence);
        self
    }

    /// With `put` or `remove`: the record's revision, or 0 for no record.
    pub fn if_revision(mut self, revision: u64) -> Step {
        self.wire.if_revision = Some(revision);
        self
    }

    /// With `create`, `update`, `put`, or an `add` that creates it: the record expires after this long.
    pub fn record_ttl(mut self, ttl: Duration) -> Step {
        self.record_ttl = Some(ttl);
        self
    }

    /// With `create` or `put`: the record ends with the key's lease.
    pub fn ephemeral(mut self) -> Step {
        self.wire.ephemeral = true;
        self
    }

    /// With `add`: the counter may not go below this.
    pub fn least(mut self, least: i64) -> Step {
        self.wire.least = Some(least);
        self
    }

    /// With `add`: the counter may not go above this.
    pub fn most(mut self, most: i64) -> Step {
        self.wire.most = Some(most);
        self
    }

    /// With `create` or `put`: a value that no other record has under this name.
    pub fn unique(mut self, name: impl Into<String>, value: impl Into<String>) -> Step {
        self.wire.unique.push(attribute(name, value));
        self
    }

    /// As `unique`, with a free number below `size`, or the value that the record has already.
    pub fn pick(mut self, name: impl Into<String>, size: u64) -> Step {
        self.wire.unique.push(Attribute { pick: Some(size), ..attribute(name, "") });
        self
    }

    /// With `create` or `put`: a tag, by which the record can be listed.
    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Step {
        self.wire.tags.push(attribute(name, value));
        self
    }

    /// With `create` or `put`: the record is due in the queue, after this much cluster time.
    pub fn due(mut self, queue: impl Into<String>, after: Duration) -> Step {
        let after_ms = after.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        self.wire.due = Some(proto::Due { queue: queue.into(), after_ms });
        self
    }

    /// Declares an obligation on the key.
    pub fn oblige(mut self, obligation: proto::ObligationId) -> Step {
        self.wire.oblige = Some(obligation);
        self
    }

    /// Ends the lease, after the mutation.
    pub fn release(mut self) -> Step {
        self.wire.release = true;
        self
    }

    /// Refuses what the wire would hide. The voters check the rest.
    pub(crate) fn into_wire(self) -> Result<proto::Step> {
        if self.mutations > 1 {
            return Err(Error::Invalid("a step has at most one mutation".into()));
        }
        Ok(proto::Step {
            lease_ttl_ms: self.lease_ttl.map_or(Ok(0), ttl_ms)?,
            record_ttl_ms: self.record_ttl.map_or(Ok(0), ttl_ms)?,
            ..self.wire
        })
    }
}

pub fn attribute(name: impl Into<String>, value: impl Into<String>) -> Attribute {
    Attribute { name: name.into(), value: value.into(), pick: None }
}

/// Rounds up, so that a lease lasts at least as long as its holder counts on.
pub fn ttl_ms(ttl: Duration) -> Result<u64> {
    if ttl.is_zero() || ttl > LONGEST_TTL {
        return Err(Error::Invalid("a TTL is above 0 and at most 365 days".into()));
    }
    Ok(ttl.as_nanos().div_ceil(1_000_000) as u64)
}
