//! `reeve replay`, on the decisions of a real host.

use std::fs;

use reeve_support::{assert_says, wait_until};
use serde_json::{Value, json};

use crate::folder::{C, Folder, RUST, fixtures, succeed};
use crate::hosting::{group, stage, start_warm, wait_active};

#[test]
fn recorded_decisions_replay_identically_and_a_candidate_shows_its_differences() {
    if !(C.is_installed() && RUST.is_installed()) {
        return;
    }
    let higher = Folder::new(&C, "higher", "autoscale");
    higher.edit("policy.c", "lowest = 2", "lowest = 4");
    succeed(&mut higher.policy("build"));
    let stage = stage();
    stage.write("higher.wasm", fs::read(higher.path.join("higher.wasm")).unwrap());
    stage.write("floor.wasm", RUST.floor());
    stage.write("policies.d/floor.wasm", C.floor());
    let host = start_warm(&stage);
    wait_active(&host, "floor");
    let replay = |flags: &[&str]| -> Value { host.run(&[&["replay", "--json"], flags].concat()).json() };

    let sizing = "size = 1\nmin = 1\nmax = 5";
    host.apply(&group("small", sizing, 1));
    host.apply(&group("large", "size = 4\nmin = 1\nmax = 5", 1));
    wait_until("the floor to be reached", || stage.machines().len() == 6);
    host.client().apply(&group("small", sizing, 2), &["--wait"]).success();
    wait_until("a built-in's decision", || {
        replay(&[])["replayed"] != replay(&["--policy", "floor"])["replayed"]
    });

    let all = replay(&[]);
    assert!(all["replayed"].as_u64() > Some(3), "{all}");
    assert_eq!((&all["identical"], &all["skipped"]), (&all["replayed"], &json!({})), "{all}");
    assert_eq!(replay(&["--limit", "2"])["replayed"], 2);

    // The same policy in another language, found by the name of its file.
    let port = replay(&["--candidate", "floor.wasm"]);
    assert!(port["replayed"].as_u64() > Some(0) && port["differences"] == json!([]), "{port}");

    let flags = ["--candidate", "higher.wasm", "--policy", "floor"];
    let first = &replay(&flags)["differences"][0];
    assert_eq!((&first["group"], &first["recorded"]["target"]), (&json!("small"), &json!(2)), "{first}");
    assert_eq!(first["replayed"]["target"], 4);
    let text = host.run(&[&["replay"], &flags[..]].concat());
    assert_says(text.success(), &["floor on small", "- target = 2", "+ target = 4", "would have differed"]);
    let large = replay(&[&flags[..], &["--group", "large"]].concat());
    assert!(large["replayed"].as_u64() > Some(0) && large["differences"] == json!([]), "{large}");
    assert_eq!(stage.machines().len(), 6, "a candidate must not be acted on");

    host.run(&["replay", "--candidate", "higher.wasm"]).failure(1, "give --policy one of");
    let other_kind = fixtures().join("compatibility/lifetime.wasm").display().to_string();
    host.run(&["replay", "--candidate", &other_kind, "--policy", "floor"]).failure(1, "could be replayed");
}
