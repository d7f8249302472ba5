//! What the commands say when the leader cannot do its work, and what they must never say.

use std::fs;
use std::time::{Duration, Instant};

use reeve_model::status::ConditionKind;
use reeve_support::host::{Stage, TOKEN};
use reeve_support::{SmallDisk, assert_says, require, wait_until};

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

fn metrics(harness: &Harness) -> String {
    let curl =
        ["--silent", "--noproxy", "*", "--oauth2-bearer", TOKEN, &format!("{}/metrics", harness.host.url())];
    String::from_utf8(std::process::Command::new("curl").args(curl).output().unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_all_say_unmanaged(harness: &Harness, cause: &str) {
    wait_until("the check to fail", || harness.run("status --check").stderr.contains("not managed"));
    assert_says(&harness.fail("status --check"), &["group web: not managed", cause]);
    let doctor = harness.run("doctor");
    doctor.failure(1, "problem");
    assert_says(&doctor.stdout, &["not managed", cause]);
    assert_says(&metrics(harness), &["reeve_group_managed{group=\"web\"} 0"]);
}

#[test]
fn a_full_disk_shows_everywhere_and_no_refused_command_takes_effect() {
    if !require(SmallDisk::NEEDS) || !require(&["curl"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    fs::create_dir(stage.path("up")).unwrap();
    let disk = SmallDisk::mount(&stage.state_dir());
    let harness = Harness { host: stage.start(), stage };
    let machines = harness.settle(web(3));
    assert_says(&metrics(&harness), &["reeve_group_managed{group=\"web\"} 1"]);
    disk.fill();
    wait_until("an idle leader to notice", || harness.run("status --check").stderr.contains("No space left"));
    assert_says(&harness.fail("scale web 5"), &["No space left", "dropped"]);
    machines.iter().for_each(|machine| machine.kill());
    assert_all_say_unmanaged(&harness, "No space left");
    assert_says(&harness.succeed("status"), &["blocked", "0/3 ready"]);
    let began = Instant::now();
    assert_says(&harness.fail("scale web 6"), &["takes no command"]);
    assert!(began.elapsed() < Duration::from_secs(2));

    disk.free();
    harness.await_actions("up", 6);
    assert_eq!(harness.steady().len(), 3);
}

#[test]
fn a_damaged_group_fails_every_check_until_it_is_abandoned_and_applied_again() {
    if !require(&["curl"]) {
        return;
    }
    let mut harness = Harness::new();
    let machines = harness.settle(web(2));
    harness.host.kill();
    fs::write(harness.path("state/clusters/default/store/groups.web.json"), "{").unwrap();
    harness.crash_and_restart();
    assert_all_say_unmanaged(&harness, "reeve destroy web --yes --abandon");
    harness.succeed("destroy web --yes --abandon");
    assert_eq!(harness.settle(web(2)), machines);
    assert_eq!(harness.read("state/clusters/default/store/groups.web.damaged"), "{");
}

#[test]
fn a_record_that_cannot_be_read_stops_only_its_own_group() {
    let mut harness = Harness::new();
    let machines = harness.settle(web(2));
    harness.host.kill();
    fs::create_dir(harness.path("state/clusters/default/store/groups.other.json")).unwrap();
    harness.crash_and_restart();
    assert_eq!(harness.steady(), machines);
    wait_until("the check to name it", || harness.run("status --check").stderr.contains("groups.other.json"));
}

#[test]
fn a_group_without_its_engine_fails_every_check_and_can_be_changed_or_destroyed() {
    if !require(&["curl"]) {
        return;
    }
    let harness = Harness::new();
    let docker = "name = 'web'\nbackend = 'docker'\nsize = 1\nmachine.image = 'nginx'";
    harness.host.apply(docker);
    assert_all_say_unmanaged(&harness, "no-docker.sock");
    harness.succeed("destroy web --yes");
    harness.host.apply(docker);
    assert_eq!(harness.settle(web(1)).len(), 1);
}

#[test]
fn machines_that_exit_after_some_seconds_back_off_and_fail_the_check() {
    let harness = Harness::new();
    harness.host.apply("name = 'web'\nbackend = 'process'\nsize = 3\nmachine.command = ['sleep', '2.5']");
    harness.host.client().wait_group("web", "to warn", |it| it.condition(ConditionKind::CrashLoop).is_some());
    harness.await_waiting_on("launches back off");
    assert_says(&harness.fail("status --check"), &["ended soon after their start", "exited with code 0"]);
}

#[test]
fn a_wait_fails_if_someone_else_undoes_its_revision() {
    let harness = Harness::new();
    harness.settle(web(2));
    let file = harness.write(web(2).release("2").with("disruption.canary = 1"));
    let waiting = harness.host.client().spawn(&["apply", &file, "--wait"]);
    harness.await_waiting_on("the canary is out");
    harness.succeed("rollout undo web --wait");
    waiting.wait().failure(1, "has not shipped");
}

#[test]
fn no_part_of_a_machines_secret_shows_in_what_its_check_or_its_log_says() {
    let key: Vec<_> =
        (0..52).map(|line| format!("{:064x}", fastrand::u128(..) | line)[32..].repeat(2)).collect();
    let mut harness = Harness::new();
    harness.stage.write("secrets/key", key.join("\r\n"));
    harness.settle(web(1));
    // The check quotes the middle of the key, as an error page might, and the log is cut within it.
    let quote = format!("echo {}; exit 1", &key[30][5..50]);
    let file =
        web(1).release("broken").env("TOKEN = '{{reeve.secret.key}}'").with("health.start_timeout = '1s'");
    let error = harness.halt(file.check(&format!("exec = ['/bin/sh', '-c', '{quote}']")));
    assert_says(&error, &["exited with code 1: [secret]", "| [secret]"]);
    harness.crash_and_restart();
    let mut shown =
        [error, harness.host.log(), harness.succeed("status --json"), harness.succeed("events")].concat();
    shown += &harness.succeed("backup -").replace(&quote, "");
    let leaked = key.iter().flat_map(|line| [&line[8..20], &line[20..32]]).find(|part| shown.contains(part));
    assert_eq!(leaked, None, "{shown}");
}

#[test]
fn what_json_or_a_shell_leaves_empty_is_left_out() {
    let harness = Harness::new();
    let file = |env| {
        format!(
            r#"{{"name": "web", "backend": "process", "size": 0, "machine": {{"command": ["true"], "env": {env}}}}}"#
        )
    };
    harness.stage.write("plain.json", file(r#"{"A": "1"}"#));
    harness.stage.write("null.json", file(r#"{"A": "1", "B": null}"#));
    harness.succeed("apply plain.json");
    assert_says(&harness.succeed("apply null.json"), &["unchanged"]);

    harness.stage.write("reeve.toml", format!("url = '{}'", harness.host.url()));
    let empty = ["REEVE_URL", "REEVE_TLS_CA", "REEVE_TOKEN_FILE", "REEVE_ALLOW_PLAIN_HTTP"];
    let client = empty.iter().fold(harness.host.client(), |client, name| client.env(name, ""));
    assert_says(client.run(&["status", "--config", "reeve.toml"]).success(), &["web"]);
}

#[test]
fn a_signal_cannot_name_a_machine() {
    let harness = Harness::new();
    let file = harness.write(web(1).with("signals.load.url = 'http://{{reeve.ip}}/load'"));
    assert_says(
        &harness.fail(&format!("plan {file}")),
        &["web.toml:", "{{reeve.ip}} has no value in a signal"],
    );
}
