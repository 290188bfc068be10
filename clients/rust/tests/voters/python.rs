//! What each client must read of the other's.

use fencepost::{Client, Error, Keyring, Options, Request, Step};

use crate::support::{Cluster, MINUTE};

const PROGRAM: &str = r#"
import sys
import fencepost as fp

keyring = fp.Keyring({"rust": b"r" * 32, "python": b"p" * 32}, "python")
with fp.connect_sync("client.toml", keyring=keyring) as client:
    print(client.execute(fp.Request.from_bytes(bytes.fromhex(sys.argv[1]))).revision)
    print(client.get("ü/rust").payload.decode())
    step = fp.Step("ü/python", fp.Acquire("a", 60), fp.Create(b"from python"))
    print(client.prepare(step).to_bytes().hex())
"#;

#[tokio::test]
async fn saved_requests_and_sealed_payloads_pass_both_ways() {
    let (cluster, plain) = Cluster::started(&[]).await;
    let keyring = Keyring::new([("rust", [b'r'; 32]), ("python", [b'p'; 32])], "rust").unwrap();
    let options = Options::default().keyring(keyring);
    let client = Client::connect_with(cluster.path("client.toml"), options).await.unwrap();
    let ours = client.prepare([Step::acquire("ü/rust", "a", MINUTE).create("from rust")]).unwrap();

    let printed = cluster.run("python", &["-c", PROGRAM, &hex::encode(ours.to_bytes())]);
    let [revision, opened, theirs] = printed.lines().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(client.execute(&ours).await.unwrap().revision.to_string(), revision);
    assert_eq!(opened, "from rust");

    client.execute(&Request::from_bytes(hex::decode(theirs).unwrap()).unwrap()).await.unwrap();
    assert_eq!(client.get("ü/python").await.unwrap().unwrap().payload, "from python");
    let sealed = plain.get("ü/rust").await.unwrap().unwrap().payload;
    assert!(sealed.starts_with(b"fp\x01\x04rust"));
    plain.put("moved", sealed).await.unwrap();
    assert!(matches!(client.get("moved").await, Err(Error::BrokenSeal(_))));
}
