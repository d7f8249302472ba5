//! `kill -9` of the host in the middle of rollouts.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::group_file::web;
use crate::harness::{Harness, ids};

const SEED: u64 = 2;
const KILLS: usize = 50;
/// About as long as one machine's replacement takes, so that kills fall on each of its steps.
const LONGEST_RUN_MILLIS: u64 = 400;

#[test]
fn killing_the_host_at_random_moments_of_a_rollout_leaks_and_doubles_no_machine() {
    let mut harness = Harness::new();
    harness.hook("backup", "", "");
    let files = |release: usize| {
        [web(3), web(0).name("db").members("['a', 'b']")].map(|file| file.release(&release.to_string()))
    };
    files(0).into_iter().for_each(|file| drop(harness.settle(file)));

    let (mut random, mut release) = (fastrand::Rng::with_seed(SEED), 0);
    for _ in 0..KILLS {
        // A new revision follows as soon as the last has reached all machines.
        if harness.releases() == vec![release.to_string(); 5] {
            // One that was superseded before it had served would rightly go without a backup.
            ["web", "db"].into_iter().for_each(|group| drop(harness.host.wait_steady(group)));
            release += 1;
            files(release).into_iter().for_each(|file| harness.apply(file));
        }
        // This sleep is the moment of the kill, and no wait for anything.
        std::thread::sleep(Duration::from_millis(random.u64(..LONGEST_RUN_MILLIS)));
        harness.crash_and_restart();
    }
    files(release).into_iter().for_each(|file| drop(harness.settle(file)));

    let running = harness.running();
    assert_eq!(harness.releases(), vec![release.to_string(); 5]);
    let status = harness.json("status");
    let known = status["groups"].as_array().unwrap().iter().flat_map(|it| it["machines"].as_array().unwrap());
    let known: BTreeSet<_> = known.map(|machine| machine["id"].as_str().unwrap()).collect();
    assert_eq!(known, ids(&running).into_iter().collect());

    let ledger = harness.ledger();
    let started = ledger.of("start");
    assert_eq!(started.iter().collect::<BTreeSet<_>>().len(), started.len(), "one was started twice");
    assert!(release > 1 && started.len() == 5 * (release + 1), "{release} rollouts: {ledger:?}");
    assert!(ledger.of("stop").iter().all(|id| ledger.history_of(id) == "backup:done stop"), "{ledger:?}");
    assert_eq!(harness.ledger().about(|id| id.starts_with("web-")).fewest_up(), 3);
    let members = harness.ledger().about(|id| id.starts_with("db-"));
    assert_eq!((members.fewest_up(), members.most_running()), (1, 2));
}
