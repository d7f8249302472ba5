//! The `exec` and `http` effects.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use parking_lot::Mutex;
use reeve_local::LocalEffects;
use reeve_model::effect::{Exec, ExecOutput, Grants, Http, HttpOutput, MAX_EFFECT_OUTPUT};
use reeve_model::ids::Epoch;
use reeve_model::ports::local::{EffectContext, Effects};
use reeve_support::TIMEOUT;
use serde_json::json;

use crate::{SECRET, eventually, is_alive, serve, shell, values};

const KEY: &str = "{{reeve.secret.key}}";

fn context(origins: &[&str]) -> EffectContext {
    let exec = ["sh", "env", "/absent"].map(String::from).into();
    let grants =
        Grants { exec, http: origins.iter().map(ToString::to_string).collect(), secrets: vec!["key".into()] };
    EffectContext {
        key: "key-1".into(),
        epoch: Epoch(7),
        timeout: TIMEOUT,
        values: values(),
        grants,
        base_dir: Path::new("/").into(),
        ends_with_host: false,
    }
}

async fn exec(command: Vec<String>) -> Result<ExecOutput, String> {
    LocalEffects::new().exec(&Exec { command, ..Exec::default() }, &context(&[])).await
}

async fn http(effect: Http, origins: &[&str]) -> Result<HttpOutput, String> {
    LocalEffects::new().http(&effect, &context(origins)).await
}

/// A server that notes each request and echoes it.
async fn echo() -> (String, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let notes = seen.clone();
    let answer = async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let text =
            format!("{} {} {:?} {}", head.method, head.uri, head.headers, String::from_utf8_lossy(&body));
        notes.lock().push(text.clone());
        ([("Retry-After", "3")], text)
    };
    (serve(Router::new().fallback(answer)).await, seen)
}

#[tokio::test]
async fn a_command_gets_only_its_own_variables() {
    let output = exec(vec!["env".into()]).await.unwrap().stdout;
    let inherited = |line: &&str| line.starts_with("PATH=") || line.starts_with("HOME=");
    assert_eq!(
        output.lines().filter(|line| !inherited(line)).collect::<Vec<_>>().join(" "),
        "REEVE_EPOCH=7 REEVE_GROUP=web REEVE_IDEMPOTENCY_KEY=key-1 REEVE_MACHINE_ID=web-1 REEVE_MEMBER="
    );
}

