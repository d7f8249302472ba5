//! Commands about one machine.

use reeve_support::{assert_says, wait_until};

use crate::group_file::web;
use crate::scene::Scene;

#[test]
fn replace_takes_one_machine_through_the_handlers() {
    let scene = Scene::new();
    scene.hook("backup", "", "");
    let before = scene.settle(web(2));
    scene.succeed(&format!("machine replace {}", before[1].id));
    let after = scene.steady();
    assert!(after.len() == 2 && after.contains(&before[0]), "{after:?}");
    assert_eq!(scene.ledger().fate(&before[1].id), "backup:done stop");
    assert_eq!((scene.ledger().fewest_up(), scene.read("backup.told").trim()), (2, "manual false {}"));
    assert_says(&scene.fail("machine replace web-nobody"), &["no machine web-nobody"]);
}

#[test]
fn a_protected_machine_outlasts_a_rollout_a_scale_in_and_destroy() {
    let scene = Scene::new();
    let kept = scene.settle(web(2)).remove(0);
    scene.succeed(&format!("machine protect {}", kept.id));
    scene.apply(web(2).release("2"));
    wait_until("the other to be replaced", || {
        scene.releases() == ["1", "2"] && scene.ledger().count("stop") == 1
    });
    scene.await_words("it is protected");
    assert_says(&scene.fail(&format!("machine replace {}", kept.id)), &["protected", "--force"]);
    assert_says(&scene.fail("destroy web --yes"), &["protected", "unprotect"]);
    scene.succeed("scale web 0");
    wait_until("the other to go", || scene.running() == [kept.clone()]);

    scene.succeed(&format!("machine unprotect {}", kept.id));
    assert_eq!(scene.steady(), []);
}

#[test]
fn a_rollout_is_blocked_only_once_nothing_but_a_protected_machine_is_left() {
    let scene = Scene::new();
    let kept = scene.settle(web(3)).remove(0);
    scene.succeed(&format!("machine protect {}", kept.id));
    assert_says(&scene.block(web(3).release("2")), &[&kept.id, "protected"]);
    assert_eq!(scene.releases(), ["1", "2", "2"]);
}

#[test]
fn force_overrides_protection_and_a_pause_but_not_the_budget() {
    let scene = Scene::new();
    let before = scene.settle(web(2));
    scene.succeed(&format!("machine protect {}", before[0].id));
    scene.succeed("rollout pause web");
    scene.succeed(&format!("machine replace --force {}", before[0].id));
    scene.await_deeds("stop", 1);
    assert_eq!((scene.ledger().of("stop"), scene.ledger().fewest_up()), (vec![before[0].id.as_str()], 2));
}
