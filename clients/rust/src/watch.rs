//! A stream of changes, from whichever voter serves it, with no gap or repeat.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::time::{sleep, timeout_at};

use crate::proto::{self, EventPage, Method, WatchRequest, event::Kind, event::Reason};
use crate::transport::{Lane, Subscription};
use crate::{Client, Error, Guard, Record, Result};

const NO_ROOM_PAUSE: Duration = Duration::from_millis(100);

/// Settings for [`Client::watch`]. The default watches records and ends of leases, from now on.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchOptions {
    /// Start after this revision, such as a listing's.
    pub after: Option<u64>,
    /// Give [`Change::LeaseGranted`] too.
    pub leases: bool,
}

/// One change to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The key that changed.
    pub key: String,
    /// How it changed.
    pub change: Change,
    /// Events of one transition share it.
    pub revision: u64,
    /// No more events of this revision follow, so a later watch may start after it.
    pub is_last: bool,
    /// By the leader's clock, which may jump. `None` before format 3.
    pub time: Option<SystemTime>,
    /// The name in the certificate of whoever did it, or `None` if the cluster did.
    pub caller: Option<String>,
    /// With [`Change::LeaseEnded`], from format 3 on: the lease's last guard, and why it ended.
    pub ended: Option<(Guard, EndReason)>,
    /// With a child's [`Change::LeaseGranted`]: its parent's key.
    pub parent: Option<String>,
}

/// Why a lease ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// It was given up.
    Released,
    /// It was not renewed in time.
    Expired,
    /// It went to a new owner.
    Transferred,
    /// It was a child, and ended with its parent.
    ParentEnded,
    /// Another ended it than its holder.
    Broken,
}

/// What happened to an event's key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Its record was created or replaced.
    Put(Record),
    /// Its record was deleted.
    Delete,
    /// Its record ran out, or ended with its lease.
    Expire,
    /// Its lease was released or ran out.
    LeaseEnded,
    /// It was acquired or transferred.
    LeaseGranted(Guard),
}

/// Every change under a prefix, once and in order. Dropping `next()` loses nothing.
///
/// The stream goes on after [`Error::Unavailable`], which reports an outage, and after
/// [`Error::BrokenSeal`], which stands for one event. It ends after any other error.
pub struct Watch {
    start: u64,
    events: BoxStream<'static, Result<Event>>,
}

pub struct Follower {
    client: Client,
    /// Its `after` is the revision up to which every event has been taken into `unread`.
    request: WatchRequest,
    source: Option<(Lane, Subscription)>,
    unread: VecDeque<proto::Event>,
}

/// Watches.
impl Client {
    /// Starts a watch. Without `after`, it gives every change that is made once this has returned.
    pub async fn watch(&self, prefix: &str, options: WatchOptions) -> Result<Watch> {
        let WatchOptions { after, leases } = options;
        self.start_watch(WatchRequest { prefix: prefix.into(), after, leases, exact: false }).await
    }

    /// As [`watch`](Client::watch), for one key.
    pub async fn watch_key(&self, key: &str, options: WatchOptions) -> Result<Watch> {
        let WatchOptions { after, leases } = options;
        self.start_watch(WatchRequest { prefix: key.into(), after, leases, exact: true }).await
    }

    async fn start_watch(&self, request: WatchRequest) -> Result<Watch> {
        let mut follower = Follower::new(self, request);
        follower.source = Some(follower.subscribe().await?);
        let start = follower.request.after();
        let events = stream::unfold(Some(follower), |follower| async {
            let mut follower = follower?;
            let next = follower.next().await;
            let goes_on = matches!(next, Ok(_) | Err(Error::Unavailable(_) | Error::BrokenSeal(_)));
            Some((next, goes_on.then_some(follower)))
        });
        Ok(Watch { start, events: events.fuse().boxed() })
    }
}

impl Watch {
    /// The revision that it started after.
    pub fn start(&self) -> u64 {
        self.start
    }
}

