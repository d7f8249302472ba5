//! A node's whole life: launched from zero, parked, woken, and removed.

use reeve_model::status::MachineState;
use reeve_support::wait_until;

use crate::site::{Node, Park, Service, Site};

/// Takes a group from no machine to one and back, and gives the node as it last ran work.
/// `apply` applies the group with these settings of the policy.
pub fn run_cycle(site: &Site, park: Park, apply: impl Fn(&str)) -> Node {
    let settings = format!("park = '{}'; park_after = '1s'", park.word());
    let manager = &site.manager;
    manager.create(&Service::global("monitor"));
    apply(&format!("{settings}; terminate_after = '1h'"));
    site.reeve.until_decided("workers", "no task waits");
    assert_eq!((site.reeve.group("workers").target, manager.joins()), (0, 0));

    let id = site.run(&park.service("first")).node;
    let node = manager.node(&id).unwrap();
    assert_eq!(node.machine, site.reeve.group("workers").machines[0].id.as_str());
    assert_eq!(node.labels["pool"], "workers");
    assert_eq!(node.labels["reeve.ready"].as_str(), (park == Park::Label).then_some("true"));
    let monitor = site.until_running("monitor", 1).remove(0).id;
    let monitors = || manager.running("monitor").into_iter().map(|task| task.id).collect::<Vec<_>>();

    manager.remove("first");
    site.until_nodes(park, 0, 1);
    wait_until("status to say so", || site.reeve.group("workers").machines[0].state == MachineState::Parked);
    match park {
        Park::Label => assert_eq!(monitors(), [&*monitor]),
        Park::Drain => wait_until("the global task to stop", || monitors().is_empty()),
    }

    assert_eq!(site.run(&park.service("second")).node, id);
    manager.remove("second");
    site.until_nodes(park, 0, 1);

    apply(&format!("{settings}; terminate_after = '1s'"));
    wait_until("the final drain", || {
        // Read before the node, so that what a drain has ended is not held against parking.
        let running = monitors();
        let drained = manager.node(&id).is_none_or(|node| node.availability == "drain");
        assert!(drained || running == [&*monitor], "the global task was {monitor}, and is {running:?}");
        drained
    });
    site.until_removed(&id);
    let expected = match park {
        Park::Label => "drain active pause active pause active pause drain removed",
        Park::Drain => "drain active pause drain active pause drain removed",
    };
    assert_eq!(manager.history(&id).join(" "), expected);
    site.reeve.until_steady("workers", 0);
    assert_eq!(manager.joins(), 1);
    node
}

fn live_as_a_process(park: Park) {
    let Some(site) = Site::start() else { return };
    run_cycle(&site, park, |settings| site.apply("workers", "max = 3", settings));
    assert_eq!(site.reeve.stage.machines(), []);
}

#[test]
fn a_node_is_launched_parked_by_label_woken_and_removed_and_keeps_its_global_task() {
    live_as_a_process(Park::Label);
}

#[test]
fn a_swarm_autoscales_through_a_provider() {
    let Some(site) = Site::start().filter(|_| reeve_support::require(&["jq"])) else { return };
    let provider = reeve_support::workspace_dir().join("examples/exec/provider.sh");
    let run = format!("exec {}", site.swarm.machine_command(&[]).join(" "));
    let machine = format!(
        "max = 3; backend = 'exec'; machine = {{ command = [{provider:?}], connection.dir = 'machines', settings.run = {run:?} }}"
    );
    run_cycle(&site, Park::Label, |settings| {
        site.reeve.apply(&crate::site::group_file("workers", &machine, settings))
    });
    assert_eq!(
        std::fs::read_dir(site.reeve.stage.path("machines")).unwrap().count(),
        1,
        "only the lock is left"
    );
}

#[test]
fn a_node_is_launched_parked_by_drain_woken_and_removed() {
    live_as_a_process(Park::Drain);
}
