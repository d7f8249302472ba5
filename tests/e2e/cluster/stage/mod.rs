//! A cluster for one test: its coordinator, its hosts and its machines.

mod coordinator;
mod ledger;
mod link;
mod operator;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use coordinator::{Coordinator, Kind};
pub use ledger::{Ledger, Machine};
use link::Link;
pub use operator::{Operator, Peer, http};
use reeve_support::host::{Client, Host, Launch, Stage, TOKEN};
use reeve_support::{Permit, wait_for};

/// For tests that wait for a lease to run out. Less would let a busy computer lose leases by itself.
pub const SHORT_LEASE: (&str, &str) = ("REEVE_LEASE_TTL", "3s");
/// For all others, in which only the test may change the leader.
const LONG_LEASE: (&str, &str) = ("REEVE_LEASE_TTL", "15s");
/// The health check of a machine that is a host.
pub const HOST_CHECK: &str = "http = 'http://127.0.0.1:{{reeve.port}}/healthz'";

/// Environment variables.
type Settings = BTreeMap<&'static str, String>;

pub struct Cluster {
    pub ledger: Ledger,
    pub stage: Arc<Stage>,
    pub coordinator: Coordinator,
    /// For every host and client.
    settings: Settings,
    _permit: Permit,
}

impl Cluster {
    /// `None` if the coordinator is not installed.
    pub fn on(kind: Kind) -> Option<Self> {
        kind.is_installed().then(|| Self::with(|state| kind.start(state)))
    }

    pub fn on_file() -> Self {
        Self::with(|state| Kind::File.start(state))
    }

    /// `start` is given the state directory.
    pub fn with(start: impl FnOnce(&Path) -> Coordinator) -> Self {
        let permit = Permit::acquire();
        let stage = Arc::new(Stage::new(env!("CARGO_BIN_EXE_reeve")));
        std::fs::create_dir_all(stage.state_dir()).unwrap();
        // Machines that are hosts inherit nothing, so they need these spelled out.
        let settings = [
            ("REEVE_TOKEN", TOKEN.into()),
            ("REEVE_STATE_DIR", stage.state_dir().display().to_string()),
            ("REEVE_POLICY_DIR", stage.policy_dir().display().to_string()),
            ("DOCKER_HOST", format!("unix://{}", stage.path("no-docker.sock").display())),
            ("REEVE_CACHE_DIR", stage.cache_dir().display().to_string()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            (LONG_LEASE.0, LONG_LEASE.1.into()),
        ];
        let (ledger, coordinator) = (Ledger::new(stage.clone()), start(&stage.state_dir()));
        Self { ledger, stage, coordinator, settings: settings.into(), _permit: permit }
    }

    /// Sets a variable for all hosts and clients that start from now on.
    pub fn set(&mut self, (name, value): (&'static str, &str)) {
        self.settings.insert(name, value.into());
    }

    /// Writes a new file, and gives its path.
    pub fn file(&self, ending: &str, content: &str) -> String {
        self.stage.write(self.new_path(ending), content).display().to_string()
    }

    fn new_path(&self, ending: &str) -> PathBuf {
        self.stage.path(format!("{:08x}-{ending}", fastrand::u32(..)))
    }

    fn host_settings(&self) -> Settings {
        self.settings.clone().into_iter().chain(self.coordinator.settings()).collect()
    }

    pub fn launch(&self) -> Launch {
        self.host_settings().iter().fold(self.stage.host(), |launch, (name, value)| launch.env(name, value))
    }

    pub fn host(&self) -> Host {
        self.launch().start()
    }

    /// Starts a host that has no policies, and keeps those that it gets in this folder.
    pub fn bare_host(&self, folder: &str) -> Host {
        self.launch().without_policies(folder).start()
    }

    /// Starts a host that reaches the coordinator through a link of its own.
    pub fn linked_host(&self) -> (Host, Link) {
        let (link, (name, value)) = self.coordinator.link(&self.new_path("link"));
        (self.launch().env(name, value).start(), link)
    }

    /// Starts hosts one by one, so that the first leads.
    pub fn hosts<const COUNT: usize>(&self) -> [Host; COUNT] {
        std::array::from_fn(|_| {
            let host = self.host();
            host.client().leader();
            host
        })
    }

    pub fn client(&self, urls: &[&str]) -> Client {
        self.stage.client().env("REEVE_URL", urls.join(","))
    }

    /// Waits until the coordinator publishes the URL of one of these hosts.
    #[track_caller]
    pub fn leader_among<'a>(&self, hosts: &'a [Host]) -> &'a Host {
        wait_for("one of the hosts to lead", || {
            let url = self.coordinator.published_url()?;
            hosts.iter().find(|host| host.url() == url)
        })
    }

    /// The file of a group `web`, whose machines do nothing.
    pub fn web(&self, size: usize, release: &str) -> String {
        let head = format!("name = 'web'\nsize = {size}");
        self.group(&head, &["sleep", "900"], [("RELEASE", release.into())].into(), "")
    }

    /// The file of a group `hosts`, whose machines are hosts of this cluster.
    pub fn group_of_hosts(&self, size: &str, release: &str, tables: &str) -> String {
        let mut settings = self.host_settings();
        settings.insert("RELEASE", release.into());
        let command = ["{{reeve.exe}}", "serve", "--listen", "127.0.0.1:{{reeve.port}}"];
        let tables = format!("[health]\n{HOST_CHECK}\ninterval = '200ms'\n{tables}");
        self.group(&format!("name = 'hosts'\n{size}"), &command, settings, &tables)
    }

    fn group(&self, head: &str, program: &[&str], env: Settings, tables: &str) -> String {
        let script = self.ledger.script();
        let command = [&["/bin/sh", &script, "machine"], program].concat();
        let env: String = env.iter().map(|(name, value)| format!("env.{name} = {value:?}\n")).collect();
        let file = format!("{head}\nbackend = 'process'\n[machine]\ncommand = {command:?}\n{env}{tables}\n");
        self.file("group.toml", &file)
    }
}
