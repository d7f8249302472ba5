//! Fleets through `examples/exec/provider.sh`, judged by the processes that it starts.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use reeve_model::status::Phase;
use reeve_support::host::Stage;
use reeve_support::{assert_says, require, wait_for, wait_until};

use crate::operator::{BINARY, Reeve};

const PROVIDER: &str = include_str!("../../../examples/exec/provider.sh");

/// Runs the example, unless a file named for a fault is there.
const FAULTY: &str = r#"#!/bin/bash
request=$(cat)
echo "$1 $request" >>calls
[[ ! -e outage ]] || { echo "the cloud is down" >&2; exit 1; }
[[ ! -e chatty ]] || { cat calls >&2; exit 1; }
if [[ $1 == delete ]] && rm ignore-delete 2>/dev/null; then exit; fi
if [[ $1 == list && -e blind ]]; then rm blind; echo '{"machines": []}'; exit; fi
reply=$(./provider.sh "$1" <<<"$request") || exit
if [[ $1 == create && -e slow-to-show ]]; then touch blind; exit 1; fi
if [[ $1 != list ]] && rm "lose-$1" 2>/dev/null; then exit 1; fi
if [[ $1 == create && -e hang ]]; then touch hanging; while [[ -e hang ]]; do sleep 0.1; done; fi
if [[ $1 == list && -e cut ]]; then reply=${reply:0:15}; fi
echo "$reply"
"#;

