//! A cluster updates the machines that it runs on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use reeve_model::status::Phase;
use reeve_support::host::{Client, TOKEN};
use reeve_support::{TIMEOUT, wait_for, wait_until};

use crate::stage::{Cluster, HOST_CHECK, Ledger, Machine, Operator, Peer, http};

const MEMBERS: &str = "members = ['a', 'b', 'c']";
const NEVER: &str = "[policies.self-update]\nmode = 'never'";
const DEFAULT_MODE: &str = "INFRAKIT_GROUP_POLICY_LEADER_SELF_UPDATE";
const POLL_PAUSE: Duration = Duration::from_millis(50);

/// Has a temporary host launch the group, and gives the machine that leads once that host has gone.
fn bootstrap_hosts(cluster: &Cluster, file: &str) -> Machine {
    let seed = cluster.host();
    seed.client().roll_out(file);
    let machines = cluster.ledger.running();
    wait_until("the machines to be listed as hosts", || seed.status().hosts.len() > machines.len());
    seed.stop();
    leading_machine(cluster)
}

fn leading_machine(cluster: &Cluster) -> Machine {
    wait_for("a machine to lead", || {
        let url = cluster.coordinator.published_url()?;
        cluster.ledger.running().into_iter().find(|machine| machine.url == url)
    })
}

fn client_of(cluster: &Cluster, machine: &Machine) -> Client {
    cluster.client(&[&machine.url])
}

/// Asks every host for the status, from when it is up until it is handed to its handlers. Gives the
/// number of answers.
fn poll_survivors(ledger: &Ledger, done: &AtomicBool) -> usize {
    let (http, start, mut up, mut answers) = (http(), Instant::now(), BTreeSet::new(), 0);
    while !done.load(Ordering::Relaxed) && start.elapsed() < TIMEOUT {
        let machines = ledger.running();
        let members: BTreeSet<_> = machines.iter().map(|machine| &machine.member).collect();
        assert_eq!(members.len(), machines.len(), "a member has two machines: {machines:?}");
        for machine in machines {
            let answer = http.get(format!("{}/v1/status", machine.url)).bearer_auth(TOKEN).send();
            if answer.as_ref().is_ok_and(|answer| answer.status().is_success()) {
                up.insert(machine.id);
                answers += 1;
            } else if up.contains(&machine.id) || answer.is_ok() {
                let leaving = ledger.handlings().iter().any(|it| it.machine == machine.id);
                assert!(leaving, "{} failed a client: {:?}", machine.id, answer.map(|it| it.text()));
            }
        }
        thread::sleep(POLL_PAUSE);
    }
    answers
}

on_each_coordinator!(the_leaders_machine_is_replaced_last_and_by_another_host);
fn the_leaders_machine_is_replaced_last_and_by_another_host(cluster: Cluster) {
    let leader = bootstrap_hosts(&cluster, &cluster.group_of_hosts(MEMBERS, "1", ""));
    let (ledger, done) = (&cluster.ledger, AtomicBool::new(false));
    thread::scope(|scope| {
        let poller = scope.spawn(|| poll_survivors(ledger, &done));
        // The only URL that this command is given is gone before the rollout ends.
        client_of(&cluster, &leader).roll_out(&cluster.group_of_hosts(MEMBERS, "2", ""));
        done.store(true, Ordering::Relaxed);
        assert!(poller.join().unwrap() > 0);
    });

    ledger.until_running(&["2"; 3]);
    let (handlings, successor) = (ledger.handlings(), leading_machine(&cluster));
    let handlers: Vec<_> = handlings.iter().map(|it| it.by).collect();
    assert_eq!(handlers, [leader.pid, leader.pid, successor.pid]);
    assert_eq!(handlings[2].machine, leader.id);
    assert_eq!(ledger.starts().len(), 6);
}

/// Checks that the group is steady around the leader's machine, and says why.
#[track_caller]
fn assert_exempt(cluster: &Cluster, leader: &Machine, reason: &str) {
    let exemption = format!("{} is exempt from {reason}", leader.id);
    let client = client_of(cluster, leader);
    wait_until(&exemption, || client.until_phase(Phase::Steady).warnings.concat().contains(&exemption));
    assert!(client.ok(&["status"]).contains(&exemption));
    assert_eq!(leading_machine(cluster), *leader);
    assert!(cluster.ledger.handlings().iter().all(|it| it.machine != leader.id));
}

