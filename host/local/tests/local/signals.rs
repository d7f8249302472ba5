//! Signals, from a real Prometheus and from JSON endpoints.

use std::process::Stdio;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Json, Router};
use futures::StreamExt;
use reeve_local::{HttpSignals, LocalProber};
use reeve_model::ports::local::{Probe, Prober, Signals};
use reeve_model::spec::{Check, SignalSource, SignalSpec};
use reeve_support::{TIMEOUT, free_port, require, tool};
use serde_json::json;
use tokio::process::Command;

use crate::{SECRET, eventually, serve, values};

async fn read(source: SignalSource) -> Result<f64, String> {
    let headers = [("X-Key".into(), "{{reeve.secret.key}}".into())].into();
    let signal = SignalSpec { source, headers, interval: Duration::ZERO };
    HttpSignals::new().read(&signal, &values()).await.map(|reading| reading.value)
}

#[tokio::test]
async fn a_warning_makes_a_result_partial_unless_it_is_about_the_query() {
    let remark = "PromQL info: metric might not be a counter";
    for (extra, partial) in [
        (json!({"warnings": [remark, format!("store b of {SECRET} is down")]}), Some("store b of ")),
        (json!({"isPartial": true}), Some("isPartial")),
        (
            json!({"warnings": [remark, "PromQL warning: mixed histograms"], "infos": ["x"], "isPartial": false}),
            None,
        ),
    ] {
        let mut reply = extra;
        reply["data"] = json!({"resultType": "scalar", "result": [0, "4"]});
        let url = serve(Router::new().fallback(async move || Json(reply))).await;
        let source = SignalSource::Prometheus { url, query: "up".into() };
        let signal = SignalSpec { source, headers: [].into(), interval: Duration::ZERO };
        let reading = HttpSignals::new().read(&signal, &values()).await.unwrap();
        assert_eq!((reading.value, reading.partial.is_some()), (4.0, partial.is_some()));
        let said = reading.partial.unwrap_or_default();
        assert!(said.contains(partial.unwrap_or_default()) && !said.contains(SECRET), "{said}");
    }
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

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin_and_without_a_credential() {
    let elsewhere = serve(Router::new().fallback(async || "1")).await;
    let router = Router::new()
        .route("/moved", get(async || Redirect::to("/here")))
        .route("/away", get(async move || Redirect::to(&elsewhere)))
        .route("/loop", get(async || Redirect::to("/loop")))
        .route("/here", get(async || "7"));
    let origin = serve(router).await;
    let source = |path: &str| SignalSource::Json { url: format!("{origin}{path}"), pointer: String::new() };
    let plain = async |path: &str| {
        let signal = SignalSpec { source: source(path), headers: [].into(), interval: Duration::ZERO };
        HttpSignals::new().read(&signal, &values()).await
    };
    assert_eq!(plain("/moved").await, Ok(7.0.into()));
    assert!(plain("/away").await.unwrap_err().contains("not followed"));
    assert!(plain("/loop").await.unwrap_err().contains("more than 10"));
    assert!(read(source("/moved")).await.unwrap_err().contains("not followed"));
}

/// A group that an earlier version stored was never refused for this.
#[tokio::test]
async fn a_secret_is_not_sent_in_the_clear_to_an_address_that_is_not_loopback() {
    // This is not a loopback address, but Linux would deliver it to this test's own server.
    let url = serve(Router::new().fallback(async || "1")).await.replace("127.0.0.1", "0.0.0.0");
    let query = r#"up{key="{{reeve.secret.key}}"}"#.into();
    let source = SignalSource::Prometheus { url: url.clone(), query };
    let in_query = SignalSpec { source, headers: [].into(), interval: Duration::ZERO };
    let check = Check::Http(format!("{url}/?key={{{{reeve.secret.key}}}}"));
    let base_dir = std::path::Path::new("/").into();
    let probe = Probe {
        check,
        headers: [].into(),
        values: values(),
        interval: TIMEOUT,
        timeout: TIMEOUT,
        base_dir,
        proxied: false,
    };
    for said in [
        format!("{:?}", read(SignalSource::Json { url, pointer: String::new() }).await),
        format!("{:?}", HttpSignals::new().read(&in_query, &values()).await),
        format!("{:?}", LocalProber::new().watch(probe).next().await),
    ] {
        assert!(said.contains("in the clear") && !said.contains("hunter2"), "{said}");
    }
}
