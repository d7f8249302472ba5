//! Which nodes count as busy, and parking beside an operator who changes things.

use reeve_support::wait_until;
use serde_json::json;

use crate::site::{Park, Service, Site};

const LABEL: Park = Park::Label;
const NO_DELAYS: &str = "park_after = '0s'; terminate_after = '0s'";

#[test]
fn a_service_without_the_constraint_is_warned_of_and_keeps_its_parked_node() {
    let Some(site) = Site::start() else { return };
    site.apply("workers", "size = 2; max = 2", "terminate_after = '1h'");
    site.until_nodes(LABEL, 0, 2);
    for harmless in [
        LABEL.service("harmless-constrained").replicas(0),
        Service::global("harmless-global"),
        Service::new("harmless-manager").constraint("Node.Role == manager"),
        Service::new("harmless-pinned").constraint("node.hostname==seed"),
        Service::new("harmless-pool").constraint("node.labels.pool==other"),
    ] {
        site.manager.create(&harmless);
    }
    let task = site.run(&Service::new("careless"));
    let advice = ["service careless", "parked node", "node.labels.reeve.ready==true"];
    site.reeve.until_warned("workers", &advice);
    for command in ["status", "doctor"] {
        let said = site.reeve.says(&[command]);
        assert!(advice.iter().all(|words| said.contains(words)), "{said}");
        assert!(!said.lines().any(|line| line.contains("harmless") && line.contains("parked")), "{said}");
    }

    // The other node has been parked for as long, so this one is past its time when that one goes.
    site.apply("workers", "max = 2", NO_DELAYS);
    site.reeve.until_steady("workers", 1);
    assert_eq!(site.manager.running("careless")[0].id, task.id);
    assert_eq!(site.manager.history(&task.node), ["drain", "active"]);

    site.manager.remove("careless");
    site.until_removed(&task.node);
    assert!(!site.reeve.says(&["status"]).contains("careless"));
}

#[test]
fn a_node_whose_only_task_reserves_nothing_and_waits_to_restart_is_not_idle() {
    let Some(site) = Site::start() else { return };
    site.apply("workers", "max = 1", NO_DELAYS);
    let crashing = json!({"Image": reeve_support::docker::IMAGE, "Command": ["sh", "-c", "exit 1"]});
    let delay = json!({"Condition": "any", "Delay": 3_000_000_000_u64});
    let service =
        LABEL.service("crashing").template("ContainerSpec", crashing).template("RestartPolicy", delay);
    site.manager.create(&service);
    wait_until("three restarts", || site.manager.tasks("crashing").len() > 3);
    let node = site.manager.workers().remove(0);
    assert_eq!(site.manager.history(&node.id), ["drain", "active"]);
}

#[test]
fn parked_nodes_follow_a_change_of_method_and_open_when_autoscaling_ends() {
    let Some(site) = Site::start() else { return };
    let apply =
        |settings: &str| site.apply("workers", "min = 1; max = 1", &format!("park_after = '0s'; {settings}"));
    // The label that the first round leaves behind must not get in the way of the third.
    for (round, park) in [LABEL, Park::Drain, LABEL].into_iter().enumerate() {
        apply(&format!("park = '{}'", park.word()));
        site.until_nodes(park, 0, 1);
        let service = park.service(&format!("job-{round}"));
        site.run(&service);
        site.manager.remove(service.name());
        site.until_nodes(park, 0, 1);
    }

    apply("label = { key = 'duty', active = 'on', parked = 'off' }");
    wait_until("the new label", || site.manager.workers()[0].labels["duty"] == "off");
    site.run(&Service::new("own-label").constraint("node.labels.duty==on"));
    site.manager.remove("own-label");
    wait_until("parking", || site.manager.workers()[0].labels["duty"] == "off");

    apply("enabled = false");
    wait_until("the node to open", || site.manager.workers()[0].labels["duty"] == "on");
    assert_eq!(site.manager.joins(), 1);
}

#[test]
fn a_node_that_an_operator_parks_is_woken_and_one_that_they_drain_is_left_alone() {
    let Some(mut site) = Site::start() else { return };
    site.apply("workers", "max = 2", "park_after = '1h'");
    let theirs = site.run(&LABEL.service("first")).node;
    let update =
        |options: &[&str]| site.swarm.manager.docker(&[&["node", "update", &theirs], options].concat());
    site.manager.remove("first");
    update(&["--label-add", "reeve.ready=false"]);
    assert_eq!(site.run(&LABEL.service("second")).node, theirs);
    site.manager.remove("second");

    update(&["--availability", "drain"]);
    let ours = site.run(&LABEL.service("third")).node;
    site.apply("workers", "max = 2", NO_DELAYS);
    site.manager.remove("third");
    wait_until("the parking to begin", || site.manager.history(&ours).contains(&"pause".into()));
    site.reeve.host.restart();
    site.until_removed(&ours);
    assert_eq!(site.manager.history(&theirs), ["drain", "active", "drain"]);
}
