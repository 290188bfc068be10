//! A session gateway: `cargo run --example gateway -- CLIENT_TOML NAME`. Run several, each with its
//! own name. It does what `examples/gateway.py` does, and can share a group with it.
//!
//! Each line of input, `UE CELL BYTES`, charges traffic to a session. One that is idle is billed.

use std::time::Duration;

use fencepost::{Assignment, Client, Error, Options, Record, Shard, Step, WorkError};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

const TTL: Duration = Duration::from_secs(3);
const IDLE: Duration = Duration::from_secs(2);
const CELL_LIMIT: i64 = 50;

async fn charge(
    client: &Client,
    shard: &Shard,
    key: &str,
    cell: &str,
    used: i64,
) -> Result<String, Error> {
    let old = client.get(key).await?;
    let cell = old.as_ref().map_or(cell, |session| &session.tags["cell"]);
    let session =
        Step::under(key, shard.guard()).put((used + old.as_ref().map_or(0, total)).to_string());
    let outcome = client.transition([
        session
            .if_revision(old.as_ref().map_or(0, |old| old.revision))
            .pick("ip", 65536)
            .tag("cell", cell),
        Step::unleased(format!("idle/{key}"))
            .put(key.to_owned())
            .due(format!("idle/{}", shard.number), IDLE),
        Step::unleased(format!("cell/{cell}")).add(old.is_none().into()).most(CELL_LIMIT),
    ]);
    Ok(format!("{key} has address {}", outcome.await?.unique("ip").unwrap_or_default()))
}

async fn bill_idle_sessions(client: &Client, shard: &Shard) -> Result<(), WorkError> {
    loop {
        let job = client.take(&format!("idle/{}", shard.number), &shard.guard().owner, TTL).await?;
        let Some(session) = client.get(str::from_utf8(&job.record.payload)?).await? else {
            continue;
        };
        let billing = job.done([
            Step::under(&session.key, shard.guard()).remove().release(),
            Step::unleased(format!("cell/{}", session.tags["cell"])).add(-1),
            Step::unleased("billed").add(total(&session)),
        ]);
        match billing.await {
            Ok(_) | Err(Error::Rejected { .. }) => {} // then it has woken up, or has another owner
            Err(error) => return Err(error.into()),
        }
    }
}

fn total(session: &Record) -> i64 {
    String::from_utf8_lossy(&session.payload).parse().unwrap_or_default()
}

#[tokio::main]
async fn main() -> Result<(), WorkError> {
    let [_, config, name] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: gateway CLIENT_TOML NAME".into());
    };
    let client =
        Client::connect_with(config, Options::default().timeout(Duration::from_secs(60))).await?;
    let (assignment, biller) =
        (Assignment { shards: 64, ttl: TTL, publish: "".into() }, client.clone());
    let work = move |shard: Shard| {
        let client = biller.clone();
        async move {
            tokio::select! {
                failure = bill_idle_sessions(&client, &shard) => failure,
                () = shard.leaving() => Ok(()),
            }
        }
    };
    let member = client.assign("gateway", name, assignment, work).await?;
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let [ue, cell, used] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("a line is `UE CELL BYTES`".into());
        };
        let key = format!("ue/{ue}");
        match member.shard_for(&key) {
            None => println!("{key} is another pod's"),
            Some(shard) => match charge(&client, &shard, &key, cell, used.parse()?).await {
                Err(Error::Rejected { message, .. }) => println!("{key} is refused: {message}"),
                answer => println!("{}", answer?),
            },
        }
    }
    member.leave().await
}
