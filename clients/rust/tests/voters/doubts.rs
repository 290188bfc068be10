use std::time::Duration;

use fencepost::{Bar, Client, Error, Receipt, Request, Step};
use futures_util::FutureExt;
use tokio::time::timeout;

use crate::support::{Cluster, VOTERS, until};

const BRIEFLY: Duration = Duration::from_millis(300);

fn prepare(client: &Client, key: &str) -> Request {
    client.prepare([Step::unleased(key).put("v")]).unwrap()
}

#[tokio::test]
async fn a_request_is_replayed_and_a_voided_one_never_runs() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let (run, voided) = (prepare(&client, "run"), prepare(&client, "voided"));
    assert_eq!(client.status(&run).await, Ok(Receipt::NotYet));
    let first = client.execute(&run).await;
    assert_eq!(client.execute(&Request::from_bytes(run.to_bytes()).unwrap()).await, first);
    assert_eq!(client.void(&run).await, Ok(Receipt::Ran(first)));

    assert_eq!(client.void(&voided).await, Ok(Receipt::Barred(Bar::Voided)));
    assert_eq!(client.execute(&voided).await, Err(Error::Barred(Bar::Voided)));
    assert_eq!(client.get("voided").await, Ok(None));
}

#[tokio::test]
async fn an_outage_leaves_a_sent_request_unknown_and_an_unsent_one_not_sent() {
    let (mut cluster, client) = Cluster::started(&[]).await;
    let hasty = client.with_timeout(BRIEFLY);
    cluster.freeze(&VOTERS);
    let Err(Error::Unknown { request, .. }) = hasty.put("sent", "v").await else { panic!() };

    VOTERS.iter().for_each(|voter| cluster.kill(voter));
    until(async || hasty.channel().await.is_err()).await;
    assert!(matches!(hasty.put("unsent", "v").await, Err(Error::NotSent(_))));
    assert!(matches!(hasty.execute(&request).await, Err(Error::Unknown { .. })));
    let saved = prepare(&client, "saved");
    let loaded = Request::from_bytes(saved.to_bytes()).unwrap();
    assert!(matches!(hasty.execute(&loaded).await, Err(Error::Unknown { .. })));
    assert!(matches!(hasty.execute(&saved).await, Err(Error::Unknown { .. })));
    assert!(matches!(hasty.get("sent").await, Err(Error::Unavailable(_))));

    VOTERS.iter().for_each(|voter| cluster.start(voter));
    assert_eq!(client.execute(&request).await.unwrap().generation(), 1);
    assert_eq!(client.get("unsent").await, Ok(None));
}

#[tokio::test]
async fn a_dropped_write_is_never_sent_or_is_listed() {
    let (cluster, client) = Cluster::started(&[]).await;
    assert_eq!(client.put("early", "v").now_or_never(), None); // the lane has had no turn to run
    cluster.freeze(&VOTERS);
    timeout(BRIEFLY, client.put("late", "v")).await.unwrap_err();
    cluster.thaw();

    let abandoned = Vec::from(client.take_abandoned().requests);
    let [late] = &abandoned[..] else { panic!("{abandoned:?}") };
    assert!(late.keys().eq(["late"]));
    let has_run = matches!(client.void(late).await.unwrap(), Receipt::Ran(_));
    assert_eq!(client.get("late").await.unwrap().is_some(), has_run);
    assert_eq!(client.get("early").await, Ok(None));
    assert!(client.take_abandoned().requests.is_empty());
}

#[tokio::test]
async fn a_retired_request_is_forgotten_only_if_it_may_have_run() {
    let flags = ["--epoch-capacity", "4", "--epochs", "2", "--retention", "1s"];
    let (_cluster, client) = Cluster::started(&flags).await;
    let (run, unsent) = (prepare(&client, "run"), prepare(&client, "unsent"));
    client.execute(&run).await.unwrap();
    let handed_on = prepare(&client, "handed on");
    client.execute(&Request::from_bytes(handed_on.to_bytes()).unwrap()).await.unwrap();
    until(async || {
        client.put("filler", "").await.unwrap();
        client.status(&handed_on).await == Ok(Receipt::Forgotten)
    })
    .await;
    assert_eq!(client.execute(&run).await, Err(Error::Forgotten));
    assert_eq!(client.execute(&handed_on).await, Err(Error::Forgotten));
    assert_eq!(client.execute(&unsent).await, Err(Error::Barred(Bar::EpochClosed)));
}

#[tokio::test]
async fn full_history_bars_a_transition_at_its_deadline() {
    let (_cluster, client) = Cluster::started(&["--epoch-capacity", "1", "--epochs", "2"]).await;
    client.put("last", "").await.unwrap();
    let result = client.with_timeout(Duration::from_secs(3)).put("k", "").await;
    assert_eq!(result, Err(Error::Barred(Bar::HistoryFull)));
}

#[tokio::test]
async fn a_write_follows_a_frozen_leaders_successor_and_runs_once() {
    let (cluster, client) = Cluster::started(&[]).await;
    cluster.freeze(&[&cluster.leader().await]);
    let outcome = client.put("k", "v").await.unwrap();
    cluster.thaw();
    assert_eq!(client.put("k", "v").await.unwrap().generation(), outcome.generation() + 1);
    assert_eq!(outcome.generation(), 1);
}
