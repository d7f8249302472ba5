//! Components, sidecars and the compile cache.

use std::fs;
use std::path::Path;
use std::time::Duration;

use reeve_model::policy::{Kind, OnFailure, PolicyMode, Scope};
use reeve_wasm::{MAX_MODULE_SIZE, Sandbox, builtin_module};
use serde_json::json;

use crate::{GUEST, expire, guest, sandbox, variant};

/// A component that imports and exports empty instances of these names.
fn shell(import: &str, exports: &[&str]) -> Vec<u8> {
    let exports: String =
        exports.iter().map(|name| format!("(export \"{name}\" (instance $empty))")).collect();
    wat::parse_str(format!("(component {import} (instance $empty) {exports})")).unwrap()
}

/// The guest with one word changed for another of the same length.
fn respelled(from: &str, to: &str) -> Vec<u8> {
    let mut bytes = GUEST.clone();
    while let Some(at) = bytes.windows(from.len()).position(|window| window == from.as_bytes()) {
        bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}

#[test]
fn a_file_that_is_no_policy_is_refused_with_the_fix() {
    let (policy, lifetime) = ("reeve:policy/policy@1.0.0", "reeve:policy/lifetime@1.0.0");
    let http = r#"(import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func))))"#;
    let greedy = "(core module $m (memory 8192)) (core instance (instantiate $m))";
    for (bytes, cause, fix) in [
        (Vec::new(), "empty", "copy it again"),
        (b"#!/bin/sh".to_vec(), "not WebAssembly", "reeve policy build"),
        (b"(component)".to_vec(), "text", "wasm-tools parse"),
        (wat::parse_str("(module)").unwrap(), "core module", "wasm32-wasip2"),
        (GUEST[..GUEST.len() / 2].to_vec(), "truncated at byte", "copy it again"),
        ([&GUEST[..8], &[1, 2, 3, 4]].concat(), "does not compile", "offset"),
        (vec![0; MAX_MODULE_SIZE + 1], "limit of 64 MiB", "debug information"),
        (shell(greedy, &[]), "does not compile", "exceeds the limit"),
        (shell("", &["reeve:policy/policy@2.0.0"]), "policy@2.0.0", "version 1.0.0 of the WIT"),
        (shell("", &[policy, lifetime, "reeve:policy/placement@1.1.0"]), "placement@1.1.0", "upgrade Reeve"),
        (shell(http, &[policy, lifetime]), "imports wasi:http/outgoing-handler@0.2.0", "use effects"),
        (shell("", &[lifetime]), "does not export reeve:policy/policy@1.0.0", "`describe`"),
        (shell("", &[policy]), "no kind of policy", lifetime),
        (shell("", &[policy, lifetime]), "describe", "rebuild"),
        (respelled("launched-at", "launched-on"), "launched-", "rebuild"),
    ] {
        let error = sandbox().load("backup", &bytes, None).err().expect(cause).to_string();
        assert!(
            error.starts_with("backup.wasm: ") && error.contains(cause) && error.contains(fix),
            "{error}"
        );
    }
}

#[test]
fn a_component_built_for_a_later_minor_version_loads() {
    let policy = sandbox().load("later", &respelled("@1.0.0", "@1.7.0"), None).unwrap();
    policy.call(&expire(json!({}))).result.unwrap();
}

#[test]
fn an_inspection_lists_all_that_a_component_has_and_lacks() {
    let whole = sandbox().inspect("a.wasm", &GUEST);
    assert_eq!((whole.size, &whole.kinds[..]), (GUEST.len(), &[Kind::Update, Kind::Lifetime][..]));
    assert_eq!((whole.manifest.unwrap().version, whole.problems), ("0.1.0".into(), Vec::new()));
    assert!(whole.imports.iter().any(|import| import.starts_with("wasi:cli/stderr@")));

    let lacking = sandbox().inspect("b.wasm", &shell(r#"(import "fetch" (func))"#, &[]));
    assert_eq!((lacking.manifest, lacking.problems.len()), (None, 3), "{:?}", lacking.problems);
}

#[test]
fn a_sidecar_overrides_the_manifest() {
    let policy = guest(
        "\u{FEFF}priority = -5\r\nserial = true\nmode = \"shadow\"\non_failure = \"ignore\"\nscope = \"named\"
        timeout = \"2s\"\nallow.http = [\"http://{{reeve.ip}}:{{reeve.port}}/\"]\nsettings.partial = 1",
    );
    let info = policy.info();
    assert_eq!((info.priority, info.serial, info.timeout), (-5, true, Duration::from_secs(2)));
    assert_eq!(
        (info.mode, info.on_failure, info.scope),
        (PolicyMode::Shadow, OnFailure::Ignore, Scope::Named)
    );
    assert_eq!((info.allow.http.len(), json!(info.settings)), (1, json!({"partial": 1})));
    assert_eq!(info.files, ["misbehave.wasm", "misbehave.toml"]);
}

#[test]
fn a_wrong_sidecar_is_refused_with_its_place_and_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("paired.wasm"), &*GUEST).unwrap();
    for (file, text, place, fix) in [
        ("paired.toml", "\npriorty = 1", ":2:1: priorty", "did you mean `priority`?"),
        ("paired.toml", "timeout = 5", ":1:1: timeout", "\"5s\""),
        ("paired.toml", "timeout = \"1h\"", ":1:1: timeout", "at most \"30s\""),
        ("paired.toml", "allow.http = [\"a.example\"]", ":1:15: allow.http[0]", "not an http or https URL"),
        ("paired.toml", "allow.http = [\"https://a.example/v1\"]", ":1:15", "write \"https://a.example\""),
        ("paired.toml", "\n[settings]\nfault = \"nap\"", ":2:2: settings", "nap"),
        (
            "paired.toml",
            "settings.message = \"{{reeve.id}}\"",
            ":1:10: settings.message",
            "not a placeholder",
        ),
        ("paired.toml", "settings.message = '{{reeve.secret.a/b}}'", ":1:10", "not a placeholder"),
        ("paired.toml", "allow.exec = ['{{reeve.exe}']", ":1:15: allow.exec[0]", "not a placeholder"),
        (
            "paired.toml",
            "allow.secrets = ['{{reeve.secret.a}}']",
            ":1:18: allow.secrets[0]",
            "such as \"db\"",
        ),
        ("paired.toml", "allow.secrets = ['*']", ":1:18", "not the name of a secret"),
        ("paired.toml", "module = \"builtin:drain\"", ":1:1: module", "remove that file or this key"),
        (
            "alone.toml",
            "module = \"builtin:run_command\"",
            ":1:1: module",
            "did you mean \"builtin:run-command\"?",
        ),
        ("alone.toml", "priority = 1", ": this sidecar has no module", "put alone.wasm beside it"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
        let error = sandbox().load_file(&folder.path().join(file)).err().expect(text).to_string();
        assert!(error.starts_with(&format!("{file}{place}")) && error.contains(fix), "{error}");
    }
}

#[test]
fn an_exported_built_in_is_an_ordinary_policy() {
    let shipped =
        sandbox().builtins().into_iter().find(|it| it.info().name.as_str() == "max-lifetime").unwrap();
    let copy = sandbox().load("mine", builtin_module("max-lifetime").unwrap(), None).unwrap();
    assert_eq!((&copy.info().digest, copy.info().priority), (&shipped.info().digest, 100));
    assert_eq!(builtin_module("mine"), None);
}

fn entries(folder: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_damaged_cache_entry_is_compiled_again() {
    let cache = tempfile::tempdir().unwrap();
    let answers = || {
        let policy = Sandbox::new(Some(cache.path())).unwrap().load("a", &GUEST, None).unwrap();
        policy.call(&expire(json!({}))).result.unwrap();
    };
    answers();
    let [entry] = &entries(cache.path())[..] else { panic!("there is not one entry") };
    let whole = fs::read(entry).unwrap();
    let mut damaged = whole.clone();
    damaged[whole.len() / 4..whole.len() / 2].fill(0xCC);
    fs::write(entry, damaged).unwrap();
    answers();
    assert!(fs::read(entry).unwrap() == whole, "the entry was not mended");
}

#[test]
fn the_cache_stays_small_and_keeps_what_is_in_use() {
    let cache = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(Some(cache.path())).unwrap();
    let policy = sandbox.load("a", &GUEST, None).unwrap();
    (0..100).for_each(|number| drop(sandbox.inspect("b", &variant(&shell("", &[]), &number.to_string()))));
    let entries = entries(cache.path());
    assert_eq!(entries.len(), 32 + 2);
    assert!(entries.iter().any(|path| path.to_str().unwrap().contains(policy.info().digest.as_str())));
}

#[test]
fn the_sidecar_in_the_manual_loads() {
    let page = include_str!("../../../../docs/policies.md");
    let example = page.split("```toml").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backup.toml");
    fs::write(&path, example).unwrap();
    assert_eq!(sandbox().load_file(&path).unwrap().info().module, "builtin:run-command");
}
