//! How many machines pending tasks get, and which tasks get none.

use std::collections::BTreeSet;

use reeve_support::wait_until;
use serde_json::json;

use crate::site::{GPUS, Park, READY, Site};

const LABEL: Park = Park::Label;

#[test]
fn tasks_fill_open_then_parked_nodes_and_a_spare_is_kept() {
    let Some(site) = Site::start() else { return };
    // The capacity is not given: the spare shows it.
    site.apply("workers", "max = 5", "spare = 1; park_after = '1s'; terminate_after = '1s'");
    let spare = site.until_nodes(LABEL, 0, 1).remove(0).id;

    site.manager.create(&LABEL.service("three").gpus(1).replicas(3));
    let nodes: BTreeSet<_> = site.until_running("three", 3).into_iter().map(|task| task.node).collect();
    assert!(nodes.len() == 2 && nodes.contains(&spare), "{nodes:?}");
    site.until_nodes(LABEL, 2, 1);
    assert!(nodes.contains(&site.run(&LABEL.service("fourth").gpus(1)).node));
    site.until_nodes(LABEL, 2, 1);

    site.manager.remove("three");
    site.manager.remove("fourth");
    site.until_nodes(LABEL, 0, 1);
    site.reeve.until_steady("workers", 1);
    assert_eq!(site.manager.joins(), 3);
}

#[test]
fn a_task_that_can_never_fit_is_reported_and_launches_nothing() {
    let Some(site) = Site::start() else { return };
    site.apply("workers", "max = 3", "cpus = 2; memory = '4GiB'; generic = { gpu = 2 }");
    let unplaceable = [
        (LABEL.service("elsewhere").constraint("node.labels.tier==gpu"), "constraint node.labels.tier==gpu"),
        (LABEL.service("wide").reserving(json!({"NanoCPUs": 3_000_000_000_u64})), "reserves 3 CPUs"),
        (LABEL.service("hungry").reserving(json!({"MemoryBytes": 5_u64 << 30})), "reserves 5GiB of memory"),
        (LABEL.service("greedy").gpus(3), "reserves 3 gpu"),
    ];
    for (service, reason) in &unplaceable {
        site.manager.create(service);
        site.reeve.until_warned("workers", &[service.name(), "unplaceable", reason]);
    }
    site.reeve.until_steady("workers", 0);
    assert!(site.reeve.says(&["status"]).contains("reserves 3 gpu"));
    assert_eq!(site.manager.joins(), 0);
}

#[test]
fn a_task_that_only_a_real_node_shows_not_to_fit_costs_one_launch() {
    let Some(mut site) = Site::start() else { return };
    // No computer that runs this test has as much memory as the file claims.
    site.apply("workers", "max = 3", "memory = '64TiB'; park_after = '1s'; terminate_after = '1s'");
    site.manager.create(&LABEL.service("hungry").reserving(json!({"MemoryBytes": 32_u64 << 40})));
    let reason = ["hungry", "unplaceable", "of memory"];
    site.reeve.until_warned("workers", &reason);

    // The lesson outlasts both the node and the leader.
    site.reeve.until_steady("workers", 0);
    let foreign = json!({"Constraints": [READY], "Platforms": [{"OS": "windows"}]});
    site.manager.create(&LABEL.service("foreign").template("Placement", foreign));
    site.reeve.host.restart();
    site.reeve.until_warned("workers", &reason);
    site.reeve.until_warned("workers", &["foreign", "unplaceable", "platform"]);
    site.reeve.until_steady("workers", 0);
    assert_eq!((site.manager.joins(), site.manager.workers().len()), (1, 0));
}

#[test]
fn a_task_is_counted_by_one_group_that_selects_it_and_has_room() {
    let Some(site) = Site::start() else { return };
    let settings = format!("generic = {{ gpu = {GPUS} }}");
    site.apply("a-batch", "max = 3", &format!("{settings}; services = {{ kind = 'batch' }}"));
    site.apply("b-first", "max = 1", &settings);
    site.apply("c-overflow", "max = 3", &settings);
    let pool_of = |name: &str, labels| {
        let node = site.run(&LABEL.service(name).gpus(GPUS).with("Labels", labels)).node;
        site.manager.node(&node).unwrap().labels["pool"].clone()
    };
    assert_eq!(pool_of("one", json!({})), "b-first");
    assert_eq!(pool_of("two", json!({"kind": "batch"})), "a-batch");
    assert_eq!(pool_of("three", json!({})), "c-overflow");
    ["a-batch", "b-first", "c-overflow"].iter().for_each(|group| site.reeve.until_steady(group, 1));
    assert_eq!(site.manager.joins(), 3);
}

#[test]
fn a_busy_node_is_replaced_by_one_that_takes_over_its_work() {
    let Some(site) = Site::start() else { return };
    let settings = format!("generic = {{ gpu = {GPUS} }}; park_after = '1s'; terminate_after = '1s'");
    site.apply("workers", "max = 3", &settings);
    let old = site.run(&LABEL.service("job").gpus(GPUS).restarted()).node;
    site.apply("workers", "max = 3; machine.env.RELEASE = '2'", &settings);
    site.until_removed(&old);
    wait_until("the work to move", || site.manager.running("job").iter().any(|task| task.node != old));
    site.reeve.until_steady("workers", 1);
    assert_eq!(site.manager.joins(), 2);
}
