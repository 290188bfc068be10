use fencepost::{Change, Error, Step, Watch, WatchOptions};
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::support::{Cluster, MINUTE, VOTERS};

async fn next(watch: &mut Watch) -> fencepost::Event {
    timeout(MINUTE, watch.next()).await.unwrap().unwrap().unwrap()
}

async fn next_generation(watch: &mut Watch) -> u64 {
    let Change::Put(record) = next(watch).await.change else { panic!("not a write") };
    record.generation.get()
}

#[tokio::test]
async fn a_watch_gives_each_kind_of_change_from_a_listings_revision() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let after = Some(client.list("ue/").await.unwrap().revision());
    client.put("other", "").await.unwrap();
    let create = Step::acquire("ue/1", "a", MINUTE).create("v").ephemeral();
    let created = client.transition([create]).await.unwrap();
    let record = client.get("ue/1").await.unwrap().unwrap();
    client.release(created.guard()).await.unwrap();
    client.put("ue/2", "").await.unwrap();
    client.delete("ue/2").await.unwrap();

    let mut watch = client.watch("ue/", WatchOptions { after, leases: true }).await.unwrap();
    let (granted, put) = (next(&mut watch).await, next(&mut watch).await);
    assert_eq!(granted.change, Change::LeaseGranted(created.guard().clone()));
    assert_eq!((granted.is_last, put.is_last, put.change), (false, true, Change::Put(record)));
    let ends = [next(&mut watch).await.change, next(&mut watch).await.change];
    assert!(ends.contains(&Change::Expire) && ends.contains(&Change::LeaseEnded));
    assert_eq!(next_generation(&mut watch).await, 1);
    assert_eq!(next(&mut watch).await.change, Change::Delete);
}

#[tokio::test]
async fn a_watch_has_no_gap_or_repeat_while_each_voter_is_killed_and_frozen() {
    let (mut cluster, client) = Cluster::started(&[]).await;
    let mut watch = client.watch("k", WatchOptions::default()).await.unwrap();
    let mut write_and_see = async || {
        let written = client.put("k", "").await.unwrap();
        assert_eq!(next_generation(&mut watch).await, written.generation());
    };
    for voter in VOTERS {
        cluster.freeze(&[voter]);
        write_and_see().await;
        cluster.kill(voter);
        write_and_see().await;
        cluster.start(voter);
    }
}

#[tokio::test]
async fn a_slow_reader_misses_nothing_while_the_events_are_kept_and_then_hears_of_the_gap() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let mut watch = client.watch("k", WatchOptions::default()).await.unwrap();
    let write_megabytes = async |count| {
        for _ in 0..count {
            client.put("k", vec![0; 1_000_000]).await.unwrap();
        }
    };
    write_megabytes(12).await;
    for generation in 1..=12 {
        assert_eq!(next_generation(&mut watch).await, generation);
    }

    write_megabytes(90).await;
    let rest: Vec<_> = timeout(MINUTE, watch.collect()).await.unwrap();
    assert!(matches!(rest.last(), Some(Err(Error::WatchGap(_)))));
}

#[tokio::test]
async fn a_revision_ahead_of_the_clusters_is_a_gap() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let ahead = WatchOptions { after: Some(u64::MAX), ..Default::default() };
    assert!(matches!(client.watch("", ahead).await, Err(Error::WatchGap(_))));
}
