//! A missing or broken policy is never read as consent.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use reeve_model::policy::{PolicyInfo, PolicySet, PolicySource, Rejected, Scope};
use reeve_support::{wait_for, wait_until};
use reeve_wasm::{PolicyDirectory, Safeguards, Sandbox};
use tempfile::TempDir;

use crate::{GUEST, cache_dir, guest, sandbox, variant};

/// Longer than a removal takes to be noticed and acted on.
const REMOVAL_TIME: Duration = Duration::from_secs(5);

pub struct Host(TempDir);

impl Host {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        fs::create_dir(host.path("")).unwrap();
        files.iter().for_each(|(name, bytes)| host.write(name, bytes));
        // So that the guest is in the cache, as after an earlier run.
        guest("");
        host
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("policies.d").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn start(&self) -> Arc<PolicyDirectory> {
        self.start_with(Sandbox::new(Some(&cache_dir())).unwrap())
    }

    fn start_with(&self, sandbox: Sandbox) -> Arc<PolicyDirectory> {
        self.open(sandbox, Safeguards::NONE)
    }

    pub fn open(&self, sandbox: Sandbox, safeguards: Safeguards) -> Arc<PolicyDirectory> {
        PolicyDirectory::open(sandbox, &self.path(""), &self.0.path().join("state"), safeguards).unwrap()
    }
}

pub fn info(source: &PolicyDirectory, name: &str) -> Option<PolicyInfo> {
    source.current().get(&name.into()).map(|policy| policy.info().clone())
}

pub fn rejection(source: &PolicyDirectory, name: &str) -> Rejected {
    wait_for("a rejection", || source.current().rejected.iter().find(|it| it.name.as_str() == name).cloned())
}

fn from_files(set: &PolicySet) -> Vec<String> {
    set.in_order()
        .iter()
        .map(|it| it.info())
        .filter(|it| !it.files.is_empty())
        .map(|it| it.name.to_string())
        .collect()
}

#[test]
fn adding_replacing_and_deleting_take_effect_in_a_directory_made_later() {
    let host = Host::with(&[]);
    fs::remove_dir(host.path("")).unwrap();
    let source = host.start();
    let mut changes = source.changes();
    assert_eq!(source.current().in_order().len(), sandbox().builtins().len());
    assert_eq!(changes.next().now_or_never(), None);

    fs::create_dir(host.path("")).unwrap();
    host.write("a.wasm", &*GUEST);
    let first = wait_for("it to load", || info(&source, "a")).digest;
    assert_eq!(changes.next().now_or_never(), Some(Some(())));

    host.write("a.wasm", variant(&GUEST, "second"));
    wait_until("the new version", || info(&source, "a").expect("no gap between versions").digest != first);
    assert!(source.module(&first).unwrap()[..] == GUEST[..], "the earlier version is kept for replay");

    fs::remove_file(host.path("a.wasm")).unwrap();
    wait_until("it to go", || info(&source, "a").is_none());
    assert!(source.current().rejected.is_empty() && source.current().loading.is_empty());
}

#[test]
fn the_last_good_version_stays_in_force_also_after_a_restart_with_or_without_the_cache() {
    let host = Host::with(&[("a.wasm", &GUEST), ("a.toml", b"priority = 7")]);
    let source = host.start();
    let good = info(&source, "a").expect("what is cached is loaded at once");
    host.write("a.wasm", &GUEST[..1000]);
    host.write("a.toml", "priority = 8");
    let holds = |source: Arc<PolicyDirectory>| {
        let rejected = rejection(&source, "a");
        assert!(rejected.superseded && rejected.error.contains("a.wasm: it is truncated"), "{rejected:?}");
        assert_eq!(info(&source, "a").as_ref(), Some(&good));
    };
    holds(source);
    holds(host.start());
    holds(host.start_with(Sandbox::new(None).unwrap()));

    let other = Host::with(&[("a.wasm", b"broken")]);
    let sharing =
        PolicyDirectory::open(sandbox(), &other.path(""), &host.0.path().join("state"), Safeguards::NONE)
            .unwrap();
    assert!(!rejection(&sharing, "a").superseded, "another directory's version is not this one's");
}

#[test]
fn a_file_that_never_loaded_is_reported_until_it_is_fixed_or_removed() {
    let host = Host::with(&[("a.wasm", b"broken"), ("drain.wasm", b"broken"), ("lone.toml", b"")]);
    fs::create_dir(host.path("folder.wasm")).unwrap();
    symlink("nowhere", host.path("link.wasm")).unwrap();
    let source = host.start();
    for (name, cause) in [
        ("a", "not WebAssembly"),
        ("drain", "not WebAssembly"),
        ("lone", "no module"),
        ("folder", "not a regular file"),
        ("link", "a link to nothing"),
    ] {
        let rejected = rejection(&source, name);
        assert!(!rejected.superseded && rejected.error.contains(cause), "{rejected:?}");
    }
    assert_eq!(info(&source, "drain").unwrap().module, "builtin:drain");

    host.write("a.wasm", &*GUEST);
    host.write("nowhere", &*GUEST);
    fs::remove_dir(host.path("folder.wasm")).unwrap();
    ["drain.wasm", "lone.toml"].iter().for_each(|name| fs::remove_file(host.path(name)).unwrap());
    wait_until("all to be well", || {
        source.current().rejected.is_empty() && source.current().loading.is_empty()
    });
    assert_eq!(from_files(&source.current()), ["a", "link"]);
}

