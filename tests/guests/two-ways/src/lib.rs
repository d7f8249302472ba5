//! A lifetime policy through `reeve:policy@1.0.0`, which is also an autoscaler through `plain`. As that,
//! it sleeps for the milliseconds in its setting `sleep`, and adds to the target how many have passed.

use std::time::{Duration, Instant};

use exports::reeve::policy1_0_0::{lifetime, policy};
use exports::reeve::policy1_1_0::plain;
use reeve::policy1_0_0::types::{Context, Fleet, Notes};
use serde_json::{Value, json};

wit_bindgen::generate!({
    path: ["../../../wit", "../../../wit/1.1"],
    inline: "package reeve:tests;
        world two-ways {
            include reeve:policy/lifetime-policy@1.0.0;
            include reeve:policy/plain-policy@1.1.0;
        }",
    world: "reeve:tests/two-ways",
    generate_all,
});

struct TwoWays;

export!(TwoWays);

impl policy::Guest for TwoWays {
    fn describe() -> policy::Manifest {
        policy::Manifest {
            version: String::new(),
            description: String::new(),
            priority: 7,
            serial: false,
            timeout: None,
            on_failure: policy::OnFailure::Block,
            scope: policy::Scope::All,
            grants: Vec::new(),
            signals: Vec::new(),
            attributes: Vec::new(),
        }
    }

    fn validate(_: String) -> Result<(), String> {
        Ok(())
    }
}

impl lifetime::Guest for TwoWays {
    fn expire(_: Context, _: Fleet, _: lifetime::Expiry) -> lifetime::Answer {
        let notes = Notes { message: "typed".into(), state: None, wake_after: None, attributes: Vec::new() };
        lifetime::Answer { verdict: lifetime::Verdict::Keep, notes }
    }
}

impl plain::Guest for TwoWays {
    fn call(question: String) -> String {
        let question: Value = serde_json::from_str(&question).expect("a question is JSON");
        if question["call"] == "describe" {
            return json!({"kinds": ["autoscale"]}).to_string();
        }
        let start = Instant::now();
        std::thread::sleep(Duration::from_millis(question["settings"]["sleep"].as_u64().unwrap_or(0)));
        let target =
            question["proposal"]["target"].as_u64().unwrap_or(0) + start.elapsed().as_millis() as u64;
        json!({"answer": "amend", "target": target}).to_string()
    }
}
