//! Observing, adopting and releasing containers.

use std::collections::BTreeSet;

use reeve_support::docker::Dockerd;
use reeve_support::wait_until;

use crate::engines::{containers, host_of, permit, run_server, run_state, web};

const OBSERVED: &str = "size = 2\nmode = 'observe'";

#[test]
fn containers_are_observed_adopted_managed_and_released_without_a_restart() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let old = ["one", "two"].map(|name| run_server(&engine, &["--name", name]));
    let run_states = || old.each_ref().map(|id| run_state(&engine, id));
    let (before, all) = (run_states(), || containers(&engine, &["--all"]));
    let mut reeve = host_of(&engine);

    reeve.apply(&web(OBSERVED, 1));
    reeve.until_it_says("web", "would launch 2 machines");
    assert!(reeve.refuses(&["machine", "adopt", "web", "one", "absent"]).contains("absent"));
    assert_eq!(reeve.group("web").total, 0);
    reeve.run(&["machine", "adopt", "web", "one", &old[1][..12]]);
    reeve.until_steady("web");
    assert!(reeve.refuses(&["machine", "adopt", "web", "one"]).contains("of group web"));

    reeve.apply(&web(OBSERVED, 2));
    reeve.until_it_says("web", "would replace");
    assert!(reeve.run(&["events"]).contains("would replace"));
    reeve.converge(&web("size = 2", 1));
    // They have no labels, so only the store can tell the next leader about them.
    reeve.restart();
    reeve.until_steady("web");
    assert_eq!((all(), run_states()), (BTreeSet::from(old.clone()), before.clone()));

    reeve.run(&["machine", "release", &old[0]]);
    reeve.converge(&web("size = 2", 2));
    assert!(!all().contains(&old[1]));
    assert_eq!(all().len(), 3);

    // This one keeps Reeve's labels, and must not be taken back for them.
    let launched = reeve.each("web", "backend_id").pop_first().unwrap();
    reeve.run(&["machine", "release", &launched]);
    reeve.restart();
    reeve.until_steady("web");
    reeve.destroy("web");
    assert_eq!(containers(&engine, &[]), [old[0].clone(), launched].into());
    assert_eq!(run_state(&engine, &old[0]), before[0]);
}

#[test]
fn a_container_that_was_released_after_the_backup_stays_released_in_an_empty_store() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup.json").display().to_string();
    let reeve = host_of(&engine);
    reeve.converge(&web("size = 2", 1));
    reeve.run(&["backup", &backup]);
    let released = reeve.each("web", "backend_id").pop_first().unwrap();
    reeve.run(&["machine", "release", &released]);
    wait_until("its new name", || containers(&engine, &["--filter", "name=released-"]).contains(&released));
    reeve.until_steady("web");
    let before = run_state(&engine, &released);
    drop(reeve);

    let reeve = host_of(&engine);
    reeve.run(&["restore", &backup]);
    reeve.run(&["rollout", "resume", "web"]);
    reeve.converge(&web("size = 2", 2));
    reeve.destroy("web");
    assert_eq!(containers(&engine, &[]), [released.clone()].into());
    assert_eq!(run_state(&engine, &released), before);
}

#[test]
fn an_observed_group_repairs_nothing_and_is_destroyed_without_its_containers() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    reeve.converge(&web("size = 2", 1));
    let both = containers(&engine, &[]);

    reeve.apply(&web(OBSERVED, 1));
    engine.docker(&["kill", both.first().unwrap()]);
    reeve.until_it_says("web", "would launch 1 machine");
    reeve.destroy("web");
    assert_eq!(containers(&engine, &["--all"]), both);
    assert_eq!(containers(&engine, &[]).first(), both.last());
}

#[test]
fn a_lost_stores_containers_are_left_alone_until_they_are_adopted() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    host_of(&engine).converge(&web("size = 2", 1));
    let old = containers(&engine, &[]);
    let ids: Vec<_> = old.iter().map(String::as_str).collect();

    let reeve = host_of(&engine);
    // An adopted container has this long to come back.
    reeve.converge(&(web("size = 0", 1) + "unhealthy_after = '2s'"));
    assert!(reeve.status().warnings.concat().contains(ids[0]));
    reeve.run(&[&["machine", "adopt", "web"], &ids[..]].concat());
    reeve.until_steady("web");
    assert_eq!(reeve.each("web", "backend_id"), old);
    assert_eq!(containers(&engine, &[]), old);

    engine.docker(&["kill", ids[0]]);
    wait_until("a replacement", || containers(&engine, &[]).len() == 2);
    reeve.destroy("web");
    assert_eq!(containers(&engine, &["--all"]), BTreeSet::new());
}
