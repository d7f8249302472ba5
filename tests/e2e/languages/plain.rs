//! Plain policies from real compilers, and one policy in seven languages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use reeve_model::policy::FailureKind::{Limit, Timeout, Trap};
use reeve_model::policy::{Call, Expiry, Question};
use reeve_model::time::Timestamp;
use reeve_support::{assert_says, require, tool, tools_dir, wait_until, workspace_dir};
use reeve_wasm::Sandbox;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::folder::{GO, LANGUAGES, compiled, fixtures, reeve, succeed};
use crate::hosting::{group, stage, start_warm};
use crate::snapshots;

fn example(path: &str) -> PathBuf {
    workspace_dir().join("examples/policies").join(path)
}

/// Builds one file with nothing but Go's own command.
fn go_build(source: &Path) -> Vec<u8> {
    let (folder, mut go) = (TempDir::new().unwrap(), Command::new(tool("go").unwrap()));
    fs::copy(source, folder.path().join("main.go")).unwrap();
    reeve_support::with_go(&mut go).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]).current_dir(&folder);
    succeed(go.args(["build", "-trimpath", "-o", "policy.wasm", "main.go"]));
    fs::read(folder.path().join("policy.wasm")).unwrap()
}

#[track_caller]
fn assert_passes_the_shared_cases(module: &[u8]) {
    let here = TempDir::new().unwrap();
    fs::write(here.path().join("policy.wasm"), module).unwrap();
    let mut test = reeve(here.path());
    test.args(["policy", "test", "--module", "policy.wasm"]).arg(example("max-age/cases.toml"));
    assert_says(&succeed(&mut test), &["9 passed, 0 failed"]);
}

#[test]
fn the_scaffolds_of_five_languages_pass_the_shared_cases() {
    for language in LANGUAGES.into_iter().chain([&GO]).filter(|language| language.is_installed()) {
        assert_passes_the_shared_cases(language.max_age());
    }
}

#[test]
fn the_zig_example_passes_the_shared_cases() {
    if !require(&["python-zig"]) {
        return;
    }
    let (folder, mut zig) = (TempDir::new().unwrap(), Command::new(tool("python-zig").unwrap()));
    zig.arg("build-exe").arg(example("max-age/zig/policy.zig")).args([
        "-target",
        "wasm32-wasi",
        "-O",
        "ReleaseSmall",
    ]);
    succeed(zig.current_dir(&folder).env("ZIG_GLOBAL_CACHE_DIR", tools_dir().join("zig-cache")));
    assert_passes_the_shared_cases(&fs::read(folder.path().join("policy.wasm")).unwrap());
}

