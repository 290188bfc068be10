use std::time::Duration;

use fencepost::proto::{Name, facts_client::FactsClient};
use fencepost::{Error, Reason, Request, Step};
use futures_util::FutureExt;
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout};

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

#[tokio::test]
async fn a_kept_lease_goes_to_nobody_else_until_its_keeper_has_heard() {
    let (cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let rival = cluster.connect().await;
    let won = client.transition([Step::acquire("kept", "a", MINUTE)]).await.unwrap();
    let kept = client.keep(won.guard(), 3 * SECOND);
    for held in [kept.await.unwrap(), client.hold("held", "a", 3 * SECOND).await.unwrap()] {
        let transfer = rival.transition([Step::transfer(held.guard(), "b", MINUTE)]).await;
        assert!(matches!(transfer.unwrap_err().reason(), Some(Reason::LeaseHeld { .. })));
        rival.release(held.guard()).await.unwrap();
        // The first lease has most of a minute left, so only its keeper's word frees the key.
        let next = timeout(20 * SECOND, rival.hold(&held.guard().key, "b", MINUTE)).await;
        assert!(held.is_lost() && !next.unwrap().unwrap().is_lost());
    }
}

#[tokio::test]
async fn a_keepers_own_release_and_a_plain_renewal_leave_no_keeper() {
    let (cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let held = client.hold("k", "a", MINUTE).await.unwrap();
    let request = client.prepare([Step::guarded(held.guard()).release()]).unwrap();
    client.execute(&request).await.unwrap();
    assert_eq!(client.lease("k").await, Ok(None));
    assert_eq!(Request::from_bytes(request.to_bytes()), Ok(request));

    let won = client.transition([Step::acquire("k", "a", MINUTE)]).await.unwrap();
    client.keep_alive(won.guard(), MINUTE).await.unwrap();
    cluster.connect().await.release(won.guard()).await.unwrap();
    assert_eq!(client.lease("k").await, Ok(None));
}

#[test]
fn a_hold_fails_at_once_when_the_clients_runtime_has_been_dropped() {
    let (_cluster, client) = Runtime::new().unwrap().block_on(Cluster::started(&["--voters", "1"]));
    let holding = async { timeout(5 * SECOND, client.hold("k", "a", MINUTE)).await };
    let result = Runtime::new().unwrap().block_on(holding).unwrap();
    assert!(matches!(result, Err(Error::Invalid(why)) if why.contains("runtime")));
}

#[tokio::test]
async fn a_lease_outlasts_the_certificate_that_it_was_taken_with() {
    let (cluster, _) = Cluster::started(&["--voters", "1"]).await;
    let renew =
        |life| cluster.run("fencepost", &["cert", "renew", ".", "client", "--valid-for", life]);
    renew("6s");
    let client = cluster.connect().await;
    let mut old_lane = FactsClient::new(client.channel().await.unwrap());
    let held = client.hold("k", "a", 4 * SECOND).await.unwrap();
    let rival = client.clone();
    let waiting = tokio::spawn(async move { rival.hold("k", "b", MINUTE).await });
    renew("1h");
    // From here on there is a call at every moment, also when the voter closes the old lane.
    while old_lane.get_fact(Name { name: "n".into() }).await.is_ok() {
        client.get("k").await.unwrap();
    }
    let mut new_lane = FactsClient::new(client.channel().await.unwrap());
    new_lane.get_fact(Name { name: "n".into() }).await.unwrap();
    let until = Instant::now() + 2 * SECOND;
    while Instant::now() < until {
        client.get("k").await.unwrap();
    }
    assert!(!held.is_lost() && !waiting.is_finished());
}
