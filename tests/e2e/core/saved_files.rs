//! Files as people's editors and shells save them give the same result as clean ones.

use std::fs;
use std::os::unix::fs::symlink;

use reeve_support::{assert_says, wait_until};
use serde_json::{Value, json};

use crate::group_file::web;
use crate::harness::Harness;

/// The same file in each encoding, and as JSON.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let json = serde_json::to_string_pretty(&text.parse::<toml::Table>().unwrap()).unwrap();
    let encode = |text: &str| {
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
        [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.into_bytes()]
    };
    [encode(text), encode(&json)].concat()
}

#[test]
fn a_group_file_saved_or_spelled_another_way_changes_nothing() {
    let harness = Harness::new();
    let file = |release, start, unhealthy| {
        format!(
            "name = 'web'\nbackend = 'process'\nsize = 1\n[machine]\ncommand = ['sleep', '600']\n\
             env = {{ RELEASE = {release}, CITY = 'Zürich' }}\n[disruption]\nmax_surge = '25%'\n\
             [health]\nstart_timeout = '{start}'\nunhealthy_after = '{unhealthy}'\ntimeout = '90s'\n"
        )
    };
    harness.stage.write("web.toml", file("'1'", "5400s", "168h"));
    harness.succeed("apply web.toml --wait");
    let machines = harness.running();
    assert_eq!(machines[0].env["CITY"], "Zürich");
    for bytes in as_saved(&file("1", "1h30m", "7d")) {
        harness.stage.write("web.toml", bytes);
        assert_says(&harness.succeed("apply web.toml --wait"), &["is unchanged"]);
    }
    assert_eq!(harness.running(), machines);
    harness.stage.write("web.toml", file("1", "1h31m", "7d"));
    assert!(!harness.succeed("apply web.toml").contains("is unchanged"));
}

#[test]
fn a_sidecar_saved_another_way_makes_the_same_policy() {
    let harness = Harness::new();
    let text = "module = 'builtin:run-command'\npriority = 7\ntimeout = '2s'\n[allow]\nexec = ['/opt/büro']\n\
                [settings]\ncommand = ['/opt/büro']\nretry_after = '1h30m'\n";
    for (number, bytes) in as_saved(text).into_iter().enumerate() {
        harness.stage.write(harness.policy_file(&format!("copy-{number}.toml")), bytes);
    }
    let summary = |name: &str| {
        wait_until(name, || !harness.policy(name).is_null());
        let policy = harness.policy(name);
        Value::from(["state", "priority", "timeout", "allow", "settings"].map(|key| policy[key].clone()))
    };
    let clean = summary("copy-0");
    assert_eq!((&clean[0], &clean[4]["command"]), (&json!("active"), &json!(["/opt/büro"])));
    (1..as_saved(text).len()).for_each(|number| assert_eq!(summary(&format!("copy-{number}")), clean));
}

#[test]
fn a_backup_that_a_windows_shell_has_saved_is_restored() {
    let harness = Harness::new();
    harness.settle(web(0));
    let windows = format!("\u{FEFF}{}", harness.succeed("backup -").replace('\n', "\r\n"));
    let other = Harness::new();
    other.stage.write("backup.json", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    other.succeed("restore backup.json");
    assert_eq!(other.group()["revision"], harness.group()["revision"].as_str().unwrap());
}

#[test]
fn leftovers_in_the_policy_directory_are_ignored_and_links_are_followed() {
    let harness = Harness::new();
    let before = harness.json("policy list").as_array().unwrap().len();
    let leftovers = ".DS_Store ._a.wasm .a.toml.swp a.toml.swp a.toml~ #a.toml# a.toml.bak a.wasm.part \
                     a.wasm.crdownload a.wasm:Zone.Identifier a.toml.dpkg-old";
    leftovers.split(' ').for_each(|name| fs::write(harness.policy_file(name), "junk").unwrap());
    symlink("me@here.1234", harness.policy_file(".#a.toml")).unwrap();

    // As configuration tools mount files: links through a link to a folder, which is then swapped.
    symlink("..data/nights.toml", harness.policy_file("nights.toml")).unwrap();
    for priority in [1, 2] {
        let text = format!("module = 'builtin:window'\nscope = 'named'\npriority = {priority}");
        let file = harness.stage.write(format!("version-{priority}/nights.toml"), text);
        symlink(file.parent().unwrap(), harness.policy_file("..next")).unwrap();
        fs::rename(harness.policy_file("..next"), harness.policy_file("..data")).unwrap();
        wait_until("the link's target to load", || harness.policy("nights")["priority"] == priority);
    }
    assert_eq!(harness.json("policy list").as_array().unwrap().len(), before + 1);
}
