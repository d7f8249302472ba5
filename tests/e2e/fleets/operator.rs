//! One host, and the commands that the tests give it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use reeve_model::status::{GroupStatus, Phase, Status};
use reeve_support::host::{Host, Output, Stage};
use serde_json::json;

/// A link to the binary, which a build with other features would replace while the tests run.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = env::var_os("CARGO_BIN_EXE_reeve").unwrap_or(env!("CARGO_BIN_EXE_reeve").into());
    let name = if cfg!(feature = "ec2") { "reeve-with-ec2" } else { "reeve-without-ec2" };
    let link = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let staged = link.with_extension(std::process::id().to_string());
    fs::hard_link(built, &staged).and_then(|()| fs::rename(&staged, &link)).expect("a link to the binary");
    // Renaming does nothing if both names are one file already.
    let _ = fs::remove_file(staged);
    link
});

pub struct Reeve {
    host: Host,
    stage: Stage,
}

impl Reeve {
    pub fn start(environment: &[(&str, String)]) -> Self {
        let stage = Stage::new(&*BINARY);
        Self { host: start_host(&stage, environment), stage }
    }

    /// Starts a second host of the cluster, and waits until the leader lists it.
    pub fn start_follower(&self, environment: &[(&str, String)]) -> Host {
        let follower = start_host(&self.stage, environment);
        self.host.client().wait_hosts(2);
        follower
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    pub fn host(&mut self) -> &mut Host {
        &mut self.host
    }

    /// Kills the host, and starts it again.
    pub fn restart(&mut self) {
        self.host.restart();
    }

    /// Runs a command that must succeed, and gives its output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        self.host.run(arguments).success().to_owned()
    }

    /// Runs a command that must fail, and gives its error.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str]) -> String {
        error_text(self.host.run(arguments))
    }

    #[track_caller]
    pub fn refuses_file(&self, file: &str) -> String {
        error_text(self.host.client().apply(file, &[]))
    }

    #[track_caller]
    pub fn apply(&self, file: &str) {
        self.host.apply(file);
    }

    /// What `reeve plan` prints for a file.
    #[track_caller]
    pub fn plan(&self, file: &str) -> String {
        self.run(&["plan", self.stage.write("planned.toml", file).to_str().unwrap()])
    }

    /// Applies a file, and waits until its group is steady.
    #[track_caller]
    pub fn converge(&self, file: &str) {
        self.host.client().apply(file, &["--wait"]).success();
    }

    /// Destroys a group, and waits until it is gone.
    #[track_caller]
    pub fn destroy(&self, name: &str) {
        self.run(&["destroy", name, "--yes"]);
        let is_gone = |status: Status| status.groups.iter().all(|group| group.name.as_str() != name);
        self.host.client().wait_status("the group to go", |status| is_gone(status).then_some(()));
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        self.host.status()
    }

    #[track_caller]
    pub fn group(&self, name: &str) -> GroupStatus {
        self.until(name, "to show", |_| true)
    }

    /// One field of each machine of a group that has it, such as `backend_id`.
    #[track_caller]
    pub fn each(&self, group: &str, field: &str) -> BTreeSet<String> {
        let machines = self.group(group).machines;
        machines.iter().filter_map(|machine| Some(json!(machine)[field].as_str()?.to_owned())).collect()
    }

    /// One field of a group's only machine.
    #[track_caller]
    pub fn only(&self, group: &str, field: &str) -> String {
        let mut all = self.each(group, field);
        assert_eq!(all.len(), 1, "{all:?}");
        all.pop_first().unwrap()
    }

    #[track_caller]
    pub fn until(&self, group: &str, what: &str, holds: impl FnMut(&GroupStatus) -> bool) -> GroupStatus {
        self.host.client().wait_group(group, what, holds)
    }

    #[track_caller]
    pub fn until_steady(&self, group: &str) {
        self.until(group, "to be steady", |group| group.phase == Phase::Steady);
    }

    /// Waits until a group waits on, or warns of, something with these words.
    #[track_caller]
    pub fn until_it_says(&self, group: &str, words: &str) {
        self.until(group, &format!("to say {words:?}"), |group| {
            group.waiting_on.iter().chain(&group.warnings).any(|line| line.contains(words))
        });
    }
}

fn start_host(stage: &Stage, environment: &[(&str, String)]) -> Host {
    environment.iter().fold(stage.host(), |launch, (name, value)| launch.env(name, value)).start()
}

#[track_caller]
fn error_text(output: Output) -> String {
    assert_eq!(output.code, Some(1), "{output}");
    output.stderr
}
