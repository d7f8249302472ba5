//! The container image, deployed by its stack file on a real Swarm of three managers.

use std::process::Command;

use reeve_model::status::Status;
use reeve_support::docker::{Dockerd, IMAGE, NEEDS};
use reeve_support::swarm::{Swarm, node_id};
use reeve_support::{require, wait_for, wait_until};

use crate::harness::run;
use crate::package::{PACKAGES, TOOLS};

/// The commands of docs/install.md.
const SECRETS: &str = "
    openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=reeve -keyout ca.key -out ca.pem
    openssl req -new -newkey rsa:2048 -noenc -subj /CN=host -addext subjectAltName=$NAMES -keyout host.key |
        openssl x509 -req -copy_extensions copy -CA ca.pem -CAkey ca.key -out host.pem
    openssl rand -hex 32 > token
    docker secret create reeve-token token
    docker secret create reeve-cert host.pem
    docker secret create reeve-key host.key
    docker secret create reeve-ca ca.pem";

fn reeve(engine: &Dockerd, arguments: &[&str]) -> Result<String, String> {
    let container = engine.docker(&["ps", "--quiet", "--filter", "name=reeve_host"]);
    engine.try_docker(&[&["exec", container.trim(), "reeve"], arguments].concat())
}

#[test]
fn three_managers_run_the_image_elect_a_leader_and_manage_a_group() {
    if !require(&[TOOLS, NEEDS, &["openssl"]].concat()) {
        return;
    }
    let (swarm, folder) = (Swarm::start(), tempfile::tempdir().unwrap());
    let others = ["second", "third"].map(|name| swarm.join(name, "manager"));
    let managers = [&swarm.manager, &others[0], &others[1]];
    for manager in managers {
        swarm.manager.docker(&["node", "update", "--availability", "active", &node_id(manager)]);
        manager.docker(&["load", "--input", PACKAGES.image.to_str().unwrap()]);
    }
    run(Command::new("tar")
        .arg("-xzf")
        .arg(&PACKAGES.tarball)
        .arg("--strip-components=1")
        .current_dir(&folder))
    .success();
    let names = managers.map(|it| format!(",IP:{}", it.address())).concat();
    let deploy =
        format!("set -e{SECRETS}\ndocker stack deploy --resolve-image never -c share/reeve/stack.yml reeve");
    let mut shell = Command::new("sh");
    shell.env("DOCKER_HOST", swarm.manager.host()).env("NAMES", format!("IP:127.0.0.1{names}"));
    run(shell.args(["-c", &deploy]).current_dir(&folder)).success();

    let status =
        |engine: &Dockerd| serde_json::from_str::<Status>(&reeve(engine, &["status", "--json"]).ok()?).ok();
    let first = wait_for("three hosts", || status(managers[0]).filter(|it| it.hosts.len() == 3));
    let leads = |engine: &&Dockerd| first.leader.url == format!("https://{}:7370", engine.address());
    let (leader, follower) =
        (managers.into_iter().find(leads).unwrap(), managers.into_iter().find(|it| !leads(it)).unwrap());

    // The binary of the tarball is the client, on a manager's network.
    let file = format!(
        "name = 'web'\nbackend = 'docker'\nsize = 2\nhealth.stable_for = '100ms'\nmachine = {{ image = '{IMAGE}', command = ['sleep', '600'] }}"
    );
    std::fs::write(folder.path().join("web.toml"), file).unwrap();
    let mut apply = follower.command(folder.path().join("bin/reeve"));
    apply.args(["apply", "web.toml", "--wait", "--token-file", "token", "--tls-ca", "ca.pem", "--url"]);
    run(apply.arg(format!("https://{}:7370", follower.address())).current_dir(&folder)).success();
    let running = || leader.docker(&["ps", "--quiet", "--filter", "label=reeve.group=web"]);
    let lost = running().lines().next().unwrap().to_owned();
    leader.docker(&["kill", &lost]);
    wait_until("a replacement", || running().lines().filter(|it| *it != lost).count() == 2);

    let host = leader.docker(&["ps", "--quiet", "--filter", "name=reeve_host"]);
    leader.docker(&["kill", host.trim()]);
    wait_for("another leader", || status(follower).filter(|it| it.leader.epoch > first.leader.epoch));
    assert_eq!(running().lines().count(), 2);
}
