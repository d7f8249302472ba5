//! Workers joining and leaving a Swarm.

use reeve_support::docker::Network;
use reeve_support::swarm::{Swarm, node_id};
use reeve_support::{wait_for, wait_until};
use serde_json::json;

use crate::engines::{host_of, node_ids, permit, workers};
use crate::operator::Reeve;

#[test]
fn a_worker_joins_is_labelled_and_has_its_node_removed_while_a_strangers_dead_node_stays() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let stranger = node_id(&swarm.join("stranger", "worker"));
    let others = node_ids(&swarm);
    let reeve = host_of(&swarm.manager);
    let spec_of = |node: &str| swarm.manager.inspect("node", node)["Spec"].take();
    let strangers_spec = spec_of(&stranger);

    reeve.converge(&(workers(&swarm) + "labels = { tier = 'cpu', disk = 'ssd' }"));
    let machine = swarm.network().machine(&reeve.only("workers", "id"));
    let node = node_id(&machine);
    let labels = json!({"tier": "cpu", "disk": "ssd"});
    assert_eq!(spec_of(&node), json!({"Role": "worker", "Availability": "active", "Labels": labels}));

    swarm.manager.docker(&["node", "update", "--label-add", "rack=7", "--availability", "pause", &node]);
    reeve.apply(&(workers(&swarm) + "labels = { tier = 'gpu' }"));
    wait_until("the new labels", || spec_of(&node)["Labels"] == json!({"tier": "gpu", "rack": "7"}));
    assert_eq!(spec_of(&node)["Availability"], "pause");

    machine.kill();
    wait_until("the dead node's record to go", || !node_ids(&swarm).contains(&node));
    reeve.until_steady("workers");
    assert_eq!(spec_of(&reeve.only("workers", "node"))["Labels"], json!({"tier": "gpu"}));

    wait_until("the stranger to be down", || {
        swarm.manager.inspect("node", &stranger)["Status"]["State"] == "down"
    });
    reeve.destroy("workers");
    assert_eq!(node_ids(&swarm), others);
    assert_eq!(spec_of(&stranger), strangers_spec);
}

#[test]
fn a_machine_that_never_joins_is_never_ready_and_is_replaced() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let reeve = host_of(&swarm.manager);
    let command = json!(swarm.network().machine_command("{{reeve.machine}}", &[]));
    reeve.apply(&format!(
        "name = 'workers'\nbackend = 'process'\nsize = 1\n\
         [machine]\ncommand = {command}\n[swarm]\n[health]\nstart_timeout = '5s'"
    ));
    let first = wait_for("a launch", || reeve.each("workers", "id").pop_first());
    reeve.until_it_says("workers", "it has not joined the Swarm");
    wait_until("its replacement", || {
        assert_eq!(reeve.group("workers").ready, 0);
        let machines = reeve.each("workers", "id");
        !machines.is_empty() && !machines.contains(&first)
    });
    reeve.until_it_says("workers", "was not ready within 5s");
    assert_eq!(node_ids(&swarm).len(), 1);
}

#[test]
fn nothing_is_launched_without_a_swarm_to_join_and_status_says_why() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm { manager: Network::start().start_machine("seed", &[]) };
    let reeve = host_of(&swarm.manager);
    reeve.apply(&workers(&swarm));
    reeve.until_it_says("workers", "join token");
    assert_eq!(reeve.group("workers").machines[0].backend_id, None);

    swarm.manager.docker(&["swarm", "init", "--advertise-addr", &swarm.manager.address()]);
    reeve.until_steady("workers");
    assert_eq!(node_ids(&swarm).len(), 2);
}

#[test]
fn a_group_that_never_had_a_swarm_to_join_can_be_destroyed() {
    let reeve = Reeve::start(&[]);
    reeve.apply(
        "name = 'workers'\nbackend = 'process'\nsize = 1\n\
         [machine]\ncommand = ['echo', '{{reeve.swarm_token}}']\n[swarm]",
    );
    reeve.until_it_says("workers", "join token");
    reeve.destroy("workers");
}
