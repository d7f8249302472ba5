//! What becomes of a worker's tasks when its machine has to go.

use std::fs;

use reeve_model::status::Phase;
use reeve_support::docker::SERVER;
use reeve_support::swarm::Swarm;
use reeve_support::wait_until;

use crate::engines::{host_of, node_ids, permit, running_task, workers};

const ON_A_WORKER: [&str; 2] = ["--constraint", "node.role==worker"];

fn availability(swarm: &Swarm, node: &str) -> String {
    swarm.manager.docker(&["node", "inspect", "--format", "{{.Spec.Availability}}", node])
}

#[test]
fn a_worker_with_a_long_task_is_rotated_only_after_the_task_ends() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let mut reeve = host_of(&swarm.manager);
    let patient = workers(&swarm) + "[policies.drain]\nmax_wait = '1h'\n";
    reeve.converge(&patient);
    let (old, node) = (reeve.only("workers", "id"), reeve.only("workers", "node"));
    let old = swarm.network().machine(&old);

    let shared = tempfile::tempdir().unwrap();
    let mount = format!("--mount=type=bind,source={},target=/shared", shared.path().display());
    let job = ["sh", "-c", "until [ -e /shared/finish ]; do sleep 1; done; touch /shared/result"];
    swarm.create_service("job", &[&ON_A_WORKER[..], &[&mount, "--restart-condition=none"]].concat(), &job);
    // This never ends, and must hold nothing up.
    swarm.create_service("agent", &[&ON_A_WORKER[..], &["--mode=global"]].concat(), &SERVER);
    running_task(&swarm, "agent");
    let task = running_task(&swarm, "job")["ID"].as_str().unwrap().to_owned();

    reeve.apply(&format!("{patient}[policies.max-lifetime]\nmax_age = '1s'"));
    wait_until("the cordon", || availability(&swarm, &node) == "pause");
    // Or its successor would be rotated too.
    reeve.apply(&patient);
    reeve.until_it_says("workers", &format!("task {task} of job"));
    swarm.create_service("late", &ON_A_WORKER, &SERVER);
    assert_ne!(running_task(&swarm, "late")["NodeID"], *node);

    reeve.restart();
    reeve.until_it_says("workers", &format!("task {task} of job"));
    assert_eq!(running_task(&swarm, "job")["ID"], *task);
    assert_eq!(availability(&swarm, &node), "pause");

    fs::write(shared.path().join("finish"), "").unwrap();
    reeve.until_steady("workers");
    assert!(shared.path().join("result").exists());
    assert!(!node_ids(&swarm).contains(&node));
    assert!(old.try_docker(&["version"]).is_err());
}

#[test]
fn work_that_outlasts_the_wait_blocks_or_is_moved_as_the_file_says() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let reeve = host_of(&swarm.manager);
    let file =
        |choice| workers(&swarm) + &format!("[policies.drain]\nmax_wait = '2s'\non_timeout = '{choice}'");
    reeve.converge(&file("block"));
    let node = reeve.only("workers", "node");
    swarm.create_service("server", &ON_A_WORKER, &SERVER);
    let task = running_task(&swarm, "server")["ID"].take();

    reeve.run(&["machine", "replace", &reeve.only("workers", "id")]);
    reeve.until_it_says("workers", "work has not ended");
    assert_eq!(reeve.group("workers").phase, Phase::Blocked);
    assert_eq!(running_task(&swarm, "server")["ID"], task);

    reeve.converge(&file("force"));
    assert!(!node_ids(&swarm).contains(&node));
    assert_eq!(running_task(&swarm, "server")["NodeID"], *reeve.only("workers", "node"));
}

#[test]
fn scaling_in_takes_the_idle_node_and_waits_for_the_busy_one() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let reeve = host_of(&swarm.manager);
    reeve.converge(&workers(&swarm));
    let older = reeve.only("workers", "node");
    reeve.run(&["scale", "workers", "2"]);
    reeve.until_steady("workers");
    // The newer one, which would go first if both were idle.
    let busy = reeve.each("workers", "node").into_iter().find(|node| *node != older).unwrap();
    swarm.create_service("server", &["--constraint", &format!("node.id=={busy}")], &SERVER);
    let task = running_task(&swarm, "server")["ID"].take();

    reeve.run(&["scale", "workers", "0"]);
    wait_until("the idle node to go", || !node_ids(&swarm).contains(&older));
    reeve.until_it_says("workers", "have work");
    assert_eq!(running_task(&swarm, "server")["ID"], task);
    assert_eq!(availability(&swarm, &busy), "active");

    swarm.manager.docker(&["service", "rm", "server"]);
    reeve.until_steady("workers");
    assert_eq!(node_ids(&swarm).len(), 1);
}

#[test]
fn by_default_a_job_outlives_a_rollout_and_a_server_does_not_hold_it_up() {
    let Some(_permit) = permit() else { return };
    let swarm = Swarm::start();
    let reeve = host_of(&swarm.manager);
    reeve.converge(&workers(&swarm));
    let node = reeve.only("workers", "node");
    let shared = tempfile::tempdir().unwrap();
    let mount = format!("--mount=type=bind,source={},target=/shared", shared.path().display());
    let job =
        "echo began >>/shared/log; until [ -e /shared/finish ]; do sleep 1; done; echo ended >>/shared/log";
    let options = [&ON_A_WORKER[..], &[&mount, "--mode=replicated-job"]].concat();
    swarm.create_service("export", &options, &["sh", "-c", job]);
    swarm.create_service("server", &ON_A_WORKER, &SERVER);
    running_task(&swarm, "server");
    let task = running_task(&swarm, "export")["ID"].as_str().unwrap().to_owned();

    reeve.apply(&workers(&swarm).replace("[swarm]", "env.RELEASE = '2'\n[swarm]"));
    reeve.until_it_says("workers", &format!("task {task} of export"));
    reeve.until_it_says("workers", "max_wait");
    assert_eq!(availability(&swarm, &node), "pause");

    fs::write(shared.path().join("finish"), "").unwrap();
    reeve.until_steady("workers");
    assert_eq!(fs::read_to_string(shared.path().join("log")).unwrap(), "began\nended\n");
    assert!(!node_ids(&swarm).contains(&node));
    assert_eq!(running_task(&swarm, "server")["NodeID"], *reeve.only("workers", "node"));
}
