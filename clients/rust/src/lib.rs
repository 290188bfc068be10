#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// Nothing that a voter sends may cause a panic.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::panic))]

mod client;
mod config;
mod error;
mod execution;
mod generation;
mod guard;
mod holding;
mod jobs;
mod lost;
mod mirror;
mod reading;
mod request;
mod sealing;
mod sharing;
mod step;
mod transport;
mod watch;

pub use client::{Client, Options};
pub use error::{Bar, Error, Reason, Result};
pub use execution::{Abandoned, Receipt};
pub use generation::Generation;
pub use guard::Guard;
pub use holding::Held;
pub use jobs::{Job, Queue};
pub use mirror::Mirror;
pub use reading::{Due, Lease, LeaseFilter, Listing, Record, RecordFilter};
pub use request::{Outcome, Request, StepOutcome};
pub use sealing::Keyring;
pub use sharing::{Assignment, Member, MemberStats, Routes, Shard, WorkError, shard_of};
pub use step::Step;
pub use watch::{Change, EndReason, Event, Watch, WatchOptions};

/// The generated messages and stubs. With [`Client::channel`], they reach facts, obligations and
/// an admin's calls.
#[allow(missing_docs, clippy::all, clippy::indexing_slicing)]
pub mod proto {
    pub use crate::Guard;

    tonic::include_proto!("fencepost");
}
