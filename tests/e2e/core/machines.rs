//! Commands about one machine.

use reeve_support::{assert_says, wait_until};

use crate::group_file::web;
use crate::harness::Harness;

#[test]
fn replace_takes_one_machine_through_the_handlers() {
    let harness = Harness::new();
    harness.hook("backup", "", "");
    let before = harness.settle(web(2));
    harness.succeed(&format!("machine replace {}", before[1].id));
    let after = harness.steady();
    assert!(after.len() == 2 && after.contains(&before[0]), "{after:?}");
    assert_eq!(harness.ledger().history_of(&before[1].id), "backup:done stop");
    assert_eq!((harness.ledger().fewest_up(), harness.read("backup.told").trim()), (2, "manual false {}"));
    assert_says(&harness.fail("machine replace web-nobody"), &["no machine web-nobody"]);
}

#[test]
fn a_protected_machine_outlasts_a_rollout_a_scale_in_and_destroy() {
    let harness = Harness::new();
    let protected = harness.settle(web(2)).remove(0);
    harness.succeed(&format!("machine protect {}", protected.id));
    harness.apply(web(2).release("2"));
    wait_until("the other to be replaced", || {
        harness.releases() == ["1", "2"] && harness.ledger().count("stop") == 1
    });
    harness.await_waiting_on("it is protected");
    assert_says(&harness.fail(&format!("machine replace {}", protected.id)), &["protected", "--force"]);
    assert_says(&harness.fail("destroy web --yes"), &["protected", "unprotect"]);
    harness.succeed("scale web 0");
    wait_until("the other to go", || harness.running() == [protected.clone()]);

    harness.succeed(&format!("machine unprotect {}", protected.id));
    assert_eq!(harness.steady(), []);
}

#[test]
fn a_rollout_is_blocked_only_once_nothing_but_a_protected_machine_is_left() {
    let harness = Harness::new();
    let protected = harness.settle(web(3)).remove(0);
    harness.succeed(&format!("machine protect {}", protected.id));
    assert_says(&harness.block(web(3).release("2")), &[&protected.id, "protected"]);
    assert_eq!(harness.releases(), ["1", "2", "2"]);
}

#[test]
fn force_overrides_protection_and_a_pause_but_not_the_budget() {
    let harness = Harness::new();
    let before = harness.settle(web(2));
    harness.succeed(&format!("machine protect {}", before[0].id));
    harness.succeed("rollout pause web");
    harness.succeed(&format!("machine replace --force {}", before[0].id));
    harness.await_actions("stop", 1);
    assert_eq!((harness.ledger().of("stop"), harness.ledger().fewest_up()), (vec![before[0].id.as_str()], 2));
}