impl Stream for Watch {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Event>>> {
        self.events.poll_next_unpin(context)
    }
}

impl Follower {
    pub fn new(client: &Client, request: WatchRequest) -> Follower {
        Follower { client: client.clone(), request, source: None, unread: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(wire) = self.unread.pop_front() {
                let is_last = self.unread.front().is_none_or(|next| next.revision != wire.revision);
                return self.event(wire, is_last);
            }
            self.unread = self.next_page().await?.events.into();
        }
    }

    pub async fn next_page(&mut self) -> Result<EventPage> {
        loop {
            let (lane, mut subscription) = match self.source.take() {
                Some(source) => source,
                None => self.subscribe().await?,
            };
            let page = tokio::select! {
                biased;
                page = subscription.next_page() => page,
                () = self.client.pool().is_no_longer_current(&lane) => {
                    subscription.end();
                    subscription.next_page().await
                }
            };
            if let Some(Err(Error::Unavailable(_))) = page {
                sleep(NO_ROOM_PAUSE).await; // or a reader that goes on would flood a full voter
            }
            let Some(page) = page.transpose()? else {
                self.request.after = Some(self.request.after().max(subscription.progress()));
                continue;
            };
            self.request.after = Some(self.request.after().max(page.revision));
            self.source = Some((lane, subscription));
            return Ok(page);
        }
    }

    async fn subscribe(&mut self) -> Result<(Lane, Subscription)> {
        // Only the leader can say where "now" is, or that `after` is of some other cluster.
        let now = WatchRequest { after: None, ..self.request.clone() };
        let EventPage { revision, .. } = self.client.ask(Method::Watch, &now).await?;
        let after = *self.request.after.get_or_insert(revision);
        if after > revision {
            return Err(Error::WatchGap(format!("revision {after} is ahead of the cluster's")));
        }
        let lane = timeout_at(self.client.deadline(), self.client.pool().current_lane()).await;
        let lane = lane.map_err(|_| Error::Unavailable("no voter serves subscriptions".into()))?;
        let subscription = lane.traffic.subscribe(&self.request);
        Ok((lane, subscription))
    }

    fn event(&self, wire: proto::Event, is_last: bool) -> Result<Event> {
        let (kind, reason, key) = (wire.kind(), wire.reason(), wire.key);
        let guard = Guard { key: key.clone(), owner: wire.owner, fence: wire.fence };
        let ended = end_reason(reason).map(|reason| (guard.clone(), reason));
        let change = match (kind, wire.record) {
            (Kind::Put, Some(record)) => Change::Put(self.client.record(key.clone(), record)?),
            (Kind::Delete, _) => Change::Delete,
            (Kind::Expire, _) => Change::Expire,
            (Kind::LeaseEnded, _) => Change::LeaseEnded,
            (Kind::LeaseGranted, _) => Change::LeaseGranted(guard),
            _ => return Err(Error::Protocol(format!("an event of kind {}", wire.kind))),
        };
        let since_epoch = Some(Duration::from_millis(wire.time_ms)).filter(|_| wire.time_ms > 0);
        Ok(Event {
            key,
            change,
            revision: wire.revision,
            is_last,
            time: since_epoch.map(|since| SystemTime::UNIX_EPOCH + since),
            caller: Some(wire.caller).filter(|name| !name.is_empty()),
            ended,
            parent: Some(wire.parent).filter(|key| !key.is_empty()),
        })
    }
}

fn end_reason(wire: Reason) -> Option<EndReason> {
    match wire {
        Reason::Unspecified => None,
        Reason::Released => Some(EndReason::Released),
        Reason::Expired => Some(EndReason::Expired),
        Reason::Transferred => Some(EndReason::Transferred),
        Reason::ParentEnded => Some(EndReason::ParentEnded),
        Reason::Broken => Some(EndReason::Broken),
    }
}
