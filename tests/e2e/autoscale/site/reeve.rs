//! One host, and what these tests ask of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reeve_model::status::{GroupStatus, Phase};
use reeve_support::host::{Host, Stage};
use reeve_support::wait_until;

/// A second name for the binary, since a build with other features may replace it during the run.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let link = Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!("reeve-for-", env!("CARGO_CRATE_NAME")));
    let _ = fs::remove_file(&link);
    fs::hard_link(env!("CARGO_BIN_EXE_reeve"), &link).expect("a link to the binary");
    link
});

pub struct Reeve {
    pub host: Host,
    pub stage: Stage,
}

impl Reeve {
    /// Takes the binary as it is now, for all later hosts.
    pub fn pin_binary() {
        LazyLock::force(&BINARY);
    }

    pub fn start(environment: &[(&str, String)]) -> Self {
        let stage = Stage::new(&*BINARY);
        let host =
            environment.iter().fold(stage.host(), |launch, (name, value)| launch.env(name, value)).start();
        Self { host, stage }
    }

    /// Applies a group file in which semicolons stand for the ends of lines.
    #[track_caller]
    pub fn apply(&self, file: &str) {
        self.host.apply(&file.replace(';', "\n"));
    }

    /// All that a command prints, however it ends.
    pub fn says(&self, arguments: &[&str]) -> String {
        self.host.run(arguments).to_string()
    }

    #[track_caller]
    pub fn group(&self, name: &str) -> GroupStatus {
        self.host.client().wait_group(name, "to exist", |_| true)
    }

    #[track_caller]
    pub fn until_steady(&self, name: &str, size: usize) {
        self.host.client().wait_group(name, &format!("to be steady at {size}"), |group| {
            group.phase == Phase::Steady && group.machines.len() == size
        });
    }

    /// Waits for one warning that has all of these words.
    #[track_caller]
    pub fn until_warned(&self, name: &str, words: &[&str]) {
        self.host.client().wait_group(name, &format!("to warn of {words:?}"), |group| {
            group.warnings.iter().any(|warning| words.iter().all(|words| warning.contains(words)))
        });
    }

    /// Waits until a policy gives this reason in the group's latest decision.
    #[track_caller]
    pub fn until_decided(&self, name: &str, reason: &str) {
        wait_until(&format!("a policy to say {reason:?}"), || {
            let explained = self.host.run(&["explain", name, "--json"]).stdout;
            let explained: serde_json::Value = serde_json::from_str(&explained).unwrap_or_default();
            explained["decisions"].to_string().contains(reason)
        });
    }
}
