//! `driver` puts the write jobs of `fencepost-bench compare` on fencepost or on etcd.
//!
//! It talks with `runs/native_compare.py` in lines of JSON. It reads the sessions' keys,
//! and writes each once. Then for each job: it reads the job, connects and warms up, says so, waits
//! for a line, runs the job, and gives its counts. Each session is read back after each job.

use std::io::stdin;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use etcd_client::{Certificate, Compare, CompareOp, ConnectOptions, Identity, TlsOptions};
use etcd_client::{KvClient, Txn, TxnOp};
use fencepost::{Guard, Step};
use futures_util::future::try_join_all;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

const PAYLOAD_BYTES: usize = 128;
const LEASE: Duration = Duration::from_secs(6 * 3600);
/// How many calls are in flight while sessions are created or read back, off the clock.
const LOADERS: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Store {
    Fencepost { config: PathBuf },
    Etcd { leader: String, certificates: PathBuf },
}

#[derive(Deserialize)]
struct Job {
    store: Store,
    callers: usize,
    clients: usize,
    warm_up_seconds: f64,
    seconds: f64,
}

#[derive(Clone)]
enum Client {
    Fencepost(fencepost::Client),
    Etcd(Box<KvClient>),
}

struct Session {
    key: String,
    guard: Option<Guard>,
    generation: u64,
}

// It needs well under a core for either store, and the servers need the rest.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let keys: Vec<String> = read_line().await?.context("the input has no keys")?;
    let sessions = keys.into_iter().map(|key| Session { key, guard: None, generation: 0 });
    let mut sessions: Vec<Session> = sessions.collect();
    while let Some(job) = read_line::<Job>().await? {
        let mut clients = Vec::new();
        for _ in 0..job.clients {
            clients.push(job.store.connect().await?);
        }
        let share = sessions.len().div_ceil(LOADERS);
        try_join_all(sessions.chunks_mut(share).map(|own| clients[0].clone().create(own))).await?;
        call(&clients, &mut sessions, job.callers, job.warm_up_seconds).await?;
        println!("{}", json!("ready"));

        read_line::<String>().await?;
        let mut latencies = call(&clients, &mut sessions, job.callers, job.seconds).await?;
        latencies.sort();
        let ms =
            |percent: usize| latencies[(latencies.len() - 1) * percent / 100].as_secs_f64() * 1e3;
        println!(
            "{}",
            json!({"operations": latencies.len(), "median_ms": ms(50), "p99_ms": ms(99)})
        );

        read_line::<String>().await?;
        try_join_all(sessions.chunks(share).map(|own| clients[0].clone().read_back(own))).await?;
        println!("{}", json!("read back"));
    }
    Ok(())
}

/// Each caller goes round its own sessions, one call at a time. Returns every call's latency.
async fn call(
    clients: &[Client],
    sessions: &mut Vec<Session>,
    callers: usize,
    seconds: f64,
) -> Result<Vec<Duration>> {
    let ends_at = Instant::now() + Duration::from_secs_f64(seconds);
    let mut shares: Vec<Vec<Session>> = (0..callers).map(|_| Vec::new()).collect();
    for (number, session) in sessions.drain(..).enumerate() {
        shares[number % callers].push(session);
    }
    let tasks = shares.into_iter().zip(clients.iter().cloned().cycle());
    let tasks = tasks.map(|(own, client)| tokio::spawn(client.write_until(own, ends_at)));
    let mut latencies = Vec::new();
    for result in try_join_all(tasks).await? {
        let (own, taken) = result?;
        sessions.extend(own);
        latencies.extend(taken);
    }
    Ok(latencies)
}

impl Store {
    /// The client shares no connection with any other.
    async fn connect(&self) -> Result<Client> {
        match self {
            Store::Fencepost { config } => {
                Ok(Client::Fencepost(fencepost::Client::connect(config).await?))
            }
            Store::Etcd { leader, certificates } => {
                let options = ConnectOptions::new().with_tls(tls_from(certificates)?);
                let mut client = etcd_client::Client::connect([leader], Some(options)).await?;
                client.status().await?; // it connects at its first call
                Ok(Client::Etcd(Box::new(client.kv_client())))
            }
        }
    }
}

impl Client {
    async fn create(mut self, sessions: &mut [Session]) -> Result<()> {
        for session in sessions.iter_mut().filter(|session| session.generation == 0) {
            self.write(session).await?;
        }
        Ok(())
    }

    async fn write_until(
        mut self,
        mut sessions: Vec<Session>,
        ends_at: Instant,
    ) -> Result<(Vec<Session>, Vec<Duration>)> {
        let mut latencies = Vec::new();
        for at in (0..sessions.len()).cycle() {
            let began = Instant::now();
            self.write(&mut sessions[at]).await?;
            latencies.push(began.elapsed());
            if Instant::now() >= ends_at {
                break;
            }
        }
        Ok((sessions, latencies))
    }

    /// A guarded write and its receipt. For etcd that is two compares and two puts.
    async fn write(&mut self, session: &mut Session) -> Result<()> {
        let (key, generation) = (session.key.as_str(), session.generation);
        let payload = payload(key, generation + 1);
        match self {
            Client::Fencepost(client) => {
                let step = match &session.guard {
                    Some(guard) => Step::guarded(guard).update(payload, generation),
                    None => Step::acquire(key, "bench", LEASE).create(payload),
                };
                let outcome = client.transition([step]).await?;
                session.guard.get_or_insert_with(|| outcome.guard().clone());
            }
            Client::Etcd(client) => {
                let receipt = [&b"receipt/"[..], &rand::random::<[u8; 16]>()].concat();
                let txn = Txn::new()
                    .when([
                        Compare::version(key, CompareOp::Equal, generation as i64),
                        Compare::version(receipt.clone(), CompareOp::Equal, 0),
                    ])
                    .and_then([
                        TxnOp::put(key, payload, None),
                        TxnOp::put(receipt.clone(), (generation + 1).to_string(), None),
                    ])
                    .or_else([TxnOp::get(receipt, None)]);
                ensure!(client.txn(txn).await?.succeeded(), "etcd has refused a write");
            }
        }
        session.generation += 1;
        Ok(())
    }

    async fn read_back(mut self, sessions: &[Session]) -> Result<()> {
        for Session { key, generation, .. } in sessions {
            let found = match &mut self {
                Client::Fencepost(client) => client
                    .get(key)
                    .await?
                    .map(|record| (record.generation.get(), record.payload.into())),
                Client::Etcd(client) => {
                    let reply = client.get(key.as_str(), None).await?;
                    reply.kvs().first().map(|pair| (pair.version() as u64, pair.value().into()))
                }
            };
            let expected = (*generation, payload(key, *generation));
            ensure!(found == Some(expected), "a write was lost or repeated");
        }
        Ok(())
    }
}

fn payload(key: &str, generation: u64) -> Vec<u8> {
    let mut payload = format!("{key}@{generation}").into_bytes();
    payload.resize(PAYLOAD_BYTES, b'.');
    payload
}

fn tls_from(folder: &Path) -> Result<TlsOptions> {
    let read = |name| std::fs::read(folder.join(name));
    Ok(TlsOptions::new()
        .ca_certificate(Certificate::from_pem(read("ca.pem")?))
        .identity(Identity::from_pem(read("cert.pem")?, read("key.pem")?)))
}

/// None at the end of the input.
async fn read_line<T: DeserializeOwned>() -> Result<Option<T>> {
    let line = tokio::task::spawn_blocking(|| stdin().lines().next()).await?.transpose()?;
    Ok(line.map(|line| serde_json::from_str(&line)).transpose()?)
}
