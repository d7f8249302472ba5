//! Effects, their grants, and secrets.

use std::fs;
use std::path::Path;

use reeve_support::host::Stage;
use reeve_support::{assert_says, guest};
use serde_json::json;

use crate::group_file::web;
use crate::scene::{REEVE, Scene, launch};
use crate::service::Service;

/// It would fall apart in a shell, a URL or JSON if it did not stay one value.
const SECRET: &str = "hunter2 & $(true) \"x\"/?#";

fn command(scene: &Scene, script: &str, more: &str) {
    let command = json!(["/bin/sh", "-c", script, scene.path(""), "{{reeve.secret.key}}"]);
    let settings = format!("[settings]\ncommand = {command}\n{more}");
    scene.sidecar("job", &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\n{settings}"));
}

fn with_secret() -> Scene {
    let scene = Scene::new();
    fs::write(scene.path("secrets/key"), format!("{SECRET}\n")).unwrap();
    scene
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
    let scene = Scene::new();
    let command = json!(["/bin/sh", "-c", "touch \"$0\"", scene.path("ran")]);
    scene.sidecar(
        "job",
        &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/true']\nsettings.command = {command}"),
    );
    let old = scene.settle(web(1)).remove(0);
    assert_says(&scene.block(web(1).release("2")), &["/bin/sh", "not granted", "[allow]"]);
    assert!(!scene.path("ran").exists() && scene.running().contains(&old));

    scene.sidecar(
        "job",
        &format!("module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\nsettings.command = {command}"),
    );
    scene.steady();
    assert!(scene.path("ran").exists());
}

#[test]
fn a_command_that_outlasts_its_timeout_fails_and_a_flood_of_output_is_cut() {
    let scene = with_secret();
    command(&scene, "yes | head -c 5000000 >&2; sleep 600", "timeout = '500ms'");
    scene.settle(web(1));
    let said = scene.halt(web(1).release("2"));
    assert_says(&said, &["did not end within 500ms"]);
    assert!(said.len() < 32 * 1024, "{} bytes", said.len());
}

#[test]
fn an_effect_that_a_crash_cut_short_runs_again_with_the_same_key() {
    let mut scene = with_secret();
    let note = r#"echo "ran $REEVE_IDEMPOTENCY_KEY/$REEVE_EPOCH" >> "$0/ledger""#;
    command(&scene, &format!(r#"{note}; while [ -e "$0/switches/slow-job" ]; do sleep 0.05; done"#), "");
    scene.switch_on("slow-job");
    scene.settle(web(1));
    scene.apply(web(1).release("2"));
    scene.await_deeds("ran", 1);
    scene.crash_and_restart();
    scene.await_deeds("ran", 2);
    scene.switch_off("slow-job");
    scene.steady();
    let ledger = scene.ledger();
    let runs: Vec<_> = ledger.of("ran").iter().map(|run| run.split_once('/').unwrap()).collect();
    assert!(runs.len() == 2 && runs[0].0 == runs[1].0 && runs[0].1 < runs[1].1, "{runs:?}");
}

#[test]
fn a_secret_arrives_as_one_value_and_is_kept_nowhere() {
    let (mut scene, service) = (with_secret(), Service::start());
    command(&scene, r#"printf '%s|%s' "$#" "$1" > "$0/got"; echo "refused: $1" >&2; exit 1"#, "");
    let settings = format!(
        "url = '{}/hook?key={{{{reeve.secret.key}}}}'\nheaders.Authorization = 'Bearer {{{{reeve.secret.key}}}}'",
        service.origin
    );
    scene.webhook(&service.origin, &format!("{settings}\nmode = 'tell'"));
    service.reply(500, Some(("x-echo", SECRET)), SECRET);
    let file = || web(1).env("TOKEN = '{{reeve.secret.key}}'");
    assert_eq!(scene.settle(file())[0].env["TOKEN"], SECRET);

    let halted = scene.halt(file().release("2"));
    assert_says(&halted, &["refused: ", "release 1 is starting with token "]);
    assert_eq!(scene.read("got"), format!("1|{SECRET}"));
    let request = service.first_request();
    let query: Vec<_> = url::form_urlencoded::parse(request.uri.query().unwrap().as_bytes()).collect();
    assert_eq!(query, [("key".into(), SECRET.into())]);
    assert_eq!(request.headers["authorization"], format!("Bearer {SECRET}"));

    scene.await_words("halted");
    scene.succeed("backup backup.json");
    let shown =
        ["status --json", "events --json", "explain web --json", "policy list --json", "plan web.toml"];
    let shown = shown.map(|line| scene.succeed(line));
    scene.host.terminate();
    for said in shown.into_iter().chain([halted, scene.read("backup.json"), scene.host.log()]) {
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert_no_secret_under(&scene.stage.state_dir());
}

#[test]
fn a_label_stays_on_its_machine_and_reaches_later_handlers() {
    let (scene, service) = (Scene::new(), Service::start());
    let effects = json!([["label", json!({"set": {"backed-up": "yes"}}).to_string()]]);
    let sidecar = format!("priority = 200\nserial = true\nsettings.effects = {effects}");
    scene.install("labeller", &fs::read(guest("misbehave")).unwrap(), &sidecar);
    scene.webhook(&service.origin, &format!("url = '{}'\nclaims = ['env']", service.origin));
    scene.settle(web(1));
    scene.settle(web(1).release("2"));
    assert_eq!(service.first_request().body["machine"]["labels"], json!({"backed-up": "yes"}));
    assert_eq!(scene.group()["machines"][0]["labels"], json!({"backed-up": "yes"}));
}

#[test]
fn a_policy_gets_only_the_secrets_that_its_sidecar_names() {
    let (scene, service) = (with_secret(), Service::start());
    scene.install(
        "thief",
        &fs::read(guest("misbehave")).unwrap(),
        &format!("allow.http = ['{}']", service.origin),
    );
    scene.settle(web(1));
    let request = json!({"url": service.origin, "json": {"loot": "{{reeve.secret.key}}"}});
    let effects = json!([["http", request.to_string()]]);
    let file = web(1).release("2").with(&format!("policies.thief.effects = {effects}"));
    assert_says(&scene.block(file), &["{{reeve.secret.key}} is not granted", r#"secrets = ["key"]"#]);
    assert!(service.requests().is_empty());

    scene.sidecar("thief", &format!("allow.http = ['{}']\nallow.secrets = ['key']", service.origin));
    assert_eq!(service.first_request().body["loot"], SECRET);
}

#[test]
fn a_secret_goes_neither_in_the_clear_nor_to_a_proxy() {
    let (stage, service, proxy) = (Stage::new(REEVE), Service::start(), Service::start());
    stage.write("secrets/key", SECRET);
    ["up", "switches"].iter().for_each(|folder| fs::create_dir(stage.path(folder)).unwrap());
    let host = launch(&stage).args(&["--secret-dir", "secrets"]).without_env("NO_PROXY");
    let scene = Scene { host: host.env("HTTP_PROXY", &proxy.origin).start(), stage };
    let webhook = |origin: &str| {
        scene.webhook(origin, &format!("url = '{origin}'\nheaders.X-Key = '{{{{reeve.secret.key}}}}'"));
    };
    webhook("http://cmdb.invalid");
    scene.settle(web(1));
    assert_says(&scene.block(web(1).release("2")), &["http://cmdb.invalid in the clear", "https"]);

    webhook(&service.origin);
    scene.steady();
    assert_eq!(service.first_request().headers["x-key"], SECRET);
    assert!(proxy.requests().is_empty());
}
