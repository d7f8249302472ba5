//! Judging values by a JSON Schema, with Python's `jsonschema`.

use std::io::{Seek, Write};
use std::process::Command;

use reeve_support::{tool, workspace_dir};
use serde_json::{Value, json};

use crate::harness::run;

pub const NEEDS: &[&str] = &["jsonschema"];

/// A JSON file of the checkout.
pub fn read(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(workspace_dir().join(path)).unwrap()).unwrap()
}

/// What a `$ref` in `root` leads to, or else the value itself.
pub fn resolve<'a>(root: &'a Value, value: &'a Value) -> &'a Value {
    let Some(reference) = value["$ref"].as_str() else { return value };
    resolve(root, root.pointer(&reference[1..]).unwrap_or_else(|| panic!("nothing is at {reference}")))
}

/// The faults of each pair of a schema and a value. References in the schemas lead into `root`.
pub fn faults(root: &Value, cases: &[(Value, Value)]) -> Vec<Vec<String>> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(json!([root, cases]).to_string().as_bytes()).and_then(|()| input.rewind()).unwrap();
    // The Python that has the library, which need not be the first on the path.
    let python = tool("jsonschema").unwrap().with_file_name("python3");
    let script = workspace_dir().join("tests/e2e/operate/scripts/validate.py");
    run(Command::new(python).arg(script).stdin(input)).json()
}
