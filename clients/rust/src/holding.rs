//! Waiting for leases, keeping them alive, and giving them back.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use crate::execution::Acquired;
use crate::guard::{InGuard, InRenewal};
use crate::lost::{self, Holdings, Lost};
use crate::proto::{Done, KeepAliveRequest, LeaseReply, Method, Turn, TurnRequest};
use crate::request::new_nonce;
use crate::step::ttl_ms;
use crate::transport::{Doubt, decode};
use crate::{Client, Error, Guard, Lease, Outcome, Reason, Receipt, Result, Step};

/// Of a TTL, counted from when its request was first sent. Clocks may run 1% apart.
pub const TRUSTED_SHARE: f64 = 0.98;
/// How often a hold may find that its lease ran out on the way to it.
pub const MOST_RUN_OUTS: usize = 5;
/// How long the leader may sit on a patient call for a turn.
pub const PATIENT_POLL: Duration = Duration::from_secs(30);

/// A lease that the client keeps alive. Write with its guard, and stop once it is lost.
///
/// Dropping it releases the lease in the background. A program that is about to end should await
/// [`release`](Held::release), or the lease may stay until its TTL runs out.
#[derive(Debug)]
#[must_use = "dropping it releases the lease"]
pub struct Held {
    client: Client,
    guard: Guard,
    parent: Option<Guard>,
    pub(crate) lost: Arc<Lost>,
    renewer: Option<AbortHandle>,
    pub(crate) releases_on_drop: bool,
}

/// Leases.
impl Client {
    /// Waits in line for the key, through any outage, and then keeps its lease alive. It fails with
    /// [`Error::Barred`] if history stays full for the client's timeout.
    ///
    /// To wait for less long, drop the future, as `tokio::time::timeout` does. That gives up its
    /// place, and any lease that it was just being granted.
    pub async fn hold(&self, key: &str, owner: &str, ttl: Duration) -> Result<Held> {
        self.win(key, 0, owner, ttl, None).await
    }

    /// A semaphore: [`hold`](Client::hold) for one of `slots` keys, the prefix and a number from 0.
    pub async fn hold_slot(
        &self,
        prefix: &str,
        slots: u32,
        owner: &str,
        ttl: Duration,
    ) -> Result<Held> {
        if slots == 0 || prefix.ends_with(|last: char| last.is_ascii_digit()) {
            let rule = "a semaphore has 1 or more slots, and a prefix that does not end in a digit";
            return Err(Error::Invalid(rule.into()));
        }
        self.win(prefix, slots, owner, ttl, None).await
    }

    /// `publish` is put as an ephemeral record, in the step that acquires the key.
    pub(crate) async fn win(
        &self,
        key: &str,
        slots: u32,
        owner: &str,
        ttl: Duration,
        publish: Option<Bytes>,
    ) -> Result<Held> {
        ttl_ms(ttl)?;
        let request = TurnRequest {
            key: key.into(),
            slots,
            owner: owner.into(),
            patient: true,
            ..Default::default()
        };
        let mut place = Place { client: self, request };
        let mut run_outs = 0;
        while run_outs < MOST_RUN_OUTS {
            let mut acquire = Step::acquire(place.wait_for_turn().await?, owner, ttl);
            if let Some(payload) = &publish {
                acquire = acquire.put(payload.clone()).ephemeral();
            }
            // In a task, which outlives this future: a `Held` that nobody takes is released.
            let acquiring = self.shared.runtime.spawn(self.clone().acquire(acquire, ttl));
            match acquiring.await.map_err(Error::runtime_stopped)? {
                Ok(Some(held)) => {
                    place.request.ticket = 0; // the grant has ended our wait
                    return Ok(held);
                }
                Ok(None) => {}
                Err(Error::Rejected { reason: Reason::StaleFence, .. }) => run_outs += 1,
                Err(error) => return Err(error),
            }
        }
        Err(ttl_too_short())
    }

    /// Keeps alive a lease that is already won, as by a transfer, and releases it as `hold` does.
    pub async fn keep(&self, guard: &Guard, ttl: Duration) -> Result<Held> {
        let mut held = Held::new(self, guard);
        let renewed_at = held.renew_until_fresh(ttl).await?;
        held.start(ttl, renewed_at)
    }

    /// As `keep`, but renewals and the release are left to the caller.
    pub(crate) async fn keep_unrenewed(&self, guard: &Guard, ttl: Duration) -> Result<Held> {
        let mut held = Held::new(self, guard);
        let renewed_at = held.renew_until_fresh(ttl).await?;
        held.lost.set_at(renewed_at + ttl.mul_f64(TRUSTED_SHARE));
        if held.is_lost() { Err(Error::given_up()) } else { Ok(held) }
    }