on_each_coordinator!(never_leaves_the_leaders_machine_and_ends_steady);
fn never_leaves_the_leaders_machine_and_ends_steady(cluster: Cluster) {
    let leader = bootstrap_hosts(&cluster, &cluster.group_of_hosts(MEMBERS, "1", NEVER));
    client_of(&cluster, &leader).roll_out(&cluster.group_of_hosts(MEMBERS, "2", NEVER));
    cluster.ledger.until_running(&["1", "2", "2"]);
    assert_exempt(&cluster, &leader, "update");

    // The exemption is the leader's, not the machine's.
    client_of(&cluster, &leader).ok(&["leader", "step-down"]);
    cluster.ledger.until_running(&["2"; 3]);
}

on_each_coordinator!(a_group_of_one_updates_itself_by_surge);
fn a_group_of_one_updates_itself_by_surge(cluster: Cluster) {
    let old = bootstrap_hosts(&cluster, &cluster.group_of_hosts("size = 1", "1", ""));
    client_of(&cluster, &old).roll_out(&cluster.group_of_hosts("size = 1", "2", ""));
    let new = cluster.ledger.until_running(&["2"]).remove(0);
    let (starts, handlings) = (cluster.ledger.starts(), cluster.ledger.handlings());
    assert_eq!((starts.len(), starts[1].by), (2, old.pid));
    assert_eq!((handlings.len(), &handlings[0].machine, handlings[0].by), (1, &old.id, new.pid));
    assert_eq!(leading_machine(&cluster), new);
}

#[test]
fn a_new_machines_host_is_known_as_soon_as_the_machine_is_ready() {
    let cluster = Cluster::on_file();
    let registrations = cluster.stage.state_dir().join("clusters/default/hosts");
    // A host can register before it has loaded the cluster's policy, and cannot lead until it has.
    let pattern = r#"(?=.*{{reeve.machine}})(?=.*"policies":\{[^}]*"witness")"#;
    let is_registered =
        format!("exec = ['grep', '-rqP', '--include=*.json', '{pattern}', {registrations:?}]");
    let file = |release| {
        let text = std::fs::read_to_string(cluster.group_of_hosts("size = 1", release, "")).unwrap();
        cluster.file("group.toml", &text.replace(HOST_CHECK, &is_registered))
    };
    let old = bootstrap_hosts(&cluster, &file("1"));
    client_of(&cluster, &old).roll_out(&file("2"));
    let events = client_of(&cluster, &leading_machine(&cluster)).events();
    assert!(events.iter().all(|event| !event.message.contains("no ready host")), "{events:?}");
}

#[test]
fn destroying_the_group_that_the_cluster_runs_on_leaves_no_machine() {
    let cluster = Cluster::on_file();
    let leader = bootstrap_hosts(&cluster, &cluster.group_of_hosts(MEMBERS, "1", NEVER));
    let _command = client_of(&cluster, &leader).spawn(&["destroy", "hosts", "--yes"]);
    cluster.ledger.until_running(&[]);
    cluster.host().client().wait_status("the group to be gone", |it| it.groups.is_empty().then_some(()));
    assert_eq!(cluster.ledger.starts().len(), 3);
}

#[test]
fn a_lone_member_is_blocked_until_there_is_another_host() {
    let cluster = Cluster::on_file();
    let file = |release| cluster.group_of_hosts("members = ['a']", release, "");
    let alone = bootstrap_hosts(&cluster, &file("1"));
    client_of(&cluster, &alone).ok(&["apply", &file("2")]);
    let group = client_of(&cluster, &alone).until_phase(Phase::Blocked);
    assert!(group.waiting_on.concat().contains("no ready host on another machine"), "{group:?}");
    assert_eq!(cluster.ledger.running(), [alone]);

    let other = cluster.host();
    cluster.ledger.until_running(&["2"]);
    assert_eq!(cluster.ledger.handling(0).by, other.pid());
}

