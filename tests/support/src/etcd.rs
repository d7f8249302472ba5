//! A real etcd on loopback. A test that uses it first calls `require(Etcd::NEEDS)`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{certificates, free_port, tool, wait_for, wait_until};

/// What kind of etcd to start.
#[derive(Clone, Copy, Debug)]
pub struct EtcdSetup {
    pub members: usize,
    /// Clients must use TLS, and show a certificate.
    pub tls: bool,
    /// Clients must log in, and their tokens run out after two idle seconds.
    pub auth: bool,
    /// Each write waits for the disk, which other suites can keep busy for longer than a short lease.
    /// Without it, a member that is killed still loses nothing.
    pub synced: bool,
}

impl Default for EtcdSetup {
    fn default() -> Self {
        Self { members: 1, tls: false, auth: false, synced: false }
    }
}

/// The PEM files that a client needs.
pub struct EtcdTls {
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// A running etcd, which is killed and removed when it is dropped.
pub struct Etcd {
    setup: EtcdSetup,
    dir: TempDir,
    members: Vec<Member>,
    needs_login: bool,
}

struct Member {
    client_port: u16,
    peer_port: u16,
    process: Option<Child>,
}

impl Etcd {
    pub const NEEDS: &[&str] = &["etcd", "etcdctl"];
    /// With `auth`, a user who may touch only keys under `/reeve/`.
    pub const USER: &str = "reeve";
    pub const PASSWORD: &str = "correct-horse";

    /// Starts one member, without TLS or passwords.
    pub fn start() -> Self {
        Self::start_with(EtcdSetup::default())
    }

    /// Returns once every member is healthy.
    pub fn start_with(setup: EtcdSetup) -> Self {
        let member = |_| Member { client_port: free_port(), peer_port: free_port(), process: None };
        let members = (0..setup.members).map(member).collect();
        let mut etcd = Self { setup, dir: TempDir::new().unwrap(), members, needs_login: false };
        if setup.tls {
            etcd.write_certificates();
        }
        (0..setup.members).for_each(|index| etcd.restart(index));
        etcd.wait_until_healthy();
        if setup.auth {
            etcd.require_login();
        }
        etcd
    }

    /// Each member's `HOST:PORT`.
    pub fn endpoints(&self) -> Vec<String> {
        self.members.iter().map(|member| format!("127.0.0.1:{}", member.client_port)).collect()
    }

    /// The value for `--coordinator`.
    pub fn url(&self) -> String {
        format!("etcd://{}", self.endpoints().join(","))
    }

    pub fn tls(&self) -> Option<EtcdTls> {
        let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| self.dir.path().join(name));
        self.setup.tls.then_some(EtcdTls { ca, cert, key })
    }

