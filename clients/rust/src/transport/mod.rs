//! Calls on their way: room to wait in, retries until a deadline, and what is then in doubt.

mod census;
mod lane;
mod pool;
mod traffic;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::lane::Lane;
pub use self::pool::Pool;
use self::traffic::Priority;
pub use self::traffic::Subscription;
use crate::proto::{Code, Done, Method};
use crate::{Error, Result};

/// The largest payload, and 32 of the largest steps around it.
const REQUEST_BYTES: usize = 1_048_576 + 393_216;
/// Of calls under way: enough to fill the entries that a leader has in flight.
const WINDOW_BYTES: usize = 4 << 20;
/// What a small call counts as, so that the window holds at most 4,096.
const LEAST_CALL_BYTES: usize = 1024;
const URGENT_CALLS: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_millis(25);
const REST: Duration = Duration::from_millis(500);
/// A refused call pauses this much longer for each KiB, so a full window comes back at 2 MB/s.
const REFUSAL_PAUSE_PER_KIB: Duration = Duration::from_millis(2);

pub struct Transport {
    pub pool: Pool,
    window: Semaphore,
    /// Apart, so that no crowd of releases keeps a renewal waiting.
    renewals: Semaphore,
    releases: Semaphore,
}

/// Set once an attempt was sent, and no answer says that it stayed out of the log.
#[derive(Default)]
pub struct Doubt(AtomicBool);

impl Doubt {
    pub fn set(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Transport {
    pub fn new(pool: Pool) -> Transport {
        Transport {
            pool,
            window: Semaphore::new(WINDOW_BYTES),
            renewals: Semaphore::new(URGENT_CALLS),
            releases: Semaphore::new(URGENT_CALLS),
        }
    }

    /// Makes a call that is safe to repeat. An error in the reply becomes this call's error.
    pub async fn ask<Reply: Message + Default>(
        &self,
        method: Method,
        request: Bytes,
        deadline: Instant,
    ) -> Result<Reply> {
        decode(self.call(method, request, deadline, &Doubt::default()).await?)
    }

    /// Sends the same bytes to whoever leads, until one answers or the deadline passes. `doubt`
    /// tells of the attempts that were not answered, even if this future is dropped.
    pub async fn call(
        &self,
        method: Method,
        request: Bytes,
        deadline: Instant,
        doubt: &Doubt,
    ) -> Result<Bytes> {
        check_size(request.len())?;
        let mut last_refusal = None;
        let attempts = async {
            let _room = self.wait_for_room(method, request.len()).await;
            loop {
                let lane = self.pool.leader().await?;
                let mut attempt = lane.traffic.submit(method, request.clone(), doubt);
                let reply = tokio::select! {
                    biased;
                    Some(reply) = attempt.reply() => reply,
                    () = self.pool.leader_is_not(&lane) => continue,
                };
                let Some(error) = Done::decode(reply.clone()).ok().and_then(|done| done.error)
                else {
                    return Ok(reply);
                };
                let mut pause = RETRY_PAUSE;
                match error.code() {
                    Code::NotLeader => {}
                    // A new cluster opens its first epoch once every voter has been up.
                    Code::EpochNotActive if error.active_epoch == 0 => {}
                    // Its tenant is being slowed. If it would still be waiting at its deadline,
                    // it stays here, and so out of doubt.
                    Code::Overloaded if error.time_left_ms > 0 => {
                        let left = deadline.saturating_duration_since(Instant::now());
                        let has_time = left > REST + Duration::from_millis(error.time_left_ms);
                        pause = if has_time { REST } else { left + REST };
                    }
                    Code::Overloaded => {
                        pause += REFUSAL_PAUSE_PER_KIB * (request.len() >> 10) as u32;
                    }
                    Code::OutcomeUnknown => doubt.set(),
                    _ => return Ok(reply),
                }
                last_refusal = Some(error.message);
                sleep(pause).await;
            }
        };
        timeout_at(deadline, attempts).await.unwrap_or_else(|_| {
            let why = self.pool.why_no_leader().or(last_refusal);
            Err(Error::Unavailable(why.unwrap_or_else(|| "the leader did not answer".into())))
        })
    }

    async fn wait_for_room(&self, method: Method, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let size = bytes.max(LEAST_CALL_BYTES) as u32;
        match Priority::of(method) {
            Priority::Urgent if method == Method::Release => self.releases.acquire().await.ok(),
            Priority::Urgent => self.renewals.acquire().await.ok(),
            Priority::Plain => self.window.acquire_many(size).await.ok(),
            Priority::Parked => None,
        }
    }
}

/// Field 1 of every reply is its error.
pub fn decode<Reply: Message + Default>(reply: Bytes) -> Result<Reply> {
    match Done::decode(reply.clone())?.error {
        Some(error) => Err(Error::from_wire(error)),
        None => Ok(Reply::decode(reply)?),
    }
}

/// A call that is too large for a frame would end its lane, and with it other callers' calls.
pub fn check_size(request_bytes: usize) -> Result<()> {
    match request_bytes {
        ..=REQUEST_BYTES => Ok(()),
        size => Err(Error::Invalid(format!(
            "a request is at most {REQUEST_BYTES} bytes, with 1 MiB of payload; this has {size}"
        ))),
    }
}
