//! Ports that something other than the new machine would answer on.

use reeve_support::docker::{Dockerd, Network, SERVER};
use reeve_support::{assert_says, wait_until};
use serde_json::json;

use crate::engines::{containers, host_of, permit, web};
use crate::operator::Reeve;

#[test]
fn dockers_proxy_does_not_pass_the_check_of_a_release_that_listens_on_nothing() {
    let Some(_permit) = permit() else { return };
    let engine = Network::start()
        .start_machine("remote", &["--engine", "--host=tcp://0.0.0.0:2375", "--engine", "--tls=false"]);
    let _in_hub = engine.network().enter();
    let reeve = Reeve::start(&[("DOCKER_HOST", format!("tcp://{}:2375", engine.address()))]);
    let file = |release| {
        let check = "tcp = '{{reeve.ip}}:{{reeve.port}}'\nstart_timeout = '10s'";
        web("size = 2", release).replace(r#"http = "http://{{reeve.ip}}:{{reeve.port}}/""#, check)
    };
    reeve.converge(&file(1));
    let before = containers(&engine, &[]);

    reeve.apply(
        &file(2).replace(&json!(SERVER).to_string(), r#"["sh", "-c", "trap exit TERM; sleep 600 & wait"]"#),
    );
    let halted = reeve.until("web", "to halt", |group| group.halted.is_some()).halted.unwrap();
    assert_says(&halted.cause, &["closed at once"]);
    wait_until("only the old servers to be left", || containers(&engine, &[]) == before);
}

#[test]
fn a_group_with_a_fixed_port_does_not_surge_and_plan_says_so() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    let mut release = 0;
    for (keys, words) in
        [("ports = ['18080:8080']", "port 18080"), ("ports = ['8080']\nnetwork = 'host'", "host's network")]
    {
        for _ in 0..2 {
            release += 1;
            let file = web("size = 1", release).replace(r#"ports = ["8080"]"#, keys);
            assert_says(&reeve.plan(&file), &["does not surge"]);
            reeve.converge(&file);
            assert_says(&reeve.plan(&file), &[words]);
            let id = reeve.only("web", "backend_id");
            assert_eq!(engine.docker(&["exec", &id, "sh", "-c", "echo $RELEASE"]), release.to_string());
        }
    }
    assert!(!reeve.run(&["events"]).contains("lost"));
}