#[tokio::test]
async fn a_secret_is_one_argument_and_comes_back_hidden() {
    let command = [shell(r#"echo $# "$1"; cat >&2; exit 75"#), vec!["sh".into(), KEY.into()]].concat();
    let effect = Exec { command, stdin: format!("in {KEY}"), ..Exec::default() };
    let output = LocalEffects::new().exec(&effect, &context(&[])).await.unwrap();
    assert_eq!(
        output,
        ExecOutput { exit_code: 75, stdout: "1 [secret]\n".into(), stderr: "in [secret]".into() }
    );
}

#[tokio::test]
async fn output_is_capped_without_stalling_the_command() {
    let output = exec(shell("yes | head -c 5000000; kill -9 $$")).await.unwrap();
    assert_eq!((output.stdout.len(), output.exit_code), (MAX_EFFECT_OUTPUT, 137));
}

#[tokio::test]
async fn a_command_that_cannot_or_may_not_run_says_why() {
    assert!(exec(vec!["/absent".into()]).await.unwrap_err().contains("No such file"));
    assert!(exec(vec!["true".into()]).await.unwrap_err().contains("not granted"));
    let effect =
        Exec { command: shell("true"), env: [("PATH=/a".into(), "b".into())].into(), ..Exec::default() };
    assert!(
        LocalEffects::new().exec(&effect, &context(&[])).await.unwrap_err().contains("name of a variable")
    );
}

#[tokio::test]
async fn a_command_dies_with_its_children_when_it_is_late_or_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("child");
    let command = shell(&format!("sleep 300 & echo $! > {}; wait", file.display()));
    let child =
        || eventually("the child", async || fs::read_to_string(&file).ok().filter(|it| it.ends_with('\n')));
    let dropped = tokio::select! {
        output = exec(command.clone()) => panic!("{output:?}"),
        pid = child() => pid,
    };
    eventually("the child to die", async || (!is_alive(&dropped)).then_some(())).await;

    fs::remove_file(&file).unwrap();
    let hasty = EffectContext { timeout: Duration::from_secs(3), ..context(&[]) };
    let error = LocalEffects::new().exec(&Exec { command, ..Exec::default() }, &hasty).await.unwrap_err();
    assert_eq!(error, "\"sh\" did not end within 3s, and was killed");
    let late = child().await;
    eventually("the child to die", async || (!is_alive(&late)).then_some(())).await;
}

#[tokio::test]
async fn a_daemon_that_keeps_the_pipes_open_does_not_hold_the_result_back() {
    let output = exec(shell("sleep 300 & echo $!")).await.unwrap();
    assert_eq!(exec(shell(&format!("kill {}", output.stdout))).await.unwrap().exit_code, 0);
}

#[tokio::test]
async fn a_request_carries_its_key_and_each_value_as_one_value() {
    let (origin, seen) = echo().await;
    let effect = Http {
        url: format!("{origin}/a/{KEY}"),
        headers: [("X-Key".into(), KEY.into()), ("Reeve-Epoch".into(), "1".into())].into(),
        json: Some(json!({"key": KEY})),
        ..Http::default()
    };
    let output = http(effect, &[&origin]).await.unwrap();
    let request = seen.lock()[0].clone();
    let body = json!({"key": SECRET}).to_string();
    let parts = [r#""idempotency-key": "key-1""#, r#""reeve-epoch": "7""#, "application/json", &body];
    assert!(request.starts_with("POST /a/hunter2%20%26%22%2Fx "), "{request}");
    assert!(parts.iter().all(|part| request.contains(part)) && !request.contains(r#""1""#), "{request}");
    assert_eq!((output.status, output.headers["retry-after"].as_str()), (200, "3"));
    assert!(!output.body.contains("hunter2"), "{}", output.body);
}

#[tokio::test]
async fn a_redirect_is_an_error_and_is_never_followed() {
    let (sign_in, seen) = echo().await;
    let target = format!("{sign_in}/login?next=hunter2%2520");
    let redirect = async move |request: Request| {
        let status: StatusCode = request.uri().path()[1..].parse().unwrap();
        (status, [("location", target)])
    };
    let first = serve(Router::new().fallback(redirect)).await;
    for status in [300, 301, 302, 303, 307, 308] {
        for body in [None, Some(KEY.to_owned())] {
            let effect = Http { url: format!("{first}/{status}"), body, ..Http::default() };
            let error = http(effect, &[&first, &sign_in]).await.unwrap_err();
            assert!(error.contains(&format!("a redirect to {sign_in} that is not followed")), "{error}");
            assert!(error.contains(&format!("answered {status}")) && !error.contains("hunter2"), "{error}");
        }
    }
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn a_secret_that_the_host_has_is_not_sent_without_a_grant() {
    let (origin, seen) = echo().await;
    let mut context = context(&[&origin]);
    context.grants.secrets.clear();
    let request = Http { url: origin, body: Some(KEY.into()), ..Http::default() };
    let command = Exec { command: shell("cat"), stdin: KEY.into(), ..Exec::default() };
    let effects = LocalEffects::new();
    for error in [
        effects.http(&request, &context).await.unwrap_err(),
        effects.exec(&command, &context).await.unwrap_err(),
    ] {
        assert!(error.contains(r#"add `secrets = ["key"]`"#), "{error}");
    }
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn a_request_that_fails_says_why_without_its_secret() {
    let origin = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let effect =
        Http { url: format!("{}/literal/{KEY}", origin.replace("//", "//me:pw@")), ..Http::default() };
    let mut hasty = EffectContext { timeout: Duration::from_millis(100), ..context(&[&origin]) };
    let error = LocalEffects::new().http(&effect, &hasty).await.unwrap_err();
    assert_eq!(error, format!("{origin}: no answer within 100ms"));

    let other_host = Http { headers: [("Host".into(), "other".into())].into(), ..effect.clone() };
    assert!(http(other_host, &[&origin]).await.unwrap_err().contains("not a header that can be set"));
    hasty.values.set("secret.key", "..");
    assert!(LocalEffects::new().http(&effect, &hasty).await.unwrap_err().contains("change the path"));
}

#[tokio::test]
async fn a_command_runs_in_the_base_directory_and_needs_it_only_for_a_relative_path() {
    let dir = tempfile::tempdir().unwrap();
    let base = dir.path().canonicalize().unwrap();
    crate::write_program(&base.join("hook"), "#!/bin/sh\npwd");
    let run = async |base: &Path, command: Vec<String>| {
        let mut context = EffectContext { base_dir: base.into(), ..context(&[]) };
        context.grants.exec.push("./hook".into());
        LocalEffects::new().exec(&Exec { command, ..Exec::default() }, &context).await.map(|it| it.stdout)
    };
    assert_eq!(run(&base, vec!["./hook".into()]).await, Ok(format!("{}\n", base.display())));
    let absent = base.join("absent");
    assert_eq!(run(&absent, shell("pwd")).await, Ok("/\n".into()));
    let error = run(&absent, vec!["./hook".into()]).await.unwrap_err();
    assert!(error.contains(absent.to_str().unwrap()), "{error}");
}
