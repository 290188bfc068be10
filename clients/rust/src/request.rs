//! Requests: steps with the ID that makes them run at most once, and their outcomes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::SystemTime;

use bytes::Bytes;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::proto::{self, LeaseAction};
use crate::reading::texts_of;
use crate::{Error, Generation, Guard, Result};

const ID_LENGTHS: [usize; 2] = [16, 56];

/// Steps with an ID. However often it is sent, from any process, it runs at most once.
#[derive(Clone)]
pub struct Request(Arc<Inner>);

struct Inner {
    id: Bytes,
    /// What is sent. It is never encoded again, since protobuf has no canonical form.
    encoded: Bytes,
    transition: proto::Transition,
    /// Calls with this request that are running or may have put it in a log, and saved copies.
    doubts: AtomicUsize,
}

/// What a transition did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Its place in the order of all changes.
    pub revision: u64,
    pub(crate) steps: Vec<StepOutcome>,
}

/// What one step left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepOutcome {
    /// Of its lease. After a step without a lease it has no owner, and names no lease.
    pub guard: Guard,
    /// Of its record; 0 if the key has none afterwards.
    pub generation: Generation,
    /// Of its counter, after an `add`.
    pub value: Option<i64>,
    /// The values that it gave its record, with the numbers that were picked.
    pub unique: BTreeMap<String, String>,
}

impl Request {
    /// The request with its ID, to save or to hand to another process, in Rust or Python.
    ///
    /// From now on it counts as sent, since the copy may run without our knowing.
    pub fn to_bytes(&self) -> Bytes {
        self.add_doubt();
        self.encoded()
    }

    /// The request that `to_bytes` saved. Its past is not known, so it counts as sent.
    pub fn from_bytes(saved: impl Into<Bytes>) -> Result<Request> {
        let encoded = saved.into();
        let invalid = || Error::Invalid("the bytes are not a saved request with steps".into());
        let proto::Request { id, body, keeper, keeps } =
            Message::decode(encoded.clone()).map_err(|_| invalid())?;
        let transition = proto::Transition::decode(body).map_err(|_| invalid())?;
        // A keeper would speak for a client that is not this one.
        if keeper != 0 || keeps || transition.steps.is_empty() || !ID_LENGTHS.contains(&id.len()) {
            return Err(invalid());
        }
        Ok(Request(Arc::new(Inner { id, encoded, transition, doubts: AtomicUsize::new(1) })))
    }

    /// The key of each step.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.transition.steps.iter().map(|step| step.key.as_str())
    }

    pub(crate) fn new(transition: proto::Transition, epoch: u64) -> Request {
        let body = Bytes::from(transition.encode_to_vec());
        let id = make_id(epoch, &new_nonce(), &body);
        let encoded =
            proto::Request { id: id.clone(), body, ..Default::default() }.encode_to_vec().into();
        Request(Arc::new(Inner { id, encoded, transition, doubts: AtomicUsize::new(0) }))
    }

    /// The same steps under a new ID. Only for a request that is proven never to run.
    pub(crate) fn renumbered(&self, epoch: u64) -> Request {
        Request::new(self.0.transition.clone(), epoch)
    }

    pub(crate) fn encoded(&self) -> Bytes {
        self.0.encoded.clone()
    }

    /// What one client sends. With `keeps`, it goes on to keep the leases that the steps acquire.
    pub(crate) fn sent_by(&self, keeper: u64, keeps: bool) -> Bytes {
        let gives_up = |step: &proto::Step| step.release || step.lease() == LeaseAction::Transfer;
        if keeper == 0 || !(keeps || self.0.transition.steps.iter().any(gives_up)) {
            return self.encoded();
        }
        let envelope = proto::Request { keeper, keeps, ..Default::default() }.encode_to_vec();
        [&self.0.encoded[..], &envelope].concat().into() // encoded messages merge
    }

    pub(crate) fn id(&self) -> &Bytes {
        &self.0.id
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.0.id.first_chunk().map_or(0, |epoch| u64::from_be_bytes(*epoch))
    }

    pub(crate) fn add_doubt(&self) {
        self.0.doubts.fetch_add(1, SeqCst);
    }

    pub(crate) fn remove_doubt(&self) {
        self.0.doubts.fetch_sub(1, SeqCst);
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.0.doubts.load(SeqCst) > 0
    }

    /// The guards that are stale once it has run, since it releases or transfers their leases.
    pub(crate) fn guards_given_up(&self) -> impl Iterator<Item = Guard> {
        let steps = self.0.transition.steps.iter();
        steps
            .filter(|step| step.fence > 0)
            .filter(|step| step.release || step.lease() == LeaseAction::Transfer)
            .map(|step| guard_of(step, &step.owner, step.fence))
    }

    /// Reads a voter's outcome of this request.
    pub(crate) fn outcome(&self, wire: proto::Outcome) -> Result<Outcome> {
        if let Some(error) = wire.error {
            return Err(Error::from_wire(error));
        }
        let steps = &self.0.transition.steps;
        if wire.fences.len() != steps.len() || wire.generations.len() != steps.len() {
            return Err(Error::Protocol("an outcome lacks a result for each step".into()));
        }
        let results = wire.fences.into_iter().zip(wire.generations);
        let steps = steps.iter().zip(results).map(|(step, (fence, generation))| {
            let owner = match &step.parent {
                Some(parent) => &parent.owner,
                None if step.lease() == LeaseAction::Transfer => &step.new_owner,
                None => &step.owner,
            };
            let generation = Generation::seen_at(generation, wire.revision);
            let (guard, unique) = (guard_of(step, owner, fence), texts_of(step.unique.clone()));
            StepOutcome { guard, generation, value: None, unique }
        });
        let mut steps: Vec<_> = steps.collect();
        for result in wire.results {
            if let Some(step) = steps.get_mut(result.step as usize) {
                step.value = result.value;
                step.unique.extend(texts_of(result.picked));
            }
        }
        Ok(Outcome { revision: wire.revision, steps })
    }
}

