//! Health checks.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use futures::StreamExt;
use reeve_local::LocalProber;
use reeve_model::ports::local::ProbeResult::{self, Failed, Passed, Unknown};
use reeve_model::ports::local::{Probe, Prober};
use reeve_model::spec::Check;
use reeve_support::{TIMEOUT, assert_says};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::other_host::{self, OtherHost};
use crate::{serve, shell, values, write_program};

fn probe(check: Check) -> Probe {
    Probe {
        check,
        headers: [].into(),
        values: values(),
        interval: TIMEOUT,
        timeout: TIMEOUT,
        base_dir: Path::new("/").into(),
        proxied: false,
    }
}

async fn first(probe: Probe) -> ProbeResult {
    LocalProber::new().watch(probe).next().await.unwrap()
}

#[track_caller]
fn assert_unknown(result: ProbeResult, cause: &str) {
    assert!(matches!(&result, Unknown(why) if why.contains(cause)), "expected {cause:?}, got {result:?}");
}

/// The first results of a watch.
async fn results(check: Check, interval: Duration, count: usize) -> Vec<ProbeResult> {
    let watch = LocalProber::new().watch(Probe { interval, ..probe(check) });
    tokio::time::timeout(TIMEOUT, watch.take(count).collect()).await.expect("results in time")
}

/// A server that is healthy for the requests whose numbers are in `healthy`.
async fn server(healthy: std::ops::Range<usize>) -> String {
    let requests = Arc::new(AtomicUsize::new(0));
    let answer = async move || match healthy.contains(&requests.fetch_add(1, Ordering::Relaxed)) {
        true => (StatusCode::OK, ""),
        false => (StatusCode::SERVICE_UNAVAILABLE, "no database"),
    };
    serve(Router::new().fallback(answer)).await
}

#[tokio::test]
async fn only_changes_are_reported() {
    let url = server(3..6).await;
    let failed = Failed(format!("{url}: it answered 503 Service Unavailable: no database"));
    assert_eq!(
        results(Check::Http(url), Duration::from_millis(5), 3).await,
        [failed.clone(), Passed, failed]
    );
}

#[tokio::test]
async fn a_check_sends_its_headers_and_may_name_another_host() {
    let echo = async |headers: axum::http::HeaderMap| {
        let hosts: Vec<_> = headers.get_all("host").iter().collect();
        match hosts == ["shop.example"] && headers.get("x-key").is_some_and(|key| key == crate::SECRET) {
            true => StatusCode::OK,
            false => StatusCode::NOT_FOUND,
        }
    };
    let check = Check::Http(serve(Router::new().fallback(echo)).await);
    let headers = [("Host", "shop.example"), ("X-Key", "{{reeve.secret.key}}")];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    assert_eq!(first(Probe { headers, ..probe(check.clone()) }).await, Passed);
    assert!(matches!(first(probe(check)).await, Failed(why) if why.contains("404")));
}

/// Answers one request with these bytes, and gives the request.
async fn answer_once(listener: &TcpListener, reply: &str) -> String {
    let (mut stream, _) = listener.accept().await.unwrap();
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        request.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(reply.as_bytes()).await.unwrap();
    String::from_utf8(request).unwrap()
}

#[tokio::test]
async fn a_check_of_an_address_and_one_of_a_name_ask_and_judge_alike() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let chunked = "HTTP/1.1 500 Oops\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n3\r\n db\r\n0\r\n\r\n";
    for (reply, failure) in [
        ("HTTP/1.0 200 OK\r\n\r\n", None),
        ("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", None),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut short", None),
        ("HTTP/1.0 503 Busy\r\n\r\nlater", Some("it answered 503 Service Unavailable: later")),
        (chunked, Some("it answered 500 Internal Server Error: no db")),
        ("SSH-2.0-OpenSSH\r\n", Some("invalid HTTP version parsed")),
        ("", Some("connection closed before message completed")),
    ] {
        for host in ["127.0.0.1", "localhost"] {
            let check = Check::Http(format!("http://a:b@{host}:{port}/up?deep=1#part"));
            let (result, request) = tokio::join!(first(probe(check)), answer_once(&listener, reply));
            let failed = |why| Failed(format!("http://{host}:{port}/up: {why}"));
            assert_eq!(result, failure.map_or(Passed, failed), "{reply:?}");
            let host = format!("\nhost: {host}:{port}\r");
            assert_says(
                &request,
                &["GET /up?deep=1 HTTP/1.1\r", &host, "Basic YTpi\r", "user-agent: reeve/"],
            );
        }
    }
}