#[test]
fn a_policy_that_has_to_be_compiled_is_loading_until_then() {
    let host = Host::with(&[("a.wasm", &GUEST)]);
    let source = host.start_with(Sandbox::new(None).unwrap());
    assert_eq!(source.current().loading, ["a".into()]);
    wait_until("it to load", || info(&source, "a").is_some());
    assert!(source.current().loading.is_empty());
}

#[test]
fn a_file_that_is_deleted_and_written_anew_is_never_missing() {
    let host = Host::with(&[("a.wasm", &GUEST), ("a.toml", b"priority = 1")]);
    let source = host.start();
    let watch_until = |done: &dyn Fn(i32) -> bool| {
        wait_until("the change", || {
            let priority = info(&source, "a").expect("it stays").priority;
            assert_ne!(priority, 0, "it was without its sidecar");
            done(priority)
        });
    };
    for (file, priority) in [("a.toml", 2), ("a.wasm", 3)] {
        fs::remove_file(host.path(file)).unwrap();
        let deleted = Instant::now();
        watch_until(&|_| deleted.elapsed() > Duration::from_millis(300));
        host.write("a.wasm", &*GUEST);
        host.write("a.toml", format!("priority = {priority}"));
        watch_until(&|now| now == priority);
    }
}

#[test]
fn a_directory_that_vanishes_removes_nothing_and_is_followed_when_it_returns() {
    let host = Host::with(&[("a.wasm", &GUEST)]);
    let source = host.start();
    let mut changes = source.changes();
    fs::remove_dir_all(host.path("")).unwrap();
    let vanished = Instant::now();
    wait_until("a removal to have had its time", || {
        assert_eq!(changes.next().now_or_never(), None);
        vanished.elapsed() > REMOVAL_TIME
    });

    fs::create_dir(host.path("")).unwrap();
    host.write("b.wasm", &*GUEST);
    wait_until("the new contents", || from_files(&source.current()) == ["b"]);
}

#[test]
fn a_directory_that_cannot_be_read_at_the_start_is_an_error() {
    let host = Host::with(&[("file", b"")]);
    let error =
        PolicyDirectory::open(sandbox(), &host.path("file"), host.0.path(), Safeguards::NONE).err().unwrap();
    assert!(error.to_string().starts_with("cannot read the policy directory"), "{error}");
}

#[test]
fn leftovers_are_ignored_and_the_target_of_a_link_is_followed() {
    let leftovers =
        [".a.wasm", "._a.wasm", ".#a.toml", "#a.toml#", "a.toml~", ".a.toml.swp", "a.wasm.part", "README"];
    let host = Host::with(&leftovers.map(|name| (name, &b"junk"[..])));
    let target = host.0.path().join("elsewhere");
    fs::write(&target, "priority = 1").unwrap();
    symlink(&target, host.path("b.toml")).unwrap();
    host.write("b.WASM", &*GUEST);
    let source = host.start();
    let set = source.current();
    assert_eq!((from_files(&set), set.rejected.len(), set.loading.len()), (vec!["b".into()], 0, 0));

    fs::write(&target, "priority = 22").unwrap();
    wait_until("the rescan", || info(&source, "b").unwrap().priority == 22);
}

#[test]
fn files_copy_tune_and_replace_built_ins() {
    let backup = b"module = \"builtin:run-command\"\npriority = 200\nsettings.command = [\"backup\"]";
    let host =
        Host::with(&[("backup.toml", backup), ("window.toml", b"priority = 300"), ("drain.wasm", &GUEST)]);
    let source = host.start();
    assert_eq!(from_files(&source.current()), ["window", "backup", "drain"]);
    let [copy, original, window, drain] =
        ["backup", "run-command", "window", "drain"].map(|name| info(&source, name).unwrap());
    assert_eq!((copy.scope, original.scope, window.scope), (Scope::All, Scope::Named, Scope::Named));
    assert_eq!((copy.module.as_str(), &copy.digest), ("builtin:run-command", &original.digest));
    assert_eq!(drain.module, "drain.wasm");
    assert_eq!(source.module(&copy.digest).as_deref(), reeve_wasm::builtin_module("run-command"));

    fs::remove_file(host.path("drain.wasm")).unwrap();
    wait_until("the built-in", || info(&source, "drain").unwrap().module == "builtin:drain");
}
