//! Effects, their grants, and secrets.

use std::fs;
use std::path::Path;

use reeve_support::host::Stage;
use reeve_support::{assert_says, guest};
use serde_json::json;

use crate::group_file::web;
use crate::harness::{Harness, REEVE};
use crate::service::Service;

/// It would fall apart in a shell, a URL or JSON if it did not stay one value.
const SECRET: &str = "hunter2 & $(true) \"x\"/?#";

fn command(harness: &Harness, script: &str, more: &str) {
    let command = json!(["/bin/sh", "-c", script, harness.path(""), "{{reeve.secret.key}}"]);
    let settings = format!("[settings]\ncommand = {command}\n{more}");
    harness.sidecar("job", &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\n{settings}"));
}

fn with_secret() -> Harness {
    let harness = Harness::new();
    fs::write(harness.path("secrets/key"), format!("{SECRET}\n")).unwrap();
    harness
}

/// Checks every file but the machines' own logs.
fn assert_no_secret_under(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.is_symlink() && !path.ends_with("logs") {
            assert_no_secret_under(&path);
        }
        let content = fs::read(&path).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains("hunter2"), "{} holds it", path.display());
    }
}

#[test]
fn a_command_without_a_grant_does_not_run() {
    let harness = Harness::new();
    let command = json!(["/bin/sh", "-c", "touch \"$0\"", harness.path("ran")]);
    harness.sidecar(
        "job",
        &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/true']\nsettings.command = {command}"),
    );
    let old = harness.settle(web(1)).remove(0);
    assert_says(&harness.block(web(1).release("2")), &["/bin/sh", "not granted", "[allow]"]);
    assert!(!harness.path("ran").exists() && harness.running().contains(&old));

    harness.sidecar(
        "job",
        &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\nsettings.command = {command}"),
    );
    harness.steady();
    assert!(harness.path("ran").exists());
}

#[test]
fn a_command_that_outlasts_its_timeout_fails_and_a_flood_of_output_is_cut() {
    let harness = with_secret();
    command(&harness, "yes | head -c 5000000 >&2; sleep 600", "timeout = '500ms'");
    harness.settle(web(1));
    let said = harness.halt(web(1).release("2"));
    assert_says(&said, &["did not end within 500ms"]);
    assert!(said.len() < 32 * 1024, "{} bytes", said.len());
}

