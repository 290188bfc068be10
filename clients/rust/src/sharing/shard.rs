//! A shard that a member holds, and the one call that renews them all.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::holding::TRUSTED_SHARE;
use crate::proto::{Method, Renewals, Renewed};
use crate::step::ttl_ms;
use crate::{Client, Guard, Held, Result, lost};

pub const RENEWALS_IN_A_CALL: usize = 256;

/// A shard that a member holds. Write its sessions with [`Step::under`](crate::Step::under).
#[derive(Clone, Debug)]
pub struct Shard {
    /// From 0.
    pub number: u32,
    held: Arc<Held>,
    is_leaving: watch::Sender<bool>,
}

impl Shard {
    pub(super) fn new(number: u32, held: Held) -> Shard {
        Shard { number, held: Arc::new(held), is_leaving: watch::Sender::new(false) }
    }

    /// The proof of its lease.
    pub fn guard(&self) -> &Guard {
        self.held.guard()
    }

    /// As [`Held::is_lost`].
    pub fn is_lost(&self) -> bool {
        self.held.is_lost()
    }

    /// Waits until it is lost.
    pub async fn lost(&self) {
        self.held.lost().await;
    }

    /// Waits until it is to be handed over, while its guard is still good, or until it is lost.
    pub async fn leaving(&self) {
        let mut is_leaving = self.is_leaving.subscribe();
        tokio::select! {
            _ = is_leaving.wait_for(|&is_leaving| is_leaving) => {}
            () = self.lost() => {}
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        *self.is_leaving.borrow()
    }

    pub(super) fn set_leaving(&self) {
        self.is_leaving.send_replace(true);
    }

    pub(super) fn set_lost(&self) {
        self.held.lost.set();
    }
}

/// Those that it does not renew run out by their own clocks.
pub async fn renew(client: &Client, shards: &[Shard], ttl: Duration) -> Result<()> {
    let guards = shards.iter().map(|shard| shard.guard().clone()).collect();
    let renewals = Renewals { guards, ttl_ms: ttl_ms(ttl)?, keeper: client.keeper() };
    let (client, sent_at) = (client.with_timeout(ttl * 2 / 3), lost::now());
    let Renewed { stale, .. } = client.ask(Method::KeepAliveMany, &renewals).await?;
    for (at, shard) in (0..).zip(shards) {
        if stale.contains(&at) {
            shard.set_lost();
        }
        shard.held.lost.set_at(sent_at + ttl.mul_f64(TRUSTED_SHARE));
    }
    Ok(())
}
