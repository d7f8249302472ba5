//! Signals, from a real Prometheus and from JSON endpoints.

use std::process::Stdio;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::{Json, Router};
use reeve_local::HttpSignals;
use reeve_model::ports::local::Signals;
use reeve_model::spec::{SignalSource, SignalSpec};
use reeve_support::{free_port, require, tool};
use serde_json::json;
use tokio::process::Command;

use crate::{SECRET, eventually, serve, values};

async fn read(source: SignalSource) -> Result<f64, String> {
    let headers = [("X-Key".into(), "{{reeve.secret.key}}".into())].into();
    HttpSignals::new().read(&SignalSpec { source, headers, interval: Duration::ZERO }, &values()).await
}

#[tokio::test]
async fn prometheus_must_give_exactly_one_finite_number() {
    if !require(&["prometheus"]) {
        return;
    }
    let target =
        serve(Router::new().fallback(async || "queue{group=\"web\"} 12.5\nqueue{group=\"db\"} 1\n")).await;
    let dir = tempfile::tempdir().unwrap();
    let job = json!({"job_name": "queues", "static_configs": [{"targets": [target.replace("http://", "")]}]});
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    std::fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(tool("prometheus").unwrap());
    command.args(["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    let _server = command.current_dir(dir.path()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();

    let ask = |query: &str| {
        read(SignalSource::Prometheus { url: format!("http://{address}/"), query: query.into() })
    };
    let first = eventually("a scrape", async || ask(r#"queue{group="{{reeve.group}}"}"#).await.ok()).await;
    assert_eq!(first, 12.5);
    assert_eq!(ask("1 + 2").await, Ok(3.0));
    for (query, cause) in [
        ("queue", "2 series"),
        ("absent_metric", "no series"),
        ("queue[1m]", "matrix"),
        ("0 / 0", "NaN"),
        ("1 / 0", "inf"),
        ("sum(", "parse error"),
    ] {
        let error = ask(query).await.unwrap_err();
        assert!(error.contains(cause) && error.contains(&address), "{query}: {error}");
    }
}

#[tokio::test]
async fn a_reply_may_begin_with_a_byte_order_mark() {
    let url = serve(Router::new().fallback(async || "\u{feff}{\"depth\": 7}")).await;
    assert_eq!(read(SignalSource::Json { url, pointer: "/depth".into() }).await, Ok(7.0));
}

#[tokio::test]
async fn a_json_signal_is_the_number_at_its_pointer() {
    let answer = async |headers: HeaderMap| {
        Json(
            json!({"queues": [{"depth": u8::from(headers["x-key"] == SECRET)}], "text": "2.5", "none": null}),
        )
    };
    let url = serve(Router::new().fallback(answer)).await;
    let at = |pointer: &str| read(SignalSource::Json { url: url.clone(), pointer: pointer.into() });
    assert_eq!((at("/queues/0/depth").await, at("/text").await), (Ok(1.0), Ok(2.5)));
    for (pointer, cause) in
        [("/absent", "nothing at /absent"), ("/none", "not a number"), ("", "not a number")]
    {
        assert!(at(pointer).await.unwrap_err().contains(cause), "{pointer}");
    }
}
