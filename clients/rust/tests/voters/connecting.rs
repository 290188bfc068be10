use std::fs;
use std::time::Duration;

use fencepost::{Client, Error, Options, Request, Step};

use crate::support::{Cluster, VOTERS, until};

#[tokio::test]
async fn a_bad_file_is_refused_with_its_cause() {
    let cluster = Cluster::made(&[]);
    let sound = fs::read_to_string(cluster.path("client.toml")).unwrap();
    for (text, cause) in [
        (sound.replace("[tls]", "[tsl]").into_bytes(), "unknown field `tsl`"),
        (sound.replace("127.0.0.1:", "127.0.0.1/").into_bytes(), "write HOST:PORT"),
        (sound.replace("client/ca.pem", "absent.pem").into_bytes(), "absent.pem: No such file"),
        (sound.replace("client/cert.pem", "client/key.pem").into_bytes(), "no PEM certificate"),
        (sound.replace("client/key.pem", "admin/key.pem").into_bytes(), "KeyMismatch"),
        (b"\xff\xfe[\0".to_vec(), "save it as UTF-8"),
        (vec![b' '; 2 << 20], "over 1 MiB"),
    ] {
        fs::write(cluster.path("bad.toml"), text).unwrap();
        let result = Client::connect(cluster.path("bad.toml")).await;
        assert!(matches!(&result, Err(Error::Invalid(why)) if why.contains(cause)), "{result:?}");
    }

    let hasty = Options::default().timeout(Duration::from_secs(1));
    let error = Client::connect_with(cluster.path("client.toml"), hasty).await.unwrap_err();
    assert!(error.to_string().contains("voter-2: Connection refused"), "{error}");
}

#[tokio::test]
async fn files_saved_with_a_bom_and_crlf_read_like_clean_ones() {
    let (cluster, _) = Cluster::started(&[]).await;
    for name in ["client.toml", "client/ca.pem", "client/cert.pem", "client/key.pem"] {
        let text = fs::read_to_string(cluster.path(name)).unwrap().replace('\n', "\r\n");
        fs::write(cluster.path(name), format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(cluster.connect().await.put("k", "").await.unwrap().generation(), 1);
}

#[tokio::test]
async fn one_voter_in_the_file_leads_to_the_others() {
    let (mut cluster, _) = Cluster::started(&[]).await;
    let leader = cluster.leader().await;
    let follower = VOTERS.into_iter().find(|voter| *voter != leader).unwrap();
    let text = fs::read_to_string(cluster.path("client.toml")).unwrap();
    let kept = text.lines().filter(|line| !line.contains("voter-") || line.contains(follower));
    fs::write(cluster.path("client.toml"), kept.collect::<Vec<_>>().join("\n")).unwrap();
    let client = cluster.connect().await;
    cluster.kill(follower);
    assert_eq!(client.put("k", "").await.unwrap().generation(), 1);
}

#[tokio::test]
async fn a_reader_may_not_write_and_a_revoked_certificate_may_not_connect() {
    let (cluster, _) = Cluster::started(&[]).await;
    cluster.run("fencepost", &["cert", "issue", ".", "eve", "--role", "reader"]);
    let reader = Client::connect(cluster.path("eve.toml")).await.unwrap();
    assert!(matches!(reader.put("k", "").await, Err(Error::PermissionDenied(_))));
    // That a reader may not send it says nothing of who sent it before it was saved.
    let saved = reader.prepare([Step::unleased("k").put("")]).unwrap().to_bytes();
    let refused = reader.execute(&Request::from_bytes(saved).unwrap()).await;
    assert!(matches!(refused, Err(Error::Unknown { cause, .. }) if cause.contains("reader")));

    cluster.run("fencepost", &["cert", "revoke", "eve", "--config", "admin.toml"]);
    until(async || matches!(reader.get("k").await, Err(Error::PermissionDenied(_)))).await;
    until(async || {
        matches!(Client::connect(cluster.path("eve.toml")).await, Err(Error::PermissionDenied(_)))
    })
    .await;
}
