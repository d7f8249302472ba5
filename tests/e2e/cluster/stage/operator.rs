//! What these tests keep asking of hosts and of the command line.

use reeve_api::HostInfo;
use reeve_model::ports::coordinator::Leader;
use reeve_model::status::{GroupStatus, Phase};
use reeve_support::host::{Client, Host, TOKEN};
use reeve_support::{TIMEOUT, wait_until};

pub trait Operator {
    /// Runs a command that must succeed, and gives what it printed.
    fn ok(&self, arguments: &[&str]) -> String;
    /// Applies a group file, and waits until the group is steady.
    fn roll_out(&self, file: &str);
    fn leader(&self) -> Leader;
    /// Waits until the first group is in this phase.
    fn until_phase(&self, phase: Phase) -> GroupStatus;
}

impl Operator for Client {
    #[track_caller]
    fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).success().to_owned()
    }

    #[track_caller]
    fn roll_out(&self, file: &str) {
        self.ok(&["apply", file, "--wait"]);
    }

    #[track_caller]
    fn leader(&self) -> Leader {
        self.run(&["leader", "--json"]).json()
    }

    #[track_caller]
    fn until_phase(&self, phase: Phase) -> GroupStatus {
        self.wait_status(&format!("the group to be {phase}"), |status| {
            status.groups.into_iter().next().filter(|group| group.phase == phase)
        })
    }
}

pub trait Peer {
    /// What it says of itself.
    fn about(&self) -> HostInfo;
    fn until_following(&self, leader: &Host);
    fn until_logged(&self, text: &str);
    /// Waits until it knows no leader, for a reason that holds these words.
    fn until_leaderless(&self, cause: &str);
    /// Stops it with SIGTERM.
    fn stop(self);
}

impl Peer for Host {
    fn about(&self) -> HostInfo {
        http().get(format!("{}/v1/host", self.url())).bearer_auth(TOKEN).send().unwrap().json().unwrap()
    }

    #[track_caller]
    fn until_following(&self, leader: &Host) {
        wait_until("the host to follow", || self.about().leader.is_some_and(|it| it.url == leader.url()));
    }

    #[track_caller]
    fn until_logged(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    #[track_caller]
    fn until_leaderless(&self, cause: &str) {
        self.until_logged(cause);
        wait_until("the host to have no leader", || {
            self.about().leaderless.is_some_and(|it| it.contains(cause))
        });
    }

    #[track_caller]
    fn stop(mut self) {
        assert!(self.terminate().success());
    }
}

/// An HTTP client that, unlike the command line, never tries again.
pub fn http() -> reqwest::blocking::Client {
    // This also installs the cryptography that reqwest needs.
    reeve_api::Transport::new(None).unwrap();
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap()
}
