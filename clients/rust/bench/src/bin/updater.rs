//! `updater CLIENT_TOML SESSIONS UPDATES` creates sessions under one parent lease, and updates each
//! of them many times.
//!
//! A session's payload is the number of its updates. A session that an earlier run left goes on
//! from its own count.

use std::error::Error as AnyError;
use std::process::ExitCode;
use std::time::Duration;

use fencepost::{Bar, Client, Error, Guard, Outcome, Step};
use futures_util::{TryStreamExt, stream};

const TTL: Duration = Duration::from_secs(10);
const SESSIONS_AT_ONCE: usize = 1024;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [config, sessions, updates] = &arguments[..] else {
        eprintln!("usage: updater CLIENT_TOML SESSIONS UPDATES");
        return ExitCode::from(2);
    };
    let (Ok(sessions), Ok(updates)) = (sessions.parse(), updates.parse()) else {
        eprintln!("updater: SESSIONS and UPDATES are whole numbers");
        return ExitCode::from(2);
    };
    if let Err(error) = run(config, sessions, updates).await {
        eprintln!("updater: {error}");
        return ExitCode::FAILURE;
    }
    println!("{sessions} sessions, each updated {updates} times");
    ExitCode::SUCCESS
}

async fn run(config: &str, sessions: u64, updates: u64) -> Result<(), Box<dyn AnyError>> {
    let client = Client::connect(config).await?;
    let owner = format!("gateway-{}", std::process::id());
    let pod = client.hold("pod/gateway", &owner, TTL).await?;
    let serving = stream::iter((0..sessions).map(Ok))
        .try_for_each_concurrent(SESSIONS_AT_ONCE, |number| {
            serve(&client, pod.guard(), format!("ue/{number}"), updates)
        });
    let result = tokio::select! {
        result = serving => result,
        () = pod.lost() => return Err("the parent lease is lost".into()),
    };
    let released = pod.release().await; // which ends every session's lease; the records stay
    Ok(result.and(released)?)
}

async fn serve(client: &Client, pod: &Guard, key: String, updates: u64) -> Result<(), Error> {
    let acquire = Step::acquire_under(&key, pod);
    let (attach, generation) = match client.get(&key).await? {
        Some(record) => (acquire.if_fence(record.fence), record.generation.get()),
        None => (acquire.create("0"), 1),
    };
    let session = exactly_once(client, attach).await?;
    for generation in (generation..).take(updates as usize) {
        let update = Step::guarded(session.guard()).update(generation.to_string(), generation);
        exactly_once(client, update).await?;
    }
    Ok(())
}

/// Goes on through an outage that outlasts the client's timeout.
async fn exactly_once(client: &Client, step: Step) -> Result<Outcome, Error> {
    let mut result = client.transition([step.clone()]).await;
    loop {
        result = match result {
            Err(Error::Unknown { request, .. }) => client.execute(&request).await,
            Err(Error::NotSent(_) | Error::Barred(Bar::EpochClosed)) => {
                client.transition([step.clone()]).await
            }
            settled => return settled,
        };
    }
}
