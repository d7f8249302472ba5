//! What the tests of this suite share.

use std::process::Command;

use reeve_model::status::PolicyState;
use reeve_support::host::{Host, Launch, Output, Stage};
use reeve_support::wait_until;
use reqwest::blocking::Client;

pub const REEVE: &str = env!("CARGO_BIN_EXE_reeve");
pub const READ_TOKEN: &str = "read-token";

/// A host's options, with a token for reading.
pub fn launch(stage: &Stage) -> Launch {
    stage.host().env("REEVE_READ_TOKEN", READ_TOKEN)
}

/// A group of idle processes. `more` goes among the top-level keys, so it has dotted keys for tables.
pub fn group(name: &str, size: u32, release: u32, more: &str) -> String {
    let machine = format!("[machine]\ncommand = ['sleep', '600']\nenv.RELEASE = {release}");
    format!("name = '{name}'\nbackend = 'process'\nsize = {size}\n{more}\n{machine}\n")
}

/// A sidecar for a handler that runs this shell script, in the groups that name it.
pub fn handler(script: &str) -> String {
    let command = serde_json::json!(["/bin/sh", "-c", script]);
    let head = "module = 'builtin:run-command'\nscope = 'named'\nallow.exec = ['/bin/sh']";
    format!("{head}\n[settings]\ncommand = {command}\nretry_after = '100ms'\n")
}

/// Writes a sidecar, and waits until the host has loaded or rejected it.
pub fn add_policy(stage: &Stage, host: &Host, name: &str, sidecar: &str) {
    stage.write(stage.policy_dir().join(format!("{name}.toml")), sidecar);
    wait_until("the policy", || {
        host.status()
            .policies
            .iter()
            .any(|it| it.info.name.as_str() == name && it.state != PolicyState::Compiling)
    });
}

/// Runs a command that must succeed, given as one line.
#[track_caller]
pub fn succeed(host: &Host, line: &str) -> String {
    host.run(&line.split(' ').collect::<Vec<_>>()).success().to_owned()
}

/// `/metrics`, which `promtool` must find no fault with.
#[track_caller]
pub fn scrape(stage: &Stage, host: &Host) -> String {
    let response = http().get(format!("{}/metrics", host.url())).bearer_auth(READ_TOKEN).send().unwrap();
    let page = response.error_for_status().unwrap().text().unwrap();
    let file = std::fs::File::open(stage.write("metrics.txt", &page)).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(file)).success();
    page
}

pub fn http() -> Client {
    #[expect(deprecated, reason = "it is the provider that the host uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(reeve_support::TIMEOUT).build().unwrap()
}

#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let ended = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: ended.status.code(), stdout: text(&ended.stdout), stderr: text(&ended.stderr) }
}
