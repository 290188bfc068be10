//! `caller CLIENT_TOML` makes the calls of a fault run through the Rust client.
//!
//! Each line of input is a call, in JSON. Calls run at once, and each line of output answers one,
//! under its ID. A watch is answered with each of its events, and `do_job` with its record and
//! then its outcome. See `fencepost_bench.peers.native`.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context;
use fencepost::{
    Assignment, Change, Client, Error, Event, Guard, Lease, Outcome, Record, Request, Shard, Step,
    WatchOptions, WorkError,
};
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::time::{sleep, timeout};

#[derive(Deserialize)]
struct Line {
    id: u64,
    timeout: f64,
    call: Call,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Call {
    Get { key: String },
    Lease { key: String },
    Leases { prefix: String },
    KeepAlive { guard: GivenGuard, ttl: f64 },
    Release { guard: GivenGuard },
    Transition { steps: Vec<GivenStep> },
    DoJob { queue: String, owner: String, ttl: f64, busy: f64, counter: String },
    Belong { group: String, name: String, shards: u32, ttl: f64, seconds: f64 },
    Execute { saved: Vec<u8> },
    Watch { prefix: String, after: u64, leases: bool },
}

#[derive(Deserialize)]
struct GivenGuard {
    key: String,
    owner: String,
    fence: u64,
}

#[derive(Deserialize)]
struct GivenStep {
    key: String,
    lease: Option<LeaseAction>,
    mutation: Option<Mutation>,
    release: bool,
    /// Of a `Check`.
    if_revision: Option<u64>,
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
enum LeaseAction {
    Acquire { owner: String, ttl: f64 },
    AcquireUnder { parent: GivenGuard },
    Under { parent: GivenGuard },
    Guard(GivenGuard),
    Renew { guard: GivenGuard, ttl: f64 },
    Transfer { guard: GivenGuard, to: String, ttl: f64 },
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
enum Mutation {
    Create {
        payload: String,
        ephemeral: bool,
    },
    Update {
        payload: String,
        expected_generation: u64,
    },
    Put {
        payload: String,
        if_revision: Option<u64>,
        ephemeral: bool,
        unique: Option<BTreeMap<String, Pick>>,
        due: Option<Due>,
    },
    Add {
        amount: i64,
    },
    Delete {
        expected_generation: u64,
    },
    Remove {
        if_revision: Option<u64>,
    },
}

#[derive(Deserialize)]
struct Pick {
    size: u64,
}

#[derive(Deserialize)]
struct Due {
    queue: String,
    after: f64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let config = std::env::args().nth(1).context("usage: caller CLIENT_TOML")?;
    let client = Client::connect(config).await?;
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let Line { id, timeout, call } = serde_json::from_str(&line)?;
        let client = client.with_timeout(seconds(timeout));
        tokio::spawn(async move { answer(id, make(&client, id, call).await) });
    }
    Ok(())
}

async fn make(client: &Client, id: u64, call: Call) -> Result<Value, Error> {
    Ok(match call {
        Call::Get { key } => json!(client.get(&key).await?.map(record)),
        Call::Lease { key } => json!(client.lease(&key).await?.map(lease)),
        Call::Leases { prefix } => {
            let listing = client.leases(&prefix, Default::default()).await?;
            Value::Array(listing.map_ok(lease).try_collect().await?)
        }
        Call::KeepAlive { guard, ttl } => {
            lease(client.keep_alive(&guard.into(), seconds(ttl)).await?)
        }
        Call::Release { guard } => json!(client.release(&guard.into()).await?),
        Call::Transition { steps } => {
            outcome(client.transition(steps.into_iter().map(step)).await?)
        }
        Call::DoJob { queue, owner, ttl, busy, counter } => {
            let Ok(job) = timeout(seconds(1.0), client.take(&queue, &owner, seconds(ttl))).await
            else {
                return Ok(Value::Null);
            };
            let job = job?;
            let taken = record(job.record.clone());
            answer(id, Ok(taken));
            sleep(seconds(busy)).await;
            outcome(job.done([Step::unleased(counter).add(1)]).await?)
        }
        Call::Belong { group, name, shards, ttl, seconds: stay } => {
            let assignment = Assignment { shards, ttl: seconds(ttl), publish: "".into() };
            let failed = |error: WorkError| {
                error
                    .downcast()
                    .map_or_else(|other| Error::Protocol(other.to_string()), |error| *error)
            };
            let member = client
                .assign(&group, &name, assignment, move |shard| work(id, shard))
                .await
                .map_err(failed)?;
            sleep(seconds(stay)).await;
            json!(member.leave().await.map_err(failed)?)
        }
        Call::Execute { saved } => outcome(client.execute(&Request::from_bytes(saved)?).await?),
        Call::Watch { prefix, after, leases } => {
            let options = WatchOptions { after: Some(after), leases };
            let mut watch = client.watch(&prefix, options).await?;
            while let Some(next) = watch.next().await {
                answer(id, next.map(event));
            }
            Value::Null
        }
    })
}

/// When a member counted on a shard. It is reported when its work returns or is dropped.
struct Spell {
    id: u64,
    number: u32,
    seen: Vec<f64>,
}

impl Drop for Spell {
    fn drop(&mut self) {
        if let (Some(began), Some(ended)) = (self.seen.first(), self.seen.last()) {
            answer(self.id, Ok(json!([self.number, began, ended])));
        }
    }
}

async fn work(id: u64, shard: Shard) -> Result<(), WorkError> {
    let mut spell = Spell { id, number: shard.number, seen: vec![] };
    loop {
        let now = UNIX_EPOCH.elapsed()?.as_secs_f64();
        spell.seen.extend((!shard.is_lost()).then_some(now));
        if timeout(seconds(0.05), shard.leaving()).await.is_ok() {
            return Ok(());
        }
    }
}

fn answer(id: u64, result: Result<Value, Error>) {
    let line = match result {
        Ok(value) => json!({"id": id, "value": value}),
        Err(error) => json!({"id": id, "error": name_of(&error), "message": error.to_string()}),
    };
    println!("{line}");
}

/// The name of its variant, or of its reason if it is a rejection.
fn name_of(error: &Error) -> String {
    let described = error.reason().map_or(format!("{error:?}"), |reason| format!("{reason:?}"));
    described.chars().take_while(char::is_ascii_alphabetic).collect()
}

fn step(given: GivenStep) -> Step {
    let step = match given.lease {
        None => match given.if_revision {
            Some(revision) => Step::check(given.key, revision),
            None => Step::unleased(given.key),
        },
        Some(LeaseAction::Under { parent }) => Step::under(given.key, &parent.into()),
        Some(LeaseAction::Acquire { owner, ttl }) => Step::acquire(given.key, owner, seconds(ttl)),
        Some(LeaseAction::AcquireUnder { parent }) => {
            Step::acquire_under(given.key, &parent.into())
        }
        Some(LeaseAction::Guard(guard)) => Step::guarded(&guard.into()),
        Some(LeaseAction::Renew { guard, ttl }) => Step::renew(&guard.into(), seconds(ttl)),
        Some(LeaseAction::Transfer { guard, to, ttl }) => {
            Step::transfer(&guard.into(), to, seconds(ttl))
        }
    };
    let (mut step, revision, is_ephemeral) = match given.mutation {
        None => (step, None, false),
        Some(Mutation::Create { payload, ephemeral }) => (step.create(payload), None, ephemeral),
        Some(Mutation::Update { payload, expected_generation }) => {
            (step.update(payload, expected_generation), None, false)
        }
        Some(Mutation::Put { payload, if_revision, ephemeral, unique, due }) => {
            let picks = unique.into_iter().flatten();
            let put = picks.fold(step.put(payload), |put, (name, pick)| put.pick(name, pick.size));
            let put = due.into_iter().fold(put, |put, due| put.due(due.queue, seconds(due.after)));
            (put, if_revision, ephemeral)
        }
        Some(Mutation::Add { amount }) => (step.add(amount), None, false),
        Some(Mutation::Delete { expected_generation }) => {
            (step.delete(expected_generation), None, false)
        }
        Some(Mutation::Remove { if_revision }) => (step.remove(), if_revision, false),
    };
    if let Some(revision) = revision {
        step = step.if_revision(revision);
    }
    if is_ephemeral {
        step = step.ephemeral();
    }
    if given.release { step.release() } else { step }
}

impl From<GivenGuard> for Guard {
    fn from(GivenGuard { key, owner, fence }: GivenGuard) -> Guard {
        Guard { key, owner, fence }
    }
}

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

// Results have the fields of the Python client's.

fn outcome(outcome: Outcome) -> Value {
    let steps = outcome.steps().iter().map(|step| {
        let Guard { key, owner, fence } = &step.guard;
        let guard = json!({"key": key, "owner": owner, "fence": fence});
        json!({"guard": guard, "generation": step.generation.get(), "value": step.value})
    });
    json!({"revision": outcome.revision, "steps": steps.collect::<Value>()})
}

fn record(record: Record) -> Value {
    json!({
        "key": record.key,
        "payload": String::from_utf8_lossy(&record.payload),
        "generation": record.generation.get(),
        "fence": record.fence,
        "owner": record.owner,
        "revision": record.revision,
        "ephemeral": record.ephemeral,
        "unique": record.unique,
        "tags": record.tags,
        "value": record.value,
    })
}

fn lease(lease: Lease) -> Value {
    json!({
        "key": lease.guard.key,
        "owner": lease.guard.owner,
        "fence": lease.guard.fence,
        "time_left": lease.time_left.as_secs_f64(),
        "parent": lease.parent.map(|parent| parent.key),
    })
}

fn event(event: Event) -> Value {
    let (ended, reason) = event.ended.unzip();
    let since_epoch = event.time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let (kind, put, guard) = match event.change {
        Change::Put(put) => ("PUT", Some(record(put)), None),
        Change::Delete => ("DELETE", None, None),
        Change::Expire => ("EXPIRE", None, None),
        Change::LeaseEnded => ("LEASE_ENDED", None, ended),
        Change::LeaseGranted(guard) => ("LEASE_GRANTED", None, Some(guard)),
        _ => ("of another kind", None, None),
    };
    json!({
        "kind": kind,
        "key": event.key,
        "record": put,
        "revision": event.revision,
        "last_in_revision": event.is_last,
        "owner": guard.as_ref().map(|guard| &guard.owner),
        "fence": guard.as_ref().map(|guard| guard.fence),
        "time": since_epoch.map(|since| since.as_millis() as f64 / 1000.0),
        "caller": event.caller,
        "parent": event.parent,
        "reason": reason.map(|reason| match reason {
            fencepost::EndReason::ParentEnded => "PARENT_ENDED".into(),
            other => format!("{other:?}").to_uppercase(),
        }),
    })
}
