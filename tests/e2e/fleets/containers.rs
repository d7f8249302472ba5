//! Groups of containers.

use std::collections::BTreeSet;

use reeve_model::status::Phase;
use reeve_support::docker::{Dockerd, IMAGE, Network};
use reeve_support::{free_port, wait_for, wait_until};
use serde_json::json;

use crate::engines::{containers, host_of, permit, run_server, run_state, web};

/// The running containers that were made from [`web`].
fn servers(engine: &Dockerd) -> BTreeSet<String> {
    containers(engine, &["--filter", "label=reeve.port"])
}

#[test]
fn a_group_is_created_scaled_rolled_rotated_and_destroyed_beside_strangers() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let marks = ["cluster=default", "store=other", "group=web", "machine=web-other", "revision=0"];
    let labels = marks.map(|mark| format!("--label=reeve.{mark}"));
    let strangers = [
        run_server(&engine, &["--name", "reeve-web"]),
        run_server(&engine, &labels.each_ref().map(String::as_str)),
    ];
    let run_states = strangers.each_ref().map(|id| run_state(&engine, id));
    let reeve = host_of(&engine);

    reeve.converge(&web("size = 2", 1));
    assert_eq!(servers(&engine).len(), 2);
    assert_eq!(servers(&engine), reeve.each("web", "backend_id"));
    for size in [4, 3] {
        reeve.run(&["scale", "web", &size.to_string()]);
        reeve.until_steady("web");
        assert_eq!(servers(&engine).len(), size);
    }

    let within_budget = || {
        let running = servers(&engine);
        assert!((3..=4).contains(&running.len()), "{running:?}");
        running
    };
    let first = servers(&engine);
    reeve.apply(&web("size = 3", 2));
    wait_until("the rollout", || within_budget().is_disjoint(&first));
    reeve.until_steady("web");
    let second = servers(&engine);
    for id in &second {
        assert_eq!(engine.docker(&["exec", id, "sh", "-c", "echo $RELEASE $REEVE_GROUP"]), "2 web");
    }

    reeve.apply(&(web("size = 3", 2) + "[policies.max-lifetime]\nmax_age = '5s'"));
    wait_until("the rotation", || within_budget().is_disjoint(&second));

    assert!(reeve.status().warnings.concat().contains(&strangers[1]));
    reeve.destroy("web");
    assert_eq!(containers(&engine, &["--all"]), strangers.clone().into());
    assert_eq!(strangers.map(|id| run_state(&engine, &id)), run_states);
}

#[test]
fn an_outage_of_the_engine_disturbs_nothing_and_a_death_after_it_is_made_up_for() {
    let Some(_permit) = permit() else { return };
    let engine = Network::start().start_machine("engine", &["--engine", "--live-restore"]);
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    reeve.converge(&web("size = 2", 1));
    let mut before = servers(&engine);

    engine.without_daemon(|| reeve.until_it_says("web", "cannot be listed"));
    reeve.until("web", "to be listed", |group| group.warnings.is_empty());
    assert_eq!(containers(&engine, &["--all"]), before);

    let victim = before.pop_first().unwrap();
    engine.docker(&["kill", &victim]);
    let after = wait_for("a replacement, and the remains to go", || {
        Some(containers(&engine, &["--all"])).filter(|all| all.len() == 2 && !all.contains(&victim))
    });
    assert!(after.is_superset(&before));
}

#[test]
fn what_cannot_work_is_refused_or_backs_off_while_other_groups_go_on() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    let broken = |keys: &str| format!("name = 'broken'\nbackend = 'docker'\nsize = 1\n[machine]\n{keys}");
    for (keys, bad_key) in [
        (format!("image = '{IMAGE}'\nlabels = {{ 'reeve.group' = 'x' }}"), "reeve.group"),
        (format!("image = '{IMAGE}'\nnetwork = 'absent'"), "no network absent"),
        (format!("image = '{IMAGE}'\nports = ['http']"), "machine.ports"),
        (format!("image = '{IMAGE}'\ntypes = ['t3.micro']"), "machine.types"),
        ("image = 'Not An Image'".into(), "machine.image"),
    ] {
        let error_text = reeve.refuses_file(&broken(&keys));
        assert!(error_text.contains(bad_key), "{error_text}");
    }
    assert_eq!(reeve.status().groups, []);

    // A registry that cannot be asked might have the image.
    reeve.apply(&broken(&format!("image = '127.0.0.1:{}/web'", free_port())));
    reeve.until_it_says("broken", "connection refused");
    reeve.until_it_says("broken", "launches back off");
    reeve.converge(&web("size = 1", 1));
    assert_eq!(containers(&engine, &["--all"]), reeve.each("web", "backend_id"));
    assert_eq!(reeve.group("broken").phase, Phase::Blocked);
}

#[test]
fn the_example_keeps_three_servers() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    // No registry can be reached, so a busybox server stands in for nginx.
    let command = json!(["sh", "-c", "trap exit TERM; httpd -f -p 80 -h /www & wait"]);
    let stand_in = engine.docker(&["create", IMAGE, "true"]);
    engine.docker(&["commit", "--change", &format!("CMD {command}"), &stand_in, "nginx:1.27"]);

    let reeve = host_of(&engine);
    reeve.converge(include_str!("../../../examples/docker/web.toml"));
    assert_eq!(containers(&engine, &["--filter", "label=reeve.group=web"]).len(), 3);
}

#[test]
fn a_rollout_to_a_command_that_cannot_start_halts_with_the_engines_reason() {
    let Some(_permit) = permit() else { return };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    let reeve = host_of(&engine);
    reeve.converge(&web("size = 1", 1));
    let before = servers(&engine);

    reeve.apply(&web("size = 1", 1).replace(r#"["sh","#, r#"["absent","#));
    let halted = reeve.until("web", "to halt", |group| group.halted.is_some()).halted.unwrap();
    assert!(halted.cause.contains("executable file not found"), "{halted:?}");
    wait_until("the failures to be removed", || containers(&engine, &["--all"]) == before);
}
