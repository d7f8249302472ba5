//! The policy directory under a running host, and across restarts.

use std::fs;
use std::process::Command;

use reeve_support::{assert_says, guest, tools_dir, wait_until};
use tempfile::TempDir;

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

/// Builds the autoscale scaffold, which keeps a group at a floor, once for each floor.
fn build_floors(floors: [u32; 2]) -> [Vec<u8>; 2] {
    let (outside, tools) = (TempDir::new().unwrap(), tools_dir().join("policies"));
    // Other suites build into the same folder meanwhile, where crates of one name overwrite each other.
    let folder = outside.path().join("rising");
    let run = |arguments: &str, place| {
        let mut command = Command::new(REEVE);
        command.args(arguments.split(' ')).current_dir(place);
        let output =
            command.env("REEVE_TOOLS_DIR", &tools).env("CARGO_TARGET_DIR", tools.join("cargo")).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    };
    run("policy new rising --lang rust --kind autoscale", outside.path());
    let source = fs::read_to_string(folder.join("src/lib.rs")).unwrap();
    floors.map(|floor| {
        fs::write(folder.join("src/lib.rs"), source.replace("floor: 2", &format!("floor: {floor}"))).unwrap();
        run("policy build", &folder);
        fs::read(folder.join("rising.wasm")).unwrap()
    })
}

#[test]
fn a_policy_built_with_the_sdk_takes_effect_when_it_is_copied_replaced_and_deleted() {
    let [three, four] = build_floors([3, 4]);
    let harness = Harness::new();
    harness.settle(web(1).with("max = 9"));
    for (component, floor) in [(three, 3), (four, 4)] {
        fs::write(harness.policy_file("rising.wasm"), component).unwrap();
        harness.await_actions("up", floor);
        assert_eq!(harness.steady().len(), floor);
    }
    assert_says(&harness.fail("scale web 1"), &["autoscaled"]);
    fs::remove_file(harness.policy_file("rising.wasm")).unwrap();
    wait_until("the policy to go", || harness.policy("rising").is_null());
    harness.succeed("scale web 1");
    assert_eq!(harness.steady().len(), 1);
}

#[test]
fn a_component_that_comes_before_its_sidecar_holds_disruptions_and_never_acts_on_its_defaults() {
    let harness = Harness::new();
    let before = harness.settle(web(1));
    harness.stage.write(harness.policy_file("early.wasm"), fs::read(guest("misbehave")).unwrap());
    // So that the test does not depend on being quicker than the wait.
    harness.stage.write(harness.policy_file("early.toml.part"), "mode = 'shadow'");
    wait_until("it to have compiled", || harness.host.log().contains("waits a moment"));
    assert_says(&harness.block(web(1).release("2")), &["held", "early"]);
    assert!(harness.running() == before && harness.policy("early")["state"] != "active");

    fs::rename(harness.policy_file("early.toml.part"), harness.policy_file("early.toml")).unwrap();
    harness.steady();
    // The rollout does not wait for a policy in shadow to load.
    wait_until("the sidecar to be in force", || harness.policy("early")["state"] == "shadow");
    fs::remove_file(harness.policy_file("early.toml")).unwrap();
    assert_says(&harness.await_policy_error("early"), &["early.toml", "has gone"]);
    assert_eq!(harness.policy("early")["state"], "shadow");
    assert_eq!(harness.succeed("events").matches("policy early is loaded").count(), 1);
}

#[test]
fn a_broken_new_version_leaves_the_last_good_one_in_force_across_a_restart() {
    let mut harness = Harness::new();
    harness.hook("backup", "", "");
    let old = harness.settle(web(1)).remove(0);
    fs::write(harness.policy_file("backup.toml"), "module = 'builtin:run-command'\npriorty = 1").unwrap();
    assert_says(&harness.await_policy_error("backup"), &["backup.toml:2:1", "`priority`"]);
    harness.crash_and_restart();
    assert_says(&harness.await_policy_error("backup"), &["backup.toml:2:1"]);
    harness.settle(web(1).release("2"));
    assert_eq!(harness.ledger().history_of(&old.id), "backup:done stop");
}

