//! That the compiler keeps harmful changes to the guard.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

#[test]
fn retiring_a_machine_from_outside_the_guard_fails_to_compile() {
    let lines = include_str!("bypass.rs").lines().zip(1..);
    let expected: BTreeSet<_> =
        lines.filter_map(|(line, number)| Some((number, line.split_once("; // ")?.1))).collect();

    let output = Command::new(env!("CARGO"))
        .args(["rustc", "--locked", "--lib", "--profile=check", "--message-format=json", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("bypass"))
        .args(["--", "--cfg=bypass_guard"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();

    let messages: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let errors = messages.iter().map(|it| &it["message"]).filter(|it| it["level"] == "error");
    let found: BTreeSet<_> = errors
        .filter_map(|error| {
            let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            Some((span["line_start"].as_u64()?, error["code"]["code"].as_str()?))
        })
        .collect();
    assert_eq!(found, expected, "{}", String::from_utf8_lossy(&output.stderr));
    assert!(!output.status.success());
}
