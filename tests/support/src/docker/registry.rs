//! A registry on loopback that has one image, `web:latest`, in which busybox sleeps.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// The manifest, the configuration and the layer.
static IMAGE: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let folder = crate::tool("busybox").expect("busybox is installed").with_file_name("");
    let layer = Command::new("tar")
        .arg("-ch")
        .arg("-C")
        .arg(folder)
        .arg("busybox")
        .output()
        .expect("tar runs")
        .stdout;
    let command = ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 600 & wait"];
    let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let config = json!({"Labels": {"from": "registry"}, "Cmd": command});
    let config = json!({"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs})
        .to_string()
        .into_bytes();
    let describe = |kind: &str, blob: &[u8]| json!({"mediaType": format!("application/vnd.docker.{kind}"), "size": blob.len(), "digest": digest(blob)});
    let (described, layers) =
        (describe("container.image.v1+json", &config), [describe("image.rootfs.diff.tar.gzip", &layer)]);
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": layers});
    [manifest.to_string().into_bytes(), config, layer]
});

fn digest(blob: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(blob)))
}

/// Serves until the test ends, and gives its address. `login` is `USER:PASSWORD`.
pub fn start(login: Option<&'static str>) -> String {
    start_at("127.0.0.1:0", login)
}

pub fn start_at(address: &str, login: Option<&'static str>) -> String {
    let listener = TcpListener::bind(address).expect("a free port");
    let address = listener.local_addr().expect("it is bound").to_string();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream, login))));
    address
}

fn serve(mut stream: TcpStream, login: Option<&str>) -> std::io::Result<()> {
    // An engine tries TLS first.
    let mut reader = BufReader::new(&stream);
    if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return stream.write_all(b"HTTP/1.0 400 -\r\n\r\n");
    }
    let head: Vec<_> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let may_pull =
        login.is_none_or(|login| head.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode(login))));
    let path = head[0].split(' ').nth(1).unwrap_or_default();
    let (status, body): (_, &[u8]) = match path {
        _ if !may_pull => (401, br#"{"errors":[{"code":"UNAUTHORIZED","message":"log in"}]}"#),
        "/v2/" => (200, b"{}"),
        "/v2/web/manifests/latest" => (200, &IMAGE[0]),
        _ if let Some(blob) = IMAGE.iter().find(|blob| path.ends_with(&digest(blob))) => (200, blob),
        _ => (404, br#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#),
    };
    let kind = if body == IMAGE[0] { MANIFEST } else { "application/json" };
    write!(
        stream,
        "HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nDocker-Content-Digest: {}\r\n\
         WWW-Authenticate: Basic realm=\"test\"\r\n\r\n",
        body.len(),
        digest(body)
    )?;
    stream.write_all(if head[0].starts_with("HEAD") { b"" } else { body })
}