    /// Kills a member with SIGKILL. Its data stays.
    pub fn kill(&mut self, index: usize) {
        if let Some(mut process) = self.members[index].process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Starts a member on its old ports and data. It does not wait, as there may be no quorum yet.
    pub fn restart(&mut self, index: usize) {
        self.kill(index);
        let peer_url = |member: &Member| format!("http://127.0.0.1:{}", member.peer_port);
        let peers = self.members.iter().enumerate().map(|(index, it)| format!("m{index}={}", peer_url(it)));
        let (client_url, own_peer_url) = (self.client_url(index), peer_url(&self.members[index]));
        let log = File::options().append(true).create(true).open(self.log_path(index)).unwrap();
        let mut command = Command::new(tool("etcd").expect("etcd is installed"));
        command.env_clear().current_dir(self.dir.path()).stdout(log.try_clone().unwrap()).stderr(log);
        command.args([
            "--name",
            &format!("m{index}"),
            "--initial-cluster",
            &peers.collect::<Vec<_>>().join(","),
        ]);
        command.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
        command.args(["--listen-peer-urls", &own_peer_url, "--initial-advertise-peer-urls", &own_peer_url]);
        if !self.setup.synced {
            command.arg("--unsafe-no-fsync");
        }
        if self.setup.auth {
            command.args(["--bcrypt-cost=4", "--auth-token-ttl=2"]);
        }
        if self.setup.tls {
            command.args(["--cert-file=cert.pem", "--key-file=key.pem", "--trusted-ca-file=ca.pem"]);
            command.arg("--client-cert-auth");
        }
        self.members[index].process = Some(command.spawn().expect("etcd starts"));
    }

    /// Stops a member with SIGSTOP: it accepts connections, and answers nothing.
    pub fn freeze(&self, index: usize) {
        self.signal(index, Signal::STOP);
    }

    pub fn thaw(&self, index: usize) {
        self.signal(index, Signal::CONT);
    }

    /// Waits until every member that has not been killed serves requests.
    pub fn wait_until_healthy(&mut self) {
        for index in 0..self.members.len() {
            wait_until("etcd to be healthy", || {
                let Some(process) = &mut self.members[index].process else { return true };
                let ended = process.try_wait().unwrap().is_some();
                assert!(!ended, "etcd ended:\n{}", fs::read_to_string(self.log_path(index)).unwrap());
                self.etcdctl_at(&self.client_url(index), &["endpoint", "health"]).status.success()
            });
        }
    }

    /// The member that is etcd's own leader.
    pub fn raft_leader(&self) -> usize {
        let leads = |index: &usize| {
            let output =
                self.etcdctl_at(&self.client_url(*index), &["endpoint", "status", "--write-out=json"]);
            let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            let status = &reply[0]["Status"];
            status["leader"].is_number() && status["leader"] == status["header"]["member_id"]
        };
        wait_for("etcd to have a leader", || self.running().find(leads))
    }

    /// Runs `etcdctl` with all rights, and returns what it printed.
    #[track_caller]
    pub fn etcdctl(&self, arguments: &[&str]) -> String {
        let urls: Vec<_> = self.running().map(|index| self.client_url(index)).collect();
        let output = self.etcdctl_at(&urls.join(","), arguments);
        assert!(
            output.status.success(),
            "etcdctl {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    fn etcdctl_at(&self, urls: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(tool("etcdctl").expect("etcdctl is installed"));
        command.env_clear().current_dir(self.dir.path()).args(["--endpoints", urls, "--dial-timeout=10s"]);
        if self.setup.tls {
            command.args(["--cacert=ca.pem", "--cert=cert.pem", "--key=key.pem"]);
        }
        if self.needs_login {
            command.arg(format!("--user=root:{}", Self::PASSWORD));
        }
        command.args(arguments).output().expect("etcdctl runs")
    }

    fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(|index| self.members[*index].process.is_some())
    }

    fn signal(&self, index: usize, signal: Signal) {
        let process = self.members[index].process.as_ref().expect("the member has not been killed");
        kill_process(Pid::from_child(process), signal).unwrap();
    }

    fn client_url(&self, index: usize) -> String {
        format!("{}://{}", if self.setup.tls { "https" } else { "http" }, self.endpoints()[index])
    }

    fn log_path(&self, index: usize) -> PathBuf {
        self.dir.path().join(format!("m{index}.log"))
    }

    /// One certificate serves the members and their clients.
    fn write_certificates(&self) {
        let files = self.tls().expect("TLS is on");
        for (path, pem) in [files.ca, files.cert, files.key].into_iter().zip(certificates("127.0.0.1")) {
            fs::write(path, pem).unwrap();
        }
    }

    /// Saves a snapshot of a cluster of one.
    pub fn save_snapshot(&self) {
        self.etcdctl(&["snapshot", "save", "snapshot.db"]);
    }

    /// Puts a cluster of one back to its snapshot.
    pub fn restore_snapshot(&mut self) {
        self.kill(0);
        fs::remove_dir_all(self.dir.path().join("m0.etcd")).unwrap();
        let peer = format!("http://127.0.0.1:{}", self.members[0].peer_port);
        let (cluster, own) =
            (format!("--initial-cluster=m0={peer}"), format!("--initial-advertise-peer-urls={peer}"));
        let restored = self.etcdctl_at(
            &self.client_url(0),
            &["snapshot", "restore", "snapshot.db", "--name=m0", &cluster, &own],
        );
        assert!(restored.status.success(), "{}", String::from_utf8_lossy(&restored.stderr));
        self.restart(0);
        self.wait_until_healthy();
    }

    /// Turns authentication on.
    pub fn require_login(&mut self) {
        for user in ["root", Self::USER] {
            self.etcdctl(&["user", "add", &format!("{user}:{}", Self::PASSWORD)]);
            self.etcdctl(&["role", "add", user]);
            self.etcdctl(&["user", "grant-role", user, user]);
        }
        self.etcdctl(&["role", "grant-permission", Self::USER, "--prefix", "readwrite", "/reeve/"]);
        self.etcdctl(&["auth", "enable"]);
        self.needs_login = true;
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|index| self.kill(index));
    }
}
