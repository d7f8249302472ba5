//! Signals: numbers fetched from Prometheus or from a JSON endpoint.

use std::time::Duration;

use async_trait::async_trait;
use reeve_model::input;
use reeve_model::placeholders::Values;
use reeve_model::ports::local::{Reading, Signals};
use reeve_model::spec::{SignalSource, SignalSpec};
use reqwest::Response;
use serde_json::Value;

use crate::http::{self, Request};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;
/// How many characters of a server's warning are kept.
const MAX_QUOTE: usize = 300;
const MAX_REPLY_SIZE: usize = 4 * 1024 * 1024;

/// Fetches signals over HTTP.
#[derive(Default)]
pub struct HttpSignals;

impl HttpSignals {
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Signals for HttpSignals {
    async fn read(&self, signal: &SignalSpec, values: &Values) -> Result<Reading, String> {
        let (SignalSource::Prometheus { url, .. } | SignalSource::Json { url, .. }) = &signal.source;
        http::exchange(url, TIMEOUT, values, async {
            match &signal.source {
                SignalSource::Prometheus { query, .. } => {
                    let mut request =
                        Request::carrying(url, &signal.headers, &query.as_str().into(), values)?;
                    let query = values.render(query).map_err(|error| error.to_string())?;
                    let path = format!("{}/api/v1/query", request.url.path().trim_end_matches('/'));
                    request.url.set_path(&path);
                    request.url.query_pairs_mut().append_pair("query", &query);
                    let reply = fetch(request, values).await?;
                    let partial = gap(&reply).map(|gap| format!("{:.MAX_QUOTE$}", values.redact(gap)));
                    Ok(Reading { value: number(only_sample(&reply)?)?, partial })
                }
                SignalSource::Json { pointer, .. } => {
                    let reply = fetch(Request::new(url, &signal.headers, values)?, values).await?;
                    let value = reply
                        .pointer(pointer)
                        .ok_or_else(|| format!("the reply has nothing at {pointer}"))?;
                    number(value).map(Reading::from)
                }
            }
        })
        .await
    }
}

/// Follows redirects within the origin, unless the request has a credential.
async fn follow(mut request: Request, values: &Values) -> Result<Response, String> {
    for _ in 0..=MAX_REDIRECTS {
        let response = request.send(values).await?;
        match http::redirect_target(&response) {
            None => return Ok(response),
            Some(next) if next.origin() == request.url.origin() && !request.has_credential => {
                request.url = next
            }
            Some(_) => return Err(http::unfollowed(&response)),
        }
    }
    Err(format!("it was redirected more than {MAX_REDIRECTS} times"))
}

async fn fetch(request: Request, values: &Values) -> Result<Value, String> {
    let mut response = follow(request, values).await?;
    if !response.status().is_success() {
        return Err(http::refusal(response, values).await);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(http::cause)? {
        body.extend(chunk);
        if body.len() > MAX_REPLY_SIZE {
            return Err(format!("the reply is larger than {} MiB", MAX_REPLY_SIZE >> 20));
        }
    }
    let text = input::decode(&body).map_err(|_| "the reply is not JSON, nor any text in UTF-8")?;
    serde_json::from_str(&text).map_err(|error| format!("the reply is not JSON: {error}"))
}

/// The value in the reply to an instant query.
fn only_sample(reply: &Value) -> Result<&Value, String> {
    let result = &reply["data"]["result"];
    match (reply["data"]["resultType"].as_str(), result.as_array().map(Vec::as_slice)) {
        (Some("scalar"), _) => Ok(&result[1]),
        (Some("vector"), Some([series])) => Ok(&series["value"][1]),
        (Some("vector"), Some([])) => {
            Err("the query matched no series; if that means zero, add `or vector(0)`".into())
        }
        (Some("vector"), Some(all)) => {
            Err(format!("the query gave {} series, not one: combine them, as with sum() or avg()", all.len()))
        }
        (Some(kind), _) => Err(format!("the query gave a {kind}, not one number")),
        (None, _) => Err("the reply is not that of a Prometheus server".into()),
    }
}

/// What the server says is missing from its reply. Prometheus, Thanos and Mimir warn of a store that
/// did not answer, beside PromQL's remarks on the query itself. VictoriaMetrics sets a flag.
fn gap(reply: &Value) -> Option<&str> {
    let mut warnings = reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_annotation = |text: &str| text.starts_with("PromQL warning") || text.starts_with("PromQL info");
    warnings.find(|text| !is_annotation(text)).or((reply["isPartial"] == true).then_some("isPartial is true"))
}

/// Prometheus, like many services, writes numbers as strings.
fn number(value: &Value) -> Result<f64, String> {
    match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) {
        Some(number) if number.is_finite() => Ok(number),
        Some(number) => Err(format!("the value is {number}, not a finite number")),
        None => Err("the value is not a number".into()),
    }
}