#[tokio::test]
async fn of_a_long_error_page_only_the_start_is_quoted() {
    let page = format!("<html><title>No upstream</title>{}</html>", "x".repeat(5000));
    let quoted = page[..1024].to_owned();
    let url = serve(Router::new().fallback(async move || (StatusCode::BAD_GATEWAY, page))).await;
    let failed = Failed(format!("{url}: it answered 502 Bad Gateway: {quoted}"));
    assert_eq!(results(Check::Http(url), TIMEOUT, 1).await, [failed]);
}

#[tokio::test]
async fn a_starting_machine_is_not_left_waiting_for_a_whole_interval() {
    let check = Check::Http(server(5..6).await);
    assert_eq!(results(check, Duration::from_secs(3600), 2).await[1], Passed);
}

#[tokio::test]
async fn a_redirect_passes_and_is_not_followed() {
    let failing = server(0..0).await;
    let url = serve(Router::new().fallback(async move || Redirect::to(&failing))).await;
    assert_eq!(results(Check::Http(url), TIMEOUT, 1).await, [Passed]);
}

#[tokio::test]
async fn a_port_passes_once_something_listens_on_it() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let urls = ["http", "https"].map(|scheme| Check::Http(format!("{scheme}://{address}/")));
    for check in urls.into_iter().chain([Check::Tcp(address.clone())]) {
        let Failed(error) = first(probe(check)).await else { panic!("it did not fail") };
        assert!(error.contains(&address) && error.contains("Connection refused"), "{error}");
    }
    let _listener = socket.listen(8).unwrap();
    assert_eq!(results(Check::Tcp(address), TIMEOUT, 1).await, [Passed]);
}

#[tokio::test]
async fn a_command_passes_with_code_zero_and_is_quoted_otherwise() {
    assert_eq!(results(Check::Exec(shell("test $REEVE_MACHINE_ID = web-1")), TIMEOUT, 1).await, [Passed]);
    let failing = Check::Exec(shell("echo 'bad {{reeve.secret.key}}'; exit 2"));
    assert_eq!(
        results(failing, TIMEOUT, 1).await,
        [Failed("\"sh\" exited with code 2: bad [secret]".into())]
    );
}

#[tokio::test]
async fn a_command_that_cannot_be_run_says_nothing_about_the_machine() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("plain"), "exit 1").unwrap();
    write_program(&dir.path().join("orphan"), "#!/absent/interpreter");
    write_program(&dir.path().join("indirect"), "#!/usr/bin/env absent-interpreter");
    let run = async |words: &[&str]| {
        let check = Check::Exec(words.iter().map(ToString::to_string).collect());
        first(Probe { base_dir: dir.path().into(), ..probe(check) }).await
    };
    for (command, cause) in [
        (&["./absent"][..], "No such file"),
        (&["absent-program"], "No such file"),
        (&["./plain"], "Permission denied"),
        (&["./orphan"], "No such file"),
        (&["./indirect"], "code 127"),
        (&["sh", "-c", "absent-program"], "code 127"),
        (&["sh", "-c", "./plain"], "code 126"),
        (&["/bin/sh", "absent.sh"], "absent.sh"),
        (&["echo", "{{reeve.port}}"], "has no value"),
    ] {
        assert_unknown(run(command).await, cause);
    }
    assert_eq!(run(&["sh", "plain"]).await, Failed("\"sh\" exited with code 1".into()));
    assert!(matches!(run(&["cat", "absent"]).await, Failed(_)));
}

#[tokio::test]
async fn a_machine_that_does_not_answer_in_time_has_failed() {
    let silent = serve(Router::new().fallback(std::future::pending::<()>)).await;
    for check in [Check::Http(silent), Check::Exec(shell("exec sleep 300"))] {
        let result = first(Probe { timeout: Duration::from_millis(50), ..probe(check) }).await;
        assert!(matches!(&result, Failed(why) if why.contains("within 50ms")), "{result:?}");
    }
}

#[tokio::test]
async fn an_address_that_cannot_be_had_says_nothing_about_the_machine() {
    // No label of a name may be this long, so no name server is asked.
    let nameless = format!("{}.invalid:80", "a".repeat(70));
    for (address, cause) in [("127.0.0.1:{{reeve.port}}", "has no value"), (&nameless, "lookup")] {
        assert_unknown(first(probe(Check::Tcp(address.into()))).await, cause);
        assert_unknown(first(probe(Check::Http(format!("http://{address}/")))).await, cause);
    }
}

#[tokio::test]
async fn a_host_without_descriptors_learns_nothing_about_the_machine() {
    if other_host::role().is_none() {
        let test = "probes::a_host_without_descriptors_learns_nothing_about_the_machine";
        return drop(OtherHost::start(test, Path::new("/")));
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    setrlimit(Resource::Nofile, Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) }).unwrap();
    for check in [Check::Http(format!("http://{address}/")), Check::Tcp(address), Check::Exec(shell("true"))]
    {
        assert_unknown(first(probe(check)).await, "Too many open files");
    }
    other_host::ready();
}
