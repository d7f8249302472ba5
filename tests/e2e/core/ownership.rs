//! What another user could have written does not steer a host.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::time::{Duration, Instant};

use reeve_support::host::Stage;
use reeve_support::{assert_says, require, wait_until};

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

const STRANGER: u32 = 54321;
const WINDOW: &str = "module = 'builtin:window'\nscope = 'named'";

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Spoils each path that steers a host in turn, and expects the host to name it and not start.
fn assert_each_is_refused(make_unsafe: impl Fn(&Path), cause: &str) {
    for name in [
        "policies.d",
        "state",
        "state/token",
        "cache",
        "cache/a.compiled",
        "secrets",
        "etc",
        "etc/reeve.toml",
        "web.toml",
    ] {
        let stage = Stage::new(REEVE);
        for file in ["state/token", "cache/a.compiled", "secrets/key", "etc/reeve.toml"] {
            stage.write(file, "# text");
        }
        stage.write("web.toml", web(0).text(stage.dir()));
        make_unsafe(&stage.path(name));
        let flags = "--cache-dir cache --secret-dir secrets --config etc/reeve.toml --bootstrap web.toml";
        let ended = stage.host().args(&flags.split(' ').collect::<Vec<_>>()).try_start().err().expect(name);
        assert_says(&ended.stderr, &[&format!("{} ", stage.path(name).display()), cause]);
    }
}

#[test]
fn a_host_does_not_start_on_what_others_can_write_to() {
    assert_each_is_refused(|path| chmod(path, 0o777), "chmod go-w");
}

#[test]
fn a_host_does_not_start_on_what_another_user_owns() {
    if require(&["root"]) {
        assert_each_is_refused(|path| chown(path, Some(STRANGER), None).unwrap(), "belongs to another user");
    }
}

#[test]
fn a_policy_directory_that_another_user_makes_later_is_refused() {
    if !require(&["root"]) {
        return;
    }
    // As in `cd /tmp; reeve serve`.
    let stage = Stage::new(REEVE);
    chmod(stage.dir(), 0o1777);
    fs::remove_dir(stage.policy_dir()).unwrap();
    let harness = Harness { host: stage.host().without_env("REEVE_POLICY_DIR").start(), stage };
    harness.stage.write("theirs/planted.toml", WINDOW);
    chown(harness.path("theirs"), Some(STRANGER), None).unwrap();
    fs::rename(harness.path("theirs"), harness.stage.policy_dir()).unwrap();
    assert_says(&harness.await_policy_error("planted"), &["policies.d belongs to another user"]);
    assert_eq!(harness.policy("planted")["state"], "rejected");

    chown(harness.stage.policy_dir(), Some(0), None).unwrap();
    wait_until("it to load", || harness.policy("planted")["state"] == "active");
}

#[test]
fn what_is_changed_or_deleted_while_others_can_write_leaves_the_policies_as_they_were() {
    let harness = Harness::new();
    for name in ["changed", "deleted"] {
        harness.sidecar(name, WINDOW);
    }
    chmod(&harness.stage.policy_dir(), 0o777);
    fs::remove_file(harness.policy_file("deleted.toml")).unwrap();
    let deleted = Instant::now();
    harness.stage.write(harness.policy_file("changed.toml"), format!("{WINDOW}\npriority = 1"));
    assert_says(&harness.await_policy_error("changed"), &["other users can write", "chmod go-w"]);
    wait_until("a removal to have had its time", || {
        assert!(["changed", "deleted"].iter().all(|name| harness.policy(name)["priority"] == 100));
        deleted.elapsed() > Duration::from_secs(4)
    });

    chmod(&harness.stage.policy_dir(), 0o755);
    wait_until("both changes", || {
        harness.policy("changed")["priority"] == 1 && harness.policy("deleted").is_null()
    });
}
