//! `docs/group.schema.json`, held against the parser and the backends.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use reeve_model::input::parse_group;
use reeve_support::host::Stage;
use reeve_support::{require, workspace_dir};
use serde_json::{Value, json};

use crate::harness::{REEVE, launch};
use crate::json_schema::{self, NEEDS, resolve};

const SCHEMA: &str = "docs/group.schema.json";
/// So unlike any key or value that a refusal lists them all, and suggests none.
const NONSENSE: &str = "zzzzzzzz";

/// Each table whose keys are fixed: its place in the schema, and in a file.
const TABLES: &[(&str, &str)] = &[
    ("", ""),
    ("/properties/health", "/health"),
    ("/properties/disruption", "/disruption"),
    ("/properties/swarm", "/swarm"),
    ("/properties/signals/additionalProperties", "/signals/load"),
];

fn minimal() -> Value {
    json!({
        "name": "web", "backend": "process", "size": 1, "machine": {"command": ["sleep", "600"]},
        "health": {}, "disruption": {}, "swarm": {}, "signals": {"load": {"url": "http://127.0.0.1:1/"}},
    })
}

fn with(table: &str, key: &str, value: Value) -> Value {
    let mut file = minimal();
    file.pointer_mut(table).unwrap()[key] = value;
    file
}

fn parse(file: &Value) -> Result<reeve_model::spec::GroupFile, String> {
    parse_group("web.json", file.to_string().as_bytes()).map_err(|error| error.to_string())
}

/// The keys or values that a refusal of [`NONSENSE`] offers.
#[track_caller]
fn offered(refusal: &str) -> BTreeSet<&str> {
    let (_, words) = refusal.split_once("use one of ").unwrap_or_else(|| panic!("no choice in {refusal}"));
    words.trim().split(", ").collect()
}

