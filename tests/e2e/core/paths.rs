//! Where machines and their checks run, and which programs their relative paths mean.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reeve_support::host::Stage;
use reeve_support::{assert_says, wait_for, wait_until};

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

fn write_program(stage: &Stage, name: &str, script: &str) {
    let path = stage.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A prefix that runs a host in another folder.
fn inside(folder: &Path) -> [&str; 3] {
    ["env", "--chdir", folder.to_str().unwrap()]
}

fn group(command: &str, check: &str) -> String {
    format!(
        "name = 'web'\nbackend = 'process'\nsize = 1\nmachine.command = {command}\n\
         health.exec = {check}\nhealth.interval = '100ms'\n"
    )
}

#[test]
fn a_machine_of_a_host_that_lives_in_its_state_directory_is_not_pointed_at_the_token() {
    let stage = Stage::new(REEVE);
    let (state, report) = (stage.state_dir(), stage.path("report"));
    // As the package runs it. The stage knows its processes by their `HOME`.
    let home = stage.path("home");
    std::os::unix::fs::symlink(&home, &state).unwrap();
    let host = stage.host().without_env("REEVE_TOKEN").prefix(&inside(&state)).start();
    let script = format!(
        "echo $(pwd -P) $HOME $(ls -A) > {}; HOME={} exec sleep 300",
        report.display(),
        home.display()
    );
    let file = group(&format!("['sh', '-c', '{script}']"), "['true']");
    host.client().apply(&file, &["--wait"]).success();

    let said = wait_for("the report", || fs::read_to_string(&report).ok().filter(|it| it.ends_with('\n')));
    let own = state.join("work").join(host.status().groups[0].machines[0].id.as_str());
    let places: Vec<PathBuf> = said.split_whitespace().map(|it| fs::canonicalize(it).unwrap()).collect();
    assert_eq!(places, [(); 2].map(|()| own.canonicalize().unwrap()));
    assert!(state.join("token").exists());
    host.client().apply(&(file + "machine.dir = '.'"), &[]).failure(1, "state directory");
}

#[test]
fn a_relative_command_and_check_are_the_same_programs_after_a_restart_elsewhere() {
    let stage = Stage::new(REEVE);
    for (folder, code) in [("first", 0), ("second", 1)] {
        write_program(&stage, &format!("{folder}/server"), &format!("FROM={folder} exec sleep 300"));
        write_program(&stage, &format!("{folder}/check"), &format!("exit {code}"));
    }
    let mut host = stage.host().prefix(&inside(&stage.path("first"))).start();
    let file = group("['./server']", "['./check']");
    host.client().apply(&file, &["--wait"]).success();
    let running = || wait_for("a server", || stage.machines().pop().filter(|it| it.env.contains_key("FROM")));
    let old = running();
    host.terminate();

    let host = stage.host().prefix(&inside(&stage.path("second"))).start();
    host.wait_steady("web");
    host.client().apply(&file, &["--wait"]).success();
    assert_eq!(stage.machines(), std::slice::from_ref(&old));
    old.kill();
    wait_until("a replacement", || stage.machines().iter().any(|it| it.id != old.id));
    host.wait_steady("web");
    assert_eq!(running().env["FROM"], "first");

    let refused = host.client().apply(&group("['sh', 'server']", "['./check']"), &[]);
    assert_says(&refused.stderr, &["add dir = ", "first"]);
}

#[test]
fn a_check_whose_program_goes_missing_ends_no_machine() {
    let harness = Harness::new();
    write_program(&harness.stage, "check", "exit 0");
    let before = harness.settle(web(2).check("exec = ['./check']").with("health.unhealthy_after = '200ms'"));
    fs::rename(harness.path("check"), harness.path("moved")).unwrap();
    let warns = |line: &String| line.contains("./check") && line.contains("No such file");
    harness.host.client().wait_group("web", "to warn", |group| group.warnings.iter().any(warns));

    // This group is steady only after ten times that `unhealthy_after`.
    harness.settle(web(1).name("clock").with("health.stable_for = '2s'"));
    assert_eq!((harness.stage.machines_of("web"), harness.ledger().count("start")), (before.clone(), 3));
    fs::rename(harness.path("moved"), harness.path("check")).unwrap();
    harness
        .host
        .client()
        .wait_group("web", "to be well", |group| group.ready == 2 && group.warnings.is_empty());
    assert_eq!(harness.stage.machines_of("web"), before);
}