#[test]
fn the_assemblyscript_example_passes_the_shared_cases() {
    if !require(&["npm", "asc"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    for file in ["policy.ts", "package.json"] {
        fs::copy(example("max-age/assemblyscript").join(file), folder.path().join(file)).unwrap();
    }
    succeed(
        Command::new("cp").arg("-a").arg(tools_dir().join("assemblyscript/node_modules")).arg(folder.path()),
    );
    succeed(Command::new("npm").args(["run", "build", "--no-update-notifier"]).current_dir(&folder));
    assert_passes_the_shared_cases(&fs::read(folder.path().join("policy.wasm")).unwrap());
}

#[test]
fn a_short_go_program_that_is_copied_into_the_directory_rotates_real_machines_and_replays() {
    if !GO.is_installed() {
        return;
    }
    let (module, stage) = (go_build(&example("oldest/main.go")), stage());
    let host = start_warm(&stage);
    host.apply(&group("web", "size = 2", 1));
    host.wait_steady("web");
    let first = stage.machines();

    stage.write("policies.d/oldest.toml", "settings.seconds = 3");
    stage.write("policies.d/oldest.wasm", module);
    wait_until("both machines to be rotated", || {
        let running = stage.machines();
        assert!(running.len() >= 2, "{running:?}");
        first.iter().all(|old| !running.contains(old))
    });
    let replay = host.client().env("REEVE_TOOLS_DIR", compiled().parent().unwrap());
    assert_says(replay.run(&["replay", "--policy", "oldest"]).success(), &["identical, 0 differed"]);
}

#[test]
fn go_meets_the_same_limits_and_the_same_still_world_as_a_component() {
    if !GO.is_installed() {
        return;
    }
    let module = go_build(&fixtures().join("languages/probe.go"));
    let policy = Sandbox::new(Some(&compiled())).unwrap().load("probe", &module, None).unwrap();
    let call = |fault: &str, seed| {
        let question = Question::Expire { fleet: Arc::default(), proposal: Expiry::default() };
        let settings = [("fault".into(), fault.into())].into_iter().collect();
        let (now, group) = (Timestamp(1_900_000_000_000), Default::default());
        policy.call(&Call { now, seed, settings, state: None, group, signals: Vec::new(), question })
    };
    for (fault, kind, reason) in [
        ("panic", Trap, "panic: the gauge is broken"),
        ("exit", Trap, "exited with code 200"),
        ("deadlock", Trap, "all goroutines are asleep"),
        ("sleep", Timeout, "tried to sleep"),
        ("loop", Timeout, "still running after 1s"),
        ("hoard", Limit, "256 MiB of memory"),
        ("flood", Limit, "64 KiB to its log"),
        ("huge", Limit, "more than 16 MiB"),
    ] {
        let failure = call(fault, 0).result.unwrap_err();
        assert!(failure.kind == kind && failure.message.contains(reason), "{fault}: {failure}");
    }
    assert_says(&call("panic", 0).log, &["main.descend"]);

    let seen = |seed| call("", seed).result.unwrap().state.unwrap();
    let first = seen(1);
    assert_eq!(
        (&first["now"], &first["variables"], &first["files"]),
        (&json!(1_900_000_000_000u64), &json!(0), &json!(false))
    );
    assert!((250..260).contains(&first["slept"].as_u64().unwrap()), "{first}");
    assert_eq!(first, seen(1));
    assert_ne!(first["random"], seen(2)["random"]);
}

#[test]
fn every_question_and_the_answers_of_the_manual_fit_the_published_schema() {
    if !require(&["jsonschema"]) {
        return;
    }
    let question = |call: &Call| json!(reeve_wasm::plain::question::Question::of(call));
    let calls: Vec<_> = (0..20).flat_map(snapshots::calls).collect();
    let mut messages: Vec<Value> = calls.iter().map(question).collect();
    let manual = fs::read_to_string(workspace_dir().join("docs/plain-policies.md")).unwrap();
    let examples =
        manual.split("```json").skip(1).flat_map(|block| block.split("```").next().unwrap().lines());
    messages.extend(
        examples.filter(|line| !line.is_empty()).map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(messages.len() > calls.len());

    let here = TempDir::new().unwrap();
    let fits = |messages: &[Value]| {
        let mut jsonschema = Command::new(tool("jsonschema").unwrap());
        for (index, message) in messages.iter().enumerate() {
            let path = here.path().join(format!("{index}.json"));
            fs::write(&path, message.to_string()).unwrap();
            jsonschema.arg("-i").arg(path);
        }
        jsonschema.arg(workspace_dir().join("docs/plain-policy.schema.json")).output().unwrap()
    };
    let output = fits(&messages);
    assert!(output.status.success(), "{:.2000}", String::from_utf8_lossy(&output.stderr));
    assert!(!fits(&[json!({"answer": "amend", "rotat": []})]).status.success());
}

#[test]
fn a_test_shows_what_a_plain_policy_would_read() {
    let here = TempDir::new().unwrap();
    fs::write(here.path().join("age.wasm"), reeve_wasm::builtin_module("max-lifetime").unwrap()).unwrap();
    let case = "[[case]]\nname = 'it'\nsettings.max_age = '1d'\nsignals.load = { value = 2, age = '3s' }\n\
                machines = [{ id = 'a', age = '2d' }]\nexpect.rotate = ['a']";
    fs::write(here.path().join("cases.toml"), case).unwrap();
    let said = succeed(reeve(here.path()).args([
        "policy",
        "test",
        "--show-input",
        "--module",
        "age.wasm",
        "cases.toml",
    ]));
    let question: Value =
        serde_json::from_str(said.lines().find(|line| line.starts_with('{')).unwrap()).unwrap();
    let head =
        [&question["version"], &question["call"], &question["now"], &question["signals"]["load"]["age"]];
    assert_eq!(json!(head), json!([1, "expire", 1_894_017_600_000u64, 3000]));
    assert_eq!(question["machines"][0]["launched_at"], 1_893_844_800_000u64);
}