fn keys(table: &Value) -> BTreeSet<&str> {
    assert_eq!(table["additionalProperties"], false, "{table}");
    table["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .filter(|key| *key != "$schema")
        .collect()
}

fn faults(files: &[Value]) -> Vec<Vec<String>> {
    let cases: Vec<_> = files.iter().map(|file| (json!({"$ref": "#"}), file.clone())).collect();
    json_schema::faults(&json_schema::read(SCHEMA), &cases)
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(_) if path.ends_with("target") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn the_schema_and_the_parser_know_the_same_keys_values_and_defaults() {
    let schema = json_schema::read(SCHEMA);
    for (in_schema, in_file) in TABLES {
        let table = schema.pointer(in_schema).unwrap();
        let refusal = parse(&with(in_file, NONSENSE, 1.into())).unwrap_err();
        assert_eq!(keys(table), offered(&refusal), "{in_file}");
        for (key, property) in table["properties"].as_object().unwrap() {
            if let Some(values) = property["enum"].as_array() {
                let refusal = parse(&with(in_file, key, NONSENSE.into())).unwrap_err();
                let values: BTreeSet<_> = values.iter().flat_map(Value::as_str).collect();
                assert_eq!(values, offered(&refusal), "{key}");
            }
            if let Some(default) = property.get("default") {
                assert_eq!(parse(&with(in_file, key, default.clone())), parse(&minimal()), "{key}");
            }
            for example in resolve(&schema, property)["examples"].as_array().into_iter().flatten() {
                parse(&with(in_file, key, example.clone())).unwrap();
            }
        }
    }
}

#[test]
fn the_schema_and_each_backend_know_the_same_keys() {
    let (schema, stage) = (json_schema::read(SCHEMA), Stage::new(REEVE));
    let host = launch(&stage).start();
    let backends = schema["properties"]["backend"]["enum"].as_array().unwrap().iter().flat_map(Value::as_str);
    for backend in backends.filter(|it| *it != "ec2" || cfg!(feature = "ec2")) {
        let file = format!("name = 'web'\nbackend = '{backend}'\nsize = 0\nmachine.{NONSENSE} = 1");
        let refusal = host.client().apply(&file, &[]).stderr;
        assert_eq!(keys(&schema["$defs"][backend]), offered(&refusal), "{backend}");
    }
}

#[test]
fn every_group_file_in_the_examples_and_the_manual_passes() {
    if !require(NEEDS) {
        return;
    }
    let places = ["README.md", "docs", "examples", "host/cli/src"];
    let mut found = Vec::new();
    for path in places.iter().flat_map(|place| files_under(&workspace_dir().join(place))) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let blocks: Vec<_> = match path.extension().and_then(|it| it.to_str()) {
            Some("toml") => vec![text.as_str()],
            Some("md") => text.split("```toml\n").skip(1).flat_map(|rest| rest.split("```").next()).collect(),
            _ => continue,
        };
        let is_whole = |block: &&str| {
            ["name = ", "backend = "].iter().all(|key| block.lines().any(|it| it.starts_with(key)))
        };
        for block in blocks.into_iter().filter(is_whole) {
            parse_group(&path.to_string_lossy(), block.replace("{{reeve.var.release}}", "1").as_bytes())
                .unwrap();
            found.push((path.clone(), toml::from_str::<Value>(block).unwrap()));
        }
    }
    let (paths, files): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    assert!(paths.len() >= 12, "only {paths:?}");
    for (path, faults) in paths.iter().zip(faults(&files)) {
        assert!(faults.is_empty(), "{}: {faults:#?}", path.display());
    }
}

#[test]
fn the_schema_and_the_parser_accept_and_refuse_alike() {
    if !require(NEEDS) {
        return;
    }
    let good = [
        "size = 0",
        "max = 5",
        "size = 2\nmin = 1\nmax = 3",
        "members = ['a', 2]\nmember.a.env.PORT = 80",
        "size = 1\nhealth = { interval = '1h30m', timeout = '90 s', stable_for = 0, start_timeout = '7d' }",
        "size = 1\nhealth.exec = ['test', 1]",
        "size = 1\ndisruption = { max_surge = '25%', max_unavailable = 2, canary = '1' }",
        "size = 1\nswarm.labels.com.example.tier = 1",
        "size = 1\npolicies.window = { enabled = false, anything = [1] }",
        "size = 1\nsignals.load = { prometheus = 'https://p', query = 'up', headers.X-Tenant = 1 }",
    ];
    let bad = [
        "",
        "size = -1",
        "size = 200001",
        "sise = 1",
        "members = []",
        "members = ['a', 'a']",
        "members = ['a b']",
        "members = ['a']\nsize = 1",
        "members = ['a']\nmin = 1",
        "members = ['a']\nmax = 1",
        "size = 1\nmember.a.dir = '/'",
        "size = 1\nhealth.interval = 5",
        "size = 1\nhealth.interval = '5'",
        "size = 1\nhealth.http = 'localhost:80'",
        "size = 1\nhealth.exec = []",
        "size = 1\nhealth = { http = 'http://a/', tcp = 'a:1' }",
        "size = 1\ndisruption.max_surge = '101%'",
        "size = 1\nswarm.labels.'reeve.group' = 'a'",
        "size = 1\nsignals.load.prometheus = 'http://p'",
        "size = 1\nsignals.load = { url = 'http://p', query = 'up' }",
        "size = 1\nsignals.load = { url = 'http://p', pointer = 'a.b' }",
    ];
    let whole = |lines| format!("name = 'web'\nbackend = 'process'\nmachine.command = ['a']\n{lines}");
    let files: Vec<Value> = good.iter().chain(&bad).map(|it| toml::from_str(&whole(it)).unwrap()).collect();
    for (lines, faults) in good.iter().chain(&bad).zip(faults(&files)) {
        let parsed = parse_group("web.toml", whole(lines).as_bytes()).map(drop);
        assert_eq!(
            [parsed.is_ok(), faults.is_empty()],
            [good.contains(lines); 2],
            "{lines}\n{parsed:?}\n{faults:?}"
        );
    }
}
