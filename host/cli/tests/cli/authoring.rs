//! When `reeve policy test` builds the policy again.

use std::fs;

use reeve_support::{require, tools_dir};

use crate::stage;

#[test]
fn a_deleted_source_makes_the_component_stale_and_an_editors_leftover_does_not() {
    if !require(&["clang", "wasm-ld"]) {
        return;
    }
    let stage = stage();
    let client = stage.client().env("REEVE_TOOLS_DIR", tools_dir().join("policies"));
    client.run(&["policy", "new", "mine", "--lang", "c", "--kind", "lifetime"]).success();
    let test = || {
        let output = client.command(&["policy", "test"]).current_dir(stage.path("mine")).output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).contains("Built"))
    };
    assert_eq!(test(), (true, true));
    for leftover in ["policy.c~", ".policy.c.swp", "tests/.#cases.toml"] {
        stage.write(format!("mine/{leftover}"), "junk");
    }
    assert_eq!(test(), (true, false));
    fs::remove_file(stage.path("mine/policy.c")).unwrap();
    assert_eq!(test(), (false, false));
}
