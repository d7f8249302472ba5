//! The built-in `webhook` policy: asks an HTTP service whether a machine may go, or tells it
//! that one is disrupted, arrives or departs.

use std::time::UNIX_EPOCH;

use reeve_sdk::{
    Assessment, Checkpoint, Claims, Disruption, Duration, Effect, EffectResult, Events, Http, HttpOutput,
    Labels, Lifecycle, LifecycleEvent, Reasons, Request, Scope, Step, Subject, Timestamp, Update, Value,
    json, literal_json,
};
use serde::Deserialize;

#[cfg(test)]
mod tests;

/// Accepted, Conflict, Locked, Too Early, Too Many Requests and Service Unavailable.
const PENDING_STATUSES: [u16; 6] = [202, 409, 423, 425, 429, 503];
const METHODS: [&str; 5] = ["POST", "PUT", "PATCH", "DELETE", "GET"];
const DEFAULT_RETRY: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// `Retry-After` is kept within these, so that a service causes neither a busy loop nor a wait that
/// nothing can end.
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: Labels,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    on: Events,
    #[serde(default)]
    reasons: Reasons,
    #[serde(default)]
    claims: Claims,
    retry_after: Option<Duration>,
    timeout: Option<Duration>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Ask,
    Tell,
}

impl Settings {
    fn method(&self) -> String {
        self.method.as_deref().unwrap_or("POST").to_ascii_uppercase()
    }

    /// The host and port, for messages. The rest of a URL often holds a token.
    fn service(&self) -> &str {
        let rest = self.url.strip_prefix("https://").or(self.url.strip_prefix("http://")).unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        authority.rsplit('@').next().unwrap_or_default()
    }
}

struct Webhook;

reeve_sdk::export!(Webhook: Update + Lifecycle, priority = 100, scope = Scope::Named, grants = &["http"]);

impl Update for Webhook {
    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), String> {
        if settings.service().is_empty() {
            return Err("url: it must be like \"https://cmdb.example.com/hooks/reeve\"".into());
        }
        if !METHODS.contains(&settings.method().as_str()) {
            return Err(format!("method: use one of {}", METHODS.join(", ")));
        }
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        for (name, value) in &settings.headers {
            if name.is_empty() || !name.bytes().all(in_name) || value.contains(['\r', '\n', '\0']) {
                return Err(format!("headers: \"{name}\" needs a plain name and a value of one line"));
            }
        }
        if settings.mode == Mode::Tell && !settings.claims.0.is_empty() {
            return Err("claims: a change in place must be confirmed, so set mode = \"ask\"".into());
        }
        settings.on.validate(&settings.reasons, &settings.claims)?;
        settings.claims.validate(&settings.reasons)?;
        Duration::require_positive([("retry_after", settings.retry_after), ("timeout", settings.timeout)])
    }

    fn assess(disruption: &Disruption, settings: &Settings, _: Checkpoint) -> Assessment {
        if !settings.on.disruption {
            return Assessment::abstain().because("`on` does not name disruption");
        }
        Assessment::select(disruption, &settings.reasons, &settings.claims)
    }

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
        send(&describe(disruption), settings, results, disruption.now())
    }
}

impl Lifecycle for Webhook {
    type Settings = Settings;

    fn applies(settings: &Settings) -> bool {
        settings.on.arrival || settings.on.departure
    }

    fn arrive(event: &LifecycleEvent, settings: &Settings, results: &[EffectResult]) -> Step {
        if settings.on.arrival {
            send(&describe_event("arrival", event), settings, results, event.now())
        } else {
            Step::done()
        }
    }

    fn depart(event: &LifecycleEvent, settings: &Settings, results: &[EffectResult]) -> Step {
        if settings.on.departure {
            send(&describe_event("departure", event), settings, results, event.now())
        } else {
            Step::done()
        }
    }
}

fn send(body: &Value, settings: &Settings, results: &[EffectResult], now: Timestamp) -> Step {
    let service = settings.service();
    let (reply, message) = match results.first() {
        Some(EffectResult::Http(reply)) => match reply.excerpt() {
            "" => (Some(reply), format!("{service} answered {}", reply.status)),
            body => (Some(reply), format!("{service} answered {}: {body}", reply.status)),
        },
        Some(EffectResult::Error { message, .. }) => (None, format!("no reply from {service}: {message}")),
        _ => return Step::run(request(body, settings)).because(format!("calling {service}")),
    };
    let retry = settings.retry_after.unwrap_or(DEFAULT_RETRY);
    match reply {
        _ if settings.mode == Mode::Tell => Step::done().because(message),
        None => Step::wait(retry, message),
        Some(reply) if PENDING_STATUSES.contains(&reply.status) => {
            Step::wait(retry_after(reply, now).unwrap_or(retry), message)
        }
        Some(HttpOutput { status: 200..300, .. }) => Step::done().because(message),
        Some(_) => Step::failed(message),
    }
}

fn request(body: &Value, settings: &Settings) -> Effect {
    let method = settings.method();
    let body = (method != "GET").then(|| literal_json(body));
    let mut headers = settings.headers.clone();
    if body.is_some() && !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        headers.insert("content-type".into(), "application/json".into());
    }
    let request = Request::Http(Http { method: Some(method), headers, body, ..Http::get(&settings.url) });
    Effect { request, timeout: Some(settings.timeout.unwrap_or(DEFAULT_TIMEOUT)) }
}

fn describe(disruption: &Disruption) -> Value {
    let changes: Vec<_> = (disruption.changes.iter())
        .map(|change| json!({"field": change.field, "before": change.before, "after": change.after}))
        .collect();
    json!({
        "event": "disruption",
        "id": disruption.id,
        "group": disruption.group().name,
        "revision": disruption.group().revision,
        "reason": disruption.reason.as_str(),
        "in_place": disruption.in_place,
        "successor": disruption.successor,
        "changes": changes,
        "machine": describe_machine(&disruption.machine),
    })
}

fn describe_event(name: &str, event: &LifecycleEvent) -> Value {
    json!({
        "event": name,
        "id": event.id,
        "group": event.group().name,
        "revision": event.group().revision,
        "reason": event.reason,
        "machine": describe_machine(&event.machine),
    })
}

fn describe_machine(machine: &Subject) -> Value {
    json!({
            "id": machine.id,
            "backend_id": machine.backend_id,
            "member": machine.member,
            "revision": machine.revision,
            "type": machine.machine_type,
            "ip": machine.ip,
            "port": machine.port,
            "ready": machine.ready,
            "labels": machine.labels,
            "node": machine.node.as_ref().map(|node| json!({"id": node.id, "hostname": node.hostname})),
    })
}

/// The wait that a reply asks for, in seconds or as a date.
fn retry_after(reply: &HttpOutput, now: Timestamp) -> Option<Duration> {
    let date = |text: &str| {
        let since_epoch = httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(Timestamp(0) + Duration::from_secs(since_epoch.as_secs()))
    };
    let header = reply.headers.get("retry-after")?.trim();
    let wait = header.parse().map(Duration::from_secs).ok().or_else(|| Some(date(header)?.since(now)))?;
    Some(wait.clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER))
}
