use std::time::Duration;

use fencepost::proto::{BindRequest, ObligationId, ObligationQuery, facts_client::FactsClient};
use fencepost::{Client, Error, LeaseFilter, Reason, Step};
use futures_util::{TryStreamExt, future::try_join_all};

use crate::support::{Cluster, MINUTE, until};

async fn rejection(client: &Client, step: Step) -> Reason {
    client.transition([step]).await.unwrap_err().reason().unwrap().clone()
}

#[tokio::test]
async fn each_mutation_takes_effect_or_is_rejected_for_its_reason() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let created = client.transition([Step::acquire("k", "a", MINUTE).create("1")]).await.unwrap();
    let guarded = || Step::guarded(created.guard());
    assert_eq!(rejection(&client, guarded().create("")).await, Reason::AlreadyExists);
    assert_eq!(rejection(&client, guarded().update("", 7)).await, Reason::GenerationMismatch);
    assert_eq!(
        rejection(&client, guarded().put("").if_revision(0)).await,
        Reason::RevisionMismatch
    );
    let held = rejection(&client, Step::unleased("k").remove()).await;
    assert!(matches!(held, Reason::LeaseHeld { owner, .. } if owner == "a"));

    client.transition([Step::renew(created.guard(), 2 * MINUTE).update("2", 1)]).await.unwrap();
    assert!(client.lease("k").await.unwrap().unwrap().time_left > MINUTE);
    client.transition([guarded().refresh_ttl(2, MINUTE)]).await.unwrap();
    let record = client.get("k").await.unwrap().unwrap();
    assert_eq!(
        (&record.payload[..], record.generation.get(), &record.owner[..]),
        (&b"2"[..], 2, "a")
    );
    assert!(record.time_left.is_some());

    assert_eq!(client.transition([guarded().delete(2)]).await.unwrap().generation(), 0);
    assert_eq!(rejection(&client, guarded().delete(2)).await, Reason::NoRecord);
    client.transition([guarded().put("3").ephemeral()]).await.unwrap();
    client.transition([guarded().release()]).await.unwrap();
    assert_eq!((client.get("k").await, client.lease("k").await), (Ok(None), Ok(None)));
    assert_eq!(rejection(&client, guarded()).await, Reason::StaleFence);
    let fenced = Step::acquire("k", "b", MINUTE).if_fence(9);
    assert_eq!(rejection(&client, fenced).await, Reason::StaleFence);

    let brief = Step::unleased("k").put("4").record_ttl(Duration::from_millis(50));
    client.transition([brief]).await.unwrap();
    until(async || client.get("k").await == Ok(None)).await;
}

#[tokio::test]
async fn a_rejection_names_its_step_and_changes_nothing() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let steps = [Step::unleased("a").put(""), Step::unleased("b").update("", 1)];
    let result = client.transition(steps).await;
    assert!(matches!(result, Err(Error::Rejected { reason: Reason::NoRecord, step: 1, .. })));
    assert_eq!(client.get("a").await, Ok(None));
}

#[tokio::test]
async fn children_follow_their_parent_through_a_transfer() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let pod = client.transition([Step::acquire("pod", "a", MINUTE)]).await.unwrap();
    let child = client.transition([Step::acquire_under("ue/1", pod.guard())]).await.unwrap();
    let nested = Step::acquire_under("ue/2", child.guard());
    assert_eq!(rejection(&client, nested).await, Reason::NestedLease);

    let moved = client.transition([Step::transfer(pod.guard(), "b", MINUTE)]).await.unwrap();
    assert_eq!(rejection(&client, Step::guarded(child.guard())).await, Reason::StaleFence);
    let filter = LeaseFilter { under: Some("pod".into()), owner: Some("b".into()) };
    let leases: Vec<_> = client.leases("", filter).await.unwrap().try_collect().await.unwrap();
    let [lease] = &leases[..] else { panic!("{leases:?}") };
    assert_eq!((&lease.guard.key[..], lease.parent.as_ref()), ("ue/1", Some(moved.guard())));
}

