//! Sizes, members, health checks and repair.

use std::time::{Duration, Instant};

use reeve_support::{assert_says, free_port};

use crate::group_file::web;
use crate::scene::{Scene, ids};

#[test]
fn a_killed_machine_is_replaced_on_its_exit_and_not_on_a_poll() {
    // Processes are listed every 30 s, so no poll can explain three replacements in less.
    const POLL_INTERVAL: Duration = Duration::from_secs(30);
    let scene = Scene::new();
    let victims = scene.settle(web(3));
    let began = Instant::now();
    for (killed, victim) in victims.iter().enumerate() {
        victim.kill();
        scene.await_deeds("up", 4 + killed);
    }
    assert!(began.elapsed() < POLL_INTERVAL / 2, "it took {:?}", began.elapsed());
    let after = scene.steady();
    assert!(after.len() == 3 && after.iter().all(|it| !victims.contains(it)), "{after:?}");
    assert_says(&scene.succeed("events"), &["lost", &victims[0].id]);
}

#[test]
fn a_changed_size_rolls_nothing() {
    let scene = Scene::new();
    let two = scene.settle(web(2));
    let four = scene.settle(web(4));
    assert!(four.len() == 4 && two.iter().all(|it| four.contains(it)), "{four:?}");
    assert_eq!(scene.ledger().count("stop"), 0);

    scene.succeed("scale web 2");
    assert_eq!(scene.steady(), two, "the newest go first");
    scene.succeed("scale web 0");
    assert_eq!((scene.steady().len(), scene.ledger().count("start")), (0, 4));
}

#[test]
fn the_same_machine_table_in_other_words_rolls_nothing() {
    let scene = Scene::new();
    let before = scene.settle(web(2).env("A = 1").env("B = 'two'"));
    assert_eq!(
        scene.settle(web(2).env("B = \"two\"").env("A = '1'").with("health.stable_for = '1ms'")),
        before
    );
}

#[test]
fn a_member_never_has_two_machines_and_goes_while_the_others_are_up() {
    let scene = Scene::new();
    let members = || web(0).members("['a', 'b', 'c']");
    let before = scene.settle(members());
    let after = scene.settle(members().release("2"));
    let mut names: Vec<_> =
        after.iter().map(|it| format!("{}{}", it.env["REEVE_MEMBER"], it.env["RELEASE"])).collect();
    names.sort();
    assert_eq!(names, ["a2", "b2", "c2"]);
    assert_eq!((scene.ledger().most_running(), scene.ledger().fewest_up()), (3, 2));
    assert_eq!(scene.ledger().count("start"), 2 * before.len());
    assert_says(&scene.fail("scale web 5"), &["members"]);
}

#[test]
fn an_override_rolls_its_member_alone_and_a_dropped_member_goes() {
    let scene = Scene::new();
    let before = scene.settle(web(0).members("['a', 'b']"));
    let after = scene.settle(web(0).members("['a', 'b']").with("member.b.env.RELEASE = 'beta'"));
    let (kept, new): (Vec<_>, Vec<_>) = after.into_iter().partition(|it| before.contains(it));
    assert_eq!([&kept[0].env["REEVE_MEMBER"], &new[0].env["RELEASE"]], ["a", "beta"]);
    assert_eq!(scene.settle(web(0).members("['a']")), kept);
}

#[test]
fn an_unhealthy_machine_is_replaced_with_the_probes_words_on_record() {
    let scene = Scene::new();
    let before = scene.settle(web(2).with("health.unhealthy_after = '300ms'"));
    scene.sicken(&before[0]);
    scene.await_deeds("stop", 1);
    let after = scene.steady();
    assert!(after.len() == 2 && after.contains(&before[1]) && !after.contains(&before[0]), "{after:?}");
    assert_says(
        &scene.succeed(&format!("explain {}", before[0].id)),
        &["unready for 300ms", "gauge reads zero"],
    );
}

#[test]
fn a_machine_that_is_unready_for_a_moment_is_kept() {
    let scene = Scene::new();
    let before = scene.settle(web(1).with("health.unhealthy_after = '10m'"));
    scene.sicken(&before[0]);
    scene.await_words("gauge reads zero");
    scene.fail("status --check");
    scene.heal(&before[0]);
    assert_eq!(scene.steady(), before);
    scene.succeed("status --check");
}

#[test]
fn a_tcp_check_passes_once_the_port_is_open() {
    let scene = Scene::new();
    let address = format!("127.0.0.1:{}", free_port());
    scene.apply(web(1).check(&format!("tcp = '{address}'")));
    scene.await_words("refused");
    let _listener = std::net::TcpListener::bind(address).unwrap();
    assert_eq!(ids(&scene.steady()), scene.ledger().of("start"));
}

#[test]
fn launches_that_keep_failing_back_off_and_say_why() {
    let scene = Scene::new();
    let said = scene.halt(web(1).release("crash"));
    assert_says(&said, &["exited with", "3", "release crash is starting"]);
    assert!(scene.ledger().count("start") < 10, "{:?}", scene.ledger());
    assert_eq!(scene.settle(web(1)).len(), 1);
}

#[test]
fn destroy_needs_a_yes_and_ends_one_group_alone() {
    let scene = Scene::new();
    scene.settle(web(2));
    scene.settle(web(1).name("other"));
    assert_says(&scene.run("destroy web").stderr, &["--yes"]);
    assert_eq!(scene.running().len(), 3);

    scene.succeed("destroy web --yes");
    scene.fail("status web");
    let left = scene.running();
    assert_eq!(left.iter().map(|it| &it.group).collect::<Vec<_>>(), ["other"]);
}
