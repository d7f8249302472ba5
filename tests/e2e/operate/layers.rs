//! Which crate may depend on which, as `docs/architecture.md` lays it out.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use reeve_support::workspace_dir;
use serde_json::Value;

use crate::harness::run;

/// Libraries by the start of their names, each with the only crates that may use it.
const CONFINED: &[(&str, &[&str])] = &[
    ("wasmtime", &["reeve-wasm"]),
    ("bollard", &["reeve-docker"]),
    ("aws-", &["reeve-ec2"]),
    ("etcd-client", &["reeve-etcd"]),
    ("wit-bindgen", &["reeve-sdk"]),
    ("reqwest", &["reeve-api", "reeve-docker", "reeve-ec2", "reeve-local"]),
    ("axum", &["reeve-api", "reeve"]),
    ("clap", &["reeve"]),
];

/// By crate, the dependencies that are not only for its tests. The tests' own crates are left out.
fn dependencies() -> BTreeMap<String, Vec<Value>> {
    let args = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let metadata: Value = run(Command::new(env!("CARGO")).args(args).current_dir(workspace_dir())).json();
    let tests = workspace_dir().join("tests");
    let packages = metadata["packages"].as_array().unwrap().iter();
    // Only a build script runs this one.
    let shipped = packages
        .filter(|it| name(it) != "tonic-prost-build")
        .filter(|it| !std::path::Path::new(it["manifest_path"].as_str().unwrap()).starts_with(&tests));
    let needs = |package: &Value| {
        package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"] != "dev").cloned().collect()
    };
    shipped.map(|package| (name(package).to_owned(), needs(package))).collect()
}

fn name(package: &Value) -> &str {
    package["name"].as_str().unwrap()
}

#[test]
fn each_crate_depends_only_on_the_layers_below_it() {
    let crates = dependencies();
    let is_guest = |name: &str| name == "reeve-sdk" || name.starts_with("reeve-policy-");
    for (user, needs) in &crates {
        let expected: BTreeSet<_> = match user.as_str() {
            "reeve-model" | "reeve-sdk" => [].into(),
            "reeve-sim" => ["reeve-controller", "reeve-model"].into(),
            "reeve" => {
                crates.keys().map(String::as_str).filter(|it| *it != "reeve" && !is_guest(it)).collect()
            }
            policy if is_guest(policy) => ["reeve-sdk"].into(),
            _ => ["reeve-model"].into(),
        };
        let own: BTreeSet<_> = needs.iter().filter(|it| it["path"].is_string()).map(name).collect();
        assert_eq!(own, expected, "the dependencies of {user}");
    }
}

#[test]
fn each_client_library_stays_in_its_adapter() {
    let crates = dependencies();
    for (library, allowed) in CONFINED {
        let users = crates.iter().filter(|(_, needs)| needs.iter().any(|it| name(it).starts_with(library)));
        let users: BTreeSet<_> = users.map(|(user, _)| user.as_str()).collect();
        assert_eq!(users, allowed.iter().copied().collect(), "the users of {library}");
    }
}

/// Time and I/O reach these through ports, which is what lets the simulation run them.
#[test]
fn the_model_the_controller_and_the_simulation_have_no_runtime() {
    let crates = dependencies();
    let tokio = |user: &str| crates[user].iter().find(|it| name(it) == "tokio");
    assert_eq!((tokio("reeve-model"), tokio("reeve-sim")), (None, None));
    assert_eq!(tokio("reeve-controller").unwrap()["features"], serde_json::json!(["macros", "sync"]));
}
