//! The leader fails in the middle of a rollout.

use std::fs;

use reeve_model::status::Phase;
use reeve_support::host::Host;
use reeve_support::{padded, require, wait_until};

use crate::stage::{Cluster, Machine, Operator, Peer, SHORT_LEASE};

/// Begins a rollout of three machines, and holds it in the handler of the second.
fn half_a_rollout(cluster: &Cluster, leader: &Host) {
    leader.client().roll_out(&cluster.web(3, "1"));
    cluster.ledger.hold_handler_after(1);
    leader.client().ok(&["apply", &cluster.web(3, "2")]);
    assert_eq!(cluster.ledger.handling(1).by, leader.pid());
    cluster.ledger.until_running(&["1", "1", "2", "2"]);
}

/// Lets the rollout end, and checks that the successor did just what was left.
fn finish(cluster: &Cluster, successor: &Host) -> Vec<Machine> {
    let ledger = &cluster.ledger;
    assert_eq!(ledger.handling(2).machine, ledger.handling(1).machine);
    ledger.release_handler();
    successor.client().until_phase(Phase::Steady);
    let machines = ledger.until_running(&["2"; 3]);
    let (starts, handlings) = (ledger.starts(), ledger.handlings());
    assert_eq!((starts.len(), handlings.len()), (6, 4), "{starts:?} {handlings:?}");
    assert_eq!([starts[5].by, handlings[2].by, handlings[3].by], [successor.pid(); 3]);
    machines
}

/// `set_away` takes the leader away, and later brings it back.
fn assert_fails_over(cluster: &Cluster, old: &Host, set_away: impl Fn(bool)) {
    half_a_rollout(cluster, old);
    let others = [cluster.host(), cluster.host()];
    set_away(true);
    let successor = cluster.leader_among(&others);
    // This also ends the handler that the old leader is waiting for, which is its cue to terminate.
    let machines = finish(cluster, successor);
    let world = || (cluster.coordinator.records(), cluster.ledger.starts(), cluster.ledger.handlings());
    let before = world();

    set_away(false);
    old.until_following(successor);
    assert_eq!(old.client().until_phase(Phase::Steady).ready, 3);
    assert_eq!(cluster.ledger.running(), machines);
    assert_eq!(world(), before);
}

on_each_coordinator!(a_successor_finishes_the_rollout_of_a_killed_leader);
fn a_successor_finishes_the_rollout_of_a_killed_leader(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let [mut old, others @ ..] = cluster.hosts::<3>();
    half_a_rollout(&cluster, &old);
    old.kill();
    let successor = cluster.leader_among(&others);
    let machines = finish(&cluster, successor);
    let records = cluster.coordinator.records();

    cluster.host().until_following(successor);
    assert_eq!((cluster.ledger.running(), cluster.coordinator.records()), (machines, records));
}

on_each_coordinator!(a_frozen_leader_changes_nothing_when_it_wakes);
fn a_frozen_leader_changes_nothing_when_it_wakes(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let old = cluster.host();
    assert_fails_over(&cluster, &old, |away| if away { old.freeze() } else { old.thaw() });
}

on_each_coordinator!(a_leader_that_was_cut_off_changes_nothing_when_it_is_back);
fn a_leader_that_was_cut_off_changes_nothing_when_it_is_back(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let (old, link) = cluster.linked_host();
    assert_fails_over(&cluster, &old, |away| link.set_open(!away));
}

on_each_coordinator!(a_leader_that_is_cut_off_terminates_nothing_though_its_handler_is_done);
fn a_leader_that_is_cut_off_terminates_nothing_though_its_handler_is_done(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let (alone, link) = cluster.linked_host();
    half_a_rollout(&cluster, &alone);
    let machines = cluster.ledger.running();
    link.set_open(false);
    cluster.ledger.release_handler();
    wait_until("the host to stop leading", || alone.about().leader.is_none());
    assert_eq!(cluster.ledger.running(), machines);

    link.set_open(true);
    alone.client().until_phase(Phase::Steady);
    cluster.ledger.until_running(&["2"; 3]);
    assert_eq!(cluster.ledger.starts().len(), 6);
}

/// Passes half a rollout to a host that comes too late to copy the handler's module, and checks that it holds.
fn succeed_without_the_policy(cluster: &Cluster) -> Host {
    let sidecar = cluster.stage.policy_dir().join("witness.toml");
    let text =
        fs::read_to_string(&sidecar).unwrap().replace("module = 'builtin:run-command'", "scope = 'all'");
    fs::write(&sidecar, text).unwrap();
    let module = padded(reeve_wasm::builtin_module("run-command").unwrap(), 1 << 20);
    fs::write(sidecar.with_extension("wasm"), module).unwrap();
    let old = cluster.host();
    old.client()
        .wait_status("the handler", |status| status.policies.iter().all(|it| it.is_loaded()).then_some(()));
    half_a_rollout(cluster, &old);
    old.stop();
    let successor = cluster.bare_host("bare");
    cluster.ledger.release_handler();
    successor.client().wait_group("web", "to be held", |group| {
        group.phase == Phase::Blocked && group.waiting_on.concat().contains("witness.wasm")
    });
    assert!(successor.client().ok(&["status"]).contains("witness.wasm"));

    // Growing is no disruption. It also shows that the successor has been at work.
    let held = cluster.ledger.until_running(&["1", "1", "2", "2"]);
    successor.client().ok(&["scale", "web", "4"]);
    let grown = cluster.ledger.until_running(&["1", "1", "2", "2", "2"]);
    assert!(held.iter().all(|machine| grown.contains(machine)));
    successor
}

on_each_coordinator!(a_successor_that_lacks_a_policy_holds_disruptions_until_it_has_the_file);
fn a_successor_that_lacks_a_policy_holds_disruptions_until_it_has_the_file(cluster: Cluster) {
    if !require(&["root"]) {
        return;
    }
    let successor = succeed_without_the_policy(&cluster);
    for file in ["witness.toml", "witness.wasm"] {
        fs::rename(cluster.stage.policy_dir().join(file), cluster.stage.path("bare/policies.d").join(file))
            .unwrap();
    }
    successor.client().until_phase(Phase::Steady);
    cluster.ledger.until_running(&["2"; 4]);
    let handlers: Vec<_> = cluster.ledger.handlings()[2..].iter().map(|it| it.by).collect();
    assert_eq!(handlers, [successor.pid(); 2]);
}

#[test]
fn forgetting_the_policy_that_a_successor_lacks_lets_the_rollout_go_on() {
    if !require(&["root"]) {
        return;
    }
    let cluster = Cluster::on_file();
    let successor = succeed_without_the_policy(&cluster);
    successor.client().ok(&["policy", "forget", "witness"]);
    // The machine whose chain has begun is pinned to the handler.
    successor.client().wait_group("web", "to ask for a skip", |group| {
        group.waiting_on.concat().contains("reeve rollout skip web witness")
    });
    successor.client().ok(&["rollout", "skip", "web", "witness"]);
    successor.client().until_phase(Phase::Steady);
    cluster.ledger.until_running(&["2"; 4]);
    assert_eq!(cluster.ledger.handlings().len(), 2);
}
