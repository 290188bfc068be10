//! When a holder must stop trusting its lease: by the clock, or because it has given the lease up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Notify;

use crate::{Guard, Request};

/// Linux's plain monotonic clock stops while the machine is suspended, and a lease's time does not.
#[cfg(target_os = "linux")]
const LEASE_CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const LEASE_CLOCK: ClockId = ClockId::Monotonic;

const SUSPEND_CHECK: Duration = Duration::from_millis(50);

/// The time on the clock that leases are counted by.
pub fn now() -> Duration {
    clock_gettime(LEASE_CLOCK).try_into().unwrap_or(Duration::MAX)
}

/// A flag that is set, for good, before the cluster could grant the key to anyone else.
#[derive(Debug)]
pub struct Lost {
    id: u64,
    /// The clock is read under this lock, so a flag that one thread saw set is never postponed.
    set_at: Mutex<Duration>,
    look_again: Notify,
}

impl Lost {
    /// It has no time limit until the first `set_at`.
    pub fn new() -> Arc<Lost> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = COUNT.fetch_add(1, Relaxed);
        Arc::new(Lost { id, set_at: Mutex::new(Duration::MAX), look_again: Notify::new() })
    }

    pub fn time_left(&self) -> Duration {
        let set_at = self.set_at.lock();
        set_at.saturating_sub(now())
    }

    pub fn set_at(&self, time: Duration) {
        let mut set_at = self.set_at.lock();
        if now() < *set_at {
            *set_at = time;
        }
    }

    pub fn set(&self) {
        *self.set_at.lock() = Duration::ZERO;
        self.look_again.notify_waiters();
    }

    pub async fn wait(&self) {
        loop {
            let look_again = self.look_again.notified();
            match self.time_left() {
                Duration::ZERO => return,
                left => drop(tokio::time::timeout(left, look_again).await),
            }
        }
    }
}

/// The leases that a client keeps, and the releases and transfers that it has sent.
#[derive(Default)]
pub struct Holdings(Mutex<HashMap<Guard, Holding>>);

#[derive(Default)]
struct Holding {
    /// Of each kept lease that ends with this guard: its own, and its children's.
    flags: HashMap<u64, Arc<Lost>>,
    /// What may yet end it, by request ID or by a plain call's nonce.
    releases: HashSet<Bytes>,
}

impl Holdings {
    /// Ties a flag to a guard. It is set at once if a release may be on its way.
    pub fn tie(&self, guard: &Guard, lost: &Arc<Lost>) {
        self.change(guard, |holding| {
            if !holding.releases.is_empty() {
                lost.set();
            }
            holding.flags.insert(lost.id, lost.clone());
        });
    }

    pub fn untie(&self, guard: &Guard, lost: &Lost) {
        self.change(guard, |holding| drop(holding.flags.remove(&lost.id)));
    }

    /// Call this before sending anything that releases or transfers the guard's lease.
    pub fn before_release(&self, guard: &Guard, id: &Bytes) {
        self.change(guard, |holding| {
            holding.flags.drain().for_each(|(_, lost)| lost.set());
            holding.releases.insert(id.clone());
        });
    }

    /// Call this once that has run, or never will.
    pub fn after_release(&self, guard: &Guard, id: &Bytes) {
        self.change(guard, |holding| _ = holding.releases.remove(id));
    }

    /// As `after_release`, unless another call has just begun to send the request.
    pub fn after_withdrawal(&self, guard: &Guard, request: &Request) {
        self.change(guard, |holding| {
            if !request.may_have_run() {
                holding.releases.remove(request.id());
            }
        });
    }

    /// Call this once the lease has surely ended. Any renewal is then refused.
    pub fn after_end(&self, guard: &Guard) {
        self.change(guard, |holding| holding.releases.clear());
    }

    /// Runs for ever. Timers stand still while the machine is suspended, so whenever the lease
    /// clock has jumped, this has every waiter look at it again.
    pub async fn wake_after_suspends(&self) {
        loop {
            let before = now();
            tokio::time::sleep(SUSPEND_CHECK).await;
            if now().saturating_sub(before) > 2 * SUSPEND_CHECK {
                let holdings = self.0.lock();
                let flags = holdings.values().flat_map(|holding| holding.flags.values());
                flags.for_each(|lost| lost.look_again.notify_waiters());
            }
        }
    }

    fn change(&self, guard: &Guard, change: impl FnOnce(&mut Holding)) {
        let mut holdings = self.0.lock();
        let holding = holdings.entry(guard.clone()).or_default();
        change(holding);
        if holding.flags.is_empty() && holding.releases.is_empty() {
            holdings.remove(guard);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_waiter_wakes_when_the_clock_has_jumped_past_its_timer() {
        let (holdings, lost) = (Holdings::default(), Lost::new());
        holdings.tie(&Guard::default(), &lost);
        let mut checking = Box::pin(holdings.wake_after_suspends());
        let mut waiting = Box::pin(lost.wait());
        assert_eq!(
            (checking.as_mut().now_or_never(), waiting.as_mut().now_or_never()),
            (None, None)
        );

        lost.set_at(now()); // its waiter's timer knows nothing of this
        std::thread::sleep(3 * SUSPEND_CHECK);
        tokio::select! {
            () = waiting => {}
            _ = tokio::time::timeout(Duration::from_secs(60), checking) => panic!("it sleeps on"),
        }
    }
}
