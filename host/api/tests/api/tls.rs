//! TLS for clients and between hosts.

use std::path::{Path, PathBuf};

use reeve_api::{Client, Listener, Transport, parse_url};

use crate::fake::*;

/// Writes a self-signed certificate for loopback, and its key.
fn certify(dir: &Path, name: &str) -> (PathBuf, PathBuf) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (dir.join(format!("{name}.pem")), dir.join(format!("{name}.key")));
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    (certificate, key)
}

#[tokio::test]
async fn requests_are_served_and_forwarded_only_to_those_who_trust_the_certificate() {
    let dir = tempfile::tempdir().unwrap();
    let ((certificate, key), (other, _)) = (certify(dir.path(), "ours"), certify(dir.path(), "other"));
    let trusting = |file: &Path| Transport::new(Some(file)).unwrap();
    let start = async |id| {
        let listener = Listener::bind("127.0.0.1:0", Some((&certificate, &key))).await.unwrap();
        TestHost::start_with(id, listener, |settings| settings.transport = trusting(&certificate))
    };
    let (a, b) = (start("a").await, start("b").await);
    elect(&a, 1, &[&b]);
    assert!(b.url.starts_with("https://"));
    let client = |file| Client::new(vec![parse_url(&b.url).unwrap()], Some(TOKEN.into()), trusting(file));
    assert_eq!(client(&certificate).step_down().await.unwrap().message, "done by a");
    let error = client(&other).step_down().await.unwrap_err().to_string();
    assert!(error.contains("certificate"), "{error}");
    assert_eq!(a.submitted().len(), 1);
}

#[tokio::test]
async fn pem_files_may_be_saved_with_a_byte_order_mark_and_crlf() {
    let dir = tempfile::tempdir().unwrap();
    let (certificate, key) = certify(dir.path(), "ours");
    for file in [&certificate, &key] {
        let text = std::fs::read_to_string(file).unwrap();
        std::fs::write(file, format!("\u{FEFF}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(Listener::bind("127.0.0.1:0", Some((&certificate, &key))).await.err(), None);
    assert_eq!(Transport::new(Some(&certificate)).err(), None);
}

#[tokio::test]
async fn files_that_cannot_serve_are_named() {
    let dir = tempfile::tempdir().unwrap();
    let ((certificate, key), (_, other_key)) = (certify(dir.path(), "ours"), certify(dir.path(), "other"));
    let error = Listener::bind("127.0.0.1:0", Some((&certificate, &other_key))).await.err().unwrap();
    assert!(error.contains("other.key"), "{error}");
    assert!(Transport::new(Some(&key)).err().unwrap().contains("ours.key holds no certificate"));
}
