//! Arrivals, departures and the serving set, judged by what the hooks and machines have written.

use std::collections::BTreeSet;

use reeve_support::{assert_says, wait_until};
use serde_json::json;

use crate::group_file::web;
use crate::harness::{Harness, ids};

const BOTH: &str = "on = ['arrival', 'departure']";

/// The machines whose arrival has begun, and whose departure is not done.
fn registered(harness: &Harness) -> BTreeSet<String> {
    let mut machines = BTreeSet::new();
    for (action, machine) in harness.read("ledger").lines().filter_map(|line| line.split_once(' ')) {
        if action.starts_with("arrival:") {
            machines.insert(machine.to_owned());
        } else if action.starts_with("departure:done") {
            machines.remove(machine);
        }
    }
    machines
}

#[track_caller]
fn await_match(harness: &Harness, count: usize) {
    wait_until(&format!("the hooks' list to be the {count} machines that run"), || {
        let running = harness.running();
        running.len() == count && registered(harness).iter().eq(ids(&running))
    });
}

fn endpoints(harness: &Harness) -> Vec<String> {
    harness.succeed("endpoints web").lines().map(str::to_owned).collect()
}

#[test]
fn a_list_kept_by_hooks_matches_the_machines_after_kills_failovers_and_destroy() {
    let mut harness = Harness::new();
    harness.hook("dns", "", BOTH);
    let first = harness.settle(web(4));
    await_match(&harness, 4);

    first[0].kill();
    harness.await_actions("departure:done:lost", 1);
    await_match(&harness, 4);

    // The leader dies with an arrival and a departure under way, and a machine dies with it.
    let follower = harness.stage.start();
    harness.host.client().wait_hosts(2);
    harness.switch_on("dns-pending");
    first[1].kill();
    harness.await_actions("arrival:pending", 1);
    harness.await_actions("departure:pending:lost", 1);
    harness.host.kill();
    first[2].kill();
    harness.host = follower;
    harness.switch_off("dns-pending");
    harness.await_actions("departure:done:lost", 3);
    await_match(&harness, 4);

    harness.apply(web(4).release("2"));
    harness.await_actions("departure:done:update", 1);
    harness.crash_and_restart();
    harness.steady();
    assert_eq!(harness.releases(), ["2"; 4]);
    await_match(&harness, 4);

    harness.succeed("destroy web --yes");
    await_match(&harness, 0);
    assert_eq!(BTreeSet::from_iter(harness.ledger().of("departure:done:destroyed")).len(), 4);

    let replayed = harness.json("replay --policy dns");
    assert!(replayed["replayed"].as_u64() > Some(0), "{replayed}");
    assert_eq!(replayed["identical"], replayed["replayed"]);
}

#[test]
fn a_machine_serves_only_between_its_arrival_and_its_departure() {
    let harness = Harness::new();
    harness.hook("first", "priority = 20\nserial = true", BOTH);
    harness.hook("second", "priority = 10", BOTH);
    harness.switch_on("first-pending");
    harness.apply(web(1));
    harness.await_actions("first:pending", 2);
    assert_eq!((endpoints(&harness), harness.ledger().count("second:done")), (vec![], 0));
    assert_says(&harness.succeed("status"), &["is in its arrival", "first", "pending"]);

    harness.switch_off("first-pending");
    let old = harness.steady().remove(0);
    assert_eq!(endpoints(&harness), [format!("127.0.0.1:{}", old.port)]);
    assert_says(&harness.succeed(&format!("explain {}", old.id)), &["serving set", "lifecycle", "second"]);

    harness.switch_on("second-pending");
    harness.succeed("scale web 0");
    harness.await_actions("departure:pending:scale-in", 2);
    assert_eq!((endpoints(&harness), harness.running().len()), (vec![], 1));
    harness.switch_off("second-pending");
    harness.await_actions("stop", 1);
    assert!(harness.ledger().history_of(&old.id).ends_with("second:done departure:done:scale-in stop"));
}

#[test]
fn a_failed_arrival_halts_the_rollout_and_gets_its_departure() {
    let harness = Harness::new();
    harness.hook("dns", "", BOTH);
    let old = harness.settle(web(2));
    harness.switch_on("dns-failing");
    assert_says(&harness.halt(web(2).release("2")), &["dns", "the disk is full"]);
    harness.switch_off("dns-failing");
    harness.succeed("rollout undo web --wait");
    wait_until("the removal", || harness.running() == old);
    let ledger = harness.ledger();
    let failed = ledger.of("arrival:failed")[0];
    assert!(ledger.history_of(failed).contains("departure:"), "{ledger:?}");
}

#[test]
fn a_hook_that_the_file_drops_is_named_by_the_plan_and_by_an_event() {
    let harness = Harness::new();
    harness.hook("dns", "scope = 'named'", BOTH);
    harness.settle(web(1).with("policies.dns = {}"));
    let without = || web(1).release("2");
    let plan = harness.succeed(&format!("plan {}", harness.write(without())));
    assert_says(&plan, &["arrived through dns get no departure"]);
    harness.settle(without());
    assert_says(&harness.succeed("events"), &["departure: dns is passed over"]);
}

#[test]
fn a_hook_in_shadow_is_recorded_and_runs_nothing() {
    let harness = Harness::new();
    harness.hook("dns", "mode = 'shadow'", BOTH);
    harness.settle(web(1));
    let events = harness.json("events");
    let shadow = events.as_array().unwrap().iter().find(|event| event["kind"] == json!("shadow"));
    assert_says(&shadow.unwrap()["message"].to_string(), &["arrival", "dns", "pending exec"]);
    assert_eq!(harness.ledger().actions(), ["start", "up"]);
}
