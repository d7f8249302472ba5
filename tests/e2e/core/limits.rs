//! The limits in `docs/limits.md` that a user meets: what is at one passes, and what is past it is
//! refused by name. Those on a policy's call are tested with the sandbox.

use std::fs::{self, File};

use reeve_support::host::TOKEN;
use reeve_support::{assert_says, guest};
use serde_json::json;

use crate::group_file::{GroupFile, web};
use crate::harness::Harness;
use crate::service::Service;

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;

/// Each command that reads a file of settings, with its exit code for a wrong one.
const READERS: [(&str, i32); 6] = [
    ("apply", 1),
    ("plan", 1),
    ("policy inspect", 1),
    ("simulate", 1),
    ("policy test --module unread.wasm", 1),
    ("status --config", 2),
];

/// An observed group, so that it launches nothing whatever its size.
fn observed(size: u32) -> GroupFile {
    web(size).with("mode = 'observe'")
}

#[test]
fn a_file_that_is_too_large_or_too_deep_is_refused_by_all_that_read_one() {
    let harness = Harness::new();
    let text = web(0).text(harness.stage.dir());
    harness.stage.write("full.toml", format!("{text}{}", "#".repeat(4 * MIB - text.len())));
    harness.succeed("plan full.toml");
    harness.stage.write("deep.toml", format!("a = {}{}", "[".repeat(33), "]".repeat(33)));
    // These take no room, and would take minutes if they were read whole.
    for name in ["large.toml", "large.wasm"] {
        File::create(harness.path(name)).unwrap().set_len(1 << 40).unwrap();
    }
    for (command, code) in READERS {
        harness.run(&format!("{command} large.toml")).failure(code, "limit of 4 MiB");
        harness.run(&format!("{command} deep.toml")).failure(code, "limit of 32");
    }
    assert_says(&harness.fail("policy inspect large.wasm"), &["limit of 64 MiB"]);
    assert_says(&harness.fail("restore large.toml"), &["limit of 2048 MiB"]);
    fs::rename(harness.path("large.wasm"), harness.policy_file("large.wasm")).unwrap();
    assert_says(&harness.await_policy_error("large"), &["limit of 64 MiB"]);
}

#[test]
fn a_group_is_accepted_up_to_each_limit_and_refused_past_it() {
    let harness = Harness::new();
    let named = |length| web(0).name(&"n".repeat(length));
    let lasting = |days| web(0).with(&format!("health.start_timeout = '{days}d'"));
    let revision = |bytes| web(0).env(&format!("A = '{}'", "a".repeat(bytes)));
    let rest = |bytes| web(0).check(&format!("exec = ['true', '{}']", "a".repeat(bytes)));
    let secret = |bytes: usize| {
        harness.stage.write(format!("secrets/{bytes}"), "s".repeat(bytes));
        web(0).env(&format!("A = '{{{{reeve.secret.{bytes}}}}}'"))
    };
    for (within, past, refusal) in [
        (named(32), named(33), "1 to 32 letters"),
        (lasting(36_500), lasting(36_501), "health.start_timeout"),
        (observed(200_000), observed(200_001), "limit of 200000 machines"),
        (revision(511 * KIB), revision(512 * KIB), "may hold 524288 bytes"),
        (rest(63 * KIB), rest(64 * KIB), "may hold 65536 bytes"),
        (secret(64 * KIB), secret(64 * KIB + 1), "larger than 64 KiB"),
    ] {
        harness.succeed(&format!("plan {}", harness.write(within)));
        assert_says(&harness.fail(&format!("apply {}", harness.write(past))), &[refusal]);
    }
    assert_eq!(harness.json("status")["groups"], json!([]));
}

#[test]
fn a_command_or_request_past_a_limit_is_refused() {
    let harness = Harness::new();
    harness.apply(observed(0));
    assert_says(&harness.fail("scale web 200001"), &["from 0 to 200000"]);
    assert_says(&harness.fail(&format!("machine adopt web{}", " a".repeat(201))), &["1 to 200 machines"]);

    // This installs the cryptography that reqwest needs.
    reeve_api::Transport::new(None).unwrap();
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let post = |route: &str, key_length, body: String| {
        let request = client.post(format!("{}/v1/{route}", harness.host.url())).bearer_auth(TOKEN);
        let response = request.header("Idempotency-Key", "k".repeat(key_length)).body(body).send().unwrap();
        format!("{} {}", response.status(), response.text().unwrap())
    };
    assert_says(&post("groups/web/rollout/pause", 128, String::new()), &["200 OK"]);
    assert_says(&post("groups/web/rollout/pause", 129, String::new()), &["400", "1 to 128"]);
    assert_says(&post("groups", 1, " ".repeat(4 * MIB + 1)), &["413", "limit of 4 MiB"]);
}

#[test]
fn a_signal_whose_reply_is_too_large_says_so() {
    let (harness, service) = (Harness::new(), Service::start());
    service.reply(200, None, &format!("1{}", " ".repeat(4 * MIB)));
    harness.apply(web(0).with(&format!("signals.load = {{ url = '{}', interval = '1h' }}", service.origin)));
    let says = |line: &String| line.contains("signal load") && line.contains("larger than 4 MiB");
    harness.host.client().wait_group("web", "to warn", |group| group.warnings.iter().any(says));
}

#[test]
fn a_handler_that_asks_for_too_much_holds_the_rollout_and_says_why() {
    let harness = Harness::new();
    harness.install("greedy", &fs::read(guest("misbehave")).unwrap(), "allow.exec = ['true']");
    let before = harness.settle(web(1));
    let command = json!({"command": ["true", "a".repeat(256 * KIB)]});
    let labels = json!({"set": {"note": "a".repeat(20 * KIB)}});
    for (kind, request, refusal) in
        [("exec", command, "the limit is 262144"), ("label", labels, "exceed 20480 bytes")]
    {
        let effects = json!([[kind, request.to_string()]]);
        harness.sidecar("greedy", &format!("allow.exec = ['true']\nsettings.effects = {effects}"));
        harness.apply(web(1).release("2"));
        harness.await_waiting_on(refusal);
    }
    assert!(harness.running().contains(&before[0]));
}
