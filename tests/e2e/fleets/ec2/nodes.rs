//! Instances as Swarm nodes. moto boots nothing, so the test starts an engine at each one's address.

use reeve_model::ports::backend::Marks;
use reeve_support::docker::{Dockerd, SERVER};
use reeve_support::moto::Instance;
use reeve_support::swarm::{Swarm, node_id};
use reeve_support::{wait_for, wait_until};
use serde_json::json;

use super::{Account, IMAGES, MOTO, group};
use crate::engines::{node_ids, permit, running_task};
use crate::operator::Reeve;

/// A host, and the file of a group of one worker in a subnet that is part of the Swarm's network.
fn prepare(account: &Account, swarm: &Swarm) -> (Reeve, impl Fn(&str) -> String + use<>) {
    let mut environment = account.environment();
    environment.push(("DOCKER_HOST", swarm.manager.host()));
    let subnets = MOTO.create_subnets("10.77.0.0/24", &["10.77.0.128/25"]);
    let rest = "user_data = '{{reeve.swarm_manager}} {{reeve.swarm_token}}'\n[swarm]\nlabels.tier = 'cpu'\n";
    let file = move |top: &str| group("workers", top, &IMAGES[0], &["t3.micro"], &subnets) + rest;
    (Reeve::start(&environment), file)
}

/// Joins as the instance's user data says.
fn boot(swarm: &Swarm, instance: &Instance, name: &str, options: &[&str]) -> Dockerd {
    let user_data = MOTO.user_data(&instance.id);
    let (manager, token) = user_data.split_once(' ').unwrap();
    let join = ["--address", &instance.private_ip, "--join", manager, token];
    swarm.network().start_machine(name, &[&join, options].concat())
}

#[test]
fn a_node_without_the_label_is_found_by_its_address_and_removed_with_its_instance() {
    let (Some(account), Some(_permit)) = (Account::open(), permit()) else { return };
    let swarm = Swarm::start();
    let (reeve, file) = prepare(&account, &swarm);
    reeve.apply(&file("size = 1"));
    let launched = wait_for("a launch", || account.living().pop());
    reeve.until_it_says("workers", "it has not joined the Swarm");

    let engine = boot(&swarm, &launched, "plain", &["--unlabelled"]);
    reeve.until_steady("workers");
    let node = node_id(&engine);
    let expected = json!({"Role": "worker", "Availability": "active", "Labels": {"tier": "cpu"}});
    assert_eq!(swarm.manager.inspect("node", &node)["Spec"], expected);

    reeve.destroy("workers");
    assert_eq!(MOTO.instance(&launched.id).state, "terminated");
    assert_eq!(node_ids(&swarm), [node_id(&swarm.manager)].into());
}

#[test]
fn an_adopted_instance_keeps_its_node_and_task_though_the_label_has_its_earlier_id() {
    let (Some(account), Some(_permit)) = (Account::open(), permit()) else { return };
    let swarm = Swarm::start();
    let (reeve, file) = prepare(&account, &swarm);
    reeve.apply(&file("size = 1"));
    let launched = wait_for("a launch", || account.living().pop());
    let engine = boot(&swarm, &launched, &launched.tags["reeve.machine"], &[]);
    let node = node_id(&engine);
    reeve.until_steady("workers");
    swarm.create_service("server", &["--constraint", "node.role==worker"], &SERVER);
    let task = running_task(&swarm, "server")["ID"].take();
    let labels = || swarm.manager.inspect("node", &node)["Spec"]["Labels"].take();

    reeve.apply(&(file("size = 1\nmode = 'observe'") + "labels.disk = 'ssd'"));
    reeve.run(&["machine", "release", &launched.id]);
    reeve.run(&["machine", "adopt", "workers", &launched.id]);
    reeve.until_steady("workers");
    assert_eq!(reeve.only("workers", "node"), node);
    assert_eq!(labels(), json!({"tier": "cpu"}));

    reeve.apply(&(file("size = 1") + "labels.disk = 'ssd'"));
    wait_until("the group's labels", || labels() == json!({"tier": "cpu", "disk": "ssd"}));
    assert_eq!(running_task(&swarm, "server")["ID"], task);
}

#[test]
fn an_instance_that_is_taken_back_while_it_boots_has_its_node_opened() {
    let (Some(account), Some(_permit)) = (Account::open(), permit()) else { return };
    let swarm = Swarm::start();
    let (reeve, file) = prepare(&account, &swarm);
    reeve.apply(&file("size = 1"));
    let first = wait_for("a launch", || account.living().pop());
    // As if it had been launched after the backup that the store was restored from.
    let mut marks = first.tags.clone();
    marks.insert("reeve.machine".into(), "workers-unknown".into());
    reeve.apply(&file("size = 0"));
    reeve.until_steady("workers");
    reeve.apply(&file("size = 1\nmode = 'observe'"));
    let token =
        reeve_ec2::client_token(&Marks::from_labels(|key| marks.get(key).map(String::as_str)).unwrap());
    let marks: Vec<_> = marks.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    MOTO.create_instance_with(&[("ClientToken", &token)], &marks);
    reeve.until_it_says("workers", "workers-unknown: it has not joined the Swarm");

    reeve.apply(&file("size = 1"));
    let engine = swarm.join("workers-unknown", "worker");
    let node = node_id(&engine);
    reeve.until_steady("workers");
    assert_eq!(swarm.manager.inspect("node", &node)["Spec"]["Availability"], "active");
}
