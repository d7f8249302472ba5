//! The `exec` and `http` effects.

use async_trait::async_trait;
use reeve_model::Labels;
use reeve_model::effect::{self, Exec, ExecOutput, Http, HttpOutput, MAX_EFFECT_OUTPUT};
use reeve_model::placeholders::{PlaceholderError, Values};
use reeve_model::ports::local::{EffectContext, Effects};
use reeve_model::urls::origin_of;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::command::{Orphan, Run};
use crate::http::{self, Request};

/// How much of a reply's headers is kept.
const MAX_HEADERS_SIZE: usize = 16 * 1024;

/// Runs effects from this computer. It checks each against its grants again, as the last to see it.
#[derive(Default)]
pub struct LocalEffects;

impl LocalEffects {
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Effects for LocalEffects {
    async fn exec(&self, exec: &Exec, context: &EffectContext) -> Result<ExecOutput, String> {
        let values = &context.values;
        context.grants.check(&effect::Request::Exec(exec.clone()), values)?;
        let render = |text: &str| values.render(text).map_err(|error| error.to_string());
        let mut env = Labels::new();
        for (name, value) in &exec.env {
            // `PATH=x` as a name would set `PATH`, which a grant forbids.
            if name.is_empty() || name.contains('=') {
                return Err(format!("{name:?} cannot be the name of a variable"));
            }
            env.insert(name.clone(), render(value)?);
        }
        env.insert("REEVE_IDEMPOTENCY_KEY".into(), context.key.clone());
        env.insert("REEVE_EPOCH".into(), context.epoch.to_string());
        let (stdin, timeout) = (render(&exec.stdin)?, context.timeout);
        let (command, dir) = (&exec.command, &*context.base_dir);
        Ok(Run {
            command,
            dir,
            env,
            stdin,
            values,
            timeout,
            output_limit: MAX_EFFECT_OUTPUT,
            if_host_dies: if context.ends_with_host { Orphan::Ends } else { Orphan::KeepsTimeout },
            hides_in_stdout: true,
        }
        .output()
        .await?)
    }

    async fn http(&self, effect: &Http, context: &EffectContext) -> Result<HttpOutput, String> {
        let values = &context.values;
        context.grants.check(&effect::Request::Http(effect.clone()), values)?;
        // The path of a webhook is often its credential.
        let origin = origin_of(&effect.url, values)?.origin().ascii_serialization();
        http::exchange(&origin, context.timeout, values, async {
            let response = request(effect, context)?.send(values).await?;
            // Whatever the page behind it answers, as a sign-in page does with 200, is not consent.
            if response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED {
                return Err(http::unfollowed(&response));
            }
            let (status, headers) = (response.status().as_u16(), reply_headers(response.headers(), values));
            Ok(HttpOutput { status, headers, body: http::body(response, MAX_EFFECT_OUTPUT, values).await? })
        })
        .await
    }
}

fn request(effect: &Http, context: &EffectContext) -> Result<Request, String> {
    let values = &context.values;
    let mut request =
        Request::carrying(&effect.url, &effect.headers, &json!([effect.body, effect.json]), values)?;
    let body: Option<Result<_, PlaceholderError>> = match (&effect.body, &effect.json) {
        (Some(_), Some(_)) => return Err("a request has `body` or `json`, not both".into()),
        (None, Some(json)) => {
            request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            Some(values.render_json(json).map(|json| json.to_string()))
        }
        (body, None) => body.as_ref().map(|body| values.render(body)),
    };
    request.body = body.transpose().map_err(|error| error.to_string())?;
    request.method = match &effect.method {
        Some(name) => {
            name.to_ascii_uppercase().parse().map_err(|_| format!("{name:?} is not an HTTP method"))?
        }
        None if request.body.is_some() => Method::POST,
        None => Method::GET,
    };
    let key = HeaderValue::try_from(&context.key).map_err(|_| "the idempotency key is not one line")?;
    request.headers.insert("idempotency-key", key);
    request.headers.insert("reeve-epoch", context.epoch.0.into());
    Ok(request)
}

fn reply_headers(headers: &HeaderMap, values: &Values) -> Labels {
    let mut room = MAX_HEADERS_SIZE;
    let kept = headers.keys().filter_map(|name| {
        let lines: Vec<_> =
            headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        let value = values.redact(&lines.join(", "));
        room = room.checked_sub(name.as_str().len() + value.len())?;
        Some((values.redact(name.as_str()), value))
    });
    kept.collect()
}
