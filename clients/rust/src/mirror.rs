//! A local copy of the records under a prefix, which keeps itself up to date.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::proto::{self, EventPage, ListRequest, Method, RecordPage, WatchRequest, event::Kind};
use crate::watch::Follower;
use crate::{Client, Error, Record, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The records under a prefix. It shows whole revisions, never goes back, and catches up by itself
/// after an outage or a gap. It follows the cluster until its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Mirror {
    client: Client,
    state: watch::Receiver<State>,
    _following: Arc<JoinSet<()>>,
}

#[derive(Debug, Default)]
struct State {
    /// Still sealed, so that one that cannot be opened spoils no other.
    records: BTreeMap<String, proto::Record>,
    revision: u64,
    changed_at: u64,
    /// Why it does not follow, unless that is an outage.
    failure: Option<Error>,
}

/// Mirrors.
impl Client {
    /// Lists the records under the prefix, and from then on follows their changes.
    pub async fn mirror(&self, prefix: &str) -> Result<Mirror> {
        let (sender, state) = watch::channel(self.read_one_revision(prefix).await?);
        let mut following = JoinSet::new();
        following.spawn_on(self.clone().follow(prefix.into(), sender), &self.shared.runtime);
        Ok(Mirror { client: self.clone(), state, _following: Arc::new(following) })
    }

    /// Each page is of its own moment. The events since the first bring all to one revision.
    async fn read_one_revision(&self, prefix: &str) -> Result<State> {
        let mut query = ListRequest { prefix: prefix.into(), ..Default::default() };
        let mut state = State::default();
        let listed_at = loop {
            let page: RecordPage = self.ask(Method::ListRecords, &query).await?;
            if query.after.is_empty() {
                (state.revision, state.changed_at) = (page.revision, page.revision);
            }
            page.records.into_iter().for_each(|wire| state.insert(wire.key.clone(), wire));
            if page.resume_after.is_empty() {
                break page.revision;
            }
            query.after = page.resume_after;
        };
        while state.revision < listed_at {
            state.apply(self.ask(Method::Watch, &after(prefix, state.revision)).await?);
        }
        Ok(state)
    }

    async fn follow(self, prefix: String, state: watch::Sender<State>) {
        let follower = || Follower::new(&self, after(&prefix, state.borrow().revision));
        let mut events = follower();
        loop {
            let news = match events.next_page().await {
                Ok(page) => {
                    state.send_modify(|state| state.apply(page));
                    Ok(())
                }
                Err(Error::WatchGap(_)) => self.read_one_revision(&prefix).await.map(|listed| {
                    if listed.revision >= state.borrow().revision {
                        state.send_replace(listed);
                    }
                    events = follower();
                }),
                Err(error) => Err(error),
            };
            if let Err(error) = news {
                if !matches!(error, Error::Unavailable(_) | Error::WatchGap(_)) {
                    state.send_modify(|state| state.failure = Some(error));
                }
                sleep(RETRY_PAUSE).await; // a refusal may pass too, as when a certificate is renewed
            }
        }
    }
}

/// Reads fail while the cluster refuses the client. In an outage they give the last revision.
impl Mirror {
    /// The records are as they were at this revision.
    pub fn revision(&self) -> u64 {
        self.state.borrow().revision
    }

    /// The key's record, if it has one.
    pub fn get(&self, key: &str) -> Result<Option<Record>> {
        let state = self.state.borrow();
        state.check()?;
        state.records.get(key).map(|wire| self.client.record(key.into(), wire.clone())).transpose()
    }

    /// All records in order of key, and the one revision that they are of.
    pub fn snapshot(&self) -> Result<(Vec<Record>, u64)> {
        let state = self.state.borrow();
        state.check()?;
        let records =
            state.records.iter().map(|(key, wire)| self.client.record(key.clone(), wire.clone()));
        Ok((records.collect::<Result<_>>()?, state.revision))
    }

    /// Waits until a record changes after this revision, such as a snapshot's. To see your own
    /// write under the prefix, pass the revision before its outcome's.
    pub async fn changed(&self, after: u64) -> Result<()> {
        let mut state = self.state.clone();
        let waiting = state.wait_for(|state| state.changed_at > after || state.failure.is_some());
        waiting.await.map_err(|_| Error::Unavailable("the mirror has stopped".into()))?.check()
    }
}

impl State {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn apply(&mut self, page: EventPage) {
        for event in page.events {
            match (event.kind(), event.record) {
                (Kind::Put, Some(wire)) => self.insert(event.key, wire),
                (Kind::Delete | Kind::Expire, _) => drop(self.records.remove(&event.key)),
                _ => continue,
            }
            self.changed_at = event.revision;
        }
        (self.revision, self.failure) = (self.revision.max(page.revision), None);
    }

    /// Without what would soon be wrong, and with a copy of the payload, which frees its frame.
    fn insert(&mut self, key: String, wire: proto::Record) {
        let payload = Bytes::copy_from_slice(&wire.payload);
        self.records.insert(key, proto::Record { payload, time_left_ms: 0, due: None, ..wire });
    }
}

fn after(prefix: &str, revision: u64) -> WatchRequest {
    WatchRequest { prefix: prefix.into(), after: Some(revision), ..Default::default() }
}