#[test]
fn a_file_that_has_never_loaded_holds_disruptions_but_not_launches() {
    let mut harness = Harness::new();
    let before = harness.settle(web(1));
    fs::write(harness.policy_file("gate.wasm"), "not a component").unwrap();
    harness.await_policy_error("gate");
    assert_says(&harness.block(web(1).release("2")), &["held", "gate.wasm"]);
    harness.crash_and_restart();
    harness.succeed("scale web 2");
    harness.await_actions("up", 2);
    wait_until("the launch to be ready", || harness.group()["ready"] == 2);
    assert!(harness.running().len() == 2 && harness.running().contains(&before[0]));

    fs::remove_file(harness.policy_file("gate.wasm")).unwrap();
    harness.steady();
    assert_eq!(harness.releases(), ["2", "2"]);
}

/// A host that has started without the files of a policy that it had. Gives its one machine.
fn without_the_files() -> (Harness, String) {
    let mut harness = Harness::new();
    harness.hook("backup", "", "");
    let old = harness.settle(web(1)).remove(0);
    assert_says(&harness.fail("policy uninstall backup"), &["delete"]);
    harness.host.kill();
    fs::remove_file(harness.policy_file("backup.toml")).unwrap();
    harness.crash_and_restart();
    (harness, old.id)
}

#[test]
fn a_policy_whose_files_went_while_no_host_ran_stays_in_force() {
    let (harness, old) = without_the_files();
    harness.settle(web(1).release("2"));
    assert_eq!(harness.ledger().history_of(&old), "backup:done stop");
}

#[test]
fn such_a_policy_can_be_forgotten() {
    let (harness, old) = without_the_files();
    harness.succeed("policy forget backup");
    harness.settle(web(1).release("2"));
    assert_eq!(harness.ledger().history_of(&old), "stop");
}

#[test]
fn files_that_changed_while_no_host_ran_become_the_clusters_and_take_it_with_them() {
    let mut harness = Harness::new();
    harness.sidecar("gate", "module = 'builtin:drain'\npriority = 1");
    harness.host.kill();
    fs::write(harness.policy_file("gate.toml"), "module = 'builtin:drain'\npriority = 2").unwrap();
    harness.crash_and_restart();
    wait_until("it to be stored", || harness.succeed("backup -").contains("priority = 2"));
    fs::remove_file(harness.policy_file("gate.toml")).unwrap();
    wait_until("the policy to go", || harness.policy("gate").is_null());
}

#[test]
fn policies_are_listed_in_order_and_can_be_exported_and_inspected() {
    let harness = Harness::new();
    let component = fs::read(guest("misbehave")).unwrap();
    harness.install("mine", &component, "priority = 500");
    let listed = harness.succeed("policy list");
    let places = ["mine", "drain", "max-lifetime", "run-command", "self-update", "webhook", "window"];
    assert!(places.map(|name| listed.find(name).expect(name)).is_sorted(), "{listed}");

    let export = |name| harness.host.client().command(&["policy", "export", name]).output().unwrap().stdout;
    assert!(export("mine") == component);
    fs::write(harness.path("copy.wasm"), export("max-lifetime")).unwrap();
    assert_says(&harness.succeed("policy inspect copy.wasm"), &["lifetime", "100"]);
    assert_says(&harness.succeed("policy inspect mine"), &["update", "lifetime", "500"]);
    assert_says(&harness.fail("policy export nobody"), &["nobody"]);
}

#[test]
fn a_file_with_a_built_ins_name_takes_its_place() {
    let harness = Harness::new();
    fs::copy(guest("misbehave"), harness.policy_file("max-lifetime.wasm")).unwrap();
    wait_until("the file to load", || harness.policy("max-lifetime")["priority"] == 0);
    let old = harness.settle(web(1)).remove(0);
    harness.apply(web(1).with(&format!("policies.max-lifetime.rotate = ['{}']", old.id)));
    harness.await_actions("stop", 1);
}