#[test]
fn the_leader_hands_over_before_a_replacement_by_hand_and_before_scale_in() {
    let cluster = Cluster::on_file();
    let first = bootstrap_hosts(&cluster, &cluster.group_of_hosts("members = ['a', 'b']", "1", ""));
    client_of(&cluster, &first).ok(&["machine", "replace", &first.id]);
    let replaced = cluster.ledger.handling(0);
    let second = leading_machine(&cluster);
    assert_eq!((&replaced.machine, replaced.by), (&first.id, second.pid));

    client_of(&cluster, &second).until_phase(Phase::Steady);
    let without_the_leader = format!("members = ['{}']", first.member);
    client_of(&cluster, &second).roll_out(&cluster.group_of_hosts(&without_the_leader, "1", ""));
    let (removed, third) = (cluster.ledger.handling(1), cluster.ledger.until_running(&["1"]).remove(0));
    assert_eq!((removed.machine, removed.by), (second.id, third.pid));
}

#[test]
fn never_holds_for_every_voluntary_reason() {
    let cluster = Cluster::on_file();
    let file = |size, tables: &str| cluster.group_of_hosts(size, "1", &format!("{NEVER}\n{tables}"));
    let leader = bootstrap_hosts(&cluster, &file("size = 1", ""));
    let client = client_of(&cluster, &leader);
    client.ok(&["apply", &file("size = 1", "[policies.max-lifetime]\nmax_age = '1s'")]);
    assert_exempt(&cluster, &leader, "expired");
    client.ok(&["machine", "replace", &leader.id]);
    assert_exempt(&cluster, &leader, "manual");
    client.ok(&["apply", &file("size = 0", "")]);
    assert_exempt(&cluster, &leader, "scale-in");
    assert_eq!(cluster.ledger.starts().len(), 1);
}

#[test]
fn the_variable_gives_the_mode_when_a_file_is_applied_and_not_later() {
    let cluster = Cluster::on_file();
    let file = |release, tables| cluster.group_of_hosts("size = 1", release, tables);
    let seed = cluster.launch().env(DEFAULT_MODE, "never").start();
    seed.client().roll_out(&file("1", ""));
    seed.stop();

    // This leader lacks the variable, and keeps to what was stored.
    let leader = leading_machine(&cluster);
    client_of(&cluster, &leader).ok(&["machine", "replace", &leader.id]);
    assert_exempt(&cluster, &leader, "manual");
    client_of(&cluster, &leader).roll_out(&file("2", ""));
    cluster.ledger.until_running(&["2"]);
}

#[test]
fn a_mode_in_the_file_beats_the_variable() {
    let mut cluster = Cluster::on_file();
    cluster.set((DEFAULT_MODE, "never"));
    let file = |release, tables| cluster.group_of_hosts("size = 1", release, tables);
    let leader = bootstrap_hosts(&cluster, &file("1", ""));
    client_of(&cluster, &leader).roll_out(&file("2", ""));
    assert_exempt(&cluster, &leader, "update");
    client_of(&cluster, &leader).roll_out(&file("2", "[policies.self-update]\nmode = 'last'"));
    cluster.ledger.until_running(&["2"]);
}

#[test]
fn a_host_refuses_an_unknown_mode_in_the_variable() {
    let cluster = Cluster::on_file();
    let reason = cluster.launch().env(DEFAULT_MODE, "first").try_start().err().unwrap().stderr;
    assert!([DEFAULT_MODE, "last", "never"].iter().all(|word| reason.contains(word)), "{reason}");
}

#[test]
fn the_guard_makes_the_leader_hand_over_even_without_the_policy() {
    let cluster = Cluster::on_file();
    let file =
        |release| cluster.group_of_hosts("size = 2", release, "[policies.self-update]\nenabled = false");
    let leader = bootstrap_hosts(&cluster, &file("1"));
    let old = cluster.ledger.running();
    client_of(&cluster, &leader).roll_out(&file("2"));
    cluster.ledger.until_running(&["2"; 2]);
    for machine in old {
        let handlings = cluster.ledger.handlings();
        let handling = handlings.iter().rfind(|it| it.machine == machine.id).unwrap();
        assert_ne!(handling.by, machine.pid);
    }
}
