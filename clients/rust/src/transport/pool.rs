//! A warm lane to each voter, and which of them to use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::census::Census;
use super::lane::{Lane, Reader};
use crate::config::{Config, KeyPair};
use crate::proto::Notice;
use crate::{Error, Result};

const REOPEN_PAUSE: Duration = Duration::from_millis(100);
/// After a voter that must not be used, since each try costs it a whole handshake.
const UNFIT_PAUSE: Duration = Duration::from_secs(1);
/// How often an open lane sees whether a successor would serve better.
const SUCCESSOR_CHECK: Duration = Duration::from_millis(500);
/// The time for a lane to open doubles after each that ran out, as a name lookup may be slow.
const SHORTEST_SETUP: Duration = Duration::from_secs(2);
const LONGEST_SETUP: Duration = Duration::from_secs(12);
/// More names than this in a notice are not a cluster's.
const MOST_VOTERS: usize = 16;

/// Dropping it closes its lanes.
pub struct Pool(Arc<Shared>);

struct Shared {
    config: Config,
    tenant: OnceLock<String>,
    voters: Mutex<Voters>,
    view: watch::Sender<View>,
}

struct Voters {
    census: Census,
    /// Of the latest restore that we have seen. Data from before it is never used again.
    lineage: u64,
    /// Each that has a task, with what its last lane came to.
    links: BTreeMap<String, Link>,
    /// The addresses in the newest notice.
    learned: BTreeMap<String, String>,
    /// None once the pool, or the runtime that ran them, is dropped.
    tasks: Option<JoinSet<()>>,
}

enum Link {
    Opening,
    Open(Lane, Notice),
    /// The voter would not open a lane for our certificate.
    Denied(Error),
    Failed(Error),
}

/// A lane whose voter has been found fit to use.
struct Opened {
    reader: Reader,
    notice: Notice,
    key_pair: Arc<KeyPair>,
}

/// Lives in a task, so it is dropped with the runtime, which ends every lane for good.
struct RuntimeWitness(Arc<Shared>);

/// What the notices add up to.
#[derive(Default, PartialEq)]
struct View {
    leader: Option<Lane>,
    active_epoch: u64,
    format: u32,
    /// The lanes whose voters would serve a subscription that is up to date.
    current: Vec<Lane>,
    /// Why no call can work: our certificate is refused and no lane is open, or the tasks are gone.
    denial: Option<Error>,
}

impl Pool {
    pub fn open(config: Config) -> Pool {
        let voters = Mutex::new(Voters {
            census: Census::new(config.cluster.clone(), config.voters.values().cloned().collect()),
            lineage: 0,
            links: BTreeMap::new(),
            learned: BTreeMap::new(),
            tasks: None,
        });
        let (tenant, view) = Default::default();
        let shared = Arc::new(Shared { config, tenant, voters, view });
        let (witness, mut tasks) = (RuntimeWitness(shared.clone()), JoinSet::new());
        tasks.spawn(async move {
            let _witness = witness;
            std::future::pending().await
        });
        shared.voters.lock().tasks = Some(tasks);
        shared.review(&mut shared.voters.lock());
        Pool(shared)
    }

    /// Who the cluster takes us to be. It is known once a lane has opened.
    pub fn tenant(&self) -> Result<&str> {
        let too_old = || Error::Unsupported("sealing needs voters of release 0.2.0".into());
        self.0.tenant.get().map(String::as_str).ok_or_else(too_old)
    }

    /// The epoch to prepare a request in.
    pub fn active_epoch(&self) -> u64 {
        self.0.view.borrow().active_epoch.max(1)
    }

    /// The cluster's, as its last leader said. 0 from voters of release 0.2.0.
    pub fn format(&self) -> u32 {
        self.0.view.borrow().format
    }

    pub async fn leader(&self) -> Result<Lane> {
        self.wait_for(|view| view.leader.clone().map(Ok).or(view.denial.clone().map(Err))).await
    }

    pub async fn leader_is_not(&self, lane: &Lane) {
        self.wait_for(|view| (view.leader.as_ref() != Some(lane)).then_some(())).await;
    }

    pub async fn epoch_after(&self, epoch: u64) -> u64 {
        self.wait_for(|view| Some(view.active_epoch).filter(|active| *active > epoch)).await
    }

    /// A lane to subscribe on: a follower's if one is current, to spare the leader.
    pub async fn current_lane(&self) -> Lane {
        self.wait_for(|view| {
            let mut followers = view.current.clone();
            followers.retain(|lane| Some(lane) != view.leader.as_ref());
            followers.choose(&mut rand::rng()).or(view.current.first()).cloned()
        })
        .await
    }

    pub async fn is_no_longer_current(&self, lane: &Lane) {
        self.wait_for(|view| (!view.current.contains(lane)).then_some(())).await;
    }

    pub fn has_leader(&self) -> bool {
        self.0.view.borrow().leader.is_some()
    }

