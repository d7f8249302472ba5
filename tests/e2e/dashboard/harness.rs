//! A host with a group of web servers, and handlers that the test holds up.

use reeve_model::status::{GroupStatus, Phase};
use reeve_support::host::{Host, Launch, Stage};
use serde_json::json;

pub const READ_TOKEN: &str = "only looks/100%";
/// If this became markup, it would lose its tags, and make an element of the class `injected`.
pub const MARKUP: &str = "<img class=injected src=x onerror=alert(1)>";

pub fn stage() -> Stage {
    Stage::new(env!("CARGO_BIN_EXE_reeve"))
}

/// A host's options, with a token for reading.
pub fn launch(stage: &Stage) -> Launch {
    stage.host().env("REEVE_READ_TOKEN", READ_TOKEN)
}

/// The file of the group `web`, with `more` lines at its top level.
pub fn web(size: u32, release: u32, more: &str) -> String {
    format!(
        "name = 'web'\nbackend = 'process'\nsize = {size}\n{more}\n\
         machine.command = ['{{{{reeve.exe}}}}', 'demo-server', '--port', '{{{{reeve.port}}}}']\n\
         machine.env.RELEASE = '{release}'\n\
         health = {{ http = 'http://127.0.0.1:{{{{reeve.port}}}}/', interval = '250ms', timeout = '1m' }}"
    )
}

/// Starts a host, and waits until it has `size` machines at release 1.
pub fn host_with_web(stage: &Stage, size: u32) -> (Host, GroupStatus) {
    let host = launch(stage).start();
    host.apply(&web(size, 1, ""));
    let group = host.wait_steady("web");
    (host, group)
}

/// Adds a handler that runs this script in the stage's folder. Exit code 75 means pending.
pub fn handler(stage: &Stage, name: &str, keys: &str, script: &str) {
    let command = json!(["/bin/sh", "-c", format!("cd {}; {script}", stage.dir().display())]);
    let sidecar = format!(
        "module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\n{keys}\n\
         [settings]\ncommand = {command}\nretry_after = '500ms'"
    );
    stage.write(format!("policies.d/{name}.toml"), sidecar);
}

/// The releases that are running, sorted.
pub fn releases(stage: &Stage) -> Vec<String> {
    let mut releases: Vec<_> = stage.machines().iter().map(|it| it.env["RELEASE"].clone()).collect();
    releases.sort();
    releases
}

#[track_caller]
pub fn await_pause(host: &Host, words: &str) -> GroupStatus {
    let says = |group: &GroupStatus| group.waiting_on.iter().any(|line| line.contains(words));
    host.client().wait_group("web", words, |group| group.phase == Phase::Paused && says(group))
}
