//! Names, labels and messages that would forge a line or steer a terminal, if they did not stay text.

use std::fs;

use reeve_support::host::{Host, Stage};
use reeve_support::{guest, require, wait_until};
use serde_json::{Value, json};

use crate::harness::{REEVE, add_policy, group, handler, launch, scrape, succeed};

/// It closes a label, begins a line, clears the screen in two ways, and reverses what follows.
const HOSTILE: &str = "\"} 1\nforged \\ \r\x1b[2J\u{9b}2J\u{202e}";

#[track_caller]
fn assert_inert(text: &str) {
    assert!(!text.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    assert!(!text.lines().any(|line| line.starts_with("forged")), "{text}");
}

/// Whether the text from this source is shown, with whatever escapes.
fn quotes(said: &str, source: &str) -> bool {
    said.replace('\\', "").contains(&format!("{source}\"}} 1"))
}

/// A host that has met the text in a policy's name and message, and in what a handler and a probe print.
fn host_with_hostile_text(stage: &Stage, log_format: &str) -> Host {
    let text = |source: &str| json!(format!("{source}{HOSTILE}"));
    stage.write("policies.d/talker.wasm", fs::read(guest("misbehave")).unwrap());
    stage.write(
        "policies.d/talker.toml",
        format!("[settings]\nonly = 'handle'\nmessage = {}", text("message")),
    );
    stage.write("output.txt", format!("output{HOSTILE}"));
    let host = launch(stage).args(&["--log-format", log_format]).start();
    add_policy(stage, &host, "gate", &format!("priority = -1\n{}", handler("cat output.txt >&2; exit 1")));
    let file = |release| group("web", 1, release, "policies.gate = {}");
    host.client().apply(&file(1), &["--wait"]).success();
    let halted = host.client().apply(&file(2), &["--wait"]);
    halted.failure(1, "forged");
    assert_inert(&halted.to_string());
    stage.write("probe.txt", format!("probe{HOSTILE}"));
    let failing =
        "health = { exec = ['sh', '-c', 'cat probe.txt; exit 1'], interval = '50ms', start_timeout = '1s' }";
    host.apply(&group("sick", 1, 1, failing));
    wait_until("the probe in the log", || quotes(&host.log(), "probe"));
    stage.write(format!("policies.d/name{HOSTILE}.toml"), "not a sidecar");
    wait_until("the name in the log", || quotes(&host.log(), "name"));
    stage.write("label.toml", format!("swarm.labels.{} = []\n{}", text("key"), file(3)));
    stage.write("env.toml", format!("{}env.NOTE = {}", file(3), text("value")));
    host
}

#[test]
fn hostile_text_stays_text_in_the_terminal_and_the_log() {
    let stage = Stage::new(REEVE);
    let host = host_with_hostile_text(&stage, "text");
    for (line, sources) in [
        ("status", &["name", "output", "message"][..]),
        ("status --check", &["name", "output"]),
        ("explain web", &["message", "output"]),
        ("events", &["name", "output", "probe"]),
        ("policy list", &["name"]),
        ("rollout history web", &["output"]),
        ("doctor", &["name", "output"]),
        ("plan env.toml", &["value"]),
        ("plan label.toml", &["key"]),
    ] {
        for line in [line.to_owned(), format!("{line} --json")] {
            let said = host.run(&line.split(' ').collect::<Vec<_>>()).to_string();
            assert_inert(&said);
            for source in sources {
                assert!(quotes(&said, source), "`{line}` does not show the {source}:\n{said}");
            }
        }
    }
    // JSON escapes it, and loses nothing.
    let plan: Value = serde_json::from_str(&succeed(&host, "plan env.toml --json")).unwrap();
    assert_eq!(plan["changes"][0]["after"], format!("value{HOSTILE}"));
    assert_inert(&host.log());
}

#[test]
fn hostile_text_stays_text_in_the_json_log_and_the_metrics() {
    if !require(&["promtool"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    let mut host = host_with_hostile_text(&stage, "json");
    let page = scrape(&stage, &host);
    assert!(page.contains(r#"reeve_policy_failing{policy="name\"} 1 forged \\ "#), "{page}");
    assert_inert(&page);
    host.terminate();
    assert!(
        host.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|it| it.is_object()))
    );
    for line in host.log().lines() {
        // A mark of direction is no control character, so JSON keeps the one that the probe printed.
        assert_inert(&if quotes(line, "probe") { line.replace('\u{202e}', "") } else { line.to_owned() });
    }
}
