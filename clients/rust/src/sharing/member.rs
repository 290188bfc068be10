//! A member of a group. It takes, keeps and hands over shards as the group's plan says.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep, timeout};

use super::group::{Group, MOST_SHARDS, prefix_of};
use super::seat::{Assignment, Seat, TAKEN_AT_ONCE, is_obstacle, unless_passing};
use super::shard::{RENEWALS_IN_A_CALL, Shard, renew};
use super::shard_of;
use crate::{Client, Error, Guard, Held, Mirror, Result};

const RETRY: Duration = Duration::from_millis(100);
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// Changes that come this close together share one look at the group.
const GATHER: Duration = Duration::from_millis(20);
/// Nothing moves while members keep arriving, or each would be given what the next one needs.
const ARRIVALS: Duration = Duration::from_millis(200);
const LONGEST_ARRIVALS: Duration = Duration::from_secs(2);

/// Why a member has left its group: its work's error, or an [`Error`] that will not pass.
pub type WorkError = Box<dyn std::error::Error + Send + Sync>;
type Work = Box<dyn Fn(Shard) -> BoxFuture<'static, Result<(), WorkError>> + Send + Sync>;

/// One pod's share of a group's shards. Dropping it hands them to the others, in the background.
#[must_use = "dropping it leaves the group"]
pub struct Member(Arc<Shared>);

/// How many shards a member has, and has gained, handed over and lost since it began.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MemberStats {
    pub shards: usize,
    pub gained: u64,
    pub handed_over: u64,
    pub lost: u64,
    /// For which it has seen any of its group's shards free, summed over the shards.
    pub unowned: Duration,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Joining,
    Serving,
    Leaving,
    Gone,
}

struct Shared {
    seat: Seat,
    mirror: Mirror,
    work: Work,
    phase: watch::Sender<Phase>,
    news: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Of each lease that it has had as a member. The last is the present one.
    fences: Vec<u64>,
    group: Arc<Group>,
    looked_at: Option<Instant>,
    /// When the latest run of arrivals began, and when it ends.
    arrivals: Option<(Instant, Instant)>,
    shards: BTreeMap<u32, Shard>,
    /// Those too, and any that is being handed over.
    tenures: HashSet<u32>,
    /// For shards whose handover was refused.
    stays_until: HashMap<u32, Instant>,
    stats: MemberStats,
    failure: Option<WorkError>,
}

/// Groups.
impl Client {
    /// Joins a group, and holds a fair share of its shards. It waits while another has its name.
    ///
    /// `work` runs for each shard that is gained. Once [`Shard::leaving`] has come, it has a TTL in
    /// which to save what it has and return. It is dropped at once if the shard is lost.
    pub async fn assign<Working>(
        &self,
        group: &str,
        name: &str,
        assignment: Assignment,
        work: impl Fn(Shard) -> Working + Send + Sync + 'static,
    ) -> Result<Member, WorkError>
    where
        Working: Future<Output = Result<(), WorkError>> + Send + 'static,
    {
        if !(1..=MOST_SHARDS).contains(&assignment.shards) {
            return Err(Error::Invalid(format!("a group has 1 to {MOST_SHARDS} shards")).into());
        }
        let seat =
            Seat { client: self.clone(), prefix: prefix_of(group)?, name: name.into(), assignment };
        let shared = Arc::new(Shared {
            mirror: self.mirror(&seat.prefix).await?,
            seat,
            work: Box::new(move |shard| work(shard).boxed()),
            phase: watch::Sender::new(Phase::Joining),
            news: Notify::new(),
            state: Mutex::default(),
        });
        while let (group, _) = shared.look()?
            && group.count() != shared.seat.assignment.shards
        {
            shared.seat.agree_on_count(&group, false).await?;
            sleep(RETRY).await;
        }
        let held = shared.seat.join().await?;
        shared.state.lock().fences.push(held.guard().fence);
        self.shared.runtime.spawn(shared.clone().belong(held));
        let member = Member(shared);
        member.0.reach(Phase::Serving).await;
        let failure = member.0.state.lock().failure.take();
        failure.map_or(Ok(member), Err)
    }
}

impl Member {
    /// Those that it holds now, in order of number.
    pub fn shards(&self) -> Vec<Shard> {
        self.0.shards()
    }

    /// The key's shard, if this member holds it.
    pub fn shard_for(&self, key: &str) -> Option<Shard> {
        let number = shard_of(key, self.0.seat.assignment.shards);
        self.0.state.lock().shards.get(&number).filter(|shard| !shard.is_lost()).cloned()
    }

    /// Counts for your metrics.
    pub fn stats(&self) -> MemberStats {
        let state = self.0.state.lock();
        MemberStats { shards: state.shards.len(), unowned: state.unowned(), ..state.stats.clone() }
    }

    /// Waits until a failure has made it start to leave. [`leave`](Member::leave) then says which.
    pub async fn failed(&self) {
        self.0.reach(Phase::Leaving).await;
    }

