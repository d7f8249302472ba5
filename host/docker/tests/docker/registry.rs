//! Pulling, from a registry on the engine's own loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use reeve_model::ports::backend::Backend;
use reeve_model::ports::backend::BackendError::{Invalid, Refused};
use reeve_support::free_port;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{assert_fails, backend_of, engine, id, launch};

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// Serves one image without layers, `web:latest`.
fn serve(mut stream: TcpStream) -> std::io::Result<()> {
    let digest = |text: &str| format!("sha256:{}", hex::encode(Sha256::digest(text)));
    let rootfs = json!({"type": "layers", "diff_ids": []});
    let config =
        json!({"os": "linux", "config": {"Labels": {"from": "registry"}}, "rootfs": rootfs}).to_string();
    let kind = "application/vnd.docker.container.image.v1+json";
    let described = json!({"mediaType": kind, "size": config.len(), "digest": digest(&config)});
    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": []}).to_string();

    // The engine tries TLS first.
    let mut reader = BufReader::new(&stream);
    if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return stream.write_all(b"HTTP/1.0 400 -\r\n\r\n");
    }
    let head: Vec<_> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (status, kind, body) = match head[0].split(' ').nth(1).unwrap() {
        "/v2/" => (200, "application/json", "{}"),
        "/v2/web/manifests/latest" => (200, MANIFEST, &*manifest),
        path if path.ends_with(&digest(&manifest)) => (200, MANIFEST, &*manifest),
        path if path.ends_with(&digest(&config)) => (200, kind, &*config),
        _ => (
            404,
            "application/json",
            r#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#,
        ),
    };
    let headers = format!(
        "Content-Type: {kind}\r\nContent-Length: {}\r\nDocker-Content-Digest: {}",
        body.len(),
        digest(body)
    );
    write!(
        stream,
        "HTTP/1.0 {status} -\r\n{headers}\r\n\r\n{}",
        if head[0].starts_with("HEAD") { "" } else { body }
    )
}

#[tokio::test]
async fn a_missing_image_is_pulled_and_an_unknown_one_refused() {
    let Some(engine) = engine() else { return };
    let (backend, _inside) = (backend_of(engine), engine.enter());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let registry = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream))));

    let known = launch("pulled", json!({"image": format!("{registry}/web")}));
    backend.validate(&known.machine, "/".as_ref()).await.unwrap();
    let created = backend.create(&known).await.unwrap();
    assert_eq!(engine.inspect("container", id(&created))["Config"]["Labels"]["from"], "registry");

    let unknown = launch("unknown", json!({"image": format!("{registry}/web:2")}));
    assert_fails!(backend.validate(&unknown.machine, "/".as_ref()).await, Invalid { .. }, "manifest unknown");
    assert_fails!(backend.create(&unknown).await, Refused(_), "manifest unknown");

    let unreachable = launch("unreachable", json!({"image": format!("127.0.0.1:{}/web", free_port())}));
    backend.validate(&unreachable.machine, "/".as_ref()).await.unwrap();
    assert_fails!(backend.create(&unreachable).await, Refused(_), "connection refused");
}
