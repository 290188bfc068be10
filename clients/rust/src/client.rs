//! The client, and how it is opened.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tonic::transport::Channel;

use crate::config::Config;
use crate::lost::Holdings;
use crate::proto::Method;
use crate::transport::{Pool, Transport};
use crate::{Abandoned, Error, Keyring, Result};

/// A longer timeout counts as this, which a clock can add without overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// From this format on, a cluster knows keepers and the revisions at which generations were seen.
const FORMAT_3: u32 = 3;

/// A connection to a cluster. Clones share its lanes, which close when the last one is dropped.
///
/// Its lanes run on the runtime that it connected on. Once that is dropped, calls fail with
/// [`Error::Invalid`].
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) timeout: Duration,
}

pub(crate) struct Shared {
    pub transport: Transport,
    pub keyring: Option<Keyring>,
    pub holdings: Arc<Holdings>,
    pub abandoned: Mutex<Abandoned>,
    /// Random, and not 0. The cluster knows this run of the client by it.
    keeper: u64,
    /// For work that goes on after its caller has gone.
    pub runtime: Handle,
    /// These end with the client.
    _tasks: JoinSet<()>,
}

/// Settings for [`Client::connect_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    timeout: Duration,
    keyring: Option<Keyring>,
}

impl Default for Options {
    fn default() -> Options {
        Options { timeout: Duration::from_secs(10), keyring: None }
    }
}

impl Options {
    /// How long connecting and each call may take, with all retries. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Options {
        Options { timeout, ..self }
    }

    /// Seals every payload that is written, and opens every one that is read.
    pub fn keyring(self, keyring: Keyring) -> Options {
        Options { keyring: Some(keyring), ..self }
    }
}

impl Client {
    /// Reads a `client.toml`, opens a lane to each voter, and waits for a leader.
    pub async fn connect(config: impl AsRef<Path>) -> Result<Client> {
        Client::connect_with(config, Options::default()).await
    }

    /// As [`connect`](Client::connect), with other settings than the defaults.
    pub async fn connect_with(config: impl AsRef<Path>, options: Options) -> Result<Client> {
        let (holdings, mut tasks) = (Arc::<Holdings>::default(), JoinSet::new());
        let watched = holdings.clone();
        tasks.spawn(async move { watched.wake_after_suspends().await });
        let shared = Arc::new(Shared {
            transport: Transport::new(Pool::open(Config::load(config.as_ref())?)),
            keyring: options.keyring,
            holdings,
            abandoned: Mutex::default(),
            keeper: rand::random_range(1..=u64::MAX),
            runtime: Handle::current(),
            _tasks: tasks,
        });
        let client = Client { shared, timeout: options.timeout.min(LONGEST_TIMEOUT) };
        client.channel().await?;
        Ok(client)
    }

    /// A clone whose calls have another timeout.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Client {
        Client { shared: self.shared.clone(), timeout: timeout.min(LONGEST_TIMEOUT) }
    }

    /// A channel to the present leader, for the stubs in [`proto`](crate::proto). Nothing retries
    /// calls on it: after a failure, ask for a channel again.
    pub async fn channel(&self) -> Result<Channel> {
        match timeout_at(self.deadline(), self.pool().leader()).await {
            Ok(leader) => Ok(leader?.channel),
            Err(_) => Err(Error::Unavailable(self.pool().why_no_leader().unwrap_or_default())),
        }
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.shared.transport.pool
    }

    pub(crate) fn has_format_3(&self) -> bool {
        self.pool().format() >= FORMAT_3
    }

    /// 0, which is never encoded, while the cluster knows no keepers.
    pub(crate) fn keeper(&self) -> u64 {
        if self.has_format_3() { self.shared.keeper } else { 0 }
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Makes a call that is safe to repeat.
    pub(crate) async fn ask<Reply: Message + Default>(
        &self,
        method: Method,
        request: &impl Message,
    ) -> Result<Reply> {
        let request = request.encode_to_vec().into();
        self.shared.transport.ask(method, request, self.deadline()).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Client").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
