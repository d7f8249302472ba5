//! `reeve doctor`: each thing that can be wrong is found, with a fix.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use reeve_support::host::Client;
use reeve_support::wait_for;
use serde::Deserialize;
use tokio::net::TcpSocket;

use crate::{stage, web};

#[derive(Debug, Deserialize)]
struct Finding {
    level: String,
    subject: String,
    message: String,
    fix: Option<String>,
}

/// Those that are not `ok`. Each must have a fix, and the exit code must agree with them.
fn findings(client: &Client) -> Vec<Finding> {
    let output = client.run(&["doctor", "--json"]);
    let mut found: Vec<Finding> = serde_json::from_str(&output.stdout).expect(&output.stderr);
    found.retain(|it| it.level != "ok");
    assert!(found.iter().all(|it| it.fix.is_some()), "{output}");
    assert_eq!(output.code, Some(found.iter().any(|it| it.level == "problem").into()), "{output}");
    found
}

/// Waits for a finding with these words in it, and returns its level and its fix.
#[track_caller]
fn await_finding(client: &Client, subject: &str, words: &str) -> String {
    let is_it = |it: &Finding| it.subject.starts_with(subject) && it.message.contains(words);
    let found = wait_for(&format!("{subject}: {words}"), || findings(client).into_iter().find(is_it));
    format!("{}: {}", found.level, found.fix.unwrap())
}

/// An address on loopback that refuses connections for as long as the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[test]
fn a_sound_host_has_no_findings_and_one_that_is_missing_or_refuses_has() {
    let stage = stage();
    stage.client().run(&["doctor"]).failure(1, "found 1 problem");
    assert!(await_finding(&stage.client(), "host", "no host answers").contains("reeve serve"));
    let host = stage.start();
    host.client().apply(&web("web", 1, 1), &["--wait"]).success();
    let report = host.run(&["doctor"]);
    for checked in ["state directory", "coordinator", "policies", "backend process", "group web"] {
        assert!(report.success().contains(checked), "{report}");
    }
    assert!(!report.stdout.contains("fix:"), "{report}");
    let stranger = host.client().env("REEVE_TOKEN", "wrong");
    assert!(stranger.run(&["doctor"]).stdout.contains("fix: Set REEVE_TOKEN"));
}

#[test]
fn files_that_are_open_to_others_are_found_and_their_fixes_work() {
    let stage = stage();
    stage.write("secrets/key", "hush");
    stage.write("policies.d/window.toml", "priority = 5");
    stage.write("reeve.toml", "secret-dir = 'secrets'");
    let host = stage.host().without_env("REEVE_TOKEN").env("REEVE_CONFIG", "reeve.toml").start();
    let open = [
        ("state directory", "state", 0o777),
        ("generated token", "state/token", 0o644),
        ("policy directory", "policies.d", 0o777),
        ("secret directory", "secrets", 0o777),
        ("secret", "secrets/key", 0o644),
        ("policy file", "policies.d/window.toml", 0o666),
    ];
    for (_, path, mode) in open {
        fs::set_permissions(stage.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    await_finding(&host.client(), "policy window", "other users can write");
    let mut found = findings(&host.client());
    found.retain(|it| it.subject != "policy window");
    assert_eq!(found.iter().map(|it| &it.subject).collect::<Vec<_>>(), open.map(|it| it.0));
    for fix in found.into_iter().filter_map(|it| it.fix) {
        assert!(Command::new("sh").args(["-c", &fix]).current_dir(stage.dir()).status().unwrap().success());
    }
    wait_for("the policy to load again", || findings(&host.client()).is_empty().then_some(()));

    let keyless = host.client().env("REEVE_TLS_KEY", "absent.pem");
    assert!(await_finding(&keyless, "TLS key", "absent.pem is not there").starts_with("problem"));
}

#[test]
fn a_broken_policy_and_a_misnamed_sidecar_are_found() {
    let stage = stage();
    let host = stage.start();
    stage.write("policies.d/backup.toml.txt", "priority = 1");
    let fix = await_finding(&host.client(), "policy file", "backup.toml.txt is ignored");
    assert!(fix.starts_with("warning") && fix.contains("policies.d/backup.toml,"), "{fix}");
    stage.write("policies.d/broken.wasm", "not a component");
    let fix = await_finding(&host.client(), "policy broken", "not WebAssembly");
    assert!(fix.starts_with("problem") && fix.contains("reeve policy forget broken"), "{fix}");
}

#[test]
fn a_backend_and_a_swarm_that_the_leader_cannot_reach_are_found() {
    let stage = stage();
    let host = stage.start();
    host.apply("name = 'web'\nbackend = 'docker'\nsize = 1\nmachine.image = 'web'\nswarm.role = 'worker'");
    let fix = await_finding(&host.client(), "backend docker", "no-docker.sock");
    assert!(fix.starts_with("problem: start Docker"), "{fix}");
    assert!(await_finding(&host.client(), "swarm", "no-docker.sock").contains("Swarm managers"));
}

#[test]
fn a_coordinator_that_is_down_is_found() {
    let (stage, (_socket, address)) = (stage(), closed_port());
    let options = ["--coordinator", &format!("etcd://{address}"), "--lease-ttl", "500ms"];
    let host = stage.host().args(&options).start();
    let fix = await_finding(&host.client(), "coordinator", &address);
    assert!(fix.starts_with("problem") && fix.contains("--coordinator"), "{fix}");
}

#[test]
fn peers_with_another_token_other_policies_or_a_wrong_address_are_found() {
    let (stage, (_socket, address)) = (stage(), closed_port());
    let leader = stage.start();
    leader.client().wait_status("a leader", Some);
    stage.write("other.d/nights.toml", "module = 'builtin:window'\nscope = 'named'");
    let stranger = stage.host().env("REEVE_TOKEN", "another").start();
    let unlike = stage.host().args(&["--policy-dir", "other.d"]).start();
    let hidden = format!("http://{address}");
    let _hidden = stage.host().args(&["--advertise", &hidden]).start();
    for (url, words, advice) in [
        (stranger.url(), "does not accept this token", "problem: give every host the same REEVE_TOKEN"),
        (unlike.url(), "nights", "warning: `reeve policy list` shows which host has files"),
        (&hidden, "no host answers", "warning: check its --advertise"),
    ] {
        let fix = await_finding(&leader.client(), &format!("host {url}"), words);
        assert!(fix.starts_with(advice), "{fix}");
    }
}
