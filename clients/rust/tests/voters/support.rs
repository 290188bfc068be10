//! Real voter processes on loopback. `fencepost` and its Python must be on the PATH.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fencepost::Client;
use fencepost::proto::{StatusRequest, voter_client::VoterClient};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const VOTERS: [&str; 3] = ["voter-1", "voter-2", "voter-3"];
const PORTS: u16 = 20;

pub struct Cluster {
    folder: TempDir,
    voters: BTreeMap<String, Child>,
    _claim: TcpListener,
}

impl Cluster {
    /// Made with `init`'s flags, and not yet started.
    pub fn made(flags: &[&str]) -> Cluster {
        let (base, _claim) = free_ports();
        let cluster = Cluster { folder: TempDir::new().unwrap(), voters: BTreeMap::new(), _claim };
        cluster
            .run("fencepost", &[&["init", ".", "--base-port", &base.to_string()], flags].concat());
        cluster
    }

    /// Voters that have taken a write, and a client of theirs.
    pub async fn started(flags: &[&str]) -> (Cluster, Client) {
        let mut cluster = Cluster::made(flags);
        for voter in VOTERS {
            if cluster.path(&format!("{voter}.toml")).exists() {
                cluster.start(voter);
            }
        }
        let patient = fencepost::Options::default().timeout(MINUTE);
        let client = Client::connect_with(cluster.path("client.toml"), patient).await.unwrap();
        until(async || client.put("started", "").await.is_ok()).await;
        (cluster, client)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn connect(&self) -> Client {
        Client::connect(self.path("client.toml")).await.unwrap()
    }

    pub fn start(&mut self, voter: &str) {
        let mut serve = Command::new("fencepost");
        serve.arg("serve").arg(self.path(&format!("{voter}.toml"))).stderr(Stdio::null());
        self.voters.insert(voter.into(), serve.spawn().unwrap());
    }

    pub fn kill(&mut self, voter: &str) {
        let mut process = self.voters.remove(voter).unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    pub fn freeze(&self, voters: &[&str]) {
        for voter in voters {
            kill_process(Pid::from_child(&self.voters[*voter]), Signal::STOP).unwrap();
        }
    }

    pub fn thaw(&self) {
        for process in self.voters.values() {
            kill_process(Pid::from_child(process), Signal::CONT).unwrap();
        }
    }

    pub async fn leader(&self) -> String {
        let admin = Client::connect(self.path("admin.toml")).await.unwrap();
        let mut voter = VoterClient::new(admin.channel().await.unwrap());
        voter.status(StatusRequest::default()).await.unwrap().into_inner().name
    }

    /// Runs a program in the cluster's folder, and returns what it printed.
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let done =
            Command::new(program).args(arguments).current_dir(&self.folder).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim().into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        while let Some(voter) = self.voters.keys().next().cloned() {
            self.kill(&voter);
        }
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + MINUTE;
    while !holds().await {
        assert!(Instant::now() < deadline, "the condition did not hold within a minute");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The first of a block of ports. Holding the last keeps other tests off the block.
fn free_ports() -> (u16, TcpListener) {
    let bind = |port| TcpListener::bind(("127.0.0.1", port));
    loop {
        let base = rand::random_range(500..1600) * PORTS;
        if let Ok(claim) = bind(base + PORTS - 1)
            && (base..base + PORTS - 1).all(|port| bind(port).is_ok())
        {
            return (base, claim);
        }
    }
}
