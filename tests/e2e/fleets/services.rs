//! What other people run on the Swarm.

use reeve_support::docker::{IMAGE, SERVER};
use reeve_support::swarm::Swarm;
use reeve_support::wait_until;

use crate::engines::{host_of, node_ids, permit, workers};

#[test]
fn a_plain_container_on_an_overlay_network_is_work_and_an_odd_service_hides_nothing() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let odd = ["--rollback-failure-action=rollback", "--constraint=node.role==manager"];
    swarm.create_service("odd", &odd, &SERVER);
    swarm.manager.docker(&["network", "create", "--driver=overlay", "--attachable", "shared"]);
    let reeve = host_of(&swarm.manager);
    reeve.converge(&workers(&swarm));
    let worker = swarm.network().machine(&reeve.only("workers", "id"));
    let container = worker.docker(&[&["run", "--detach", "--network=shared", IMAGE], &SERVER[..]].concat());

    reeve.run(&["scale", "workers", "0"]);
    reeve.until_it_says("workers", "have work");
    // Long enough for a node that seemed idle to be closed and taken.
    reeve.until("workers", "to go on waiting", {
        let began = std::time::Instant::now();
        move |_| began.elapsed().as_secs() > 5
    });
    assert_eq!(worker.inspect("container", &container)["State"]["Running"], true);
    worker.docker(&["rm", "--force", &container]);
    wait_until("the node to go", || node_ids(&swarm).len() == 1);
}

#[test]
fn a_service_whose_replicas_warm_up_slowly_keeps_one_through_a_rollout() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let reeve = host_of(&swarm.manager);
    let file = |release: u32| {
        workers(&swarm)
            .replace("size = 1", "size = 2\ndisruption.max_surge = 2")
            .replace("[swarm]", &format!("env.RELEASE = '{release}'\n[swarm]"))
    };
    reeve.converge(&file(1));
    let old = reeve.each("workers", "node");
    let options = ["--replicas=2", "--replicas-max-per-node=1", "--constraint=node.role==worker"];
    let check = ["--health-cmd=test -e /warm", "--health-interval=500ms", "--health-start-period=1m"];
    swarm.create_service(
        "api",
        &[options, check].concat(),
        &["sh", "-c", "trap exit TERM; sleep 8; touch /warm; sleep 600 & wait"],
    );
    let running = || {
        let states = swarm.manager.docker(&[
            "service",
            "ps",
            "--filter=desired-state=running",
            "--format={{.CurrentState}}",
            "api",
        ]);
        states.matches("Running").count()
    };
    wait_until("both replicas", || running() == 2);

    reeve.apply(&file(2));
    wait_until("the old nodes to go", || {
        assert_ne!(running(), 0);
        node_ids(&swarm).is_disjoint(&old)
    });
}
