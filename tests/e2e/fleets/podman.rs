//! Containers on Podman.

use std::collections::BTreeSet;

use reeve_support::docker::{NEEDS, Podman, registry};
use reeve_support::{Permit, assert_says, require, wait_until};

use crate::engines::web;
use crate::operator::Reeve;

fn start() -> Option<(Podman, Permit)> {
    let permit = require(&[NEEDS, &["podman", "runc"]].concat()).then(Permit::acquire)?;
    Some((Podman::start(), permit))
}

fn containers(podman: &Podman, options: &[&str]) -> BTreeSet<String> {
    podman.docker(&[&["ps", "--quiet", "--no-trunc"], options].concat()).lines().map(str::to_owned).collect()
}

#[test]
fn a_group_is_launched_repaired_rolled_and_destroyed_on_either_network() {
    let Some((podman, _permit)) = start() else { return };
    let _inside = podman.network().enter();
    let reeve = Reeve::start(&[("DOCKER_HOST", podman.host())]);
    for (size, network) in [(2, ""), (1, "network = 'host'\n")] {
        let file = |release| {
            web(&format!("size = {size}"), release).replace("[health]", &format!("{network}[health]"))
        };
        reeve.converge(&file(1));
        let first = containers(&podman, &[]);
        assert_eq!((first.len(), &first), (size, &reeve.each("web", "backend_id")));

        let lost = first.first().unwrap();
        podman.docker(&["kill", lost]);
        wait_until("the repair", || {
            let all = containers(&podman, &["--all"]);
            all.len() == size && !all.contains(lost)
        });
        reeve.converge(&file(2));
        let releases = containers(&podman, &[]).into_iter().map(|id| podman.docker(&["inspect", &id]));
        assert_eq!(releases.filter(|it| it.contains("RELEASE=2")).count(), size);
        reeve.destroy("web");
        assert_eq!(containers(&podman, &["--all"]), BTreeSet::new());
    }
}

#[test]
fn an_image_that_is_not_pulled_yet_is_pulled_and_a_missing_one_is_named() {
    let Some((podman, _permit)) = start() else { return };
    let _inside = podman.network().enter();
    let (reeve, registry) =
        (Reeve::start(&[("DOCKER_HOST", podman.host())]), registry::start_at("127.0.0.1:5000", None));
    let file =
        |image| format!("name = 'web'\nbackend = 'docker'\nsize = 2\nmachine.image = '{registry}/{image}'");
    reeve.converge(&file("web"));
    assert_eq!(containers(&podman, &["--filter", "label=from=registry"]).len(), 2);

    reeve.apply(&file("absent"));
    let halted = reeve.until("web", "to halt", |group| group.halted.is_some()).halted.unwrap();
    assert_says(&halted.cause, &["absent"]);
    assert_eq!(containers(&podman, &[]).len(), 2);
}
