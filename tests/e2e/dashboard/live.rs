//! The page follows the cluster, through the loss of its host and of the leader.

use reeve_support::host::TOKEN;
use reeve_support::wait_until;

use crate::browser::*;
use crate::harness::*;

#[test]
fn the_page_follows_changes_and_carries_on_after_its_host_freezes_and_is_restarted() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (mut host, _) = host_with_web(&stage, 1);
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    let lost = stage.machines().remove(0);
    browser.lists(MACHINE_IDS, &[&lost.id]);
    lost.kill();
    wait_until("a replacement", || stage.machines().iter().any(|it| it.id != lost.id));
    let survivor = stage.machines().remove(0).id;
    browser.lists(MACHINE_IDS, &[&survivor]);

    // A frozen host closes no connection, so only its silence tells.
    host.freeze();
    browser.sees("[role=alert]", &["Connection lost", "last known state"]);
    browser.lists(MACHINE_IDS, &[&survivor]);
    browser.sees("button[aria-disabled]", &["Pause"]);

    host.restart();
    host.run(&["scale", "web", "2", "--wait"]).success();
    browser.sees("[aria-label=Ready]", &["2 of 2"]);
    browser.sees(MACHINE_IDS, &[&stage.machines()[0].id, &stage.machines()[1].id]);
    browser.lists("[role=alert]", &[""]);
    browser.sees(&panel("Events"), &["from 1 to 2"]);
    assert_eq!(browser.texts(".events li:has(.mark:text-is('applied'))").len(), 1, "an event is repeated");
}

#[test]
fn a_follower_shows_the_cluster_and_takes_commands_before_and_after_it_becomes_the_leader() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (mut leader, _) = host_with_web(&stage, 1);
    let follower = launch(&stage).start();
    browser.sign_in(follower.url(), TOKEN);
    let roles = [format!("{} leader", leader.url()), format!("{} follower", follower.url())];
    browser.sees(&panel("Hosts"), &[&roles[0], &roles[1]]);
    browser.visit("web");
    browser.click(&button("Pause"));
    await_pause(&leader, "resume");
    browser.visit("Overview");

    leader.kill();
    browser.sees(&panel("Hosts"), &[&format!("{} leader", follower.url())]);
    browser.visit("web");
    browser.click(&button("Resume"));
    follower.wait_steady("web");
    browser.sees(&panel("Events"), &["no longer paused"]);
}
