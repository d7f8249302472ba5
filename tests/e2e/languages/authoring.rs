//! `reeve policy new`, `build` and `test`, as an author meets them.

use std::fs;

use reeve_support::assert_says;
use tempfile::TempDir;

use crate::folder::{self, C, Folder, KINDS, Language, fail, fixtures, reeve, succeed};

fn every_scaffold_passes(language: &Language) {
    if !language.is_installed() {
        return;
    }
    for kind in KINDS {
        let component = match kind {
            "autoscale" => language.floor().to_vec(),
            "lifetime" => language.max_age().to_vec(),
            _ => Folder::new(language, kind, kind).build_and_test(),
        };
        let sandbox =
            reeve_wasm::Sandbox::with_compiler(reeve_wasm::Compiler::Quick, Some(&folder::compiled()))
                .unwrap();
        assert_eq!(sandbox.inspect(kind, &component).kinds, [kind.parse().unwrap()]);
    }
}

#[test]
fn every_rust_scaffold_passes_its_test() {
    every_scaffold_passes(&folder::RUST);
}

#[test]
fn every_python_scaffold_passes_its_test() {
    every_scaffold_passes(&folder::PYTHON);
}

#[test]
fn every_js_scaffold_passes_its_test() {
    every_scaffold_passes(&folder::JS);
}

#[test]
fn every_go_scaffold_passes_its_test() {
    every_scaffold_passes(&folder::GO);
}

#[test]
fn every_c_scaffold_passes_its_test() {
    every_scaffold_passes(&C);
}

#[test]
fn a_trap_shows_the_policys_own_message_and_stack() {
    for language in folder::LANGUAGES.into_iter().filter(|language| language.is_installed()) {
        let here = TempDir::new().unwrap();
        let case = "[[case]]\nname = 'it'\nkind = 'lifetime'\nsettings.trap = true\nexpect.rotate = []";
        fs::write(here.path().join("cases.toml"), case).unwrap();
        fs::write(here.path().join("survey.wasm"), language.survey()).unwrap();
        let said = fail(reeve(here.path()).args(["policy", "test", "--module", "survey.wasm", "cases.toml"]));
        let error = said.lines().find(|line| line.contains("+ error = \"trap: "));
        assert_says(error.unwrap_or(&said), &["trap: ", "the survey exploded"]);
        let caller = if language.name == "js" { "surveyFleet" } else { "survey_fleet" };
        assert_says(&said, &[caller]);
    }
}

#[test]
fn a_changed_policy_is_built_again_and_its_failure_is_a_diff() {
    if !C.is_installed() {
        return;
    }
    let folder = Folder::new(&C, "changed", "lifetime");
    succeed(&mut folder.policy("test"));
    folder.edit("policy.c", "machine->age > oldest->age", "machine->age < oldest->age");
    let said = fail(folder.policy("test").current_dir(folder.path.join("tests")));
    assert_says(
        &said,
        &["FAIL  of two overdue", "- rotate = [\"oldest\"]", "+ rotate = [\"old\"]", "1 failed"],
    );
}

#[test]
fn a_failed_build_says_why_and_keeps_the_last_component() {
    if !C.is_installed() {
        return;
    }
    let folder = Folder::new(&C, "broken", "lifetime");
    let good = folder.build_and_test();
    assert_says(
        &fail(folder.policy("build").env("PATH", "")),
        &["clang is not installed", "apt install clang"],
    );
    folder.edit("policy.c", "reeve_lifetime", "reeve_lifetim");
    assert_says(&fail(&mut folder.policy("build")), &["the policy decides nothing"]);
    folder.edit("policy.c", "overdue++;", "overdue++");
    assert_says(&fail(&mut folder.policy("test")), &["policy.c:", "expected ';'"]);
    assert_eq!(fs::read(folder.path.join("broken.wasm")).unwrap(), good);
}

#[test]
fn a_lost_sdk_can_be_restored() {
    if !C.is_installed() {
        return;
    }
    let folder = Folder::new(&C, "restored", "update");
    fs::remove_dir_all(folder.path.join("sdk")).unwrap();
    assert_says(&fail(&mut folder.policy("build")), &["--update-sdk"]);
    succeed(folder.policy("build").arg("--update-sdk"));
}

#[test]
fn new_overwrites_nothing_and_build_needs_a_policy() {
    let here = TempDir::new().unwrap();
    let new = |name: &str| {
        fail(reeve(here.path()).args(["policy", "new", name, "--lang", "c", "--kind", "update"]))
    };
    fs::create_dir(here.path().join("mine")).unwrap();
    fs::write(here.path().join("mine/policy.c"), "my work").unwrap();
    assert_says(&new("mine"), &["exists already"]);
    assert_eq!(fs::read_to_string(here.path().join("mine/policy.c")).unwrap(), "my work");
    assert_says(&new("my policy"), &["not a valid name"]);
    assert_says(&fail(reeve(here.path()).args(["policy", "build"])), &["reeve policy new"]);
}