    /// Extends the guard's lease once, or its parent's. Safe to repeat; uses no history.
    pub async fn keep_alive(&self, guard: &Guard, ttl: Duration) -> Result<Lease> {
        self.renew(guard, ttl, 0).await
    }

    /// Ends the guard's lease if it still lives. Safe to repeat; uses no history.
    ///
    /// If another client keeps it, it is broken: its key is free once that client has heard.
    pub async fn release(&self, guard: &Guard) -> Result<()> {
        let releasing = Releasing::begin(&self.shared.holdings, guard);
        let keeper = InGuard { keeper: self.keeper() }.encode_to_vec();
        let request = [guard.encode_to_vec(), keeper].concat().into();
        let transport = &self.shared.transport;
        let reply = transport.call(Method::Release, request, self.deadline(), &releasing.doubt);
        decode::<Done>(reply.await?)?;
        self.shared.holdings.after_end(guard);
        Ok(())
    }

    /// With a keeper that is not 0, nobody else can free the key until we have heard of it.
    async fn renew(&self, guard: &Guard, ttl: Duration, keeper: u64) -> Result<Lease> {
        let renewal = KeepAliveRequest { guard: Some(guard.clone()), ttl_ms: ttl_ms(ttl)? };
        let keeper = InRenewal { guard: (keeper > 0).then_some(InGuard { keeper }) };
        let request = [renewal.encode_to_vec(), keeper.encode_to_vec()].concat().into();
        let asking = self.shared.transport.ask(Method::KeepAlive, request, self.deadline());
        let reply: LeaseReply = asking.await?;
        Ok(LeaseReply { key: guard.key.clone(), ..reply }.into())
    }