    /// Hands every shard to the others, and waits for that.
    pub async fn leave(self) -> Result<(), WorkError> {
        self.0.enter(Phase::Leaving);
        self.0.reach(Phase::Gone).await;
        self.0.state.lock().failure.take().map_or(Ok(()), Err)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.enter(Phase::Leaving);
    }
}

impl Shared {
    async fn belong(self: Arc<Self>, held: Held) {
        let mut tenures = JoinSet::new();
        let leaving = async {
            tokio::select! {
                Err(error) = self.stay(held) => self.fail(error.into()),
                () = self.reach(Phase::Leaving) => {}
            }
            sleep(self.seat.assignment.ttl + self.seat.client.timeout).await;
        };
        tokio::select! {
            () = self.run(&mut tenures) => {}
            () = self.renew() => {}
            () = leaving => {}
        }
        self.shards().iter().for_each(Shard::set_lost);
        tenures.shutdown().await;
        self.enter(Phase::Gone);
    }

    /// Dropping it releases the member's own lease.
    async fn stay(&self, mut held: Held) -> Result<()> {
        loop {
            held.lost().await;
            match unless_passing(self.seat.rejoin(held.guard()).await)? {
                Some(next) => {
                    held.releases_on_drop = false;
                    self.state.lock().fences.push(next.guard().fence);
                    held = next;
                }
                None => sleep(RETRY).await,
            }
        }
    }

