//! A coordinator that cannot be reached, and a store that cannot be read.

use std::fs;

use reeve_model::status::Phase;
use reeve_support::free_port;

use crate::stage::{Cluster, Coordinator, Machine, Operator, Peer, SHORT_LEASE};

const DAMAGED: (&str, &str) = (r#"{"format":1,"content":{"#, "is damaged");
const NEWER: (&str, &str) = (r#"{"format":99,"content":{}}"#, "is from a newer Reeve");

/// Two machines that run with no host.
fn unattended_machines(cluster: &Cluster) -> Vec<Machine> {
    let host = cluster.host();
    host.client().roll_out(&cluster.web(2, "1"));
    host.stop();
    cluster.ledger.until_running(&["1"; 2])
}

#[test]
fn a_coordinator_that_is_not_there_is_named_to_the_client() {
    let mut cluster = Cluster::on_file();
    cluster.set(SHORT_LEASE);
    let (machines, records) = (unattended_machines(&cluster), cluster.coordinator.records());
    let address = format!("127.0.0.1:{}", free_port());
    let cases = [(format!("etcd://{address}"), address.as_str()), ("swarm".into(), "no-docker.sock")];
    let hosts = cases
        .each_ref()
        .map(|(coordinator, _)| cluster.launch().args(&["--coordinator", coordinator]).start());
    let commands = hosts.each_ref().map(|host| host.client().spawn(&["scale", "web", "0"]));
    for ((host, command), (_, cause)) in hosts.iter().zip(commands).zip(cases) {
        host.until_leaderless(cause);
        command.wait().failure(1, cause);
    }
    assert_eq!((cluster.ledger.running(), cluster.coordinator.records()), (machines, records));
}

on_each_coordinator!(a_coordinator_that_falls_silent_is_named_and_machines_run_on);
fn a_coordinator_that_falls_silent_is_named_and_machines_run_on(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let (host, link) = cluster.linked_host();
    host.client().roll_out(&cluster.web(2, "1"));
    let machines = cluster.ledger.until_running(&["1"; 2]);
    link.set_open(false);
    let is_file = matches!(cluster.coordinator, Coordinator::File(_));
    host.until_leaderless(if is_file { "cannot use the state directory" } else { "no answer within" });
    link.set_open(true);
    assert_eq!(host.client().until_phase(Phase::Steady).ready, 2);
    assert_eq!(cluster.ledger.running(), machines);
}

on_each_coordinator!(a_damaged_group_or_a_newer_record_is_named_and_left_as_it_is);
fn a_damaged_group_or_a_newer_record_is_named_and_left_as_it_is(cluster: Cluster) {
    let machines = unattended_machines(&cluster);
    let store = &cluster.coordinator;
    for (key, (value, complaint)) in [("cluster", NEWER), ("groups/web", DAMAGED), ("groups/web", NEWER)] {
        let sound = store.records().remove(key).unwrap();
        store.rewrite(key, value);
        let (host, cause) = (cluster.host(), format!("record {key} {complaint}"));
        if key == "cluster" {
            host.until_leaderless(&cause);
        } else {
            host.client().run(&["status", "--check"]).failure(1, &cause);
            host.client().run(&["apply", &cluster.web(0, "2")]).failure(1, &cause);
        }
        host.stop();
        assert_eq!(store.records()[key], value);
        store.rewrite(key, &sound);
    }
    store.rewrite("cluster", DAMAGED.0);
    assert_eq!(cluster.host().client().until_phase(Phase::Steady).ready, 2);
    assert_eq!(cluster.ledger.running(), machines);
}

#[test]
fn a_file_that_was_cut_short_is_named_and_work_goes_on_once_it_is_put_back() {
    let cluster = Cluster::on_file();
    let machines = unattended_machines(&cluster);
    let path = cluster.stage.path("state/clusters/default/store/groups.web.json");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    let host = cluster.host();
    host.client().run(&["status", "--check"]).failure(1, "groups/web is damaged");
    assert_eq!(fs::read(&path).unwrap(), whole[..whole.len() / 2]);

    fs::write(&path, whole).unwrap();
    assert_eq!(host.client().until_phase(Phase::Steady).ready, 2);

    assert_eq!(cluster.ledger.running(), machines);
}

#[test]
fn any_other_file_that_was_cut_short_stops_neither_the_group_nor_a_restore() {
    let cluster = Cluster::on_file();
    let host = cluster.host();
    host.client().roll_out(&cluster.web(30, "1"));
    host.client().ok(&["backup", "backup.json"]);
    host.stop();
    let machines = cluster.ledger.until_running(&["1"; 30]);
    for part in [".events-", ".machines-", ".revision-", "cluster.json"] {
        let files = fs::read_dir(cluster.stage.path("state/clusters/default/store")).unwrap();
        let is_part = |name: &str| name.contains(part) && name.ends_with(".json");
        let file = files.flatten().find(|file| is_part(file.file_name().to_str().unwrap()));

        fs::File::options().write(true).open(file.unwrap().path()).unwrap().set_len(200).unwrap();
        let host = cluster.host();
        host.client().wait_group("web", "to be watched", |group| group.ready == 30);
        assert!(host.client().ok(&["events"]).contains("is damaged"), "{part}");
        host.client().ok(&["restore", "backup.json"]);
        host.client().ok(&["rollout", "resume", "web", "--wait"]);
        host.stop();
        assert_eq!(cluster.ledger.running(), machines, "{part}");
    }
}