    /// None if the caller should go on waiting.
    async fn acquire(self, step: Step, ttl: Duration) -> Result<Option<Held>> {
        let sent_at = lost::now();
        let mut result = self.run_in_any_epoch(self.prepare([step])?, Acquired::Kept).await;
        // The doubt is ours to settle: the caller could only take it for one about a write.
        if let Err(Error::Unknown { request, .. }) = &result {
            match self.void(request).await {
                Ok(Receipt::Ran(outcome)) => result = outcome,
                _ => return Ok(None), // if it was granted, it runs out
            }
        }
        match result {
            Ok(outcome) => self.keep_granted(outcome.guard(), ttl, sent_at).await,
            Err(Error::NotSent(_) | Error::Forgotten) => Ok(None),
            Err(Error::Rejected {
                reason: Reason::LeaseHeld { .. } | Reason::Blocked(_), ..
            }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// For a lease that was granted to this keeper, by a call that was first sent at `sent_at`.
    /// None if an outage came before it was surely fresh.
    pub(crate) async fn keep_granted(
        &self,
        guard: &Guard,
        ttl: Duration,
        sent_at: Duration,
    ) -> Result<Option<Held>> {
        let mut held = Held::new(self, guard);
        held.releases_on_drop = true;
        if is_fresh(sent_at, ttl) {
            return held.start(ttl, sent_at).map(Some);
        }
        match held.renew_until_fresh(ttl).await {
            Ok(renewed_at) => held.start(ttl, renewed_at).map(Some),
            Err(Error::Unavailable(_)) if !self.pool().has_leader() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn renew_until_lost(
        self,
        guard: Guard,
        ttl: Duration,
        mut at: Duration,
        lost: Arc<Lost>,
    ) {
        loop {
            sleep((at + ttl / 3).saturating_sub(lost::now())).await;
            let time_left = lost.time_left();
            at = lost::now();
            if time_left.is_zero() {
                return lost.set();
            }
            if let Err(error) = self.with_timeout(time_left).renew(&guard, ttl, self.keeper()).await
            {
                lost.set();
                if error.reason() == Some(&Reason::StaleFence) {
                    let _ = self.release(&guard).await; // if it was broken, its key waits for this
                }
                return;
            }
            lost.set_at(at + ttl.mul_f64(TRUSTED_SHARE));
        }
    }
}

impl Held {
    /// The proof of this lease. Give its fence to any outside resource that can check it.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// Whether the lease may be lost. It reads the clock, so it is right after a freeze too.
    ///
    /// It turns true, for good, before the cluster could grant the key to anyone else. That includes
    /// just before this client sends a release or transfer of the lease or of its parent.
    pub fn is_lost(&self) -> bool {
        self.time_left().is_zero()
    }

    /// Until it is lost, unless a renewal comes first.
    pub fn time_left(&self) -> Duration {
        self.lost.time_left()
    }

    /// Waits until it is lost.
    pub async fn lost(&self) {
        self.lost.wait().await;
    }

    /// Ends the lease, and waits for the cluster's answer.
    pub async fn release(mut self) -> Result<()> {
        let result = self.client.release(&self.guard).await;
        self.releases_on_drop = false;
        result
    }

    /// Runs a transition that releases this lease, or transfers it.
    pub(crate) async fn end_with(
        mut self,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<Outcome> {
        let result = self.client.transition(steps).await;
        // A release could overtake a request that is in doubt, and undo a job that was done.
        self.releases_on_drop = !matches!(result, Ok(_) | Err(Error::Unknown { .. }));
        result
    }

    /// The flag is tied before the first renewal, which says nothing of a release that it overtakes.
    fn new(client: &Client, guard: &Guard) -> Held {
        let (client, guard, lost) = (client.clone(), guard.clone(), Lost::new());
        client.shared.holdings.tie(&guard, &lost);
        Held { client, guard, parent: None, lost, renewer: None, releases_on_drop: false }
    }

    /// Returns when the renewal that now counts was first sent.
    async fn renew_until_fresh(&mut self, ttl: Duration) -> Result<Duration> {
        let mut give_up_at = None;
        while give_up_at.is_none_or(|deadline| Instant::now() < deadline) {
            if self.is_lost() {
                return Err(Error::given_up());
            }
            let sent_at = lost::now();
            let lease = self.client.renew(&self.guard, ttl, self.client.keeper()).await?;
            match lease.parent {
                // Its parent may have been released before we knew of it, so renew once more.
                Some(parent) if self.parent.is_none() => {
                    self.client.shared.holdings.tie(&parent, &self.lost);
                    self.parent = Some(parent);
                }
                _ if is_fresh(sent_at, ttl) => return Ok(sent_at),
                _ => _ = give_up_at.get_or_insert(self.client.deadline()),
            }
        }
        Err(ttl_too_short())
    }

    fn start(mut self, ttl: Duration, renewed_at: Duration) -> Result<Held> {
        if self.is_lost() {
            return Err(Error::given_up());
        }
        self.lost.set_at(renewed_at + ttl.mul_f64(TRUSTED_SHARE));
        let (client, guard, lost) = (self.client.clone(), self.guard.clone(), self.lost.clone());
        let renewing = client.renew_until_lost(guard, ttl, renewed_at, lost);
        self.renewer = Some(self.client.shared.runtime.spawn(renewing).abort_handle());
        self.releases_on_drop = true;
        Ok(self)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(renewer) = &self.renewer {
            renewer.abort();
        }
        for guard in self.parent.iter().chain([&self.guard]) {
            self.client.shared.holdings.untie(guard, &self.lost);
        }
        if self.releases_on_drop {
            let (client, guard) = (self.client.clone(), self.guard.clone());
            self.client.shared.runtime.spawn(async move { client.release(&guard).await });
        }
    }
}

/// A plain release that is under way. It stays listed afterwards only if it may yet run.
struct Releasing<'a> {
    holdings: &'a Holdings,
    guard: &'a Guard,
    id: Bytes,
    doubt: Doubt,
}

impl<'a> Releasing<'a> {
    fn begin(holdings: &'a Holdings, guard: &'a Guard) -> Releasing<'a> {
        let id = Bytes::copy_from_slice(&new_nonce());
        holdings.before_release(guard, &id);
        Releasing { holdings, guard, id, doubt: Doubt::default() }
    }
}

impl Drop for Releasing<'_> {
    fn drop(&mut self) {
        if !self.doubt.is_set() {
            self.holdings.after_release(self.guard, &self.id);
        }
    }
}

/// One caller's place in the leader's line for a key. Dropping it gives the place up.
struct Place<'a> {
    client: &'a Client,
    request: TurnRequest,
}

impl Place<'_> {
    /// Returns the key that it may acquire.
    async fn wait_for_turn(&mut self) -> Result<String> {
        let patient = self.client.with_timeout(self.client.timeout + PATIENT_POLL);
        loop {
            match patient.ask(Method::TakeTurn, &self.request).await {
                Ok(Turn { ticket, granted, key, .. }) => {
                    self.request.ticket = ticket;
                    if granted {
                        return Ok(key);
                    }
                }
                Err(Error::Unavailable(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.request.ticket > 0 {
            let client = self.client.clone();
            let request = TurnRequest { leave: true, ..self.request.clone() };
            let leaving = async move { client.ask::<Turn>(Method::TakeTurn, &request).await };
            self.client.shared.runtime.spawn(leaving);
        }
    }
}

/// Whether half of the TTL is surely left.
fn is_fresh(sent_at: Duration, ttl: Duration) -> bool {
    lost::now().saturating_sub(sent_at) <= ttl / 2
}

pub fn ttl_too_short() -> Error {
    Error::Unavailable("the cluster takes longer to answer than this TTL allows".into())
}
