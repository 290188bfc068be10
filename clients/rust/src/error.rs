//! Every way that a call can fail, sorted by what the failure proves.

use std::time::Duration;

use crate::Request;
use crate::proto::{self, Code};

const REJECTIONS: std::ops::RangeInclusive<i32> = 1..=19;

/// The result of any call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A request may have taken effect only after [`Unknown`](Error::Unknown) and
/// [`Forgotten`](Error::Forgotten). No message holds a key, owner, payload or request ID.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request has not run, and no attempt is on its way. It may be executed again.
    #[error("the request was not sent: {0}")]
    NotSent(String),
    /// The request may have run, or may yet. Execute it again, or void it; never make a new one.
    #[error("the request may have run ({cause}); execute it again, or void it")]
    Unknown {
        /// The request, under the ID that was last sent.
        request: Request,
        /// Why its outcome is not known.
        cause: String,
    },
    /// The request ran, a condition did not hold, and nothing changed. A retry gives the same.
    #[error("rejected: {message}")]
    Rejected {
        /// Which condition.
        reason: Reason,
        /// The position of the step that it belongs to.
        step: usize,
        /// The voter's words.
        message: String,
    },
    /// The request never ran and never will. Its steps may be sent as a new request.
    #[error("the request never runs: {0}")]
    Barred(Bar),
    /// The request may have run, but its epoch is retired, so the cluster no longer knows.
    #[error("the request may have run, and its epoch is retired; read its keys to find out")]
    Forgotten,
    /// A call that is safe to repeat got no answer in time.
    #[error("no quorum answered in time: {0}")]
    Unavailable(String),
    /// An argument, a setting or a file is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The certificate does not allow this.
    #[error("{0}")]
    PermissionDenied(String),
    /// The call needs a feature that not every voter has yet.
    #[error("{0}")]
    Unsupported(String),
    /// Events after a watch's revision are no longer kept. List again, and watch from there.
    #[error("{0}")]
    WatchGap(String),
    /// A payload cannot be opened with this keyring.
    #[error("the payload {0}")]
    BrokenSeal(&'static str),
    /// A voter sent something that this release cannot read.
    #[error("a voter's reply makes no sense: {0}")]
    Protocol(String),
}

/// The condition that a rejected request did not meet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// The key has a live lease.
    LeaseHeld {
        /// Who holds it.
        owner: String,
        /// The holder's fence.
        fence: u64,
        /// Until it ends, unless it is renewed.
        time_left: Duration,
    },
    /// The guard does not name the key's live lease, or the record has another fence.
    StaleFence,
    /// The key has a record.
    AlreadyExists,
    /// The key has no record.
    NoRecord,
    /// The record is at another generation.
    GenerationMismatch,
    /// The record is at another revision.
    RevisionMismatch,
    /// The lease that was named as a parent is itself a child.
    NestedLease,
    /// The tenant's keys or records would pass their quota.
    QuotaExceeded,
    /// The counter would pass one of its bounds, or overflow.
    OutOfRange,
    /// The key's record has a payload.
    NotACounter,
    /// Another record has the unique value.
    NotUnique {
        /// Of that record.
        key: String,
    },
    /// Every number below the pool's size is taken.
    PoolEmpty,
    /// This unsettled obligation blocks the key.
    Blocked(Box<proto::Obligation>),
    /// The number of a [`Code`]: a condition on facts or obligations, or one of a later release.
    Other(i32),
}

/// What keeps a request from ever running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Bar {
    /// Someone called [`void`](crate::Client::void) first.
    #[error("it was voided")]
    Voided,
    /// Its epoch had no room.
    #[error("history is full; see `fencepost status`")]
    HistoryFull,
    /// Its epoch closed before it arrived.
    #[error("its epoch has closed")]
    EpochClosed,
}

impl Error {
    /// The reason, if this is a rejection.
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Error::Rejected { reason, .. } => Some(reason),
            _ => None,
        }
    }

    /// What a voter's error says by itself, without regard to earlier attempts.
    pub(crate) fn from_wire(error: proto::Error) -> Error {
        let (code, message) = (error.code(), error.message);
        let reason = match code {
            Code::LeaseHeld => Reason::LeaseHeld {
                owner: error.owner,
                fence: error.fence,
                time_left: Duration::from_millis(error.time_left_ms),
            },
            Code::StaleFence => Reason::StaleFence,
            Code::AlreadyExists => Reason::AlreadyExists,
            Code::NoRecord => Reason::NoRecord,
            Code::GenerationMismatch => Reason::GenerationMismatch,
            Code::RevisionMismatch => Reason::RevisionMismatch,
            Code::NestedLease => Reason::NestedLease,
            Code::QuotaExceeded => Reason::QuotaExceeded,
            Code::OutOfRange => Reason::OutOfRange,
            Code::NotACounter => Reason::NotACounter,
            Code::NotUnique => Reason::NotUnique { key: error.key },
            Code::PoolEmpty => Reason::PoolEmpty,
            Code::Blocked => Reason::Blocked(Box::new(error.obligation.unwrap_or_default())),
            _ if REJECTIONS.contains(&error.code) => Reason::Other(error.code),

            Code::Voided => return Error::Barred(Bar::Voided),
            Code::HistoryFull if error.never_ran => return Error::Barred(Bar::HistoryFull),
            Code::EpochNotActive if error.never_ran => return Error::Barred(Bar::EpochClosed),
            Code::EpochNotActive => return Error::NotSent(message),
            Code::Retired => return Error::Forgotten,
            Code::WatchGap => return Error::WatchGap(message),
            Code::InvalidRequest | Code::RequestConflict => return Error::Invalid(message),
            Code::PermissionDenied => return Error::PermissionDenied(message),
            Code::Unsupported => return Error::Unsupported(message),
            Code::Overloaded | Code::NotLeader => return Error::Unavailable(message),
            _ => return Error::Protocol(format!("error {}: {message}", error.code)),
        };
        let step = error.step as usize;
        Error::Rejected { reason, step, message }
    }

    pub(crate) fn runtime_stopped(_: tokio::task::JoinError) -> Error {
        Error::Invalid("the client's runtime has stopped".into())
    }

    pub(crate) fn given_up() -> Error {
        Error::Rejected {
            reason: Reason::StaleFence,
            step: 0,
            message: "a release or transfer of this lease has been sent".into(),
        }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Error {
        Error::Protocol(error.to_string())
    }
}
