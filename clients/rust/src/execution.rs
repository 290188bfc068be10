//! Running requests exactly once: what may be retried, under which ID, and what is then known.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::proto::{self, Method, Mutation, RemoveAll, receipt::State, transition::Action};
use crate::transport::{Doubt, check_size};
use crate::{Bar, Client, Error, Outcome, Request, Result, Step};

const MOST_STEPS: usize = 32;
const REFUSAL_PAUSE: Duration = Duration::from_millis(25);
const ABANDONED_REQUESTS: usize = 16_384;
const ABANDONED_BYTES: usize = 64 << 20;

/// What the cluster knows of a request.
#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    /// It ran, with this outcome or [rejection](Error::Rejected).
    Ran(Result<Outcome>),
    /// It never ran and never will.
    Barred(Bar),
    /// It has not run so far. That is no proof: it may still be on its way.
    NotYet,
    /// Its epoch is retired. It may have run, and will not from now on.
    Forgotten,
}

/// Requests that may have run, and whose futures were dropped before they could say so.
#[derive(Debug, Default)]
pub struct Abandoned {
    /// The latest 16,384, or 64 MiB. [`Client::void`] says what became of each.
    pub requests: VecDeque<Request>,
    /// How many earlier ones there was no room for.
    pub overflowed: u64,
    bytes: usize,
}

/// What becomes of the leases that a request acquires.
#[derive(Clone, Copy, PartialEq)]
pub enum Acquired {
    LeftToCaller,
    Kept,
}

/// Transitions.
impl Client {
    /// Prepares and executes, through any rotation of epochs. All steps take effect or none does.
    pub async fn transition(&self, steps: impl IntoIterator<Item = Step>) -> Result<Outcome> {
        self.run_in_any_epoch(self.prepare(steps)?, Acquired::LeftToCaller).await
    }

    pub(crate) async fn run_in_any_epoch(
        &self,
        mut request: Request,
        acquired: Acquired,
    ) -> Result<Outcome> {
        let deadline = self.deadline();
        loop {
            let result = self.run(&request, acquired, deadline).await;
            // Someone asked for a request to be voided, so that is not ours to undo.
            let Err(Error::Barred(Bar::HistoryFull | Bar::EpochClosed)) = result else {
                return result;
            };
            match timeout_at(deadline, self.pool().epoch_after(request.epoch())).await {
                Ok(epoch) => request = request.renumbered(epoch),
                Err(_) => return result,
            }
        }
    }

    /// Creates or replaces the record of a key that nobody holds, exactly once.
    pub async fn put(&self, key: impl Into<String>, payload: impl Into<Bytes>) -> Result<Outcome> {
        self.transition([Step::unleased(key).put(payload)]).await
    }

    /// Deletes the record, if there is one, of a key that nobody holds, exactly once.
    pub async fn delete(&self, key: impl Into<String>) -> Result<Outcome> {
        self.transition([Step::unleased(key).remove()]).await
    }

    /// Changes the counter of a key that nobody holds, exactly once. Returns its new value.
    pub async fn add(&self, key: impl Into<String>, amount: i64) -> Result<i64> {
        let outcome = self.transition([Step::unleased(key).add(amount)]).await?;
        Ok(outcome.steps().iter().find_map(|step| step.value).unwrap_or_default())
    }

