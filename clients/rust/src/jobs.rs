//! Queues: records that come due, and their takers.

use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;

use crate::holding::{MOST_RUN_OUTS, PATIENT_POLL, ttl_too_short};
use crate::proto::{self, Method, QueuePage, QueueQuery, TakeRequest};
use crate::request::new_nonce;
use crate::step::ttl_ms;
use crate::{Client, Error, Guard, Held, Outcome, Reason, Record, Result, Step, lost};

/// A record that has come due, with its key's lease. If it is dropped, it is soon due again.
#[derive(Debug)]
#[must_use = "dropping it leaves the job to be due again"]
pub struct Job {
    /// As it was when it was taken.
    pub record: Record,
    held: Held,
}

/// How many of a queue's records are in each state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queue {
    /// As in [`Step::due`].
    pub name: String,
    /// Not due yet.
    pub waiting: u64,
    /// Due, and not taken.
    pub due: u64,
    /// In the hands of takers.
    pub taken: u64,
    /// How long the first of those that are due has been so.
    pub late_by: Duration,
}

/// Queues.
impl Client {
    /// Writes a record that is due in the queue. Its new key is that of the outcome's guard.
    pub async fn enqueue(
        &self,
        queue: &str,
        payload: impl Into<Bytes>,
        after: Duration,
    ) -> Result<Outcome> {
        let key = format!("{queue}/{:032x}", u128::from_be_bytes(new_nonce()));
        self.transition([Step::unleased(key).create(payload).due(queue, after)]).await
    }

    /// Waits in line, through any outage, for the record that has been due longest, and holds its
    /// key. To wait for less long, drop the future.
    pub async fn take(&self, queue: &str, owner: &str, ttl: Duration) -> Result<Job> {
        let request = TakeRequest {
            queue: queue.into(),
            owner: owner.into(),
            ttl_ms: ttl_ms(ttl)?,
            wait_ms: PATIENT_POLL.as_millis() as u32,
            taker: rand::random_range(1..=u64::MAX),
            ..Default::default()
        };
        let (mut place, mut run_outs) = (Place { client: self, request, is_waiting: false }, 0);
        while run_outs < MOST_RUN_OUTS {
            place.is_waiting = true;
            // In a task, which outlives this future: a `Job` that nobody takes is released.
            let asking = self.shared.runtime.spawn(self.clone().ask_for_job(place.request.clone()));
            let answer = asking.await.map_err(Error::runtime_stopped)?;
            place.is_waiting = false;
            match answer {
                Ok((_, Some(job))) => return Ok(job),
                Ok((ticket, None)) => place.request.ticket = ticket,
                Err(Error::Unavailable(_)) => {}
                Err(Error::Rejected { reason: Reason::StaleFence, .. }) => run_outs += 1,
                Err(error) => return Err(error),
            }
        }
        Err(ttl_too_short())
    }

    /// Each queue that has a record, in order of name.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        let (mut query, mut queues) = (QueueQuery::default(), Vec::<Queue>::new());
        loop {
            let page: QueuePage = self.ask(Method::ListQueues, &query).await?;
            for proto::Queue { name, records, taken, due, late_by_ms } in page.queues {
                // A queue with very many records due comes in several parts.
                let before = queues.pop_if(|last| last.name == name);
                let untaken = records.saturating_sub(taken);
                let due = untaken.min(due + before.as_ref().map_or(0, |part| part.due));
                let late_by = before.map_or(Duration::from_millis(late_by_ms), |part| part.late_by);
                queues.push(Queue { name, waiting: untaken - due, due, taken, late_by });
            }
            query.after = page.resume_after;
            if query.after.is_empty() {
                return Ok(queues);
            }
        }
    }

    /// The caller's ticket, and a job if one came in time.
    async fn ask_for_job(self, request: TakeRequest) -> Result<(u64, Option<Job>)> {
        let (request, sent_at) = (TakeRequest { keeper: self.keeper(), ..request }, lost::now());
        let patient = self.with_timeout(self.timeout + PATIENT_POLL);
        let proto::Job { record, fence, ticket, .. } =
            patient.ask(Method::TakeJob, &request).await?;
        let Some(wire) = record else { return Ok((ticket, None)) };
        let guard = Guard { key: wire.key.clone(), owner: request.owner, fence };
        let held =
            self.keep_granted(&guard, Duration::from_millis(request.ttl_ms), sent_at).await?;
        let record = self.record(guard.key, wire)?;
        Ok((request.ticket, held.map(|held| Job { record, held })))
    }
}

impl Job {
    /// How often it has been taken, this time included.
    pub fn attempts(&self) -> u32 {
        self.record.due.as_ref().map_or(0, |due| due.attempts)
    }

    /// Removes the record, releases its key and runs the steps, in one transition.
    ///
    /// It is rejected with [`Reason::RevisionMismatch`] if the record has been replaced or removed.
    pub async fn done(self, steps: impl IntoIterator<Item = Step>) -> Result<Outcome> {
        let own = Step::guarded(self.guard()).remove();
        self.finish(own, steps).await
    }

    /// As [`done`](Job::done), but the record stays, and is due again after this long.
    pub async fn again(
        self,
        after: Duration,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<Outcome> {
        let queue = self.record.due.as_ref().map_or("", |due| &due.queue);
        let own = Step::guarded(self.guard()).reschedule(queue, after);
        self.finish(own, steps).await
    }

    /// Its own step is checked first, and reported last, so the caller's keep their numbers.
    async fn finish(self, own: Step, steps: impl IntoIterator<Item = Step>) -> Result<Outcome> {
        let own = own.if_revision(self.record.revision).release();
        let steps: Vec<_> = [own].into_iter().chain(steps).collect();
        let last = steps.len() - 1;
        let mut result = self.held.end_with(steps).await;
        match &mut result {
            Ok(outcome) => outcome.steps.rotate_left(1),
            Err(Error::Rejected { step, .. }) => *step = step.checked_sub(1).unwrap_or(last),
            Err(_) => {}
        }
        result
    }
}

/// Its guard, and whether it is lost.
impl Deref for Job {
    type Target = Held;

    fn deref(&self) -> &Held {
        &self.held
    }
}

/// One caller's place in the leader's line for a job. Dropping it gives the place up.
struct Place<'a> {
    client: &'a Client,
    request: TakeRequest,
    is_waiting: bool,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.is_waiting {
            let (client, request) =
                (self.client.clone(), TakeRequest { leave: true, ..self.request.clone() });
            let leaving = async move { client.ask::<proto::Job>(Method::TakeJob, &request).await };
            self.client.shared.runtime.spawn(leaving);
        }
    }
}