    async fn renew(&self) {
        let Assignment { ttl, .. } = self.seat.assignment;
        let mut beats = interval(ttl / 3);
        beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            beats.tick().await;
            let shards = self.shards();
            join_all(
                shards.chunks(RENEWALS_IN_A_CALL).map(|part| renew(&self.seat.client, part, ttl)),
            )
            .await;
        }
    }

    async fn run(self: &Arc<Self>, tenures: &mut JoinSet<()>) {
        loop {
            while tenures.try_join_next().is_some() {}
            match self.act(tenures).await {
                Ok(Some(revision)) => tokio::select! {
                    _ = self.mirror.changed(revision) => {}
                    () = self.news.notified() => {}
                    () = sleep(LOOK_AGAIN) => {}
                },
                Ok(None) => return,
                Err(error) if !self.is_leaving() => self.fail(error.into()),
                Err(_) => {
                    // With no view of the group, each shard is released once its work has stopped.
                    self.state.lock().group = Arc::default();
                    self.shards().iter().for_each(Shard::set_leaving);
                    while tenures.join_next().await.is_some() {}
                    return;
                }
            }
            sleep(GATHER).await;
        }
    }

    /// One look at the group. Returns its revision, or None once the member has wholly left.
    async fn act(self: &Arc<Self>, tenures: &mut JoinSet<()>) -> Result<Option<u64>> {
        let (group, revision) = self.look()?;
        let (fences, is_leaving) = (self.state.lock().fences.clone(), self.is_leaving());
        let own = fences.last().and_then(|fence| group.members.get(fence));
        if is_leaving
            && own.is_none()
            && !group.shards.values().any(|(holder, _)| fences.contains(holder))
        {
            return Ok(None);
        }
        if !is_leaving && group.count() != self.seat.assignment.shards {
            self.seat.agree_on_count(&group, true).await?;
        }
        self.adopt(&group, &fences, tenures).await?;
        if let Some(own) = own
            && !is_leaving
            && self.state.lock().have_all_arrived()
        {
            let free = group.plan.iter().filter(|&(number, &taker)| {
                taker == own.fence && !group.shards.contains_key(number)
            });
            let free: Vec<_> = free.map(|(&number, _)| number).collect();
            let taking = free.chunks(TAKEN_AT_ONCE).map(|part| self.seat.take(part.into(), own));
            match try_join_all(taking).await?.into_iter().flatten().max() {
                Some(taken_at) => {
                    _ = timeout(self.seat.assignment.ttl, self.mirror.changed(taken_at - 1)).await
                }
                None => self.enter(Phase::Serving),
            }
        }
        Ok(Some(revision))
    }

    fn look(&self) -> Result<(Arc<Group>, u64)> {
        let (records, revision) = self.mirror.snapshot()?;
        let (group, now) = (Arc::new(Group::new(&self.seat.prefix, records)), Instant::now());
        let mut state = self.state.lock();
        if group.members.keys().any(|member| !state.group.members.contains_key(member)) {
            let began =
                state.arrivals.filter(|&(_, end)| now < end).map_or(now, |(began, _)| began);
            state.arrivals = Some((began, (now + ARRIVALS).min(began + LONGEST_ARRIVALS)));
        }
        state.stats.unowned = state.unowned();
        (state.group, state.looked_at) = (group.clone(), Some(now));
        Ok((group, revision))
    }

    /// Starts on shards that have come to it, and tells those that are to go.
    async fn adopt(
        self: &Arc<Self>,
        group: &Group,
        fences: &[u64],
        tenures: &mut JoinSet<()>,
    ) -> Result<()> {
        let (busy, seat) = (self.state.lock().tenures.clone(), &self.seat);
        let new = group
            .shards
            .iter()
            .filter(|(number, (holder, _))| fences.contains(holder) && !busy.contains(number));
        let keeping = new.map(|(&number, (_, record))| async move {
            let guard =
                Guard { key: record.key.clone(), owner: record.owner.clone(), fence: record.fence };
            let kept =
                unless_passing(seat.client.keep_unrenewed(&guard, seat.assignment.ttl).await)?;
            Ok::<_, Error>(kept.map(|held| Shard::new(number, held)))
        });
        let adopted: Vec<_> =
            try_join_all(keeping.collect::<Vec<_>>()).await?.into_iter().flatten().collect();
        let mut state = self.state.lock();
        state.stats.gained += adopted.len() as u64;
        state.tenures.extend(adopted.iter().map(|shard| shard.number));
        state.shards.extend(adopted.iter().map(|shard| (shard.number, shard.clone())));
        let is_to_go = |shard: &&Shard| state.is_to_go(shard.number, self.is_leaving());
        state.shards.values().filter(is_to_go).for_each(Shard::set_leaving);
        for shard in adopted {
            tenures.spawn(self.clone().serve(shard));
        }
        Ok(())
    }

    async fn serve(self: Arc<Self>, shard: Shard) {
        let grace = shard.leaving().then(|()| sleep(self.seat.assignment.ttl));
        let work = async {
            if !shard.is_leaving()
                && let Err(error) = self.work_on(&shard).await
            {
                // A broken shard's guard is stale before it is lost.
                let _ = renew(
                    &self.seat.client,
                    std::slice::from_ref(&shard),
                    self.seat.assignment.ttl,
                )
                .await;
                if !shard.is_lost() {
                    self.fail(error);
                }
            }
            shard.leaving().await;
        };
        tokio::select! {
            biased;
            () = shard.lost() => {}
            () = work => {}
            () = grace => {}
        }
        self.state.lock().shards.remove(&shard.number);
        if shard.is_lost() {
            self.state.lock().stats.lost += 1;
            self.seat.release_if_ended(shard.guard()).await;
        } else if let Err(error) = self.hand_over(&shard).await {
            self.fail(error.into());
        }
        shard.set_lost();
        self.state.lock().tenures.remove(&shard.number);
        self.news.notify_one();
    }

    /// A panic counts as a failure, or the shard would be kept with nobody at work on it.
    async fn work_on(&self, shard: &Shard) -> Result<(), WorkError> {
        let working = AssertUnwindSafe(async { (self.work)(shard.clone()).await }).catch_unwind();
        working.await.unwrap_or_else(|_| Err("a shard's work has panicked".into()))
    }

    /// If that fails, the shard is still its own, and it is adopted again.
    async fn hand_over(&self, shard: &Shard) -> Result<()> {
        let (group, seat) = (self.state.lock().group.clone(), &self.seat);
        if let Some(heir) = group.plan.get(&shard.number).and_then(|heir| group.members.get(heir)) {
            match seat.give(shard.guard(), heir).await {
                Err(error) if is_obstacle(&error) => {
                    self.state
                        .lock()
                        .stays_until
                        .insert(shard.number, Instant::now() + seat.assignment.ttl);
                }
                result => {
                    match unless_passing(result)? {
                        Some(()) => self.state.lock().stats.handed_over += 1,
                        None => sleep(RETRY).await,
                    }
                    return Ok(());
                }
            }
        }
        if self.is_leaving() && !self.state.lock().is_member() {
            unless_passing(seat.client.release(shard.guard()).await)?;
        }
        Ok(())
    }

    fn shards(&self) -> Vec<Shard> {
        self.state.lock().shards.values().filter(|shard| !shard.is_lost()).cloned().collect()
    }

    fn fail(&self, error: WorkError) {
        self.state.lock().failure.get_or_insert(error);
        self.enter(Phase::Leaving);
    }

    fn is_leaving(&self) -> bool {
        *self.phase.borrow() >= Phase::Leaving
    }

    /// Phases only go forward.
    fn enter(&self, next: Phase) {
        self.phase.send_if_modified(|phase| *phase < next && std::mem::replace(phase, next) < next);
    }

    async fn reach(&self, wanted: Phase) {
        let _ = self.phase.subscribe().wait_for(|&phase| phase >= wanted).await;
    }
}

impl State {
    fn is_member(&self) -> bool {
        self.fences.last().is_some_and(|fence| self.group.members.contains_key(fence))
    }

    fn have_all_arrived(&self) -> bool {
        self.arrivals.is_none_or(|(_, end)| Instant::now() >= end)
    }

    fn is_to_go(&self, number: u32, is_leaving: bool) -> bool {
        if is_leaving {
            return !self.is_member();
        }
        let may_go = self.stays_until.get(&number).is_none_or(|&until| Instant::now() >= until);
        may_go && self.have_all_arrived() && self.group.plan.contains_key(&number)
    }

    fn unowned(&self) -> Duration {
        let free = self.group.count().saturating_sub(self.group.shards.len() as u32);
        self.stats.unowned + self.looked_at.map_or(Duration::ZERO, |at| at.elapsed() * free)
    }
}
