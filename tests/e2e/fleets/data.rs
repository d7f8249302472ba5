//! Containers and volumes that are not Reeve's to remove.

use std::collections::BTreeSet;

use reeve_support::docker::{Dockerd, IMAGE};
use reeve_support::wait_until;

use crate::engines::{containers, host_of, permit, run_server, run_state, web};

fn volumes(engine: &Dockerd) -> BTreeSet<String> {
    engine.docker(&["volume", "ls", "--quiet"]).lines().map(str::to_owned).collect()
}

/// [`web`], with a further line in `[machine]`.
fn web_with(top: &str, release: u32, line: &str) -> String {
    web(top, release).replace("[health]", &format!("{line}\n[health]"))
}

#[test]
fn a_container_of_a_committed_machine_is_reported_and_left_alone_with_its_volume() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let mut reeve = host_of(&engine);
    reeve.converge(&web("size = 1", 1));
    let name = format!("reeve-{}", reeve.only("web", "id"));
    let image = engine.docker(&["commit", &name]);
    let run_copy =
        |name: &str| engine.docker(&["run", "--detach", "--name", name, "--volume", "/data", &image]);
    let mine = run_copy("mine");
    reeve.until_it_says("web", &mine[..12]);

    // Once the machine has gone, a copy can have its name too.
    reeve.converge(&web("size = 1", 2));
    wait_until("the name to be free", || engine.try_docker(&["container", "inspect", &name]).is_err());
    let copies = [mine, run_copy(&name)];
    let look = || (copies.each_ref().map(|id| run_state(&engine, id)), volumes(&engine));
    let before = look();
    reeve.restart();
    copies.iter().for_each(|id| reeve.until_it_says("web", &id[..12]));
    reeve.destroy("web");
    assert_eq!(containers(&engine, &["--all"]), copies.clone().into());
    assert_eq!((look(), before.1.len()), (before, 2));
}

#[test]
fn volumes_outlive_a_rollout_an_engine_restart_and_destroy_unless_the_file_says_otherwise() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let base = engine.docker(&["create", IMAGE, "true"]);
    engine.docker(&["commit", "--change", "VOLUME /data", &base, IMAGE]);
    engine.docker(&["rm", &base]);
    let reeve = host_of(&engine);
    reeve.converge(&web("size = 1", 1));
    reeve.converge(&web("size = 1", 2));
    let stopped = reeve.only("web", "backend_id");
    engine.without_daemon(|| ());
    wait_until("a replacement", || {
        let all = containers(&engine, &["--all"]);
        all.len() == 1 && !all.contains(&stopped)
    });
    reeve.destroy("web");
    let original = volumes(&engine);
    assert!(original.len() >= 3, "{original:?}");

    reeve.converge(&web_with("size = 1", 1, "remove_volumes = true"));
    assert_eq!(volumes(&engine).len(), original.len() + 1);
    reeve.destroy("web");
    assert_eq!(volumes(&engine), original);
}

#[test]
fn an_adopted_container_may_restart_and_leaves_its_volume_behind() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let old = run_server(&engine, &["--restart", "always", "--volume", "/data"]);
    let original = volumes(&engine);
    let reeve = host_of(&engine);
    let file = |top| web_with(top, 1, "remove_volumes = true");
    reeve.apply(&file("size = 1\nmode = 'observe'"));
    reeve.run(&["machine", "adopt", "web", &old]);
    reeve.converge(&file("size = 1"));

    engine.docker(&["stop", &old]);
    reeve.until_it_says("web", "it is stopped");
    engine.docker(&["start", &old]);
    reeve.until_steady("web");
    engine.docker(&["restart", &old]);
    reeve.until_steady("web");
    engine.without_daemon(|| reeve.until_it_says("web", "could not"));
    reeve.until("web", "to be well", |group| group.ready == 1 && group.warnings.is_empty());
    assert_eq!(containers(&engine, &["--all"]), [old].into());

    reeve.destroy("web");
    assert_eq!((containers(&engine, &["--all"]).len(), volumes(&engine)), (0, original));
}

#[test]
fn a_writable_named_volume_has_one_writer_through_a_rollout() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    // Each machine notes its start and its end in the volume.
    let file = |release| {
        let script = "echo up $RELEASE >>/data/log; trap 'echo down $RELEASE >>/data/log; exit' TERM";
        web_with("size = 1", release, "mounts = ['shared:/data']").replace("trap exit TERM", script)
    };
    reeve.converge(&file(1));
    let plan = reeve.plan(&file(2));
    assert!(plan.contains("shared") && plan.contains("writer"), "{plan}");
    reeve.converge(&file(2));
    let log = engine.docker(&["exec", &reeve.only("web", "backend_id"), "cat", "/data/log"]);
    assert_eq!(log, "up 1\ndown 1\nup 2");
}
