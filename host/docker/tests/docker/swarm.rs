use std::time::Duration;

use futures::StreamExt;
use reeve_docker::{DockerSwarm, Engine};
use reeve_model::ids::NodeId;
use reeve_model::policy::Task;
use reeve_model::ports::swarm::{Availability, Node, NodeSpec, NodeState, Swarm, SwarmError, Voter};
use reeve_model::spec::Role;
use reeve_support::docker::NEEDS;
use reeve_support::swarm::{self, node_id};
use reeve_support::{TIMEOUT, require};
use tokio::time::timeout;

use crate::{Managers, assert_fails, eventually, managers};

async fn node(port: &DockerSwarm, id: &NodeId) -> Option<Node> {
    port.view().await.ok()?.nodes.into_iter().find(|node| node.id == *id)
}

/// Reads, changes and writes a node, as often as its version moves meanwhile.
async fn change(port: &DockerSwarm, id: &NodeId, edit: impl Fn(&mut NodeSpec)) -> Result<(), SwarmError> {
    eventually("a write without conflict", async || {
        let mut node = node(port, id).await?;
        edit(&mut node.spec);
        Some(port.update_node(id, node.version, &node.spec).await)
            .filter(|it| *it != Err(SwarmError::Conflict))
    })
    .await
}

#[tokio::test]
async fn a_change_of_a_service_or_a_node_is_an_event() {
    if !require(NEEDS) {
        return;
    }
    let swarm = swarm::Swarm::start();
    let mut changes = DockerSwarm::new(Engine::at(swarm.manager.host())).changes();
    let mut ticks = async || {
        timeout(TIMEOUT, changes.next()).await.expect("an event");
        while timeout(Duration::from_secs(1), changes.next()).await.is_ok() {}
    };
    ticks().await;
    swarm.create_service("web", &["--replicas=0"], &["true"]);
    ticks().await;
    swarm.manager.docker(&["node", "update", "--label-add", "a=b", "seed"]);
    ticks().await;
}

#[tokio::test]
async fn a_node_is_invited_labelled_promoted_demoted_and_removed() {
    if !require(NEEDS) {
        return;
    }
    let swarm = swarm::Swarm::start();
    let port = DockerSwarm::new(Engine::at(swarm.manager.host()));
    let seed: NodeId = node_id(&swarm.manager).into();
    assert_eq!(port.own_node().await, Ok(Some(seed.clone())));
    let refused = change(&port, &seed, |spec| spec.role = Role::Worker).await;
    assert_fails!(refused, SwarmError::Refused(_), "last manager");

    let invitation = port.invitation().await.unwrap();
    let options = [
        "--join",
        &invitation.managers[0],
        &invitation.token,
        "--engine",
        "--node-generic-resource=gpu=a",
        "--engine",
        "--node-generic-resource=gpu=b",
    ];
    let engine = swarm.network().start_machine("web-1", &options);
    let id: NodeId = node_id(&engine).into();
    let joined =
        eventually("the node", async || node(&port, &id).await.filter(|it| it.state == NodeState::Ready))
            .await;
    assert_eq!(joined.spec, NodeSpec { availability: Availability::Drain, ..NodeSpec::default() });
    assert_eq!((&*joined.hostname, &*joined.engine_labels["reeve.machine"]), ("web-1", "web-1"));
    assert_eq!((&joined.address, joined.voter, &*joined.platform.os), (&engine.address(), None, "linux"));
    assert!(
        joined.capacity.nano_cpus > 0 && joined.capacity.memory > 0 && joined.capacity.generic["gpu"] == 2
    );

    // Only the API can name a node.
    let client = bollard::Docker::connect_with_host(&swarm.manager.host()).unwrap();
    eventually("the node to be named", async || {
        let present = client.inspect_node(id.as_str()).await.unwrap();
        let version = present.version?.index?.cast_signed();
        let named = bollard::models::NodeSpec { name: Some("named".into()), ..present.spec? };
        client
            .update_node(id.as_str(), named, bollard::query_parameters::UpdateNodeOptions { version })
            .await
            .ok()
    })
    .await;
    assert_eq!(port.update_node(&id, joined.version, &joined.spec).await, Err(SwarmError::Conflict));
    // The controller shuts a late write out with one that changes nothing.
    let rewritten = eventually("a write of the same spec", async || {
        let present = node(&port, &id).await?;
        port.update_node(&id, present.version, &present.spec).await.is_ok().then_some(present)
    })
    .await;
    assert_eq!(port.update_node(&id, rewritten.version, &rewritten.spec).await, Err(SwarmError::Conflict));
    let wanted = NodeSpec {
        role: Role::Manager,
        availability: Availability::Pause,
        labels: [("a".into(), "b".into())].into(),
    };
    change(&port, &id, |spec| *spec = wanted.clone()).await.unwrap();
    let is_voter = |node: &Node| node.voter == Some(Voter::Reachable);
    assert_eq!(eventually("promotion", async || node(&port, &id).await.filter(is_voter)).await.spec, wanted);
    assert_eq!(swarm.manager.inspect("node", id.as_str())["Spec"]["Name"], "named");

    let promoted = DockerSwarm::new(Engine::at(engine.host()));
    let own = eventually("an invitation", async || promoted.invitation().await.ok()).await;
    assert_eq!(
        (own.managers[0].clone(), own.token),
        (format!("{}:2377", engine.address()), invitation.token)
    );
    assert_fails!(port.remove_node(&id).await, SwarmError::Refused(_), "demoted");

    change(&port, &id, |spec| spec.role = Role::Worker).await.unwrap();
    eventually("demotion", async || node(&port, &id).await.filter(|node| node.voter.is_none())).await;
    for not_its_id in [&id.as_str()[..12], "web-1"] {
        port.remove_node(&not_its_id.into()).await.unwrap();
    }
    assert!(node(&port, &id).await.is_some());
    for _ in 0..2 {
        port.remove_node(&id).await.unwrap();
    }
    assert_eq!(swarm.manager.docker(&["node", "ls", "--quiet"]), seed.as_str());
    assert_eq!(port.update_node(&id, joined.version, &wanted).await, Err(SwarmError::Conflict));
}

