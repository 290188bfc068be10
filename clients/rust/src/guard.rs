//! A holder's proof of its lease, and the forms in which a keeper sends it.

use prost::Message;

/// A holder's proof of its lease. Give the fence to any outside resource that can check it.
///
/// It stands in for the protocol's message, without the keeper: that is about whoever sends a
/// call, so it must not travel with a guard to another client.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Guard {
    /// The key that is leased.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Who holds it.
    #[prost(string, tag = "2")]
    pub owner: String,
    /// Higher than that of any earlier lease.
    #[prost(uint64, tag = "3")]
    pub fence: u64,
}

/// The field that [`Guard`] leaves out. Encoded messages merge, so it can follow a guard's bytes.
#[derive(Message)]
pub struct InGuard {
    #[prost(fixed64, tag = "4")]
    pub keeper: u64,
}

/// The same, to follow the bytes of a `KeepAliveRequest`.
#[derive(Message)]
pub struct InRenewal {
    #[prost(message, tag = "1")]
    pub guard: Option<InGuard>,
}
