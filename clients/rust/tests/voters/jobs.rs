//! Counters, unique values, tags and queues.

use std::time::Duration;

use fencepost::{Change, Error, Reason, RecordFilter, Step};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::timeout;

use crate::support::{Cluster, MINUTE};

#[tokio::test]
async fn an_attach_is_one_transition_and_is_found_by_its_values() {
    let (_cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let pod = client.hold("pod", "a", MINUTE).await.unwrap();
    let mut watch = client.watch_key("ue/1", Default::default()).await.unwrap();
    let attach = |key: &str| {
        let session = Step::under(key, pod.guard()).put("v").pick("ip", 9).tag("cell", "7");
        client.transition([session, Step::unleased("n").add(1).most(2), Step::check("plan", 0)])
    };
    attach("ue/10").await.unwrap();
    let outcome = attach("ue/1").await.unwrap();
    assert_eq!((outcome.unique("ip"), outcome.steps()[1].value), (Some("1"), Some(2)));
    assert_eq!(attach("ue/2").await.unwrap_err().reason(), Some(&Reason::OutOfRange));
    let twice = client.transition([Step::unleased("x").put("").unique("ip", "1")]).await;
    assert_eq!(twice.unwrap_err().reason(), Some(&Reason::NotUnique { key: "ue/1".into() }));

    let found = client.find("ip", "1").await.unwrap().unwrap();
    assert_eq!(watch.next().await.unwrap().unwrap().change, Change::Put(found.clone()));
    assert_eq!(client.read(&["absent", "ue/1"]).await.unwrap(), [None, Some(found.clone())]);
    let cell = RecordFilter { tag: Some(("cell".into(), "7".into())), ..Default::default() };
    assert_eq!(client.count("", cell.clone()).await.unwrap(), 2);
    let first = client.list_with("", RecordFilter { limit: Some(1), ..cell }).await.unwrap();
    assert_eq!(first.try_collect::<Vec<_>>().await.unwrap(), [found]);

    pod.release().await.unwrap();
    assert_eq!(client.delete_all("ue/").await.unwrap(), 2);
    assert_eq!(client.add("n", -2).await.unwrap(), 0);
}

#[tokio::test]
async fn a_job_is_done_once_unless_it_is_reset_and_a_dropped_wait_takes_none() {
    let (_cluster, client) = Cluster::started(&["--voters", "1"]).await;
    let (count, now) = (|| [Step::unleased("done").add(1)], Duration::ZERO);
    let take = || client.take("q", "worker", MINUTE);
    assert!(timeout(Duration::from_millis(200), take()).await.is_err());
    tokio::time::sleep(Duration::from_millis(200)).await;
    let key = client.enqueue("q", "work", now).await.unwrap().guard().key.clone();

    let job = take().await.unwrap();
    assert_eq!((job.attempts(), client.queues().await.unwrap()[0].taken), (1, 1));
    assert_eq!(job.again(now, count()).await.unwrap().steps()[0].value, Some(1));
    drop(take().await.unwrap());
    let job = take().await.unwrap();
    assert_eq!(job.attempts(), 3);

    client.transition([Step::unleased(&key).put("reset").due("q", now)]).await.unwrap();
    let beaten = job.done(count()).await.unwrap_err();
    assert!(matches!(beaten, Error::Rejected { reason: Reason::RevisionMismatch, step: 1, .. }));
    assert_eq!(client.jobs("q").await.unwrap().count().await, 1);
    assert_eq!(take().await.unwrap().done(count()).await.unwrap().steps()[0].value, Some(2));
    assert_eq!(client.queues().await.unwrap(), []);
}