impl PartialEq for Request {
    fn eq(&self, other: &Request) -> bool {
        self.0.encoded == other.0.encoded
    }
}

/// Shows no key, payload or ID, so an error that holds a request is safe to log.
impl std::fmt::Debug for Request {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Request of {} steps", self.keys().count())
    }
}

#[allow(clippy::indexing_slicing, reason = "every request has a step, and each step a result")]
impl Outcome {
    /// A result for each step, in their order.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.steps
    }

    /// The first step's guard.
    pub fn guard(&self) -> &Guard {
        &self.steps[0].guard
    }

    /// The first step's generation.
    pub fn generation(&self) -> Generation {
        self.steps[0].generation
    }

    /// The unique value that the first step to use this name gave its record.
    pub fn unique(&self, name: &str) -> Option<&str> {
        self.steps.iter().find_map(|step| step.unique.get(name)).map(String::as_str)
    }
}

fn guard_of(step: &proto::Step, owner: &str, fence: u64) -> Guard {
    Guard { key: step.key.clone(), owner: owner.into(), fence }
}

/// Six bytes of time, which keep the voters' index in order, and ten at random.
pub fn new_nonce() -> [u8; 16] {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() >> 16;
    ((time << 80) | (rand::random::<u128>() >> 48)).to_be_bytes()
}

fn make_id(epoch: u64, nonce: &[u8; 16], body: &[u8]) -> Bytes {
    let head = [&epoch.to_be_bytes()[..], nonce].concat();
    let hash = Sha256::new_with_prefix(b"fencepost/v2/request\0");
    let commitment = hash.chain_update(&head).chain_update(body).finalize();
    [&head[..], &commitment].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_matches_the_vector_of_the_protocol_page() {
        let nonce = std::array::from_fn(|at| at as u8 + 1);
        let id = make_id(258, &nonce, &hex::decode("0a0a0a016b10031a016f2001").unwrap());
        let expected = "00000000000001020102030405060708090a0b0c0d0e0f10\
                        6eb33e0560f921b85a965d3b44cfaaf7d00f3385cd2d7d152940fb5f1d1f3f11";
        assert_eq!(hex::encode(id), expected);
    }

    #[test]
    fn an_outcome_with_too_few_results_is_an_error() {
        let steps = vec![proto::Step::default()];
        let request = Request::new(proto::Transition { steps, action: None }, 1);
        assert!(matches!(request.outcome(Default::default()), Err(Error::Protocol(_))));
    }
}