#[test]
fn a_mistake_in_a_case_is_named_with_its_line() {
    let here = TempDir::new().unwrap();
    let module = fixtures().join("compatibility/update.wasm");
    for (case, error_text) in [
        (
            "machine = { age = 25 }\nexpect.answer = 'done'",
            "cases.toml:3:13: case[0].machine.age: the duration 25",
        ),
        ("reasn = 'manual'\nexpect.answer = 'done'", "cases.toml:3:1: case[0].reasn: unknown key"),
        ("expect.answr = 'done'", "did you mean `answer`?"),
        ("reason = 'manual'", "say what to expect"),
        ("kind = 'lifetime'\nexpect.answer = 'keep'", "the policy implements update, not lifetime"),
        (
            "turn = [{ expect.answer = 'pending' }, { results = [{}], expect.answer = 'done' }]",
            "case[0].turn[1].results: the last turn asked for the effects [http, label, label, cordon, drain]",
        ),
    ] {
        fs::write(here.path().join("cases.toml"), format!("[[case]]\nname = 'it'\n{case}")).unwrap();
        let said = fail(reeve(here.path()).args(["policy", "test", "cases.toml", "--module"]).arg(&module));
        assert_says(&said, &[error_text]);
    }
}

#[test]
fn a_mistake_in_a_case_is_named_before_anything_is_built() {
    let folder = Folder::new(&C, "early", "lifetime");
    for (case, key) in [
        ("machines = [{ agee = '1h' }]\nexpect.answer = 'keep'", "case[0].machines[0].agee"),
        ("proposal.rotat = []\nexpect.answer = 'keep'", "case[0].proposal.rotat"),
        ("group.targt = 1\nexpect.answer = 'keep'", "case[0].group.targt"),
        ("signals.load.age = 'old'\nexpect.answer = 'keep'", "case[0].signals.load.age"),
        ("turn = [{ expect.answer = 'keep' }, { expect.answr = 'keep' }]", "case[0].turn[1].expect.answr"),
        (
            "turn = [{ results = [{ staus = 1 }], expect.answer = 'done' }]",
            "case[0].turn[0].results[0].staus",
        ),
    ] {
        fs::write(folder.path.join("tests/cases.toml"), format!("[[case]]\nname = 'it'\n{case}")).unwrap();
        // Without a path, a build would fail in other words.
        assert_says(&fail(folder.policy("test").env("PATH", "")), &[key]);
    }
}

#[test]
fn a_case_fails_for_an_unknown_machine_or_a_missing_signal_as_a_host_would() {
    if !C.is_installed() {
        return;
    }
    let folder = Folder::new(&C, "careless", "lifetime");
    folder.edit("policy.c", "oldest->id", "\"nobody\"");
    folder.edit("tests/cases.toml", "rotate = [\"oldest\"]", "rotate = [\"nobody\"]");
    assert_says(&fail(&mut folder.policy("test")), &["names \\\"nobody\\\", which is not a machine"]);

    folder.edit("policy.c", ".settings =", ".signals = (const char *const[]){\"load\", NULL}, .settings =");
    assert_says(&fail(&mut folder.policy("test")), &["it needs the signal load"]);
    folder.edit("tests/cases.toml", "{ id = \"young\"", "{ id = \"nobody\"");
    folder.edit("tests/cases.toml", "expect =", "signals.load = 1\nexpect =");
    succeed(&mut folder.policy("test"));
}

#[test]
fn a_case_fails_for_a_secret_that_a_host_would_not_send() {
    let here = TempDir::new().unwrap();
    fs::write(here.path().join("hook.wasm"), reeve_wasm::builtin_module("webhook").unwrap()).unwrap();
    let test = |scheme: &str| {
        let settings = format!("settings.url = '{scheme}://a.example/{{{{reeve.secret.key}}}}'");
        let case = format!("[[case]]\nname = 'it'\n{settings}\nexpect.answer = 'pending'");
        fs::write(here.path().join("cases.toml"), case).unwrap();
        let mut command = reeve(here.path());
        command.args(["policy", "test", "--module", "hook.wasm", "cases.toml"]);
        command
    };
    succeed(&mut test("https"));
    assert_says(&fail(&mut test("http")), &["invalid answer", "in the clear"]);
    fs::write(here.path().join("hook.toml"), "allow.secrets = ['other']").unwrap();
    assert_says(&fail(&mut test("https")), &["{{reeve.secret.key}} is not granted"]);
    fs::write(here.path().join("hook.toml"), "allow.secrets = ['key']").unwrap();
    succeed(&mut test("https"));
}
