//! Backup and restore.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reeve_model::status::{MachineState, Phase};
use reeve_support::host::Client;
use reeve_support::wait_until;
use serde_json::Value;

use crate::stage::{Cluster, Kind, Machine, Operator, Peer, SHORT_LEASE};

const BACKUP: &str = "backup.json";
const HISTORY: [&str; 4] = ["rollout", "history", "web", "--json"];

/// Restores, and waits until the paused group has just these machines, all of them ready.
#[track_caller]
fn restore(cluster: &Cluster, client: &Client, machines: &[Machine]) {
    let starts = cluster.ledger.starts();
    client.ok(&["restore", BACKUP]);
    wait_until("the machines to be taken back", || {
        let known = client.until_phase(Phase::Paused).machines;
        let ready = |it: &Machine| {
            known.iter().any(|known| known.id.as_str() == it.id && known.state == MachineState::Ready)
        };
        known.len() == machines.len() && machines.iter().all(ready)
    });
    assert_eq!((cluster.ledger.running(), cluster.ledger.starts()), (machines.to_vec(), starts));
}

#[test]
fn a_backup_moves_a_cluster_through_all_coordinators_with_its_machines_and_history() {
    if ![Kind::Etcd, Kind::Swarm].into_iter().all(Kind::is_installed) {
        return;
    }
    let mut cluster = Cluster::on_file();
    for (round, kind) in [Kind::Etcd, Kind::Swarm, Kind::File].into_iter().enumerate() {
        let (old, release) = (cluster.host(), round.to_string());
        old.client().roll_out(&cluster.web(2, &release));
        let machines = cluster.ledger.until_running(&[release.as_str(); 2]);
        let history: Value = old.run(&HISTORY).json();
        assert_eq!(history.as_array().unwrap().len(), round + 1);
        old.client().ok(&["backup", BACKUP]);
        old.stop();

        cluster.coordinator.wipe();
        cluster.coordinator = kind.start(&cluster.stage.path("state"));
        let [new, other] = cluster.hosts();
        restore(&cluster, &other.client(), &machines);
        assert_eq!(new.run(&HISTORY).json::<Value>(), history);
        new.client().ok(&["rollout", "resume", "web"]);
        new.client().until_phase(Phase::Steady);
        [other, new].into_iter().for_each(Peer::stop);
    }
    assert_eq!(cluster.ledger.starts().len(), 6);
}

on_each_coordinator!(yesterdays_backup_takes_todays_machines_back);
fn yesterdays_backup_takes_todays_machines_back(cluster: Cluster) {
    let host = cluster.host();
    let client = host.client();
    client.roll_out(&cluster.web(2, "1"));
    client.ok(&["backup", BACKUP]);
    client.roll_out(&cluster.web(3, "2"));
    restore(&cluster, &client, &cluster.ledger.until_running(&["2"; 3]));

    // Today's file, applied before resuming, makes all as it was.
    let machines = cluster.ledger.running();
    client.ok(&["apply", &cluster.web(3, "2")]);
    client.ok(&["rollout", "resume", "web"]);
    client.until_phase(Phase::Steady);
    assert_eq!(cluster.ledger.running(), machines);
}

#[test]
fn a_disruption_that_was_under_way_in_the_backup_is_dropped() {
    let cluster = Cluster::on_file();
    let host = cluster.host();
    let client = host.client();
    client.roll_out(&cluster.web(1, "1"));
    let old = cluster.ledger.until_running(&["1"]);
    cluster.ledger.hold_handler_after(0);
    client.ok(&["machine", "replace", &old[0].id]);
    cluster.ledger.handling(0);
    client.ok(&["backup", BACKUP]);

    restore(&cluster, &client, &cluster.ledger.until_running(&["1"; 2]));
    cluster.ledger.release_handler();
    client.ok(&["scale", "web", "2"]);
    client.ok(&["rollout", "resume", "web"]);
    client.until_phase(Phase::Steady);
    assert!(cluster.ledger.running().contains(&old[0]));
    assert_eq!((cluster.ledger.starts().len(), cluster.ledger.handlings().len()), (2, 1));
}

on_each_coordinator!(a_store_that_is_wiped_under_its_leader_costs_no_machine);
fn a_store_that_is_wiped_under_its_leader_costs_no_machine(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let host = cluster.host();
    let client = host.client();
    client.roll_out(&cluster.web(2, "1"));
    let machines = cluster.ledger.until_running(&["1"; 2]);
    client.ok(&["backup", BACKUP]);
    let follower = client.spawn(&["events", "--follow"]);
    wait_until("an event", || follower.stdout().contains("launched"));
    cluster.coordinator.wipe();
    wait_until("a new store", || client.status().groups.is_empty());

    // To a new store they are another's machines, even for a group of the same name.
    client.roll_out(&cluster.web(0, "1"));
    let warnings = client.status().warnings.concat();
    assert!(machines.iter().all(|it| warnings.contains(&it.pid.to_string())), "{warnings}");
    client.run(&["restore", BACKUP]).failure(1, "another store");
    client.ok(&["destroy", "web", "--yes"]);
    wait_until("the group to go", || client.status().groups.is_empty());
    restore(&cluster, &client, &machines);
    wait_until("an event", || follower.stdout().contains("restored the backup"));
}

on_each_coordinator!(a_leader_that_slept_through_a_wipe_does_not_share_the_new_lease);
fn a_leader_that_slept_through_a_wipe_does_not_share_the_new_lease(cluster: Cluster) {
    let [old] = cluster.hosts();
    old.freeze();
    cluster.coordinator.wipe();
    let [new] = cluster.hosts();
    old.thaw();
    old.until_following(&new);
    assert_eq!(cluster.coordinator.published_url().as_deref(), Some(new.url()));
}

on_each_coordinator!(a_backup_repairs_a_damaged_group);
fn a_backup_repairs_a_damaged_group(cluster: Cluster) {
    let first = cluster.host();
    first.client().roll_out(&cluster.web(2, "1"));
    first.client().ok(&["backup", BACKUP]);
    first.stop();
    cluster.coordinator.rewrite("groups/web", "{");

    let host = cluster.host();
    host.client().run(&["backup", BACKUP]).failure(1, "damaged");
    restore(&cluster, &host.client(), &cluster.ledger.until_running(&["1"; 2]));
}

#[test]
fn a_backup_is_private_and_a_bad_one_changes_nothing() {
    let cluster = Cluster::on_file();
    let host = cluster.host();
    host.client().roll_out(&cluster.web(1, "1"));
    host.client().ok(&["backup", BACKUP]);
    assert_eq!(fs::metadata(cluster.stage.path(BACKUP)).unwrap().permissions().mode() & 0o077, 0);

    let (text, records) =
        (fs::read_to_string(cluster.stage.path(BACKUP)).unwrap(), cluster.coordinator.records());
    let with = |pointer: &str, value: Value| {
        let mut backup: Value = serde_json::from_str(&text).unwrap();
        *backup.pointer_mut(pointer).unwrap() = value;
        backup.to_string()
    };
    for (content, cause) in [
        (text[..text.len() / 2].to_owned(), "not a whole backup"),
        ("{}".into(), "damaged"),
        (with("/format", 99.into()), "format 99"),
        (with("/content/name", "other".into()), "--cluster other"),
        (with("/content/groups/0/templates", Value::Object(Default::default())), "group web"),
    ] {
        host.run(&["restore", &cluster.file("bad.json", &content)]).failure(1, cause);
    }
    assert_eq!(cluster.coordinator.records(), records);
}