    /// Deletes the records under a prefix that nobody holds, in slices. Returns how many.
    ///
    /// After [`Error::Unavailable`], some may be gone, and one more slice may yet go.
    pub async fn delete_all(&self, prefix: &str) -> Result<u64> {
        let (mut slice, mut total) = (RemoveAll { prefix: prefix.into(), after: String::new() }, 0);
        loop {
            let action = Some(Action::RemoveAll(slice.clone()));
            let (transition, epoch) =
                (proto::Transition { steps: vec![], action }, self.pool().active_epoch());
            let (request, deadline) = (Request::new(transition, epoch).encoded(), self.deadline());
            match self.shared.transport.ask(Method::Execute, request, deadline).await {
                Ok(proto::Outcome { removed, resume_after, .. }) => {
                    (total, slice.after) = (total + removed, resume_after);
                    if slice.after.is_empty() {
                        return Ok(total);
                    }
                }
                Err(barred @ Error::Barred(Bar::HistoryFull | Bar::EpochClosed)) => {
                    timeout_at(deadline, self.pool().epoch_after(epoch))
                        .await
                        .map_err(|_| barred)?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes 1 to 32 steps, on distinct keys, into a request with its own ID. Nothing is sent.
    pub fn prepare(&self, steps: impl IntoIterator<Item = Step>) -> Result<Request> {
        let steps = steps.into_iter().take(MOST_STEPS + 1).map(Step::into_wire);
        let steps = steps.collect::<Result<Vec<_>>>()?;
        check_size(steps.iter().map(Message::encoded_len).sum())?; // before anything is copied
        let mut steps =
            steps.into_iter().map(|step| self.seal(step)).collect::<Result<Vec<_>>>()?;
        if !self.has_format_3() {
            steps.iter_mut().for_each(|step| step.seen_revision = 0);
        }
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            return Err(Error::Invalid(format!("a transition has 1 to {MOST_STEPS} steps")));
        }
        let transition = proto::Transition { steps, action: None };
        let request = Request::new(transition, self.pool().active_epoch());
        check_size(request.encoded().len())?;
        Ok(request)
    }

    /// Runs a request, or gets its first outcome. Retries keep its ID.
    pub async fn execute(&self, request: &Request) -> Result<Outcome> {
        self.run(request, Acquired::LeftToCaller, self.deadline()).await
    }

    /// What became of a request, without effect.
    pub async fn status(&self, request: &Request) -> Result<Receipt> {
        self.receipt(Method::GetReceipt, request).await
    }

    /// Bars a request from running, if it has not run, and says what became of it. Only one whose
    /// epoch has not opened stays [`NotYet`](Receipt::NotYet).
    pub async fn void(&self, request: &Request) -> Result<Receipt> {
        self.receipt(Method::Void, request).await
    }

    /// Takes the requests that were abandoned since the last call.
    ///
    /// If a write's future is dropped before its request is sent, it is never sent. If it is dropped
    /// later, as by `select!` or `timeout`, the request is listed here, and a warning is traced.
    pub fn take_abandoned(&self) -> Abandoned {
        std::mem::take(&mut self.shared.abandoned.lock())
    }

    async fn run(
        &self,
        request: &Request,
        acquired: Acquired,
        deadline: Instant,
    ) -> Result<Outcome> {
        let running = Running::begin(self, request);
        let transport = &self.shared.transport;
        let attempt = request.sent_by(self.keeper(), acquired == Acquired::Kept);
        let reply = transport.call(Method::Execute, attempt, deadline, &running.doubt);
        let result = reply.await.and_then(|reply| request.outcome(Message::decode(reply)?));
        if matches!(result, Err(Error::Protocol(_))) {
            running.doubt.set();
        }
        match result {
            Ok(_) | Err(Error::Rejected { .. } | Error::Barred(_)) => {
                running.settle();
                result
            }
            Err(error) => {
                // A refusal comes at once, and a caller who tries until it knows must not spin.
                sleep_until(deadline.min(Instant::now() + REFUSAL_PAUSE)).await;
                Err(running.fail(error))
            }
        }
    }

    async fn receipt(&self, method: Method, request: &Request) -> Result<Receipt> {
        let asking = self.shared.transport.ask(method, request.encoded(), self.deadline());
        let wire: proto::Receipt = asking.await?;
        let receipt = match wire.state() {
            State::Recorded => match request.outcome(wire.outcome.unwrap_or_default()) {
                outcome @ (Ok(_) | Err(Error::Rejected { .. })) => Receipt::Ran(outcome),
                Err(error) => return Err(error),
            },
            State::Voided => Receipt::Barred(Bar::Voided),
            State::HistoryFull if wire.never_ran => Receipt::Barred(Bar::HistoryFull),
            State::EpochNotActive if wire.never_ran => Receipt::Barred(Bar::EpochClosed),
            State::NotFound | State::EpochNotActive => return Ok(Receipt::NotYet),
            State::Retired => Receipt::Forgotten,
            State::RequestConflict => {
                return Err(Error::Invalid("the ID is another body's".into()));
            }
            _ => return Err(Error::Protocol(format!("a receipt in state {}", wire.state))),
        };
        self.settle(request);
        Ok(receipt)
    }

    fn seal(&self, mut step: proto::Step) -> Result<proto::Step> {
        if let Some(keyring) = &self.shared.keyring
            && matches!(step.mutation(), Mutation::Create | Mutation::Update | Mutation::Put)
        {
            step.payload = keyring.seal(self.pool().tenant()?, &step.key, &step.payload)?.into();
        }
        Ok(step)
    }

    /// The request has run, or is not going to.
    fn settle(&self, request: &Request) {
        for guard in request.guards_given_up() {
            self.shared.holdings.after_release(&guard, request.id());
        }
    }
}

/// One call's part in what is known of a request. Dropped without a conclusion, it keeps the doubt.
struct Running<'a> {
    client: &'a Client,
    request: &'a Request,
    doubt: Doubt,
    is_concluded: bool,
}

impl<'a> Running<'a> {
    fn begin(client: &'a Client, request: &'a Request) -> Running<'a> {
        request.add_doubt();
        for guard in request.guards_given_up() {
            client.shared.holdings.before_release(&guard, request.id());
        }
        Running { client, request, doubt: Doubt::default(), is_concluded: false }
    }

    /// The cluster has said that the request ran, or never will.
    fn settle(mut self) {
        self.is_concluded = true;
        self.client.settle(self.request);
    }

    /// Turns the last attempt's error into what is known of all attempts.
    fn fail(mut self, error: Error) -> Error {
        self.is_concluded = true;
        // The refusal of one attempt says nothing of an earlier one.
        match (self.leave(), error) {
            (true, Error::Forgotten) => {
                self.client.settle(self.request);
                Error::Forgotten
            }
            (true, cause) => {
                Error::Unknown { request: self.request.clone(), cause: cause.to_string() }
            }
            (false, Error::Forgotten) => Error::Barred(Bar::EpochClosed),
            (false, Error::Unavailable(cause)) => Error::NotSent(cause),
            (false, refusal) => refusal,
        }
    }

    /// Returns whether the request may have run, through this call or another.
    fn leave(&self) -> bool {
        if !self.doubt.is_set() {
            self.request.remove_doubt();
        }
        for guard in self.request.guards_given_up() {
            self.client.shared.holdings.after_withdrawal(&guard, self.request);
        }
        self.request.may_have_run()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.is_concluded && self.leave() {
            tracing::warn!("a write that may have run was dropped; see `Client::take_abandoned`");
            self.client.shared.abandoned.lock().add(self.request.clone());
        }
    }
}

impl Abandoned {
    fn add(&mut self, request: Request) {
        self.bytes += request.encoded().len();
        self.requests.push_back(request);
        while (self.bytes > ABANDONED_BYTES || self.requests.len() > ABANDONED_REQUESTS)
            && let Some(oldest) = self.requests.pop_front()
        {
            self.bytes -= oldest.encoded().len();
            self.overflowed += 1;
        }
    }
}
