//! The local adapters, against real processes, files and servers.

mod effects;
mod exec;
mod file;
mod journal;
mod other_host;
mod probes;
mod process;
mod signals;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use reeve_local::{SecretDir, TokioRuntime};
use reeve_model::placeholders::Values;
use reeve_model::ports::local::Secrets;
use reeve_model::ports::runtime::Runtime;
use reeve_support::eventually;

const SECRET: &str = "hunter2 &\"/x";

/// Serves on loopback until the test ends, and gives the origin.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    origin
}

fn values() -> Values {
    let mut values = Values::default();
    for (name, value) in [("machine", "web-1"), ("group", "web"), ("secret.key", SECRET)] {
        values.set(name, value);
    }
    values
}

fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

fn write_program(path: &Path, text: &str) {
    // By a child, or another test's fork could hold the file open for writing as it is run.
    let write =
        std::process::Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(path).arg(text).status();
    assert!(write.unwrap().success());
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Whether a pid is that of a process which is not a zombie.
fn is_alive(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn a_sleep_ends_no_earlier_than_its_moment() {
    let runtime = TokioRuntime::new();
    let moment = runtime.now().moment + Duration::from_millis(30);
    runtime.sleep_until(moment).await;
    assert!(runtime.now().moment >= moment);
    runtime.sleep_until(moment).await;
    assert_ne!(runtime.random(), runtime.random());
}

#[tokio::test]
async fn a_secret_loses_one_line_break_and_its_absence_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("key"), " a\n\n").unwrap();
    std::fs::write(dir.path().join("large"), vec![b'x'; 70_000]).unwrap();
    let secrets = SecretDir::new(Some(dir.path().into()));
    assert_eq!(secrets.read("key").await.unwrap(), " a\n");
    for (name, cause) in [("other", "No such file"), ("large", "64 KiB"), ("../key", "plain file name")] {
        assert!(secrets.read(name).await.unwrap_err().contains(cause), "{name}");
    }
    assert!(SecretDir::new(None).read("key").await.unwrap_err().contains("--secret-dir"));
}

#[tokio::test]
async fn a_secret_is_the_same_however_it_was_saved_and_a_blank_or_open_one_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (file, secrets) = (dir.path().join("key"), SecretDir::new(Some(dir.path().into())));
    let saved = |text: &str| -> [Vec<u8>; 4] {
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
        [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.into_bytes()]
    };
    for bytes in saved("pässword\nline 2\n") {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(secrets.read("key").await.unwrap(), "pässword\nline 2");
    }
    for bytes in ["", "\n", " \t\n\n"].into_iter().flat_map(saved) {
        std::fs::write(&file, bytes).unwrap();
        assert!(secrets.read("key").await.unwrap_err().contains("key: it is empty"));
    }
    std::fs::write(&file, "planted").unwrap();
    std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    assert!(secrets.read("key").await.unwrap_err().contains("chmod go-w"));
}
