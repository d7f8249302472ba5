//! The commands that talk to a host, and those that need none.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reeve_model::event::{Event, EventKind};
use reeve_support::wait_until;
use serde_json::Value;

use crate::{stage, web};

#[test]
fn bad_usage_exits_2_and_a_missing_host_exits_1_with_advice() {
    let stage = stage();
    let client = stage.client();
    client.run(&["destroy", "web"]).failure(2, "--yes");
    client.run(&["scale", "web", "many"]).failure(2, "many");
    client.run(&["apply", "web.toml", "--timeout", "30"]).failure(2, "has no unit");
    client.run(&["apply", "absent.toml"]).failure(1, "cannot read absent.toml");
    client.clone().without_env("REEVE_TOKEN").run(&["status"]).failure(1, "reeve serve");
    client.run(&["events", "--follow"]).failure(1, "reeve serve");
    assert!(client.run(&["completions", "bash"]).success().contains("step-down"));
}

#[test]
fn policies_are_exported_and_inspected_without_a_host() {
    let stage = stage();
    let client = stage.client();
    let exported = client.command(&["policy", "export", "max-lifetime"]).output().unwrap().stdout;
    stage.write("copy.wasm", &exported);
    let inspected: Value = client.run(&["policy", "inspect", "copy.wasm", "--json"]).json();
    assert_eq!(inspected["kinds"][0], "lifetime");
    stage.write("cut.wasm", &exported[..1000]);
    client.run(&["policy", "inspect", "cut.wasm"]).failure(1, "cut.wasm is not a policy");
    client.run(&["policy", "export", "mine"]).failure(1, "no host answers");
}

#[test]
fn a_closed_pipe_ends_a_stream_quietly() {
    let stage = stage();
    let host = stage.start();
    for args in
        [&["status"][..], &["status", "--watch"], &["events", "--follow"], &["policy", "export", "drain"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = host.client().command(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{args:?}");
    }
}

#[test]
fn waiting_ends_when_the_machines_are_there_and_when_they_are_gone() {
    let stage = stage();
    let host = stage.start();
    let releases =
        || stage.machines().iter().map(|machine| machine.env["RELEASE"].clone()).collect::<Vec<_>>();
    host.client().apply(&web("web", 2, 1), &["--wait"]).success();
    assert_eq!(releases(), ["1", "1"]);
    let rolled = host.client().apply(&web("web", 2, 2), &["--wait"]);
    assert!(!rolled.success().contains('\x1b'), "{rolled}");
    assert_eq!(releases(), ["2", "2"]);
    host.run(&["rollout", "undo", "web", "--wait"]).success();
    host.run(&["scale", "web", "1", "--wait"]).success();
    assert_eq!(releases(), ["1"]);
    host.run(&["status", "--check"]).success();
    host.run(&["destroy", "web", "--yes"]).success();
    assert_eq!(stage.machines(), []);
}

#[test]
fn a_halt_fails_the_wait_with_the_log_made_harmless_and_then_fails_the_check() {
    let stage = stage();
    let host = stage.start();
    host.client().apply(&web("web", 1, 1), &["--wait"]).success();
    let crashing = r#""sh", "-c", "printf 'no \\033[2Jdatabase'; exit 3""#;
    let broken = web("web", 1, 2).replace(r#""{{reeve.exe}}""#, crashing);
    let halted = host.client().apply(&broken, &["--wait"]);
    halted.failure(1, "no \\u{1b}[2Jdatabase");
    let checked = host.run(&["status", "--check"]);
    checked.failure(1, "group web: halted");
    assert!(!format!("{halted}{checked}").contains('\x1b'));
}

#[test]
fn a_timeout_says_what_the_group_waits_on() {
    let stage = stage();
    let host = stage.start();
    host.client().apply(&web("web", 1, 1), &["--wait"]).success();
    host.run(&["rollout", "pause", "web"]).success();
    host.client().apply(&web("web", 1, 2), &["--wait", "--timeout", "5s"]).failure(1, "paused");
}

#[test]
fn waiting_and_following_outlive_the_leader_that_they_began_on() {
    let stage = stage();
    let mut first = stage.start();
    first.client().apply(&web("web", 2, 1), &["--wait"]).success();
    let second = stage.start();
    first.client().wait_status("two hosts", |status| (status.hosts.len() == 2).then_some(()));
    first.run(&["rollout", "pause", "web"]).success();
    let following = first.client().spawn(&["events", "--follow", "--json"]);
    stage.write("web.toml", web("web", 2, 2));
    let waiting = first.client().spawn(&["apply", "web.toml", "--wait"]);
    wait_until("both to begin", || {
        waiting.stdout().contains("rolls to") && following.stdout().contains("paused")
    });

    first.kill();
    second.run(&["rollout", "resume", "web"]).success();
    waiting.wait().success();
    assert!(stage.machines().iter().all(|machine| machine.env["RELEASE"] == "2"));
    let last =
        second.client().events().into_iter().rfind(|event| event.kind == EventKind::Terminated).unwrap();
    let followed = || -> Vec<Event> { following.stdout().lines().flat_map(serde_json::from_str).collect() };
    wait_until("the new leader's events", || followed().contains(&last));
    assert!(followed().is_sorted_by(|before, after| before.id() < after.id()));
}

#[test]
fn a_backup_is_private_even_over_a_file_that_was_not_and_restores_elsewhere() {
    let (stage, elsewhere) = (stage(), stage());
    let host = stage.start();
    host.apply(&web("web", 0, 1));
    let file = stage.write("backup.json", "old");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    host.run(&["backup", "backup.json"]).success();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let other = elsewhere.start();
    other.run(&["restore", file.to_str().unwrap()]).success();
    other.client().wait_group("web", "to be restored", |group| group.target == 0);
}

#[test]
fn the_doctor_gives_each_problem_its_fix() {
    let stage = stage();
    stage.client().run(&["doctor"]).failure(1, "found 1 problem");
    let host = stage.start();
    host.run(&["doctor"]).success();
    assert!(
        host.client().env("REEVE_TOKEN", "wrong").run(&["doctor"]).stdout.contains("fix: Set REEVE_TOKEN")
    );

    fs::set_permissions(stage.state_dir(), fs::Permissions::from_mode(0o777)).unwrap();
    stage.write("policies.d/broken.wasm", "not a component");
    wait_until("both problems", || host.run(&["doctor"]).stderr.contains("found 2 problems"));
    let report = host.run(&["doctor"]).stdout;
    assert!(report.contains("fix: chmod go-w") && report.contains("reeve policy forget broken"), "{report}");
}
