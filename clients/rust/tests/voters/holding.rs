use std::time::Duration;

use fencepost::{Reason, Step};
use futures_util::FutureExt;
use tokio::time::timeout;

use crate::support::{Cluster, MINUTE, VOTERS, until};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_lease_is_kept_past_its_ttl_through_a_leader_kill_and_passes_on_when_dropped() {
    let (mut cluster, client) = Cluster::started(&[]).await;
    let held = client.hold("k", "a", 6 * SECOND).await.unwrap();
    let rival = cluster.connect().await;
    let waiting = tokio::spawn(async move { rival.hold("k", "b", MINUTE).await });
    cluster.kill(&cluster.leader().await);
    timeout(8 * SECOND, held.lost()).await.unwrap_err();
    assert_eq!(&client.lease("k").await.unwrap().unwrap().guard, held.guard());

    let fence = held.guard().fence;
    drop(held);
    let next = waiting.await.unwrap().unwrap();
    assert!(next.guard().fence > fence);
    next.release().await.unwrap();
    assert_eq!(client.lease("k").await, Ok(None));
}

#[tokio::test]
async fn a_lease_is_lost_in_an_outage_and_stays_lost() {
    let (cluster, client) = Cluster::started(&[]).await;
    let held = client.hold("k", "a", 2 * SECOND).await.unwrap();
    cluster.freeze(&VOTERS);
    assert!(held.time_left() <= Duration::from_millis(1960));
    timeout(MINUTE, held.lost()).await.unwrap();
    cluster.thaw();
    cluster.connect().await.hold("k", "b", MINUTE).await.unwrap().release().await.unwrap();
    assert!(held.is_lost());
}

#[tokio::test]
async fn a_stalled_holder_knows_of_the_loss_before_any_of_its_tasks_has_run() {
    let (cluster, client) = Cluster::started(&[]).await;
    let held = client.hold("k", "a", 2 * SECOND).await.unwrap();
    cluster.run("fencepost", &["lock", "k", "--config", "client.toml", "--", "true"]);
    assert!(held.is_lost());
}

#[tokio::test]
async fn a_parent_and_its_child_are_lost_before_a_transfer_is_sent() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let pod = client.hold("pod", "a", MINUTE).await.unwrap();
    let child = client.transition([Step::acquire_under("ue/1", pod.guard())]).await.unwrap();
    let child = client.keep(child.guard(), MINUTE).await.unwrap();
    assert!(!pod.is_lost() && !child.is_lost());

    let mut transfer = Box::pin(client.transition([Step::transfer(pod.guard(), "b", MINUTE)]));
    assert_eq!(transfer.as_mut().now_or_never(), None);
    assert!(pod.is_lost() && child.is_lost());
    // A renewal would overtake the transfer, and succeed.
    let (again, child_again) =
        tokio::join!(client.keep(pod.guard(), MINUTE), client.keep(child.guard(), MINUTE));
    assert_eq!(again.unwrap_err().reason(), Some(&Reason::StaleFence));
    assert_eq!(child_again.unwrap_err().reason(), Some(&Reason::StaleFence));

    let heir = client.keep(transfer.await.unwrap().guard(), MINUTE).await.unwrap();
    pod.release().await.unwrap();
    assert_eq!(client.lease("ue/1").await.unwrap().unwrap().parent.as_ref(), Some(heir.guard()));
}

#[tokio::test]
async fn a_hold_that_is_dropped_at_any_moment_leaves_no_lease_behind() {
    let (_cluster, client) = Cluster::started(&[]).await;
    for milliseconds in 0..30 {
        drop(
            timeout(Duration::from_millis(milliseconds), client.hold("k", "a", 60 * MINUTE)).await,
        );
        let next = timeout(MINUTE, client.hold("k", "b", MINUTE)).await.unwrap();
        next.unwrap().release().await.unwrap();
    }
}

#[tokio::test]
async fn a_release_that_was_dropped_unsent_does_not_stop_a_lease_from_being_kept() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let won = client.transition([Step::acquire("k", "a", MINUTE)]).await.unwrap();
    assert_eq!(client.release(won.guard()).now_or_never(), None);
    assert!(!client.keep(won.guard(), MINUTE).await.unwrap().is_lost());
}

#[tokio::test]
async fn a_release_by_someone_else_is_noticed_at_the_next_renewal() {
    let (cluster, client) = Cluster::started(&[]).await;
    let held = client.hold("k", "a", 3 * SECOND).await.unwrap();
    cluster.connect().await.release(held.guard()).await.unwrap();
    until(async || held.is_lost()).await;
}
