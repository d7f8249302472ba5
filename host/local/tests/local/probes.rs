//! Health checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use futures::StreamExt;
use reeve_local::LocalProber;
use reeve_model::ports::local::{Probe, Prober};
use reeve_model::spec::Check;
use reeve_support::PATIENCE;
use tokio::net::TcpSocket;

use crate::{serve, shell, values};

/// The first results of a watch.
async fn results(check: Check, interval: Duration, count: usize) -> Vec<Result<(), String>> {
    let watch = LocalProber::new().watch(Probe { check, values: values(), interval, timeout: PATIENCE });
    tokio::time::timeout(PATIENCE, watch.take(count).collect()).await.expect("results in time")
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
    let failed = Err(format!("{url}: it answered 503 Service Unavailable: no database"));
    assert_eq!(
        results(Check::Http(url), Duration::from_millis(5), 3).await,
        [failed.clone(), Ok(()), failed]
    );
}

#[tokio::test]
async fn of_a_long_error_page_only_the_start_is_quoted() {
    let page = format!("<html><title>No upstream</title>{}</html>", "x".repeat(5000));
    let quoted = page[..1024].to_owned();
    let url = serve(Router::new().fallback(async move || (StatusCode::BAD_GATEWAY, page))).await;
    let failed = Err(format!("{url}: it answered 502 Bad Gateway: {quoted}"));
    assert_eq!(results(Check::Http(url), PATIENCE, 1).await, [failed]);
}

#[tokio::test]
async fn a_starting_machine_is_not_left_waiting_for_a_whole_interval() {
    let check = Check::Http(server(5..6).await);
    assert_eq!(results(check, Duration::from_secs(3600), 2).await[1], Ok(()));
}

#[tokio::test]
async fn a_redirect_passes_and_is_not_followed() {
    let failing = server(0..0).await;
    let url = serve(Router::new().fallback(async move || Redirect::to(&failing))).await;
    assert_eq!(results(Check::Http(url), PATIENCE, 1).await, [Ok(())]);
}

#[tokio::test]
async fn a_port_passes_once_something_listens_on_it() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let urls = ["http", "https"].map(|scheme| Check::Http(format!("{scheme}://{address}/")));
    for check in urls.into_iter().chain([Check::Tcp(address.clone())]) {
        let error = results(check, PATIENCE, 1).await.remove(0).unwrap_err();
        assert!(error.contains(&address) && error.contains("Connection refused"), "{error}");
    }
    let _listener = socket.listen(8).unwrap();
    assert_eq!(results(Check::Tcp(address), PATIENCE, 1).await, [Ok(())]);
}

#[tokio::test]
async fn a_command_passes_with_code_zero_and_is_quoted_otherwise() {
    assert_eq!(results(Check::Exec(shell("test $REEVE_MACHINE_ID = web-1")), PATIENCE, 1).await, [Ok(())]);
    let failing = Check::Exec(shell("echo 'bad {{reeve.secret.key}}'; exit 2"));
    assert_eq!(results(failing, PATIENCE, 1).await, [Err("\"sh\" exited with code 2: bad [secret]".into())]);
}