    /// None if there is a leader.
    pub fn why_no_leader(&self) -> Option<String> {
        if self.has_leader() {
            return None;
        }
        let voters = self.0.voters.lock();
        let problems = voters.links.iter().map(|(name, link)| match link {
            Link::Opening => format!("{name}: no answer yet"),
            Link::Open(_, notice) if voters.is_outdated(notice) => {
                format!("{name}: {}", outdated())
            }
            Link::Open(_, notice) if voters.trusts(notice) => format!("{name}: it does not lead"),
            Link::Open(..) => format!("{name}: it is of another restore; see `fencepost status`"),
            Link::Failed(Error::Unavailable(cause)) => format!("{name}: {cause}"),
            Link::Failed(error) | Link::Denied(error) => format!("{name}: {error}"),
        });
        Some(problems.collect::<Vec<_>>().join("; "))
    }

    async fn wait_for<T>(&self, look: impl Fn(&View) -> Option<T>) -> T {
        let mut views = self.0.view.subscribe();
        loop {
            if let Some(found) = look(&views.borrow_and_update()) {
                return found;
            }
            let _ = views.changed().await; // it cannot fail, since we hold the sender
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let tasks = self.0.voters.lock().tasks.take();
        drop(tasks); // which ends them
    }
}

impl Drop for RuntimeWitness {
    fn drop(&mut self) {
        let tasks = self.0.voters.lock().tasks.take();
        drop(tasks);
        let why = "the runtime that the client connected on has been dropped; connect again";
        self.0.view.send_modify(|view| {
            *view = View { denial: Some(Error::Invalid(why.into())), ..View::default() };
        });
    }
}

impl Shared {
    /// Reopens a voter's lane for as long as the file or the cluster names it.
    async fn keep_open(self: Arc<Self>, voter: String) {
        let (mut setup, mut turn) = (SHORTEST_SETUP, 0);
        while let Some(address) = self.address_or_forget(&voter, turn) {
            let link = match self.open_lane(&voter, &address, &mut setup).await {
                Ok(opened) => {
                    let Err(error) = self.run_lanes(&voter, &address, opened).await;
                    tracing::debug!(voter, address, %error, "a lane has ended");
                    Link::Failed(error)
                }
                Err(error) => {
                    tracing::debug!(voter, address, %error, "a lane did not open");
                    turn += 1;
                    self.voters.lock().census.note_silence(&address);
                    match error {
                        Error::PermissionDenied(_) => Link::Denied(error),
                        _ => Link::Failed(error),
                    }
                }
            };
            let is_unfit = matches!(link, Link::Failed(Error::Invalid(_)));
            self.set(&voter, link);
            sleep(if is_unfit { UNFIT_PAUSE } else { REOPEN_PAUSE }).await;
        }
    }

    /// The file's address and the cluster's own take turns until one works: either may be stale.
    fn address_or_forget(&self, voter: &str, turn: usize) -> Option<String> {
        let mut voters = self.voters.lock();
        let (filed, learned) = (self.config.voters.get(voter), voters.learned.get(voter));
        let address = if turn.is_multiple_of(2) { filed.or(learned) } else { learned.or(filed) };
        let address = address.cloned();
        if address.is_none() {
            voters.links.remove(voter);
        }
        address
    }

    async fn open_lane(&self, voter: &str, address: &str, setup: &mut Duration) -> Result<Opened> {
        let key_pair = self.config.newest_key_pair();
        // Our own files may soon be mended or renewed, so calls wait for that as in an outage.
        let endpoint = self.config.endpoint(voter, address, &key_pair);
        let endpoint = endpoint.map_err(|error| Error::Unavailable(error.to_string()))?;
        let Ok(opened) = timeout(*setup, Reader::open(endpoint)).await else {
            *setup = LONGEST_SETUP.min(*setup * 2);
            return Err(Error::Unavailable("it does not answer".into()));
        };
        *setup = SHORTEST_SETUP;
        let (reader, first) = opened?;
        let (notice, mut voters) = (first.notice.unwrap_or_default(), self.voters.lock());
        if let Some(caller) = first.caller {
            voters.census.admit(address, &caller.cluster, &notice)?;
            if *self.tenant.get_or_init(|| caller.tenant.clone()) != caller.tenant {
                let problem = "the certificate is now another tenant's; connect again";
                return Err(Error::Invalid(problem.into()));
            }
        }
        if voters.is_outdated(&notice) {
            return Err(outdated());
        }
        Ok(Opened { reader, notice, key_pair })
    }

    /// Runs a lane and its successors, until one fails. Each serves until the next is open.
    async fn run_lanes(
        self: &Arc<Self>,
        voter: &str,
        address: &str,
        mut opened: Opened,
    ) -> Result<Infallible> {
        loop {
            let Opened { mut reader, notice, key_pair } = opened;
            let lane = reader.lane.clone();
            let on_notice = |notice| self.set(voter, Link::Open(lane.clone(), notice));
            on_notice(notice);
            opened = tokio::select! {
                ended = reader.run(on_notice) => return ended,
                successor = self.successor(voter, address, &key_pair) => successor?,
            };
        }
    }