#[test]
fn an_effect_that_a_crash_cut_short_runs_again_with_the_same_key() {
    let mut harness = with_secret();
    let note = r#"echo "ran $REEVE_IDEMPOTENCY_KEY/$REEVE_EPOCH" >> "$0/ledger""#;
    command(&harness, &format!(r#"{note}; while [ -e "$0/switches/slow-job" ]; do sleep 0.05; done"#), "");
    harness.switch_on("slow-job");
    harness.settle(web(1));
    harness.apply(web(1).release("2"));
    harness.await_actions("ran", 1);
    harness.crash_and_restart();
    harness.await_actions("ran", 2);
    harness.switch_off("slow-job");
    harness.steady();
    let ledger = harness.ledger();
    let runs: Vec<_> = ledger.of("ran").iter().map(|run| run.split_once('/').unwrap()).collect();
    assert!(runs.len() == 2 && runs[0].0 == runs[1].0 && runs[0].1 < runs[1].1, "{runs:?}");
}

#[test]
fn a_secret_arrives_as_one_value_and_is_kept_nowhere() {
    let (mut harness, service) = (with_secret(), Service::start());
    command(&harness, r#"printf '%s|%s' "$#" "$1" > "$0/got"; echo "refused: $1" >&2; exit 1"#, "");
    let settings = format!(
        "url = '{}/hook?key={{{{reeve.secret.key}}}}'\nheaders.Authorization = 'Bearer {{{{reeve.secret.key}}}}'",
        service.origin
    );
    harness.webhook(&service.origin, &format!("{settings}\nmode = 'tell'"));
    service.reply(500, Some(("x-echo", SECRET)), SECRET);
    let file = || web(1).env("TOKEN = '{{reeve.secret.key}}'");
    assert_eq!(harness.settle(file())[0].env["TOKEN"], SECRET);

    let halted = harness.halt(file().release("2"));
    assert_says(&halted, &["refused: ", "release 1 is starting with token "]);
    assert_eq!(harness.read("got"), format!("1|{SECRET}"));
    let request = service.first_request();
    let query: Vec<_> = url::form_urlencoded::parse(request.uri.query().unwrap().as_bytes()).collect();
    assert_eq!(query, [("key".into(), SECRET.into())]);
    assert_eq!(request.headers["authorization"], format!("Bearer {SECRET}"));

    harness.await_waiting_on("halted");
    harness.succeed("backup backup.json");
    let shown =
        ["status --json", "events --json", "explain web --json", "policy list --json", "plan web.toml"];
    let shown = shown.map(|line| harness.succeed(line));
    harness.host.terminate();
    for said in shown.into_iter().chain([halted, harness.read("backup.json"), harness.host.log()]) {
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert_no_secret_under(&harness.stage.state_dir());
}

#[test]
fn a_label_stays_on_its_machine_and_reaches_later_handlers() {
    let (harness, service) = (Harness::new(), Service::start());
    let effects = json!([["label", json!({"set": {"backed-up": "yes"}}).to_string()]]);
    let sidecar = format!("priority = 200\nserial = true\nsettings.effects = {effects}");
    harness.install("labeller", &fs::read(guest("misbehave")).unwrap(), &sidecar);
    harness.webhook(&service.origin, &format!("url = '{}'\nclaims = ['env']", service.origin));
    harness.settle(web(1));
    harness.settle(web(1).release("2"));
    assert_eq!(service.first_request().body["machine"]["labels"], json!({"backed-up": "yes"}));
    assert_eq!(harness.group()["machines"][0]["labels"], json!({"backed-up": "yes"}));
}

#[test]
fn a_policy_gets_only_the_secrets_that_its_sidecar_names() {
    let (harness, service) = (with_secret(), Service::start());
    harness.install(
        "thief",
        &fs::read(guest("misbehave")).unwrap(),
        &format!("allow.http = ['{}']", service.origin),
    );
    harness.settle(web(1));
    let request = json!({"url": service.origin, "json": {"loot": "{{reeve.secret.key}}"}});
    let effects = json!([["http", request.to_string()]]);
    let file = web(1).release("2").with(&format!("policies.thief.effects = {effects}"));
    assert_says(&harness.block(file), &["{{reeve.secret.key}} is not granted", r#"secrets = ["key"]"#]);
    assert!(service.requests().is_empty());

    harness.sidecar("thief", &format!("allow.http = ['{}']\nallow.secrets = ['key']", service.origin));
    assert_eq!(service.first_request().body["loot"], SECRET);
}

#[test]
fn a_secret_goes_neither_in_the_clear_nor_to_a_proxy() {
    let (stage, service, proxy) = (Stage::new(REEVE), Service::start(), Service::start());
    stage.write("secrets/key", SECRET);
    ["up", "switches"].iter().for_each(|folder| fs::create_dir(stage.path(folder)).unwrap());
    let host = stage.host().args(&["--secret-dir", "secrets"]).without_env("NO_PROXY");
    let harness = Harness { host: host.env("HTTP_PROXY", &proxy.origin).start(), stage };
    let webhook = |origin: &str| {
        harness.webhook(origin, &format!("url = '{origin}'\nheaders.X-Key = '{{{{reeve.secret.key}}}}'"));
    };
    webhook("http://cmdb.invalid");
    harness.settle(web(1));
    assert_says(&harness.block(web(1).release("2")), &["http://cmdb.invalid in the clear", "https"]);

    webhook(&service.origin);
    harness.steady();
    assert_eq!(service.first_request().headers["x-key"], SECRET);
    assert!(proxy.requests().is_empty());
}
