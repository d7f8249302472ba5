//! One host on a stage, with the folders through which tests steer the scripts in `scripts/`.

use std::fs;
use std::path::PathBuf;

use reeve_model::status::Phase;
use reeve_support::host::{Host, MachineProcess, Output, Stage};
use reeve_support::{wait_for, wait_until, workspace_dir};
use serde_json::{Value, json};

use crate::group_file::GroupFile;
use crate::ledger::Ledger;

pub const REEVE: &str = env!("CARGO_BIN_EXE_reeve");

pub fn script(name: &str) -> PathBuf {
    workspace_dir().join("tests/e2e/core/scripts").join(name)
}

pub fn ids(machines: &[MachineProcess]) -> Vec<&str> {
    machines.iter().map(|machine| machine.id.as_str()).collect()
}

/// Where a method names no group, it is about `web`.
pub struct Harness {
    pub host: Host,
    pub stage: Stage,
}

impl Harness {
    pub fn new() -> Self {
        let stage = Stage::new(REEVE);
        ["up", "switches", "secrets"].iter().for_each(|folder| fs::create_dir(stage.path(folder)).unwrap());
        Self { host: stage.host().args(&["--secret-dir", "secrets"]).start(), stage }
    }

    /// Returns once the new host leads.
    pub fn crash_and_restart(&mut self) {
        self.host.restart();
        self.host.client().wait_status("the host to lead", Some);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.stage.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn run(&self, line: &str) -> Output {
        self.host.run(&line.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> String {
        self.run(line).success().to_owned()
    }

    /// The error of a command that must exit with 1.
    #[track_caller]
    pub fn fail(&self, line: &str) -> String {
        let output = self.run(line);
        output.failure(1, "");
        output.stderr
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    #[track_caller]
    pub fn group(&self) -> Value {
        self.json("status web")["groups"][0].take()
    }

    /// Returns the file's name.
    pub fn write(&self, file: GroupFile) -> String {
        let name = format!("{}.toml", file.name);
        self.stage.write(&name, file.text(self.stage.dir()));
        name
    }

    #[track_caller]
    pub fn apply(&self, file: GroupFile) {
        self.succeed(&format!("apply {}", self.write(file)));
    }

    /// Runs `apply --wait`, and returns the machines of all groups.
    #[track_caller]
    pub fn settle(&self, file: GroupFile) -> Vec<MachineProcess> {
        self.succeed(&format!("apply {} --wait", self.write(file)));
        self.running()
    }

    /// The error of an `apply --wait` that must fail.
    #[track_caller]
    pub fn halt(&self, file: GroupFile) -> String {
        self.fail(&format!("apply {} --wait", self.write(file)))
    }

    /// Applies a file that must leave the group blocked, and returns what it waits on.
    #[track_caller]
    pub fn block(&self, file: GroupFile) -> String {
        self.apply(file);
        let group = self.host.client().wait_group("web", "to be blocked", |it| it.phase == Phase::Blocked);
        group.waiting_on.join("\n")
    }

    #[track_caller]
    pub fn steady(&self) -> Vec<MachineProcess> {
        self.host.wait_steady("web");
        self.running()
    }

    /// Waits until the group says that it waits on this.
    #[track_caller]
    pub fn await_waiting_on(&self, words: &str) {
        let says = |line: &String| line.contains(words);
        self.host
            .client()
            .wait_group("web", &format!("to say {words:?}"), |it| it.waiting_on.iter().any(says));
    }

    pub fn running(&self) -> Vec<MachineProcess> {
        self.stage.machines()
    }

    /// The releases that are running, sorted.
    pub fn releases(&self) -> Vec<String> {
        let mut releases: Vec<_> = self.running().iter().map(|it| it.env["RELEASE"].clone()).collect();
        releases.sort();
        releases
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::parse(&self.read("ledger"))
    }

    #[track_caller]
    pub fn await_actions(&self, action: &str, count: usize) {
        wait_until(&format!("{count} times {action}"), || self.ledger().count(action) >= count);
    }

    /// Makes the machine fail its check.
    pub fn make_unhealthy(&self, machine: &MachineProcess) {
        fs::remove_file(self.path("up").join(&machine.id)).unwrap();
    }

    pub fn make_healthy(&self, machine: &MachineProcess) {
        fs::write(self.path("up").join(&machine.id), "").unwrap();
    }

    pub fn switch_on(&self, name: &str) {
        fs::write(self.path("switches").join(name), "").unwrap();
    }

    pub fn switch_off(&self, name: &str) {
        fs::remove_file(self.path("switches").join(name)).unwrap();
    }

    pub fn policy_file(&self, name: &str) -> PathBuf {
        self.stage.policy_dir().join(name)
    }

    /// Null if the host does not know of it, or has yet to compile it.
    pub fn policy(&self, name: &str) -> Value {
        let policies = self.json("policy list");
        let mut settled = policies.as_array().unwrap().iter().filter(|it| it["state"] != "compiling");
        settled.find(|it| it["name"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn await_policy_error(&self, name: &str) -> String {
        wait_for("the policy's error", || self.policy(name)["error"].as_str().map(str::to_owned))
    }

    /// Writes a sidecar, and waits until it has changed the policy in force.
    #[track_caller]
    pub fn sidecar(&self, name: &str, text: &str) {
        let summary =
            |policy: Value| ["files", "allow", "on_failure", "settings"].map(|key| policy[key].clone());
        let before = summary(self.policy(name));
        self.stage.write(self.policy_file(&format!("{name}.toml")), text);
        wait_until(&format!("{name} to load"), || {
            let policy = self.policy(name);
            assert!(policy["state"] != "rejected", "{policy}");
            !policy.is_null() && summary(policy) != before
        });
    }

    #[track_caller]
    pub fn install(&self, name: &str, component: &[u8], sidecar: &str) {
        self.stage.write(self.policy_file(&format!("{name}.wasm")), component);
        self.sidecar(name, sidecar);
        wait_until("both files to load", || {
            self.policy(name)["files"].as_array().is_some_and(|it| it.len() == 2)
        });
    }

    /// Installs `scripts/hook.sh` as a handler. The switches `NAME-pending` and `NAME-failing` steer it.
    #[track_caller]
    pub fn hook(&self, name: &str, keys: &str, settings: &str) {
        let command = json!(["/bin/sh", script("hook.sh"), self.stage.dir(), name]);
        let head = format!("module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\n{keys}");
        self.sidecar(
            name,
            &format!("{head}\n[settings]\ncommand = {command}\nretry_after = '100ms'\n{settings}"),
        );
    }

    #[track_caller]
    pub fn webhook(&self, origin: &str, settings: &str) {
        let head = format!("module = 'builtin:webhook'\nallow.http = ['{origin}']");
        self.sidecar("cmdb", &format!("{head}\n[settings]\n{settings}"));
    }
}
