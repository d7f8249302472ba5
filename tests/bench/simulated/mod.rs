//! A host whose machines exist only in its own memory. All else is real: the controller, the
//! sandbox, the `file` coordinator with its synced writes, the journal, the API and the clock.
//!
//! It is a process of its own, so that what it uses can be measured. It takes group files from the
//! `reeve` binary, and answers a [`Request`] on each line of its standard input.

mod backend;
mod host;
mod meters;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use reeve_support::host::{Client, Stage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::host::serve;
pub use self::meters::Totals;
use crate::usage::Process;

pub const COMMAND: &str = "be-a-simulated-host";

/// What every machine is labelled with.
pub const LABELS: [(&str, &str); 5] = [
    ("app", "shop"),
    ("team", "payments"),
    ("stage", "production"),
    ("tier", "web"),
    ("region", "eu-west-1"),
];

#[derive(Serialize, Deserialize)]
enum Request {
    Totals,
    /// Has the backend listed, and answers with the time until this many groups have had a pass.
    Pass(u64),
    /// Answers with the id of a machine, taken at random.
    Pick,
    /// Answers with whether this machine runs.
    Runs(String),
    /// Answers with how many machines there are of each release.
    Releases,
}

pub struct SimulatedHost {
    child: Child,
    answers: BufReader<ChildStdout>,
    pub client: Client,
    pub stage: Stage,
}

impl SimulatedHost {
    pub fn start() -> Self {
        let stage = crate::stage();
        let mut command = Command::new(crate::own_path());
        let mut child = command
            .arg(COMMAND)
            .arg(stage.dir())
            .arg(stage.cache_dir())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap());
        let url: String = read(&mut answers);
        Self { child, answers, client: stage.client().env("REEVE_URL", url), stage }
    }

    /// A host with one steady group, `web`.
    pub fn with_group(size: usize) -> Self {
        let mut host = Self::start();
        host.roll_out(size, 0);
        host
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    /// Brings the group `web` to this size and release.
    pub fn roll_out(&mut self, size: usize, release: usize) {
        self.apply("web", size, release, &["--wait", "--timeout", "1h"]);
        self.assert_fleet(size, release);
    }

    pub fn assert_fleet(&mut self, size: usize, release: usize) {
        assert_eq!(self.ask::<Vec<(String, usize)>>(Request::Releases), [(release.to_string(), size)]);
    }

    /// Makes groups of this size, all at once, and waits until each is steady.
    pub fn add_groups(&self, count: usize, size: usize) {
        for flags in [&[][..], &["--wait", "--timeout", "1h"]] {
            (0..count).for_each(|number| self.apply(&format!("web{number}"), size, 0, flags));
        }
    }

    /// Applies a group with five labels, a health check and a lifetime.
    pub fn apply(&self, name: &str, size: usize, release: usize, flags: &[&str]) {
        let labels: String =
            LABELS.iter().map(|(key, value)| format!("labels.{key} = '{value}'\n")).collect();
        let text = format!(
            "name = '{name}'\nbackend = 'docker'\nsize = {size}\n[machine]\nimage = '{release}'\n{labels}\
             [health]\ntcp = '{{{{reeve.ip}}}}:80'\n[disruption]\nmax_surge = '10%'\n\
             [policies.max-lifetime]\nmax_age = '30d'\n"
        );
        self.stage.write("group.toml", text);
        let output = self.client.command(&["apply", "group.toml"]).args(flags).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn totals(&mut self) -> Totals {
        self.ask(Request::Totals)
    }

    pub fn time_a_pass(&mut self, groups: usize) -> Duration {
        self.ask(Request::Pass(groups as u64))
    }

    pub fn any_machine(&mut self) -> String {
        self.ask(Request::Pick)
    }

    pub fn runs(&mut self, machine: String) -> bool {
        self.ask(Request::Runs(machine))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: Request) -> T {
        writeln!(self.child.stdin.as_mut().unwrap(), "{}", serde_json::json!(request)).unwrap();
        read(&mut self.answers)
    }
}

impl Drop for SimulatedHost {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn read<T: DeserializeOwned>(answers: &mut impl BufRead) -> T {
    serde_json::from_str(&answers.lines().next().expect("the simulated host has ended").unwrap()).unwrap()
}
