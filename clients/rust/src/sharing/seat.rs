//! A member's place in its group, and each transition that it sends.

use std::time::Duration;

use bytes::Bytes;

use super::group::{COUNT, Group, HOLDER, MEMBERS};
use crate::{Client, Error, Guard, Held, Reason, Record, Result, Step};

pub const TAKEN_AT_ONCE: usize = 30;

/// What a member joins its group with.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// How many the group has: 1 to 65,536, and the same for every member.
    pub shards: u32,
    /// Of each lease. A dead member's shards are taken after this long.
    pub ttl: Duration,
    /// What [`Routes`](crate::Routes) gives for its shards, such as its address.
    pub publish: Bytes,
}

#[derive(Debug)]
pub struct Seat {
    pub client: Client,
    pub prefix: String,
    pub name: String,
    pub assignment: Assignment,
}

/// A stale plan or an outage is no error. The next look shows what has become of the move.
pub fn unless_passing<T>(result: Result<T>) -> Result<Option<T>> {
    use Error::{Barred, Forgotten, NotSent, Rejected, Unavailable, Unknown};
    match result {
        Err(
            Rejected { .. } | Unavailable(_) | NotSent(_) | Unknown { .. } | Barred(_) | Forgotten,
        ) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether a lease, a keeper or an obligation is in the way.
pub fn is_obstacle(error: &Error) -> bool {
    matches!(error.reason(), Some(Reason::LeaseHeld { .. } | Reason::Blocked(_)))
}

impl Seat {
    /// One step towards its own count. Only a group that is empty takes another.
    pub async fn agree_on_count(&self, group: &Group, is_member: bool) -> Result<()> {
        let (is_empty, own) =
            (group.members.is_empty() && group.shards.is_empty(), self.assignment.shards);
        let step = match &group.counter {
            Some(counter) if is_empty => {
                Step::unleased(&counter.key).remove().if_revision(counter.revision)
            }
            Some(_) => {
                return Err(Error::Invalid(format!(
                    "the group has {} shards, not {own}",
                    group.count()
                )));
            }
            None if is_empty || is_member => self.counting(own),
            None => return Ok(()),
        };
        unless_passing(self.client.transition([step]).await).map(drop)
    }

    /// Waits while another run has its name.
    pub async fn join(&self) -> Result<Held> {
        let (key, Assignment { ttl, publish, .. }) =
            (format!("{}{MEMBERS}{}", self.prefix, self.name), &self.assignment);
        self.client.win(&key, 0, &self.name, *ttl, Some(publish.clone())).await
    }

    /// An outage pauses the cluster's time, so a lease that is lost may still live.
    pub async fn rejoin(&self, guard: &Guard) -> Result<Held> {
        match self.client.keep(guard, self.assignment.ttl).await {
            Err(Error::Rejected { .. }) => self.join().await,
            other => other,
        }
    }

    /// Acquires those that are still free. Returns the revision, unless none was.
    pub async fn take(&self, mut numbers: Vec<u32>, own: &Record) -> Result<Option<u64>> {
        while !numbers.is_empty() {
            let keys = numbers.iter().map(|number| format!("{}{number}", self.prefix));
            let steps = keys
                .map(|key| for_member(Step::acquire(key, &self.name, self.assignment.ttl), own));
            // The counter's write also stops anyone who has found the group empty from resizing it.
            let steps: Vec<_> =
                steps.chain([Step::check(&own.key, own.revision), self.counting(0)]).collect();
            match self.client.transition(steps).await {
                Err(ref error @ Error::Rejected { step, .. }) if is_obstacle(error) => {
                    numbers.remove(step.min(numbers.len() - 1));
                }
                result => return unless_passing(result.map(|outcome| outcome.revision)),
            }
        }
        Ok(None)
    }

    /// Only while the heir is a member, so one that has left has seen all that it was given.
    pub async fn give(&self, guard: &Guard, heir: &Record) -> Result<()> {
        let step = for_member(Step::transfer(guard, &heir.owner, self.assignment.ttl), heir);
        let result = self.client.transition([step, Step::check(&heir.key, heir.revision)]).await;
        // While it may yet run, the shard cannot be kept again.
        if let Err(Error::Unknown { request, .. }) = &result {
            while let Err(Error::Unavailable(_)) = self.client.void(request).await {}
        }
        result.map(drop)
    }

    /// If it was broken, its key is waiting for this.
    pub async fn release_if_ended(&self, guard: &Guard) {
        if let Err(Error::Rejected { .. }) =
            self.client.keep_alive(guard, self.assignment.ttl).await
        {
            let _ = self.client.release(guard).await;
        }
    }

    fn counting(&self, amount: u32) -> Step {
        let (key, count) = (format!("{}{COUNT}", self.prefix), self.assignment.shards.into());
        Step::unleased(key).add(amount.into()).least(count).most(count)
    }
}

fn for_member(step: Step, member: &Record) -> Step {
    step.put(member.payload.clone()).ephemeral().tag(HOLDER, member.fence.to_string())
}
