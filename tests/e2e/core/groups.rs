//! Sizes, members, health checks and repair.

use std::time::{Duration, Instant};

use reeve_support::{assert_says, free_port};

use crate::group_file::web;
use crate::harness::{Harness, ids};

#[test]
fn a_killed_machine_is_replaced_on_its_exit_and_not_on_a_poll() {
    // Processes are listed every 30 s, so no poll can explain three replacements in less.
    const POLL_INTERVAL: Duration = Duration::from_secs(30);
    let harness = Harness::new();
    let victims = harness.settle(web(3));
    let began = Instant::now();
    for (killed, victim) in victims.iter().enumerate() {
        victim.kill();
        harness.await_actions("up", 4 + killed);
    }
    assert!(began.elapsed() < POLL_INTERVAL / 2, "it took {:?}", began.elapsed());
    let after = harness.steady();
    assert!(after.len() == 3 && after.iter().all(|it| !victims.contains(it)), "{after:?}");
    assert_says(&harness.succeed("events"), &["lost", &victims[0].id]);
}

#[test]
fn a_changed_size_rolls_nothing() {
    let harness = Harness::new();
    let two = harness.settle(web(2));
    let four = harness.settle(web(4));
    assert!(four.len() == 4 && two.iter().all(|it| four.contains(it)), "{four:?}");
    assert_eq!(harness.ledger().count("stop"), 0);

    harness.succeed("scale web 2");
    assert_eq!(harness.steady(), two, "the newest go first");
    harness.succeed("scale web 0");
    assert_eq!((harness.steady().len(), harness.ledger().count("start")), (0, 4));
}

#[test]
fn the_same_machine_table_in_other_words_rolls_nothing() {
    let harness = Harness::new();
    let before = harness.settle(web(2).env("A = 1").env("B = 'two'"));
    assert_eq!(
        harness.settle(web(2).env("B = \"two\"").env("A = '1'").with("health.stable_for = '1ms'")),
        before
    );
}

#[test]
fn a_member_never_has_two_machines_and_goes_while_the_others_are_up() {
    let harness = Harness::new();
    let members = || web(0).members("['a', 'b', 'c']");
    let before = harness.settle(members());
    let after = harness.settle(members().release("2"));
    let mut names: Vec<_> =
        after.iter().map(|it| format!("{}{}", it.env["REEVE_MEMBER"], it.env["RELEASE"])).collect();
    names.sort();
    assert_eq!(names, ["a2", "b2", "c2"]);
    assert_eq!((harness.ledger().most_running(), harness.ledger().fewest_up()), (3, 2));
    assert_eq!(harness.ledger().count("start"), 2 * before.len());
    assert_says(&harness.fail("scale web 5"), &["members"]);
}

#[test]
fn an_override_rolls_its_member_alone_and_a_dropped_member_goes() {
    let harness = Harness::new();
    let before = harness.settle(web(0).members("['a', 'b']"));
    let after = harness.settle(web(0).members("['a', 'b']").with("member.b.env.RELEASE = 'beta'"));
    let (unchanged, new): (Vec<_>, Vec<_>) = after.into_iter().partition(|it| before.contains(it));
    assert_eq!([&unchanged[0].env["REEVE_MEMBER"], &new[0].env["RELEASE"]], ["a", "beta"]);
    assert_eq!(harness.settle(web(0).members("['a']")), unchanged);
}

#[test]
fn an_unhealthy_machine_is_replaced_with_the_probes_words_on_record() {
    let harness = Harness::new();
    let before = harness.settle(web(2).with("health.unhealthy_after = '300ms'"));
    harness.make_unhealthy(&before[0]);
    harness.await_actions("stop", 1);
    let after = harness.steady();
    assert!(after.len() == 2 && after.contains(&before[1]) && !after.contains(&before[0]), "{after:?}");
    assert_says(
        &harness.succeed(&format!("explain {}", before[0].id)),
        &["unready for 300ms", "gauge reads zero"],
    );
}

#[test]
fn a_machine_that_is_unready_for_a_moment_is_kept() {
    let harness = Harness::new();
    let before = harness.settle(web(1).with("health.unhealthy_after = '10m'"));
    harness.make_unhealthy(&before[0]);
    harness.await_waiting_on("gauge reads zero");
    harness.fail("status --check");
    harness.make_healthy(&before[0]);
    assert_eq!(harness.steady(), before);
    harness.succeed("status --check");
}

#[test]
fn a_tcp_check_passes_once_the_port_is_open() {
    let harness = Harness::new();
    let address = format!("127.0.0.1:{}", free_port());
    harness.apply(web(1).check(&format!("tcp = '{address}'")));
    harness.await_waiting_on("refused");
    let _listener = std::net::TcpListener::bind(address).unwrap();
    assert_eq!(ids(&harness.steady()), harness.ledger().of("start"));
}

#[test]
fn launches_that_keep_failing_back_off_and_say_why() {
    let harness = Harness::new();
    let said = harness.halt(web(1).release("crash"));
    assert_says(&said, &["exited with", "3", "release crash is starting"]);
    assert!(harness.ledger().count("start") < 10, "{:?}", harness.ledger());
    assert_eq!(harness.settle(web(1)).len(), 1);
}

#[test]
fn destroy_needs_a_yes_and_ends_one_group_alone() {
    let harness = Harness::new();
    harness.settle(web(2));
    harness.settle(web(1).name("other"));
    assert_says(&harness.run("destroy web").stderr, &["--yes"]);
    assert_eq!(harness.running().len(), 3);

    harness.succeed("destroy web --yes");
    harness.fail("status web");
    let left = harness.running();
    assert_eq!(left.iter().map(|it| &it.group).collect::<Vec<_>>(), ["other"]);
}
