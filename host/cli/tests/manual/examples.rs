//! Each TOML example, given to what reads that kind of file.

use std::fs;

use reeve_model::placeholders::{names_in, secret_name};
use reeve_model::template::overlay;
use reeve_model::{Table, input};
use reeve_sim::simulate::Scenario;
use reeve_support::host::{Output, Stage};
use reeve_support::workspace_dir;
use reeve_wasm::builtin_module;
use serde_json::{Value, json};

use crate::pages::{self, Code, assert_all_pass};

#[derive(PartialEq)]
enum Kind {
    Group,
    Sidecar,
    Scenario,
    Cases,
    CargoManifest,
    HostSettings,
}

struct Example {
    place: String,
    text: String,
    table: Table,
}

impl Example {
    /// What is nothing else must pass as a host's settings, so no example goes unchecked.
    fn kind(&self) -> Kind {
        let has = |keys: &[&str]| keys.iter().any(|key| self.table.contains_key(*key));
        match () {
            () if has(&["duration", "groups"]) => Kind::Scenario,
            () if has(&["machine", "health", "disruption", "policies", "signals", "notify", "after"]) => {
                Kind::Group
            }
            () if has(&["module", "priority", "allow", "settings"]) => Kind::Sidecar,
            () if has(&["case"]) => Kind::Cases,
            () if has(&["dependencies"]) => Kind::CargoManifest,
            () => Kind::HostSettings,
        }
    }

    fn judge(&self, output: Output) -> Result<(), String> {
        if output.code == Some(0) { Ok(()) } else { Err(format!("{}: {output}", self.place)) }
    }
}

/// The tutorial's files are left out, since its own test builds and runs them.
fn examples(kind: Kind) -> Vec<Example> {
    let pages = pages::all().into_iter().filter(|page| !page.path.ends_with("docs/tutorial.md"));
    let blocks = pages.flat_map(|page| page.code());
    let blocks = blocks.filter(|code| code.info.as_ref().is_some_and(|info| info.starts_with("toml")));
    let read = |Code { place, text, .. }| {
        let table = input::parse(&place, text.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
        Example { place, text, table }
    };
    blocks.map(read).filter(|example| example.kind() == kind).collect()
}

fn stage() -> Stage {
    Stage::new(env!("CARGO_BIN_EXE_reeve"))
}

/// Completes an excerpt, and stands in for what only the reader's computer has.
fn runnable(example: &Example) -> Value {
    let mut table = Table::new();
    if !example.table.contains_key("name") {
        let rest = "name = 'a'\nbackend = 'process'\nmax = 9\nmachine.command = ['a']
            signals.queue.url = 'http://127.0.0.1/'";
        table = input::parse("the rest", rest.as_bytes()).unwrap();
    }
    overlay(&mut table, &example.table);
    let mut group = Value::from(table);
    if group["backend"] == "process" || group["backend"] == "exec" {
        group["machine"]["command"][0] = json!("true");
        group.pointer_mut("/machine/dir").into_iter().for_each(|dir| *dir = json!("/"));
    }
    let policies = group.get_mut("policies").and_then(Value::as_object_mut);
    for (name, settings) in policies.into_iter().flatten() {
        if workspace_dir().join("examples/policies").join(name).exists() {
            settings["enabled"] = json!(false);
        }
    }
    group
}

#[test]
fn a_host_plans_every_group_file() {
    let (stage, mut examples) = (stage(), examples(Kind::Group));
    examples.retain(|it| cfg!(feature = "ec2") || it.table.get("backend") != Some(&json!("ec2")));
    fs::create_dir(stage.path("secrets")).unwrap();
    for secret in examples.iter().flat_map(|it| names_in(&it.text)).filter_map(secret_name) {
        stage.write(format!("secrets/{secret}"), "hush");
    }
    // The example policies are not built here, and a file can opt out only of one that the host knows.
    for policy in fs::read_dir(workspace_dir().join("examples/policies")).unwrap() {
        let sidecar = format!("policies.d/{}.toml", policy.unwrap().file_name().display());
        stage.write(sidecar, "module = 'builtin:drain'\nscope = 'named'");
    }
    // The backends check their keys, and then find no service to ask.
    let host = stage.host().env("AWS_REGION", "eu-west-1").args(&["--secret-dir", "secrets"]).start();
    assert_all_pass(examples.iter().map(|example| {
        stage.write("group.json", runnable(example).to_string());
        example.judge(host.run(&["plan", "group.json"]))
    }));
}

#[test]
fn every_sidecar_loads() {
    let stage = stage();
    assert_all_pass(examples(Kind::Sidecar).iter().map(|example| {
        stage.write("example.toml", &example.text);
        example.judge(stage.client().run(&["policy", "inspect", "example.toml"]))
    }));
}

#[test]
fn every_file_of_host_settings_is_accepted() {
    let stage = stage();
    assert_all_pass(examples(Kind::HostSettings).iter().map(|example| {
        stage.write("reeve.toml", &example.text);
        // Every command reads the whole file, and this one contacts none of the addresses in it.
        example.judge(stage.client().run(&["completions", "bash", "--config", "reeve.toml"]))
    }));
}

#[test]
fn every_scenario_is_accepted() {
    let folder = workspace_dir().join("examples/simulation");
    let beside = |name: &str, _| fs::read(folder.join(name)).map_err(|error| error.to_string());
    assert_all_pass(examples(Kind::Scenario).iter().map(|Example { place, text, .. }| {
        Scenario::parse(place, text.as_bytes(), |name| beside(name, 0), beside)
            .map(drop)
            .map_err(|error| error.to_string())
    }));
}

#[test]
fn every_file_of_cases_passes_with_a_built_in_of_its_kind() {
    let stage = stage();
    assert_all_pass(examples(Kind::Cases).iter().map(|example| {
        let (policy, settings) = match example.text.contains("effects") {
            true => ("webhook", "defaults.settings = { url = 'http://127.0.0.1/', retry_after = '30s' }"),
            false => ("max-lifetime", ""),
        };
        stage.write("policy.wasm", builtin_module(policy).unwrap());
        stage.write("cases.toml", format!("{settings}\n{}", example.text));
        example.judge(stage.client().run(&["policy", "test", "--module", "policy.wasm", "cases.toml"]))
    }));
}
