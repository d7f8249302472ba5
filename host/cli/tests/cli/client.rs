//! The commands that talk to a host, and those that need none.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use reeve_model::event::{Event, EventKind};
use reeve_model::status::MachineState;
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
}

#[test]
fn the_overview_lists_twenty_machines_with_the_unready_among_them() {
    let stage = stage();
    let host = stage.start();
    let sick = stage.path("{{reeve.machine}}");
    let group = format!(
        "name = 'web'\nbackend = 'process'\nsize = 22\nmachine.command = ['sleep', '600']\n\
         health = {{ exec = ['test', '!', '-e', {sick:?}], unhealthy_after = '1h' }}"
    );
    host.client().apply(&group, &["--wait"]).success();
    let machines = || host.status().groups.remove(0).machines;
    let last = machines().remove(21).id;
    stage.write(last.as_str(), "");
    wait_until("it to be unready", || machines()[21].state == MachineState::Unready);

    let rows = |page: &str| page.lines().filter(|line| line.trim().starts_with("web-")).count();
    let overview = host.run(&["status"]).success().to_owned();
    assert_eq!(rows(&overview), 20, "{overview}");
    assert!(overview.lines().any(|line| line.trim().starts_with(last.as_str()) && line.contains("unready")));
    assert!(overview.contains("and 2 more, which `reeve status web` shows"), "{overview}");
    assert_eq!(rows(host.run(&["status", "web"]).success()), 22);
    assert!(!host.run(&["status", "--no-machines"]).success().contains("more, which"));
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let stage = stage();
    let client = stage.client();
    let script = stage.write("reeve.bash", client.run(&["completions", "bash"]).success());
    let press_tab = r#"source "$0"; COMP_WORDS=(reeve "$@"); COMP_CWORD=$#
        _reeve reeve "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("doc", "doctor"),
        ("de", "destroy"),
        ("rollout p", "pause promote"),
        ("leader st", "step-down"),
        ("apply --w", "--wait"),
        ("policy new --lang p", "python"),
    ] {
        let bash = Command::new("bash").args(["-c", press_tab]).arg(&script).args(typed.split(' ')).output();
        assert_eq!(String::from_utf8_lossy(&bash.unwrap().stdout), offered, "{typed}");
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(client.run(&["completions", shell]).success().contains("step-down"), "{shell}");
    }
}

#[test]
fn a_mistyped_name_is_refused_where_a_quiet_one_is_not() {
    let stage = stage();
    let host = stage.start();
    host.apply(&web("web", 0, 1));
    host.run(&["replay", "--group", "web"]).success();
    host.run(&["replay", "--group", "nope"]).failure(1, "no group nope");
    host.run(&["replay", "--policy", "nope"]).failure(1, "nope");
    host.run(&["events", "nope"]).failure(1, "no group nope");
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
fn a_component_is_inspected_with_its_sidecar() {
    let stage = stage();
    let client = stage.client();
    stage.write("mine.wasm", reeve_wasm::builtin_module("self-update").unwrap());
    stage.write("mine.toml", "priority = 731\nsettings.mode = 'never'");
    let inspected: Value = client.run(&["policy", "inspect", "mine.wasm", "--json"]).json();
    assert!(inspected["priority"] == 731 && inspected["settings"]["mode"] == "never", "{inspected}");
    assert!(client.run(&["policy", "inspect", "mine.wasm"]).success().contains("731"));
    stage.write("mine.toml", "[settings]\n\nmode = 'first'");
    client.run(&["policy", "inspect", "mine.wasm"]).failure(1, "mine.toml:3:1");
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
