//! `tests/fixtures/stores`: what released versions wrote in mid-rollout still opens and goes on.

mod stand_ins;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reeve_model::status::Phase;
use reeve_support::host::{Host, Stage};
use reeve_support::workspace_dir;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::stand_ins::StandIns;
use crate::harness::{REEVE, launch, run, succeed};

const GROUPS: [&str; 4] = ["api", "db", "jobs", "web"];

/// The folder and the computer on which a fixture is said to have been written.
const NOWHERE: [&str; 2] = ["/no-such-folder", "no-such-computer"];

/// Fields that come from the process or the moment, or are worded for people.
const PASSING: &[&str] = &["age_seconds", "backend_id", "waiting_on", "warnings", "detail"];

fn fixtures_dir() -> PathBuf {
    workspace_dir().join("tests/fixtures/stores")
}

fn fixtures() -> Vec<PathBuf> {
    let entries = fs::read_dir(fixtures_dir()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

/// Copies what is in one folder into another.
fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-RP").arg(from.join(".")).arg(to)).success();
}

/// Edits each record of the store in this folder, and its checksum to match.
fn edit_store(folder: &Path, edit: impl Fn(&str) -> String) {
    let checksum = |value: &str| hex::encode(Sha256::digest(value));
    for file in fs::read_dir(folder.join("state/clusters/default/store")).unwrap().flatten() {
        let text = fs::read_to_string(file.path()).unwrap();
        let (header, value) = text.split_once('\n').unwrap();
        let edited = edit(value);
        fs::write(file.path(), format!("{}\n{edited}", header.replace(&checksum(value), &checksum(&edited))))
            .unwrap();
    }
}

/// Changes the folder and the computer that the store and the backup in `folder` name.
fn move_records(folder: &Path, from: [&str; 2], to: [&str; 2]) {
    let edit = |text: &str| text.replace(from[0], to[0]).replace(from[1], to[1]);
    edit_store(folder, edit);
    let backup = folder.join("backup.json");
    fs::write(&backup, edit(&fs::read_to_string(&backup).unwrap())).unwrap();
}

/// This computer, as a `process` group's location names it.
fn computer() -> String {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let status = host.client().wait_status("a host", |it| it.hosts.first().map(|it| json!(it)));
    status["locations"]["process"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned()
}

fn stage_with(fixture: &Path) -> Stage {
    let stage = Stage::new(REEVE);
    copy(fixture, stage.dir());
    move_records(stage.dir(), NOWHERE, [stage.dir().to_str().unwrap(), &computer()]);
    stage
}

/// What the host reports of the store.
fn report(host: &Host) -> Value {
    let read = |args: &[&str]| host.run(&[args, &["--json"]].concat()).json::<Value>();
    let histories = GROUPS.map(|group| read(&["rollout", "history", group]));
    json!({"groups": read(&["status"])["groups"], "histories": histories, "events": read(&["events"])})
}

fn reported(fixture: &Path) -> Value {
    serde_json::from_slice(&fs::read(fixture.join("report.json")).unwrap()).unwrap()
}

/// Requires all of `then` to be in `now`, which may have more fields.
#[track_caller]
fn assert_preserved(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            // A pending handler runs its command again and again, and its message follows that.
            let moves = |key: &str| key == "message" && then.get("state").is_some_and(|it| it == "pending");
            for (key, value) in then.iter().filter(|(key, _)| !PASSING.contains(&key.as_str()) && !moves(key))
            {
                assert_preserved(value, &now[key], &format!("{place}.{key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() || place == ".events" => {
            for (index, value) in then.iter().enumerate() {
                assert_preserved(value, now.get(index).unwrap_or(&Value::Null), &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn releases(stage: &Stage, group: &str) -> Vec<String> {
    stage.machines_of(group).into_iter().map(|machine| machine.env["RELEASE"].clone()).collect()
}

/// Lets each group go on from where it stands.
fn finish(stage: &Stage, host: &Host) {
    stage.write("open", "");
    for line in ["rollout promote api --wait", "rollout undo jobs --wait", "rollout resume db --wait"] {
        succeed(host, line);
    }
    for group in GROUPS.map(|group| host.wait_steady(group)) {
        assert_eq!((group.total, group.updated), (group.target, group.target), "{group:?}");
    }
    assert_eq!(GROUPS.map(|group| releases(stage, group).concat()), ["22", "11", "1", "222"]);
    succeed(host, "status --check");
}

/// As after an upgrade: the machines ran on.
fn opens_whole_and_goes_on(fixture: &Path) {
    let (stage, then) = (stage_with(fixture), reported(fixture));
    let _machines = StandIns::start(&stage, &then["groups"]);
    let (before, host) = (stage.machines(), launch(&stage).start());
    for group in then["groups"].as_array().unwrap() {
        let settled = |now: &reeve_model::status::GroupStatus| {
            group["ready"] == now.ready && group["phase"] == now.phase.as_str()
        };
        host.client().wait_group(group["name"].as_str().unwrap(), "to be as it was", settled);
    }
    assert_preserved(&then, &report(&host), "");
    assert_eq!((host.status().warnings, stage.machines()), (Vec::new(), before.clone()));

    finish(&stage, &host);
    // The handler that was done with the second machine did not run for it again.
    let ledger = fs::read_to_string(stage.path("ledger")).unwrap();
    let noted: std::collections::BTreeSet<_> = ledger.lines().collect();
    assert_eq!((ledger.lines().count(), noted.len()), (3, 3), "{ledger}");
    let after = stage.machines();
    for machine in before.iter().filter(|it| it.env["RELEASE"] == "2" || ["db", "jobs"].contains(&&*it.group))
    {
        assert!(after.contains(machine), "{} was replaced", machine.id);
    }
}

#[test]
fn every_released_store_opens_whole_and_its_rollouts_finish() {
    fixtures().iter().for_each(|fixture| opens_whole_and_goes_on(fixture));
}

#[test]
fn every_released_store_opens_after_a_reboot_and_its_groups_come_back() {
    for fixture in fixtures() {
        let stage = stage_with(&fixture);
        let host = launch(&stage).start();
        for (group, phase) in [("api", Phase::Paused), ("jobs", Phase::Blocked)] {
            host.client().wait_group(group, "to come back", |it| {
                (it.phase, it.ready) == (phase, it.target)
                    && stage.machines_of(group).len() == it.target as usize
            });
        }
        finish(&stage, &host);
    }
}

#[test]
fn every_released_backup_restores() {
    for fixture in fixtures() {
        let stage = stage_with(&fixture);
        fs::remove_dir_all(stage.state_dir()).unwrap();
        let host = launch(&stage).start();
        succeed(&host, "restore backup.json");
        let (then, now) = (reported(&fixture), report(&host));
        for (index, name) in GROUPS.iter().enumerate() {
            for key in ["name", "target", "revision"] {
                assert_eq!(then["groups"][index][key], now["groups"][index][key], "{name}");
            }
            assert_preserved(&then["histories"][index][0], &now["histories"][index][0], name);
        }
    }
}

/// With `KEEP_STORE` set to a name, this is how a release gets its fixture.
#[test]
fn this_version_writes_a_store_that_it_opens() {
    let written = tempfile::tempdir().unwrap();
    writer::write(written.path());
    opens_whole_and_goes_on(written.path());
    if let Some(name) = std::env::var_os("KEEP_STORE") {
        let fixture = fixtures_dir().join(name);
        fs::create_dir(&fixture).expect("a new name, since a fixture is never made again");
        copy(written.path(), &fixture);
    }
}