fn install(stage: &Stage, provider: &str) {
    for (name, text) in [("provider.sh", provider), ("faulty.sh", FAULTY)] {
        fs::set_permissions(stage.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

fn start() -> Option<Reeve> {
    require(&["jq"]).then(|| Reeve::start(&[])).inspect(|reeve| install(reeve.stage(), PROVIDER))
}

/// Each machine logs its own start.
fn web(size: u32, release: u32) -> String {
    format!(
        "name = 'web'\nbackend = 'exec'\nsize = {size}\nhealth.exec = ['true']\n[machine]\ncommand = ['./faulty.sh']\n\
         connection = {{ dir = 'machines' }}\nsettings.run = 'echo {{{{reeve.machine}}}} {release} $$ >>../starts; exec sleep 600'\n"
    )
}

/// The id and release of every machine that has started, and its pid while it runs.
fn starts(stage: &Stage) -> Vec<(String, u32, Option<String>)> {
    let lines = fs::read_to_string(stage.path("starts")).unwrap_or_default();
    let read = |line: &str| {
        let [id, release, pid] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let runs = fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty());
        (id.to_owned(), release.parse().unwrap(), runs.then(|| pid.to_owned()))
    };
    lines.lines().map(read).collect()
}

fn running(stage: &Stage) -> BTreeSet<String> {
    starts(stage).into_iter().filter(|it| it.2.is_some()).map(|it| it.0).collect()
}

#[test]
fn a_fleet_is_launched_repaired_rolled_and_destroyed_through_lost_replies_a_killed_leader_and_an_outage() {
    assert!(PROVIDER.lines().count() < 50);
    let Some(mut reeve) = start() else { return };
    let [lose_create, lose_delete, hang, hanging, outage, cut] =
        ["lose-create", "lose-delete", "hang", "hanging", "outage", "cut"]
            .map(|name| reeve.stage().path(name));
    fs::write(&lose_create, "").unwrap();
    reeve.converge(&web(3, 1));
    assert_eq!((running(reeve.stage()), starts(reeve.stage()).len()), (reeve.each("web", "id"), 3));

    let victim = starts(reeve.stage()).remove(0).2.unwrap();
    assert!(Command::new("kill").args(["-KILL", &victim]).status().unwrap().success());
    wait_until("a replacement", || starts(reeve.stage()).len() == 4);
    reeve.until_steady("web");

    let before = running(reeve.stage());
    for (fault, words) in [(outage, "the cloud is down"), (cut, "ends too soon")] {
        fs::write(&fault, "").unwrap();
        reeve.restart();
        reeve.until_it_says("web", words);
        fs::remove_file(fault).unwrap();
        reeve.until_steady("web");
        assert_eq!(running(reeve.stage()), before);
    }

    for fault in [&hang, &lose_delete] {
        fs::write(fault, "").unwrap();
    }
    reeve.apply(&web(3, 2));
    wait_until("a machine that no record names", || hanging.exists());
    reeve.host().kill();
    fs::remove_file(hang).unwrap();
    reeve.restart();
    reeve.until_steady("web");
    let all = starts(reeve.stage());
    assert_eq!((all.len(), running(reeve.stage())), (7, reeve.each("web", "id")), "{all:?}");
    assert!(all.iter().all(|(_, release, pid)| pid.is_some() == (*release == 2)), "{all:?}");
    assert_eq!(reeve.group("web").warnings, [""; 0]);

    reeve.destroy("web");
    assert_eq!(running(reeve.stage()), BTreeSet::new());
    assert!(!lose_create.exists() && !lose_delete.exists());
}

#[test]
fn a_new_connection_rolls_nothing_and_one_that_shows_no_machine_ends_none() {
    let Some(reeve) = start() else { return };
    reeve.converge(&web(2, 1));
    let before = running(reeve.stage());
    let rotated = web(2, 1).replace("dir =", "token = 'new', dir =");
    assert_says(&reeve.plan(&rotated), &["machine.connection.token", "No machine would be touched"]);
    reeve.converge(&rotated);
    let calls = fs::read_to_string(reeve.stage().path("calls")).unwrap();
    assert!(calls.contains(r#""token":"new""#), "{calls}");

    reeve.apply(&web(2, 1).replace("'machines'", "'another-project'"));
    reeve.until_it_says("web", "reeve relocate web");
    reeve.converge(&rotated);
    assert_eq!((running(reeve.stage()), starts(reeve.stage()).len()), (before, 2));
    assert!(reeve.run(&["backup", "-"]).contains(r#""format":2"#));
}

#[test]
fn a_group_without_machines_follows_a_new_connection() {
    let Some(reeve) = start() else { return };
    reeve.converge(&web(0, 1));
    reeve.converge(&web(1, 1).replace("'machines'", "'another-project'"));
    assert!(reeve.stage().path(format!("another-project/{}", reeve.only("web", "id"))).exists());
    reeve.destroy("web");
}

#[test]
fn launches_in_doubt_are_not_repeated_on_another_connection() {
    let Some(reeve) = start() else { return };
    let hang = reeve.stage().write("hang", "");
    reeve.apply(&web(1, 1));
    wait_until("the launch to hang", || reeve.stage().path("hanging").exists());
    reeve.apply(&web(1, 1).replace("'machines'", "'another-project'"));
    fs::remove_file(hang).unwrap();
    reeve.until_it_says("web", "reeve relocate web");
    reeve.converge(&web(1, 1));
    assert_eq!(starts(reeve.stage()).len(), 1);
    reeve.destroy("web");
}

#[test]
fn a_delete_without_effect_is_repeated_and_no_error_shows_a_secret() {
    if !require(&["jq"]) {
        return;
    }
    let secrets = tempfile::tempdir().unwrap();
    fs::write(secrets.path().join("db"), "open-sesame-123").unwrap();
    let mut reeve = Reeve::start(&[("REEVE_SECRET_DIR", secrets.path().display().to_string())]);
    install(reeve.stage(), PROVIDER);
    reeve.converge(&(web(1, 1) + "settings.password = '{{reeve.secret.db}}'"));
    let calls = fs::read_to_string(reeve.stage().path("calls")).unwrap();
    reeve.stage().write("calls", calls.lines().find(|it| it.contains("open-sesame")).unwrap());
    let chatty = reeve.stage().write("chatty", "");
    reeve.restart();
    reeve.until_it_says("web", r#""password":"[secret]""#);
    fs::remove_file(chatty).unwrap();

    let ignore = reeve.stage().write("ignore-delete", "");
    reeve.destroy("web");
    assert_eq!((running(reeve.stage()), ignore.exists()), (BTreeSet::new(), false));
}

/// Makes a machine as someone other than Reeve would.
fn create_stranger(stage: &Stage, dir: &str, name: &str, labels: &str) {
    let settings = serde_json::json!({"run": format!("echo {name} 1 $$ >>../starts; exec sleep 600")});
    let request = format!(
        r#"{{"connection": {{"dir": "{dir}"}}, "machine": "{name}", "labels": {labels}, "settings": {settings}}}"#
    );
    stage.write("request", request);
    let mut create = Command::new("sh");
    create
        .args(["-c", "./provider.sh create <request"])
        .current_dir(stage.dir())
        .env("HOME", stage.path("home"));
    assert!(create.output().unwrap().status.success());
}

#[test]
fn adopted_machines_are_found_on_a_new_connection_and_told_apart_from_another_providers() {
    let Some(reeve) = start() else { return };
    for name in ["web", "api"] {
        create_stranger(reeve.stage(), name, "100", &format!(r#"{{"app": "{name}"}}"#));
        reeve.converge(
            &web(0, 1).replace("'web'", &format!("'{name}'")).replace("'machines'", &format!("'{name}'")),
        );
        reeve.run(&["machine", "adopt", name, "100"]);
    }
    assert_says(&reeve.refuses(&["machine", "adopt", "api", "100"]), &["of group api"]);
    assert_says(&reeve.refuses(&["machine", "replace", "100"]), &["name one of those"]);
    reeve.converge(&web(1, 1).replace("'machines'", "'web', token = 'new'"));
    assert_eq!(starts(reeve.stage()).len(), 2);
    ["web", "api"].into_iter().for_each(|name| reeve.destroy(name));
}

#[test]
fn a_strangers_machine_is_adopted_and_a_copy_is_left_alone() {
    let Some(reeve) = start() else { return };
    reeve.converge(&web(1, 1));
    let labels =
        fs::read_to_string(reeve.stage().path(format!("machines/{}/labels", reeve.only("web", "id"))))
            .unwrap();
    create_stranger(reeve.stage(), "machines", "stranger", "{}");
    create_stranger(reeve.stage(), "machines", "copy", &labels);
    reeve.until_it_says("web", "copy has this group's marks");
    reeve.run(&["machine", "adopt", "web", "stranger"]);
    reeve.until("web", "to have both", |group| group.phase == Phase::Steady && group.ready == 2);
    reeve.destroy("web");
    wait_for("only the copy to be left", || {
        Some(()).filter(|()| running(reeve.stage()) == ["copy".to_owned()].into())
    });
}

#[test]
fn mistakes_in_the_table_are_refused_by_their_key() {
    let Some(reeve) = start() else { return };
    for (from, to, words) in [
        ("./faulty.sh", "./absent.sh", "machine.command: cannot run"),
        ("'./faulty.sh'", "'./faulty.sh', '{{reeve.secret.token}}'", "pass secrets in `connection`"),
        ("'machines'", "'{{reeve.machine}}'", "machine.connection"),
        ("'machines'", "'{{reeve.secret.absent}}'", "secret.absent"),
        ("settings.run", "setings.run", "did you mean `settings`"),
        ("exec sleep", "{{reeve.ip}}", "machine.settings"),
        ("[machine]", "[machine]\ntimeout = '1h'", "machine.timeout"),
        ("[machine]", "spot.fallback = true\n[machine]", "spot = true"),
    ] {
        assert_says(&reeve.refuses_file(&web(1, 1).replace(from, to)), &[words]);
    }
}

#[test]
fn backend_test_passes_a_good_provider_names_the_fault_of_a_bad_one_and_leaves_nothing() {
    if !require(&["jq"]) {
        return;
    }
    let faults = [
        ("", "", None),
        ("id=$(field .machine)", "id=$(field .machine)$RANDOM", Some(["create", "another id"])),
        ("labels: .,", r#"labels: del(.["reeve.store"]),"#, Some(["list", "all its labels"])),
        (r#"rm -rf -- "${id:?}""#, r#"rm -r -- "${id:?}""#, Some(["delete", "absent"])),
        ("field .settings.run", "field .settings.absent", Some(["create", "settings.run is missing"])),
        ("jq -n --arg id", "echo Created; jq -n --arg id", Some(["create", "standard error"])),
    ];
    for (from, to, failure) in faults {
        let stage = Stage::new(&*BINARY);
        install(&stage, &PROVIDER.replacen(from, to, 1));
        stage.write("web.toml", web(3, 1));
        let output = stage.client().env("HOME", stage.path("home")).run(&["backend", "test", "web.toml"]);
        match failure {
            None => assert_says(output.success(), &["create", "list", "delete", "passed"]),
            Some([call, words]) => {
                output.failure(1, &format!("failed the test, in {call}"));
                assert_says(&output.stdout, &["FAILED", words, "\n                   fix:"]);
            }
        }
        assert_eq!(running(&stage), BTreeSet::new(), "{output}");
    }
}

#[test]
fn backend_test_removes_a_machine_that_shows_late_or_whose_launch_is_interrupted() {
    if !require(&["jq"]) {
        return;
    }
    for (fault, words) in [("slow-to-show", "code 1"), ("hang", "interrupted")] {
        let stage = Stage::new(&*BINARY);
        install(&stage, PROVIDER);
        stage.write("web.toml", web(3, 1));
        stage.write(fault, "");
        let test = stage.client().env("HOME", stage.path("home")).spawn(&["backend", "test", "web.toml"]);
        if fault == "hang" {
            wait_until("the launch to hang", || stage.path("hanging").exists());
            test.interrupt();
        }
        let output = test.wait();
        output.failure(1, "failed the test");
        assert_says(&output.stdout, &[words, "`delete` was called"]);
        assert_eq!((starts(&stage).len(), running(&stage)), (1, BTreeSet::new()), "{output}");
    }
}

#[test]
fn backend_test_checks_a_process_too() {
    let stage = Stage::new(&*BINARY);
    let client = stage.client().env("HOME", stage.path("home"));
    let file = |script: &str| {
        format!("name = 'web'\nbackend = 'process'\nsize = 3\nmachine.command = ['sh', '-c', '{script}']")
    };
    stage.write("web.toml", file("exec sleep 600"));
    assert_says(client.run(&["backend", "test", "web.toml"]).success(), &["passed"]);
    assert_eq!(stage.machines(), []);
    stage.write("web.toml", file("").replace("'sh'", "'absent'"));
    assert_says(
        &client.run(&["backend", "test", "web.toml"]).stdout,
        &["FAILED", "validate", "machine.command"],
    );
}
