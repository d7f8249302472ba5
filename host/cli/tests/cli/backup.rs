//! `reeve backup` over a file that exists.

use std::fs;

use reeve_support::host::{Host, Stage};

use crate::{stage, web};

const FILE: &str = "backup.json";

/// Backs up a store with one group and stops its host. Gives the backup.
fn back_up(stage: &Stage) -> Vec<u8> {
    let mut host = stage.start();
    host.apply(&web("web", 0, 1));
    host.run(&["backup", FILE]).success();
    host.terminate();
    fs::read(stage.path(FILE)).unwrap()
}

#[track_caller]
fn assert_not_overwritten(stage: &Stage, host: &Host, good: &[u8], why: &str) {
    let refused = host.run(&["backup", FILE]);
    refused.failure(1, why);
    refused.failure(1, "--force");
    assert_eq!(fs::read(stage.path(FILE)).unwrap(), good);
}

#[test]
fn the_backup_of_a_lost_store_stays_until_that_is_restored() {
    let stage = stage();
    let good = back_up(&stage);
    fs::remove_dir_all(stage.state_dir()).unwrap();
    let host = stage.start();
    assert_not_overwritten(&stage, &host, &good, "another store, with the groups web");
    host.run(&["backup", "empty.json"]).success();

    // As after `--bootstrap`.
    host.apply(&web("web", 0, 1));
    assert_not_overwritten(&stage, &host, &good, "another store");
    host.run(&["destroy", "web", "--yes"]).success();

    host.run(&["restore", FILE]).success();
    host.client().wait_group("web", "to be restored", |_| true);
    for file in [FILE, "empty.json"] {
        host.run(&["backup", file]).success();
        assert_ne!(fs::read(stage.path(file)).unwrap(), good);
    }
}

#[test]
fn the_backup_of_another_cluster_is_replaced_only_by_force() {
    let stage = stage();
    // As PowerShell saves it, which `reeve restore` reads too.
    let good = [b"\xEF\xBB\xBF".to_vec(), back_up(&stage)].concat();
    stage.write(FILE, &good);
    let host = stage.host().args(&["--cluster", "staging"]).start();
    host.apply(&web("web", 0, 1));
    assert_not_overwritten(&stage, &host, &good, "a backup of cluster default, and this is staging");
    host.run(&["backup", FILE, "--force"]).success();
    assert!(fs::read_to_string(stage.path(FILE)).unwrap().contains("staging"));
}

#[test]
fn a_store_without_groups_replaces_its_backup_only_if_they_were_destroyed() {
    let stage = stage();
    let good = back_up(&stage);
    fs::remove_file(stage.state_dir().join("clusters/default/store/groups.web.json")).unwrap();
    let host = stage.start();
    assert_not_overwritten(&stage, &host, &good, "no record that web was destroyed");

    host.apply(&web("web", 0, 1));
    host.run(&["destroy", "web", "--yes"]).success();
    reeve_support::wait_until("the event", || host.run(&["events"]).success().contains("is gone"));
    host.run(&["backup", FILE]).success();
}
