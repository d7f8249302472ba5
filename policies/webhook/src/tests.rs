use reeve_sdk::testing::{self, disruption, duration, labels};
use reeve_sdk::{Progress, Reason};

use super::*;

const URL: &str = "https://user:hunter2@cmdb.example.com/hooks/token";

fn after(mode: &str, result: EffectResult) -> Step {
    let settings = testing::settings(json!({"url": URL, "mode": mode}));
    Webhook::handle(&disruption(Reason::Update).build(), &settings, &[result])
}

fn reply(status: u16, headers: Labels) -> EffectResult {
    EffectResult::Http(HttpOutput { status, headers, body: "in use\n".into() })
}

fn refused() -> EffectResult {
    EffectResult::Error { kind: "http".into(), message: "connection refused".into() }
}

fn sent(settings: Value) -> Http {
    let update = disruption(Reason::Update).change("env.KEY", "old", "{{reeve.secret.key}}").build();
    match Webhook::handle(&update, &testing::settings(settings), &[]).effects() {
        [Effect { request: Request::Http(http), timeout: Some(DEFAULT_TIMEOUT) }] => http.clone(),
        effects => panic!("{effects:?}"),
    }
}

#[test]
fn the_request_describes_the_disruption_and_leaks_no_secret() {
    let http = sent(json!({"url": URL, "headers": {"Authorization": "{{reeve.secret.token}}"}}));
    assert_eq!((http.method.as_deref(), http.url.as_str()), (Some("POST"), URL));
    let headers = [("Authorization", "{{reeve.secret.token}}"), ("content-type", "application/json")];
    assert_eq!(http.headers, labels(headers));
    let text = http.body.unwrap();
    assert!(!text.contains("{{reeve."), "the host would fill in {text}");
    let body: Value = text.parse().unwrap();
    assert_eq!([&body["group"], &body["reason"], &body["machine"]["id"]], ["web", "update", "web-1"]);
    assert_eq!(
        body["changes"],
        json!([{"field": "env.KEY", "before": "old", "after": "{{reeve.secret.key}}"}])
    );
}

#[test]
fn a_get_has_no_body() {
    let http = sent(json!({"url": URL, "method": "get"}));
    assert_eq!(http, Http { method: Some("GET".into()), ..Http::get(URL) });
}

#[test]
fn the_status_decides() {
    for (statuses, verdict) in [
        (&[200, 201, 204][..], Progress::Done),
        (&[202, 409, 423, 425, 429, 503], Progress::Pending(vec![])),
        (&[302, 400, 403, 404, 500], Progress::Failed),
    ] {
        for status in statuses {
            let step = after("ask", reply(*status, Labels::new()));
            assert_eq!(step.verdict, verdict, "{status}");
            assert_eq!(step.message, format!("cmdb.example.com answered {status}: in use"));
        }
    }
}

#[test]
fn a_service_that_cannot_be_reached_is_asked_again() {
    let message = "no reply from cmdb.example.com: connection refused";
    assert_eq!(after("ask", refused()), Step::wait(DEFAULT_RETRY, message));
}

#[test]
fn retry_after_is_honoured_within_bounds() {
    for (header, wait) in [
        ("120", "2m"),
        ("Mon, 07 Jan 2030 12:30:00 GMT", "30m"),
        ("Sun, 06 Jan 2030 12:00:00 GMT", "1s"),
        ("0", "1s"),
        ("18446744073709551615", "24h"),
        ("soon", "5s"),
    ] {
        let step = after("ask", reply(429, labels([("retry-after", header)])));
        assert_eq!(step.wake_after, Some(duration(wait)), "{header}");
    }
}

#[test]
fn telling_never_holds_a_machine() {
    for result in [reply(503, Labels::new()), reply(500, Labels::new()), refused()] {
        assert_eq!(after("tell", result).verdict, Progress::Done);
    }
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, key) in [
        (json!({"url": "cmdb.example.com"}), "url:"),
        (json!({"url": "https:///path"}), "url:"),
        (json!({"url": URL, "method": "SEND"}), "method:"),
        (json!({"url": URL, "headers": {"a b": "c"}}), "headers:"),
        (json!({"url": URL, "mode": "tell", "claims": ["env"]}), "claims:"),
        (json!({"url": URL, "timeout": "0s"}), "timeout:"),
    ] {
        assert!(testing::validate::<Webhook>(settings).unwrap_err().starts_with(key), "{key}");
    }
}
