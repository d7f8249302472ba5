//! A policy never acts on a half-made installation.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_model::policy::{PolicyMode, PolicySource};
use reeve_support::{wait_for, wait_until};
use reeve_wasm::{PolicyDirectory, Safeguards};

use crate::directory::{Host, info, rejection};
use crate::{GUEST, sandbox};

const SHADOW: &str = "mode = 'shadow'\n";
const SHORT: Duration = Duration::from_secs(1);
/// Longer than any test.
const ENDLESS: Duration = Duration::from_secs(3600);

fn start(host: &Host, sidecar_wait: Duration) -> Arc<PolicyDirectory> {
    host.open(sandbox(), Safeguards { sidecar_wait, ..Safeguards::NONE })
}

/// Watches for well over [`SHORT`] that `a` holds disruptions, and is not in force.
#[track_caller]
fn assert_stays_loading(source: &PolicyDirectory) {
    let is_loading = || {
        assert_eq!(info(source, "a"), None);
        source.current().loading == ["a".into()]
    };
    wait_until("it to be seen", is_loading);
    let seen = Instant::now();
    wait_until("the wait to have had its time", || {
        assert!(is_loading());
        seen.elapsed() > 3 * SHORT
    });
}

#[track_caller]
fn first_mode(source: &PolicyDirectory) -> PolicyMode {
    wait_for("it to load", || info(source, "a")).mode
}

#[test]
fn a_new_component_waits_for_its_sidecar_and_an_empty_one_does_not_count() {
    let host = Host::with(&[]);
    let source = start(&host, ENDLESS);
    host.write("a.wasm", &*GUEST);
    assert_stays_loading(&source);
    host.write("a.toml", "");
    assert_stays_loading(&source);
    drop(source);

    let source = start(&host, ENDLESS);
    assert_stays_loading(&source);
    host.write("a.toml", SHADOW);
    assert_eq!(first_mode(&source), PolicyMode::Shadow);
}

#[test]
fn a_component_alone_comes_into_force_after_the_wait_and_never_waits_again() {
    let host = Host::with(&[]);
    let source = start(&host, SHORT);
    let copied = Instant::now();
    host.write("a.wasm", &*GUEST);
    assert_eq!(first_mode(&source), PolicyMode::Active);
    assert!(copied.elapsed() >= SHORT);
    drop(source);
    assert!(info(&start(&host, ENDLESS), "a").is_some());
}

#[test]
fn a_component_that_was_there_long_before_the_start_does_not_wait() {
    let host = Host::with(&[("a.wasm", &GUEST)]);
    let copied = Instant::now();
    wait_until("it to age", || copied.elapsed() > 3 * SHORT);
    assert!(info(&start(&host, SHORT), "a").is_some());
}

#[test]
fn a_sidecar_that_is_still_arriving_under_another_name_prolongs_the_wait() {
    for partial in [".a.toml.Xk3v9Q", "a.toml.crdownload"] {
        let host = Host::with(&[(partial, SHADOW.as_bytes())]);
        let source = start(&host, SHORT);
        host.write("a.wasm", &*GUEST);
        assert_stays_loading(&source);
        fs::rename(host.path(partial), host.path("a.toml")).unwrap();
        assert_eq!(first_mode(&source), PolicyMode::Shadow);
    }
}

#[test]
fn a_sidecar_is_not_read_while_it_is_being_written() {
    let host = Host::with(&[]);
    let source = start(&host, ENDLESS);
    host.write("a.wasm", &*GUEST);
    wait_until("the directory to be watched", || !source.current().loading.is_empty());
    let mut file = File::create(host.path("a.toml")).unwrap();
    file.write_all(b"priority = 5\n").unwrap();
    assert_stays_loading(&source);
    file.write_all(SHADOW.as_bytes()).unwrap();
    drop(file);
    assert_eq!(first_mode(&source), PolicyMode::Shadow);
}

#[test]
fn a_sidecar_that_comes_first_is_reported_until_its_component_follows() {
    let host = Host::with(&[("a.toml", SHADOW.as_bytes())]);
    let source = start(&host, ENDLESS);
    assert!(rejection(&source, "a").error.contains("put a.wasm beside it"));
    host.write("a.wasm", &*GUEST);
    assert_eq!(first_mode(&source), PolicyMode::Shadow);
}

#[test]
fn a_policy_whose_sidecar_is_deleted_or_emptied_stays_as_it_was_also_after_a_restart() {
    for is_deleted in [true, false] {
        let host = Host::with(&[("a.wasm", &GUEST), ("a.toml", SHADOW.as_bytes())]);
        let source = start(&host, SHORT);
        match is_deleted {
            true => fs::remove_file(host.path("a.toml")).unwrap(),
            false => host.write("a.toml", "\n"),
        }
        let assert_stays = |source: &PolicyDirectory| {
            let rejected = rejection(source, "a");
            assert!(rejected.superseded && rejected.error.contains("`# defaults`"), "{rejected:?}");
            assert_eq!(info(source, "a").unwrap().mode, PolicyMode::Shadow);
        };
        assert_stays(&source);
        drop(source);
        let source = start(&host, SHORT);
        assert_stays(&source);

        host.write("a.toml", "# defaults\n");
        wait_until("the defaults", || info(&source, "a").unwrap().mode == PolicyMode::Active);
    }
}