#[tokio::test]
async fn an_obligation_blocks_its_key_and_is_reached_through_the_stubs() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let mut facts = FactsClient::new(client.channel().await.unwrap());
    let (name, attempt) = ("charge".into(), vec![1; 16].into());
    facts.bind(BindRequest { name, attempt, ..Default::default() }).await.unwrap();
    let (operation, step, fingerprint) = ("charge".into(), "send".into(), vec![7; 32].into());
    let id = ObligationId { operation, step, fingerprint, ..Default::default() };
    client.transition([Step::acquire("k", "a", MINUTE).oblige(id).release()]).await.unwrap();
    let blocked = rejection(&client, Step::acquire("k", "b", MINUTE)).await;

    let page = facts.list_obligations(ObligationQuery::default()).await.unwrap().into_inner();
    assert!(matches!(blocked, Reason::Blocked(found) if found.id == page.obligations[0].id));
}

#[tokio::test]
async fn bad_steps_are_refused_with_their_cause() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let put = || Step::unleased("k").put("");
    for (steps, cause) in [
        (vec![], "1 to 32 steps"),
        (vec![put(); 33], "1 to 32 steps"),
        (vec![put(); 2], "distinct keys"),
        (vec![put().remove()], "at most one mutation"),
        (vec![put().record_ttl(Duration::ZERO)], "a TTL is above 0"),
        (vec![put().ephemeral()], "needs a lease"),
        (vec![Step::acquire("k", "a", Duration::MAX)], "at most 365 days"),
        (vec![Step::unleased("").put("")], "a key is 1 to 512 bytes"),
        (vec![Step::unleased("k").put(vec![0; 5 << 20])], "1 MiB of payload"),
    ] {
        let result = client.with_timeout(Duration::MAX).transition(steps).await;
        assert!(matches!(&result, Err(Error::Invalid(why)) if why.contains(cause)), "{result:?}");
    }
}

#[tokio::test]
async fn many_calls_run_once_each_through_rotations_and_are_listed_in_pages() {
    let (_cluster, client) = Cluster::started(&["--epoch-capacity", "500"]).await;
    let keys: Vec<String> = (0..2500).map(|number| format!("ue/{number:04}")).collect();
    try_join_all(keys.iter().map(|key| client.put(key, "v"))).await.unwrap();
    let records: Vec<_> = client.list("ue/").await.unwrap().try_collect().await.unwrap();
    assert!(records.iter().map(|record| &record.key).eq(&keys));
    assert!(records.iter().all(|record| record.generation == 1));
}

#[tokio::test]
async fn more_large_calls_than_the_window_holds_all_arrive() {
    let (_cluster, client) = Cluster::started(&[]).await;
    let writes = (0..24).map(|byte| client.put(format!("big/{byte:02}"), vec![byte; 1 << 20]));
    try_join_all(writes).await.unwrap();
    let records: Vec<_> = client.list("big/").await.unwrap().try_collect().await.unwrap();
    assert!(
        records
            .iter()
            .map(|record| record.payload.to_vec())
            .eq((0..24).map(|byte| vec![byte; 1 << 20]))
    );
}

#[tokio::test]
async fn a_generation_that_was_seen_never_matches_a_later_record() {
    let (_cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let held = client.hold("k", "a", MINUTE).await.unwrap();
    let guarded = || Step::guarded(held.guard());
    let written = client.transition([guarded().create("first")]).await.unwrap().generation();
    let read = client.get("k").await.unwrap().unwrap().generation;
    client.transition([guarded().delete(read)]).await.unwrap();
    let later = client.transition([guarded().create("second")]).await.unwrap().generation();
    assert_eq!(later, read);
    for stale in [written, read] {
        let update = guarded().update("lost", stale);
        assert_eq!(rejection(&client, update).await, Reason::GenerationMismatch);
    }
    client.transition([guarded().update("plain", read.get())]).await.unwrap();
}