#[tokio::test]
async fn tasks_show_on_their_node_or_as_pending() {
    let Some(Managers { swarm, follower }) = managers() else { return };
    let (port, seed) = (DockerSwarm::new(Engine::at(follower.host())), node_id(&swarm.manager).into());
    let sleep = ["sleep", "600"];
    swarm.create_service("everywhere", &["--mode=global"], &sleep);
    swarm.create_service("job", &["--mode=replicated-job"], &["true"]);
    swarm.create_service("crashing", &["--restart-delay=1h"], &["sh", "-c", "sleep 1; exit 1"]);
    let demands = [
        "--reserve-cpu=900",
        "--reserve-memory=1G",
        "--generic-resource=gpu=2",
        "--constraint=node.labels.a==b",
        "--replicas-max-per-node=3",
        "--publish=mode=host,published=8080,target=80",
        "--label=team=a",
    ];
    swarm.create_service("huge", &demands, &sleep);
    let has_state =
        |service, state: &str| swarm.tasks(service).iter().any(|task| task["Status"]["State"] == state);
    reeve_support::wait_until("the tasks to settle", || {
        has_state("job", "complete") && has_state("crashing", "ready") && has_state("everywhere", "running")
    });

    let view = port.view().await.unwrap();
    let busy = view.nodes.iter().find(|node| node.id == seed).unwrap();
    let names = |tasks: Vec<&Task>| tasks.iter().map(|task| task.service.clone()).collect::<Vec<_>>();
    assert_eq!(names(busy.tasks.iter().collect()), ["everywhere", "crashing"]);
    assert_eq!(names(busy.work().collect()), ["crashing"]);
    let [huge] = &view.pending[..] else { panic!("{:?}", view.pending) };
    let reserved = &huge.reservations;
    assert_eq!((reserved.nano_cpus, reserved.memory, reserved.generic["gpu"]), (900_000_000_000, 1 << 30, 2));
    assert_eq!(
        (huge.constraints.join(""), huge.host_ports.join("")),
        ("node.labels.a==b".into(), "8080/tcp".into())
    );
    assert_eq!((huge.max_per_node, &*huge.labels["team"]), (Some(3), "a"));
    assert!(huge.message.contains("no suitable node"), "{}", huge.message);
    assert_eq!(view.services.iter().filter(|service| service.global).count(), 1);

    // On a closed node, the successor of a failed task gets no node at all.
    swarm.create_service("later", &["--restart-delay=1h"], &sleep);
    reeve_support::wait_until("the task to run", || has_state("later", "running"));
    change(&port, &seed, |spec| spec.availability = Availability::Pause).await.unwrap();
    swarm.manager.docker(&["kill", &swarm.manager.docker(&["ps", "--quiet", "--filter=name=later"])]);
    swarm.manager.docker(&["service", "scale", "--detach", "huge=0"]);
    reeve_support::wait_until("a successor", || has_state("later", "pending"));
    assert_eq!(names(node(&port, &seed).await.unwrap().work().collect()), ["crashing", "later"]);
    eventually("nothing pending", async || port.view().await.unwrap().pending.is_empty().then_some(())).await;
}

#[tokio::test]
async fn tasks_that_run_to_an_end_are_jobs_and_all_jobs_are_work() {
    if !require(NEEDS) {
        return;
    }
    let swarm = swarm::Swarm::start();
    let port = DockerSwarm::new(Engine::at(swarm.manager.host()));
    let services = [
        ("agent", &["--mode=global", "--restart-condition=on-failure"][..], false),
        ("batch", &["--mode=replicated-job"], true),
        ("everywhere", &["--mode=global-job"], true),
        ("once", &["--restart-condition=none"], true),
        ("retried", &["--restart-condition=on-failure"], true),
        ("server", &[], false),
    ];
    services.iter().for_each(|(name, options, _)| swarm.create_service(name, options, &["sleep", "600"]));
    let all_placed =
        async || port.view().await.ok()?.nodes.pop().filter(|it| it.tasks.len() == services.len());
    let node = eventually("the tasks", all_placed).await;
    for (name, _, job) in services {
        assert_eq!(node.tasks.iter().find(|task| task.service == name).unwrap().job, job, "{name}");
    }
    assert_eq!(node.work().count(), services.len() - 1);
}
