//! Linearizable reads of records and leases, one or a page at a time.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use crate::proto::{
    self, Attribute, CountPage, Key, LeasePage, LeaseQuery, LeaseReply, ListRequest, Method,
    ReadReply, ReadRequest, RecordPage,
};
use crate::step::attribute;
use crate::{Client, Error, Generation, Guard, Result};

/// A key's payload, as last written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its key.
    pub key: String,
    /// Opened, if the client has a keyring.
    pub payload: Bytes,
    /// 1 when it is created, and one more with each write.
    pub generation: Generation,
    /// Of the last writer.
    pub fence: u64,
    /// The last writer. Empty if it was written without a lease.
    pub owner: String,
    /// Of the last write.
    pub revision: u64,
    /// It ends with its key's lease.
    pub ephemeral: bool,
    /// From `get` and `list`, if it has a TTL.
    pub time_left: Option<Duration>,
    /// Values that no other record has, by name.
    pub unique: BTreeMap<String, String>,
    /// By name.
    pub tags: BTreeMap<String, String>,
    /// Of a counter, whose payload is empty.
    pub value: Option<i64>,
    /// If it is in a queue. Events lack it.
    pub due: Option<Due>,
}

/// When a record is due.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Due {
    /// In which queue.
    pub queue: String,
    /// From when it was read.
    pub after: Duration,
    /// How often it has been taken.
    pub attempts: u32,
}

/// Narrows [`Client::list_with`] and [`Client::count`]. The default lets every record through.
#[derive(Clone, Debug, Default)]
pub struct RecordFilter {
    /// Only those with this name and value among their tags.
    pub tag: Option<(String, String)>,
    /// Only those after this key.
    pub after: Option<String>,
    /// No more than this many.
    pub limit: Option<usize>,
}

impl RecordFilter {
    fn into_query(self, prefix: &str) -> ListRequest {
        let tag = self.tag.map(|(name, value)| attribute(name, value));
        let limit = self.limit.map_or(0, |limit| limit.try_into().unwrap_or(u32::MAX));
        let after = self.after.unwrap_or_default();
        ListRequest { prefix: prefix.into(), after, owner: None, tag, limit }
    }
}

/// A key's live lease.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Its key, owner and fence. The owner is empty if it is broken, and the key not yet free.
    pub guard: Guard,
    /// By the cluster's clock. A holder must count on its own, as [`Held`](crate::Held) does.
    pub time_left: Duration,
    /// Of a child lease.
    pub parent: Option<Guard>,
}

/// Narrows [`Client::leases`]. The default lets every lease through.
#[derive(Clone, Debug, Default)]
pub struct LeaseFilter {
    /// Only this owner's.
    pub owner: Option<String>,
    /// Only the children of the lease of this key.
    pub under: Option<String>,
}

/// A stream of items in order of key. Each page is current when it is read.
///
/// It goes on after [`Error::Unavailable`], which reports an outage, and after
/// [`Error::BrokenSeal`], which stands for one record. It ends after any other error.
pub struct Listing<T> {
    revision: u64,
    items: BoxStream<'static, Result<T>>,
}

struct Page<T> {
    items: Vec<Result<T>>,
    resume_after: String,
    revision: u64,
}

/// Reads.
impl Client {
    /// The key's record, if it has one.
    pub async fn get(&self, key: &str) -> Result<Option<Record>> {
        let reply: proto::RecordReply =
            self.ask(Method::GetRecord, &Key { key: key.into() }).await?;
        reply.record.map(|wire| self.record(key.into(), wire)).transpose()
    }

    /// The key's live lease, if it has one.
    pub async fn lease(&self, key: &str) -> Result<Option<Lease>> {
        let reply: LeaseReply = self.ask(Method::GetLease, &Key { key: key.into() }).await?;
        Ok((reply.fence > 0).then(|| LeaseReply { key: key.into(), ..reply }.into()))
    }

    /// The record of each of up to 1,024 keys, in their order, all as of one revision.
    pub async fn read(&self, keys: &[&str]) -> Result<Vec<Option<Record>>> {
        let mut query =
            ReadRequest { keys: keys.iter().map(|&key| key.into()).collect(), revisions: vec![] };
        let mut held = HashMap::new();
        // A reply has every key's revision, but only as many records as fit.
        loop {
            let reply: ReadReply = self.ask(Method::ReadRecords, &query).await?;
            held.extend(reply.records.into_iter().map(|wire| (wire.key.clone(), wire)));
            let wanted = keys.iter().zip(&reply.revisions);
            let found: Vec<_> =
                wanted.map(|(&key, &at)| held.get(key).filter(|_| at > 0)).collect();
            query.revisions =
                found.iter().map(|wire| wire.map_or(0, |wire| wire.revision)).collect();
            if query.revisions == reply.revisions {
                let open = |wire: &proto::Record| self.record(wire.key.clone(), wire.clone());
                return found.into_iter().map(|wire| wire.map(open).transpose()).collect();
            }
        }
    }

    /// The record that has this unique value.
    pub async fn find(&self, name: &str, value: &str) -> Result<Option<Record>> {
        let reply: proto::RecordReply =
            self.ask(Method::FindRecord, &attribute(name, value)).await?;
        reply.record.map(|wire| self.record(wire.key.clone(), wire)).transpose()
    }

    /// The records whose keys start with the prefix.
    pub async fn list(&self, prefix: &str) -> Result<Listing<Record>> {
        self.list_with(prefix, RecordFilter::default()).await
    }

