//! `examples/monitoring` and `docs/monitoring.md`, held against real hosts.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use reeve_support::host::{Host, Stage};
use reeve_support::{guest, require, wait_until, workspace_dir};
use serde_json::{Value, json};

use crate::harness::{READ_TOKEN, REEVE, add_policy, group, handler, launch, run, scrape, succeed};

fn promtool(args: &[&str]) -> Command {
    let mut command = Command::new("promtool");
    command.args(args).current_dir(workspace_dir().join("examples/monitoring"));
    command
}

/// Requires that exactly these alerts, each with its subject, fire if the host stays as it is for
/// longer than any of them waits.
#[track_caller]
fn assert_alerts(stage: &Stage, host: &Host, expected: &[&str]) {
    let page = scrape(stage, host) + "up 1\n";
    let series = page.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        json!({"series": format!("{name}{{job=\"reeve\",{labels}"), "values": format!("{value}x100")})
    });
    let samples: Vec<_> =
        expected.iter().map(|labels| json!({"labels": format!("{{{labels}}}"), "value": 1})).collect();
    let firing = "count by (alertname, group, policy) (ALERTS{alertstate='firing'})";
    let test = json!({
        "rule_files": [workspace_dir().join("examples/monitoring/alerts.yml")],
        "evaluation_interval": "5m",
        "tests": [{
            "interval": "5m",
            "input_series": series.collect::<Vec<_>>(),
            "promql_expr_test": [{"expr": firing, "eval_time": "8h", "exp_samples": samples}],
        }],
    });
    run(promtool(&["test", "rules"]).arg(stage.write("test.yml", test.to_string()))).success();
}

#[test]
fn the_example_passes_its_own_tests_and_prometheus_accepts_its_settings() {
    if !require(&["promtool"]) {
        return;
    }
    run(&mut promtool(&["test", "rules", "alerts.test.yml"])).success();
    let stage = Stage::new(REEVE);
    for file in ["prometheus.yml", "alerts.yml"] {
        fs::copy(workspace_dir().join("examples/monitoring").join(file), stage.path(file)).unwrap();
    }
    stage.write("read-token", READ_TOKEN);
    run(promtool(&["check", "config"]).arg(stage.path("prometheus.yml"))).success();
}

#[test]
fn each_problem_of_a_group_or_policy_fires_its_alert_and_fails_the_check_until_it_is_fixed() {
    if !require(&["promtool"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let (client, check) = (host.client(), || host.run(&["status", "--check"]));
    add_policy(&stage, &host, "gate", &handler("test -e mended"));
    client.apply(&group("web", 1, 1, "policies.gate = {}"), &["--wait"]).success();
    assert_alerts(&stage, &host, &[]);
    check().success();

    client.apply(&group("web", 1, 2, "policies.gate = {}"), &["--wait"]).failure(1, "gate");
    assert_alerts(&stage, &host, &["alertname='ReeveRolloutHalted', group='web'"]);
    check().failure(1, "group web: halted");
    stage.write("mended", "");
    succeed(&host, "rollout retry web --wait");

    let crashing = group("web", 1, 3, "disruption.on_failure = 'undo'").replace("'sleep', '600'", "'false'");
    client.apply(&crashing, &["--wait"]).failure(1, "");
    host.wait_steady("web");
    assert_alerts(&stage, &host, &["alertname='ReeveRolloutUndone', group='web'"]);
    check().failure(1, "group web: its last rollout was undone");

    // A pause is the operator's choice, so the check passes; only time makes it an alert.
    succeed(&host, "rollout pause web");
    host.apply(&group("web", 1, 2, "policies.max-lifetime.max_age = '100ms'"));
    client.wait_group("web", "to be overdue", |group| group.machines[0].overdue);
    assert_alerts(&stage, &host, &["alertname='ReeveMachineOverdue', group='web'"]);
    check().success();
    host.apply(&group("web", 1, 2, ""));
    succeed(&host, "rollout resume web --wait");

    stage.write("policies.d/cut-short.wasm", b"\0asm");
    stage.write("policies.d/trapping.toml", "settings.fault = 'trap'");
    stage.write("policies.d/trapping.wasm", fs::read(guest("misbehave")).unwrap());
    wait_until("both policies to fail", || {
        let said = check().stderr;
        said.contains("policy cut-short: ") && said.contains("policy trapping: in group web")
    });
    let failing =
        ["cut-short", "trapping"].map(|name| format!("alertname='ReevePolicyFailing', policy='{name}'"));
    assert_alerts(&stage, &host, &[&failing[0], &failing[1]]);
    for file in ["cut-short.wasm", "trapping.toml", "trapping.wasm"] {
        fs::remove_file(stage.policy_dir().join(file)).unwrap();
    }
    wait_until("the check to pass", || check().code == Some(0));
    assert_alerts(&stage, &host, &[]);
}

#[test]
fn a_host_that_cannot_reach_its_coordinator_fires_the_alert_and_fails_the_check() {
    if !require(&["promtool"]) {
        return;
    }
    // The stage's Docker socket does not exist.
    let stage = Stage::new(REEVE);
    let mut host = launch(&stage).args(&["--coordinator", "swarm", "--lease-ttl", "500ms"]).start();
    assert_alerts(&stage, &host, &["alertname='ReeveHasNoLeader'"]);
    host.run(&["status", "--check"]).failure(1, "leader");
    host.kill();
    host.run(&["status", "--check"]).failure(1, host.url());
}

#[test]
fn the_manual_names_exactly_the_metrics_and_alerts_that_there_are() {
    if !require(&["promtool"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let signal = format!("[signals.load]\nprometheus = '{}'\nquery = 'load'", host.url());
    host.client().apply(&group("web", 1, 1, &signal), &["--wait"]).success();
    let page = scrape(&stage, &host);
    let [manual, rules] = ["docs/monitoring.md", "examples/monitoring/alerts.yml"]
        .map(|file| fs::read_to_string(workspace_dir().join(file)).unwrap());
    let named = |start| manual.split('`').filter(|word| word.starts_with(start)).collect::<BTreeSet<_>>();
    let series =
        page.lines().filter(|line| !line.starts_with('#')).flat_map(|line| line.split(['{', ' ']).next());
    assert_eq!(named("reeve_"), series.collect());
    assert_eq!(
        named("Reeve"),
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect()
    );
}

#[test]
fn each_line_of_a_json_log_is_an_object_and_each_event_is_among_them() {
    let stage = Stage::new(REEVE);
    let mut host = launch(&stage).args(&["--log-format", "json"]).start();
    for release in [1, 2] {
        host.client().apply(&group("web", 1, release, ""), &["--wait"]).success();
    }
    let events: Vec<Value> = host.run(&["events", "--json"]).json();
    assert!(host.terminate().success());
    let lines: Vec<Value> = host.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for line in &lines {
        line["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(["level", "target", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
    assert!(events.iter().any(|event| event["kind"] == "launched" && event["machine"].is_string()));
    for event in events {
        let same =
            |line: &Value| ["kind", "group", "machine", "message"].iter().all(|key| line[key] == event[key]);
        assert!(lines.iter().any(same), "{event} is not in the log");
    }
}
