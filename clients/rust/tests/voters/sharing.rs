//! Mirrors, slots and groups.

use std::time::Duration;

use fencepost::{Assignment, Error, Shard, Step, WorkError};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use crate::support::{Cluster, MINUTE, until};

#[tokio::test]
async fn a_mirror_of_many_pages_shows_whole_revisions_through_a_failover() {
    let (mut cluster, client) = Cluster::started(&[]).await;
    try_join_all((0..1500).map(|n| client.put(format!("k/{n}"), ""))).await.unwrap();
    let mirror = client.mirror("k/").await.unwrap();
    assert_eq!(mirror.snapshot().unwrap().0.len(), 1500);
    let leader = cluster.leader().await;
    cluster.kill(&leader);
    let steps = [Step::unleased("k/0").remove(), Step::unleased("k/1").put("new")];
    mirror.changed(client.transition(steps).await.unwrap().revision - 1).await.unwrap();
    assert_eq!(mirror.get("k/0").unwrap(), None);
    assert_eq!(mirror.get("k/1").unwrap().unwrap().payload, "new");
}

#[tokio::test]
async fn slots_let_in_as_many_as_there_are() {
    let (_cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let slot = || client.hold_slot("s/", 2, "o", MINUTE);
    let (first, second) = (slot().await.unwrap(), slot().await.unwrap());
    assert_eq!((first.guard().key.as_str(), second.guard().key.as_str()), ("s/0", "s/1"));
    assert!(timeout(Duration::from_millis(200), slot()).await.is_err());
    second.release().await.unwrap();
    assert_eq!(slot().await.unwrap().guard().key, "s/1");
    assert!(matches!(client.hold_slot("s1", 2, "o", MINUTE).await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn members_share_shards_save_before_a_handover_and_leave_when_work_fails() {
    let (_cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let with = |shards| Assignment { shards, ttl: Duration::from_secs(3), publish: "there".into() };
    let saver = client.clone();
    let save = move |shard: Shard| {
        let client = saver.clone();
        async move {
            shard.leaving().await;
            client
                .transition([Step::under(format!("saved/{}", shard.number), shard.guard()).add(1)])
                .await?;
            Ok::<_, WorkError>(())
        }
    };
    let a = client.assign("g", "a", with(8), save.clone()).await.unwrap();
    let b = client.assign("g", "b", with(8), save.clone()).await.unwrap();
    until(async || (a.shards().len(), b.shards().len()) == (4, 4)).await;
    let other_count = client.assign("g", "c", with(9), save).await;
    assert!(other_count.err().unwrap().to_string().contains("has 8 shards"));
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!((a.stats().lost, a.stats().handed_over), (0, 4));

    a.leave().await.unwrap();
    until(async || b.shards().len() == 8).await;
    assert_eq!(client.count("saved/", Default::default()).await.unwrap(), 8);
    let route = client.routes("g").await.unwrap().owner_of("k").unwrap().unwrap();
    assert_eq!(route.fence, b.shard_for("k").unwrap().guard().fence);

    let failing = client.assign("g", "c", with(8), async |_| Err("no".into())).await;
    let failure = match failing {
        Ok(member) => {
            member.failed().await;
            member.leave().await.unwrap_err()
        }
        Err(failure) => failure,
    };
    assert_eq!(failure.to_string(), "no");
    until(async || b.shards().len() == 8).await;
}