    /// A lane with a renewed certificate, since voters close all that have the old one at once. Or
    /// one to a leader that we cannot reach otherwise, since a load balancer may choose it next.
    async fn successor(&self, voter: &str, address: &str, own: &Arc<KeyPair>) -> Result<Opened> {
        let mut setup = SHORTEST_SETUP;
        loop {
            sleep(SUCCESSOR_CHECK).await;
            let seeks_leader = {
                let voters = self.voters.lock();
                let Some(Link::Open(_, notice)) = voters.links.get(voter) else { continue };
                if voters.is_outdated(notice) {
                    return Err(outdated());
                }
                !notice.leader.is_empty() && self.view.borrow().leader.is_none()
            };
            let is_renewed = !Arc::ptr_eq(own, &self.config.newest_key_pair());
            if (is_renewed || seeks_leader)
                && let Ok(opened) = self.open_lane(voter, address, &mut setup).await
                && (is_renewed || opened.notice.leading)
            {
                return Ok(opened);
            }
        }
    }

    fn set(self: &Arc<Self>, voter: &str, link: Link) {
        let mut voters = self.voters.lock();
        voters.links.insert(voter.into(), link);
        self.review(&mut voters);
    }

    /// Works out the view afresh, and opens a lane to any voter that has none.
    fn review(self: &Arc<Self>, voters: &mut Voters) {
        if voters.tasks.is_none() {
            return;
        }
        // Only a voter that leads or is current shows that its restore has taken effect.
        let serving = voters.trusted().filter(|(_, notice)| notice.leading || notice.is_current());
        voters.lineage = serving.map(|(_, notice)| notice.lineage()).fold(voters.lineage, u64::max);
        let newest =
            voters.trusted().map(|(_, notice)| notice).max_by_key(|notice| recency(notice));
        if let Some(notice) = newest {
            voters.learned = notice.voters.clone().into_iter().take(MOST_VOTERS).collect();
        }
        self.view.send_if_modified(|view| {
            let next = voters.view(view, self.config.certifies_cluster());
            let has_changed = next != *view;
            *view = next;
            has_changed
        });
        let Some(tasks) = &mut voters.tasks else { return };
        while tasks.try_join_next().is_some() {}
        for name in self.config.voters.keys().chain(voters.learned.keys()) {
            if !voters.links.contains_key(name) {
                voters.links.insert(name.clone(), Link::Opening);
                tasks.spawn(self.clone().keep_open(name.clone()));
            }
        }
    }
}

impl Voters {
    fn open(&self) -> impl Iterator<Item = (&String, &Lane, &Notice)> {
        self.links.iter().filter_map(|(name, link)| match link {
            Link::Open(lane, notice) if !self.is_outdated(notice) => Some((name, lane, notice)),
            _ => None,
        })
    }

    fn is_outdated(&self, notice: &Notice) -> bool {
        notice.lineage() < self.lineage
    }

    /// Not a voter that was restored apart from another that we hear. But a cluster that counts
    /// that other among its voters has outvoted it, and is still trusted.
    fn trusts(&self, notice: &Notice) -> bool {
        self.open().all(|(name, _, other)| {
            let is_apart = notice.lineage.zip(other.lineage).is_some_and(|(a, b)| a != b);
            !is_apart || notice.voters.contains_key(name)
        })
    }

    fn trusted(&self) -> impl Iterator<Item = (&Lane, &Notice)> {
        self.open()
            .map(|(_, lane, notice)| (lane, notice))
            .filter(|(_, notice)| self.trusts(notice))
    }

    fn view(&self, last: &View, certifies_cluster: bool) -> View {
        let leading = self.trusted().filter(|(_, notice)| notice.leading);
        let leader = leading.max_by_key(|(_, notice)| notice.term);
        let current = self.trusted().filter(|(_, notice)| notice.is_current());
        let mut denials = self.links.values().filter_map(|link| match link {
            Link::Denied(denial) => Some(denial),
            _ => None,
        });
        // A refusal names no cluster, so one alone may be from another cluster's voter.
        let is_ours = certifies_cluster || self.census.is_most(denials.clone().count());
        let denial = denials.next().filter(|_| is_ours).cloned();
        View {
            leader: leader.map(|(lane, _)| lane.clone()),
            active_epoch: leader.map_or(last.active_epoch, |(_, notice)| notice.active_epoch),
            format: leader.map_or(last.format, |(_, notice)| notice.format),
            current: current.map(|(lane, _)| lane.clone()).collect(),
            denial: denial.filter(|_| self.open().next().is_none()),
        }
    }
}

fn outdated() -> Error {
    Error::Invalid("its data is from before a restore that this client has seen".into())
}

fn recency(notice: &Notice) -> (u64, bool, bool) {
    (notice.term, notice.leading, !notice.leader.is_empty())
}
