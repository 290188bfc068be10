//! Linearizable reads of records and leases, one or a page at a time.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use crate::proto::{self, Key, LeasePage, LeaseQuery, LeaseReply, ListRequest, Method, RecordPage};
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

    /// The records whose keys start with the prefix.
    pub async fn list(&self, prefix: &str) -> Result<Listing<Record>> {
        let (client, prefix) = (self.clone(), prefix.to_owned());
        Listing::open(move |after| {
            let client = client.clone();
            let query = ListRequest { prefix: prefix.clone(), after, owner: None };
            async move {
                let page: RecordPage = client.ask(Method::ListRecords, &query).await?;
                let records = page.records.into_iter();
                let items = records.map(|wire| client.record(wire.key.clone(), wire)).collect();
                Ok(Page { items, resume_after: page.resume_after, revision: page.revision })
            }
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

    pub(crate) fn record(&self, key: String, wire: proto::Record) -> Result<Record> {
        let payload = match &self.shared.keyring {
            Some(keyring) => keyring.open(self.pool().tenant()?, &key, &wire.payload)?.into(),
            // A copy, or a record that is kept would keep its whole frame in memory.
            None => Bytes::copy_from_slice(&wire.payload),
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
        })
    }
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
