//! Wrong group files, sidecars and modules: each is named with its place and fix, and harms nothing.

use std::fs;

use reeve_support::{assert_says, guest};

use crate::group_file::web;
use crate::harness::Harness;

#[test]
fn a_wrong_group_file_is_refused_and_nothing_is_stored() {
    let harness = Harness::new();
    let (machines, group) = (harness.settle(web(1)), harness.group());
    let head = "name = 'web'\nbackend = 'process'\nsize = 2\n";
    let good = "machine.command = ['sleep', '60']\n";
    for (rest, place, fix) in [
        (format!("{good}health.intervl = '1s'"), ":5:", "did you mean `interval`?"),
        (format!("{good}health.interval = 'soon'"), ":5:", "\"90s\""),
        (format!("{good}disruption.update_mode = 'inplace'"), ":5:", "in-place"),
        (format!("{good}[health"), ":5:", "]"),
        (format!("{good}policies.max-lifetime.max_age = 'long'"), ":5:", "max_age"),
        (format!("{good}policies.max-lifetime.max_agee = '1h'"), ":5:", "max_age"),
        (format!("{good}policies.max-lifetme.max_age = '1h'"), ":5:", "max-lifetime"),
        (format!("{good}policies.window.allow = ['Someday']"), ":5:", "Someday"),
        (format!("{good}[policies.window]\ntimezone = 'UTC'\nallow = ['Sun',\n'Noday']"), ":8:", "Noday"),
        (
            format!("{good}[policies.max-lifetime]\nmax_age = '1h'\nconcurency = 1"),
            ":7:",
            "did you mean `concurrency`?",
        ),
        (format!("{good}[policies.max-lifetime]\n\nmax_age = 30"), ":7:", "no unit"),
        (format!("{good}machine.image = 'nginx'"), ":5:", "use one of command"),
        (format!("{good}machine.env.REEVE_GROUP = 'other'"), ":5:", "set by Reeve"),
        (format!("{good}machine.env.KEY = '{{{{reeve.secret.absent}}}}'"), ":", "secret.absent"),
        (format!("{good}machine.env.KEY = '{{{{reeve.secret.prod/db}}}}'"), ":5:", "is not a placeholder"),
        ("machine.command = ['./nothing']".into(), ":4:", "nothing"),
        ("machine.command = ['sleep', '{{reeve.prot}}']".into(), ":4:", "port"),
        (String::new(), "", "machine"),
    ] {
        fs::write(harness.path("wrong.toml"), format!("{head}{rest}")).unwrap();
        for verb in ["apply", "plan"] {
            assert_says(&harness.fail(&format!("{verb} wrong.toml")), &[&format!("wrong.toml{place}"), fix]);
        }
    }
    assert_says(&harness.fail("apply absent.toml"), &["absent.toml"]);
    assert_eq!((harness.running(), &harness.group()["generation"]), (machines, &group["generation"]));
}

#[test]
fn a_wrong_module_or_sidecar_is_rejected_and_no_machine_is_touched() {
    let harness = Harness::new();
    let machines = harness.settle(web(1));
    let whole = fs::read(guest("misbehave")).unwrap();
    let text = |source: &str| wat::parse_str(source).unwrap();
    let future = r#"(component (instance $it) (export "reeve:policy/policy@2.0.0" (instance $it)))"#;
    let files = [
        ("script.wasm", b"#!/bin/sh".to_vec(), ["not WebAssembly", "reeve policy build"]),
        ("core.wasm", text("(module)"), ["core module", "wasm32-wasip2"]),
        ("half.wasm", whole[..whole.len() / 2].to_vec(), ["truncated at byte", "copy it again"]),
        ("future.wasm", text(future), ["policy@2.0.0", "rebuild"]),
        ("nosy.wasm", text(r#"(component (import "fetch" (func)))"#), ["imports fetch", "use effects"]),
        ("typo.toml", b"module = 'builtin:window'\nserail = true".to_vec(), [":2:1", "`serial`"]),
        ("hasty.toml", b"module = 'builtin:window'\ntimeout = 'soon'".to_vec(), [":2:1", "\"90s\""]),
    ];
    for (file, content, _) in &files {
        fs::write(harness.policy_file(file), content).unwrap();
    }
    for (file, _, words) in files {
        let name = file.split('.').next().unwrap();
        let inspected = harness.fail(&format!("policy inspect {}", harness.policy_file(file).display()));
        for said in [harness.await_policy_error(name), inspected, harness.succeed("policy list")] {
            assert_says(&said, &[file, words[0], words[1]]);
        }
        assert_eq!(harness.policy(name)["state"], "rejected");
    }
    assert_eq!(harness.running(), machines);
}

#[test]
fn bad_usage_exits_with_2_and_an_unknown_group_with_1() {
    let harness = Harness::new();
    for line in ["scale web", "scale web many", "rollout", "apply web.toml --wait --timeout 5"] {
        assert_eq!(harness.run(line).code, Some(2), "{line}");
    }
    for line in ["status web", "scale web 1", "rollout pause web", "rollout history web", "explain web"] {
        assert_says(&harness.fail(line), &["web"]);
    }
}
