//! The examples that put real services around a group, each run as its README says, on a private network.
//!
//! An example judges itself by what its service shows. These tests require the figures that it prints.

use std::env;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use reeve_support::docker::{self, Dockerd, Network};
use reeve_support::host::Stage;
use reeve_support::{Permit, assert_says, require, tool, tools_dir, workspace_dir};

const REEVE: &str = env!("CARGO_BIN_EXE_reeve");
const NEEDS: &[&str] = &["root", "busybox", "ip", "unshare", "curl", "jq", "python3"];

/// Runs `examples/NAME/run` on this thread's network, and gives what it printed.
fn run(name: &str, arguments: &[&str], programs: &[&str], engine: Option<&Dockerd>) -> String {
    let stage = Stage::new(REEVE);
    let folders = programs.iter().map(|program| tool(program).unwrap()).chain([REEVE.into()]);
    let folders = folders.map(|program| program.parent().unwrap().to_owned());
    let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let log = stage.path("output/run.log");
    let file = File::create(&log).unwrap();
    let mut command = Command::new("timeout");
    command.arg("15m").arg(workspace_dir().join("examples").join(name).join("run")).args(arguments);
    command.envs(stage.client().command(&[""]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.envs(engine.map(|engine| ("DOCKER_HOST", engine.host())));
    command.env("PATH", path).env("HOME", stage.path("home")).env("TMPDIR", stage.dir());
    command.env("GOCACHE", tools_dir().join("go-cache")).env("GOPROXY", "off").env("GOTOOLCHAIN", "local");
    let status =
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).status().unwrap();
    assert!(status.success(), "the example ended with {status}");
    assert_eq!(stage.machines(), [], "the example has left machines behind");
    let printed = fs::read_to_string(log).unwrap();
    println!("{printed}");
    printed
}

/// `None` if this computer lacks a program.
fn run_with_processes(name: &str, programs: &[&str]) -> Option<String> {
    let _permit = require(&[NEEDS, programs].concat()).then(Permit::acquire)?;
    let network = Network::start();
    let _inside = network.enter();
    Some(run(name, &[], programs, None))
}

/// The number that starts the line which ends with these words.
#[track_caller]
fn figure(printed: &str, end: &str) -> u32 {
    let line = printed.lines().find(|line| line.ends_with(end));
    line.and_then(|line| line.split(' ').next()?.parse().ok()).unwrap_or_else(|| panic!("no {end:?}"))
}

fn check_traefik(printed: &str) {
    assert!(figure(printed, " requests, 0 failed") >= 10_000);
    assert_says(printed, &["release 1 answered from 3 machines", "release 3 answered from 3 machines"]);
    // The last status before the leader is killed.
    assert_says(printed.split("== Kill the leader").nth(1).unwrap(), &["web  updating"]);
}

#[test]
fn behind_traefik_no_request_to_a_process_fails() {
    run_with_processes("traefik", &["traefik"]).inspect(|printed| check_traefik(printed));
}

#[test]
fn behind_traefik_no_request_to_a_container_fails() {
    let Some(_permit) = require(&[NEEDS, docker::NEEDS, &["traefik"]].concat()).then(Permit::acquire) else {
        return;
    };
    let engine = Dockerd::start();
    let _inside = engine.enter();
    engine.docker(&["tag", docker::IMAGE, "busybox:1.36"]);
    check_traefik(&run("traefik", &["containers"], &["traefik"], Some(&engine)));
    assert_eq!(engine.docker(&["ps", "--all", "--quiet"]), "");
}

#[test]
fn prometheus_finds_its_targets_and_the_gate_undoes_promotes_and_holds() {
    let Some(printed) = run_with_processes("canary", &["prometheus"]) else { return };
    let releases: Vec<_> =
        printed.lines().filter_map(|line| line.strip_prefix("The machines run: ")).collect();
    assert_eq!(releases, ["1 1 1", "3 3 3", "3 3 4", "4 4 4"]);
    assert_says(&printed, &["Prometheus scrapes three machines", "above the max of 0.01", "cannot be read"]);
}

#[test]
fn an_etcd_cluster_is_replaced_with_its_leader_last_and_loses_no_write() {
    let Some(printed) = run_with_processes("etcd", &["etcd", "etcdctl", "prometheus", "go"]) else { return };
    assert!(figure(&printed, " 0 lost") >= 50);
    assert_eq!((printed.matches(" is removed").count(), printed.matches(" hands over").count()), (3, 1));
    assert_says(&printed, &["etcd's leader went last"]);
}

#[test]
fn hooks_keep_the_servers_of_haproxy_and_caddy_and_neither_sends_to_a_stopped_machine() {
    for (name, programs) in [("haproxy", &["haproxy", "socat"][..]), ("caddy", &["caddy"])] {
        let Some(printed) = run_with_processes(name, programs) else { continue };
        assert!(figure(&printed, " requests, 0 failed") >= 100);
        assert_says(&printed, &["release 1 answered", "release 2 answered from 3 machines"]);
    }
}