    /// As [`list`](Client::list), with only some of them.
    pub async fn list_with(&self, prefix: &str, filter: RecordFilter) -> Result<Listing<Record>> {
        let most = filter.limit.unwrap_or(usize::MAX);
        let (client, first) = (self.clone(), filter.into_query(prefix));
        let listing = Listing::open(move |after| {
            let client = client.clone();
            let query = ListRequest { after: after.max(first.after.clone()), ..first.clone() };
            async move { Ok(client.page_of(client.ask(Method::ListRecords, &query).await?)) }
        });
        let Listing { revision, items } = listing.await?;
        Ok(Listing { revision, items: items.take(most).boxed() })
    }

    /// How many records [`list_with`](Client::list_with) would give, without sending them.
    pub async fn count(&self, prefix: &str, filter: RecordFilter) -> Result<u64> {
        let most = filter.limit.map_or(u64::MAX, |limit| limit as u64);
        let (mut query, mut total) = (ListRequest { limit: 0, ..filter.into_query(prefix) }, 0);
        loop {
            let page: CountPage = self.ask(Method::CountRecords, &query).await?;
            (total, query.after) = (total + page.count, page.resume_after);
            if query.after.is_empty() || total >= most {
                return Ok(total.min(most));
            }
        }
    }

    /// A queue's records in the order in which they are due, and then those that are taken.
    pub async fn jobs(&self, queue: &str) -> Result<Listing<Record>> {
        let (client, queue) = (self.clone(), queue.to_owned());
        Listing::open(move |after| {
            let (client, query) =
                (client.clone(), proto::QueueQuery { queue: queue.clone(), after });
            async move { Ok(client.page_of(client.ask(Method::ListJobs, &query).await?)) }
        })
        .await
    }

    /// The live leases whose keys start with the prefix.
    pub async fn leases(&self, prefix: &str, filter: LeaseFilter) -> Result<Listing<Lease>> {
        let (client, prefix) = (self.clone(), prefix.to_owned());
        Listing::open(move |after| {
            let (client, LeaseFilter { owner, under }) = (client.clone(), filter.clone());
            let query = LeaseQuery { prefix: prefix.clone(), after, owner, under };
            async move {
                let page: LeasePage = client.ask(Method::ListLeases, &query).await?;
                let items = page.leases.into_iter().map(|wire| Ok(wire.into())).collect();
                Ok(Page { items, resume_after: page.resume_after, revision: page.revision })
            }
        })
        .await
    }

    fn page_of(&self, page: RecordPage) -> Page<Record> {
        let items = page.records.into_iter().map(|wire| self.record(wire.key.clone(), wire));
        Page { items: items.collect(), resume_after: page.resume_after, revision: page.revision }
    }

    pub(crate) fn record(&self, key: String, wire: proto::Record) -> Result<Record> {
        let payload = match &self.shared.keyring {
            Some(keyring) if wire.value.is_none() => {
                keyring.open(self.pool().tenant()?, &key, &wire.payload)?.into()
            }
            // A copy, or a record that is kept would keep its whole frame in memory.
            _ => Bytes::copy_from_slice(&wire.payload),
        };
        Ok(Record {
            key,
            payload,
            generation: Generation::seen_at(wire.generation, wire.revision),
            fence: wire.fence,
            owner: wire.owner,
            revision: wire.revision,
            ephemeral: wire.ephemeral,
            time_left: (wire.time_left_ms > 0).then(|| Duration::from_millis(wire.time_left_ms)),
            unique: texts_of(wire.unique),
            tags: texts_of(wire.tags),
            value: wire.value,
            due: wire.due.map(|proto::Due { queue, after_ms }| Due {
                queue,
                after: Duration::from_millis(after_ms),
                attempts: wire.attempts,
            }),
        })
    }
}

pub fn texts_of(attributes: Vec<Attribute>) -> BTreeMap<String, String> {
    attributes.into_iter().map(|each| (each.name, each.value)).collect()
}

impl From<LeaseReply> for Lease {
    fn from(wire: LeaseReply) -> Lease {
        Lease {
            guard: Guard { key: wire.key, owner: wire.owner, fence: wire.fence },
            time_left: Duration::from_millis(wire.time_left_ms),
            parent: wire.parent,
        }
    }
}

impl<T> Listing<T> {
    /// The first page's. A watch from after it misses no change to what is listed.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

impl<T: Send + 'static> Listing<T> {
    /// `fetch` gives the page after a key.
    async fn open<Fetching>(fetch: impl Fn(String) -> Fetching + Send + 'static) -> Result<Self>
    where
        Fetching: Future<Output = Result<Page<T>>> + Send + 'static,
    {
        let first = fetch(String::new()).await?;
        let rest = stream::unfold(first.resume_after, move |after| {
            let fetching = (!after.is_empty()).then(|| fetch(after.clone()));
            async {
                let (items, resume_after) = match fetching?.await {
                    Ok(page) => (page.items, page.resume_after),
                    Err(outage @ Error::Unavailable(_)) => (vec![Err(outage)], after),
                    Err(error) => (vec![Err(error)], String::new()),
                };
                Some((stream::iter(items), resume_after))
            }
        });
        let items = stream::iter(first.items).chain(rest.flatten()).fuse().boxed();
        Ok(Listing { revision: first.revision, items })
    }
}

impl<T> Stream for Listing<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<T>>> {
        self.items.poll_next_unpin(context)
    }
}
