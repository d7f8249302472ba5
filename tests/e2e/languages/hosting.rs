//! Components of each language in a running host.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reeve_model::status::{PolicyState, Status};
use reeve_support::etcd::Etcd;
use reeve_support::host::{Host, Stage};
use reeve_support::swarm::Swarm;
use reeve_support::{docker, require, wait_until};

use crate::folder::{GO, LANGUAGES, PYTHON, all_installed, compiled};

/// Compiling Python on a busy machine can take far longer than anything else that a test waits for.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(900);
/// How often the other group is made to grow meanwhile.
const LAUNCH_INTERVAL: Duration = Duration::from_secs(1);

pub fn stage() -> Stage {
    Stage::new(env!("CARGO_BIN_EXE_reeve"))
}

/// A host that need not compile again what another test has.
pub fn start_warm(stage: &Stage) -> Host {
    stage.host().env("REEVE_CACHE_DIR", compiled()).start()
}

/// `sizing` is the keys that say how many machines there are.
pub fn group(name: &str, sizing: &str, release: u32) -> String {
    let machine = format!("[machine]\ncommand = ['sleep', '3600']\nenv.RELEASE = '{release}'");
    format!("name = '{name}'\nbackend = 'process'\n{sizing}\n{machine}\n")
}

fn is_active(status: &Status, policy: &str) -> bool {
    status.policies.iter().any(|it| it.info.name.as_str() == policy && it.state == PolicyState::Active)
}

pub fn wait_active(host: &Host, policy: &str) {
    host.client()
        .wait_status(&format!("{policy} to load"), |status| is_active(&status, policy).then_some(()));
}

/// Compiles a module for the warm hosts, which may take longer than a test waits for one.
fn compiled_ahead(module: &[u8]) -> &[u8] {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    reeve_wasm::Sandbox::new(Some(&compiled())).unwrap().load("ahead", module, None).unwrap();
    module
}

/// Installs a Python policy through a follower, and has a host that was not there yet lead with it.
fn assert_python_reaches_a_later_leader(coordinator: &[(&str, String)]) {
    let stage = stage();
    let file = stage.write("floor.wasm", compiled_ahead(PYTHON.floor())).display().to_string();
    let start = |name: &str| {
        let launch = stage.host().env("REEVE_CACHE_DIR", compiled()).without_policies(name);
        let host = coordinator.iter().fold(launch, |launch, (name, value)| launch.env(name, value)).start();
        host.run(&["leader"]).success();
        host
    };
    let mut hosts = [start("first"), start("second")];
    hosts[1].run(&["policy", "install", &file]).success();
    let late = start("third");
    wait_until("every host to have it", || {
        late.run(&["policy", "list"]).stdout.lines().any(|it| it.starts_with("floor") && it.ends_with("3/3"))
    });
    hosts.iter_mut().rev().for_each(|host| assert!(host.terminate().success()));
    late.apply(&group("web", "size = 1\nmin = 1\nmax = 5", 1));
    wait_until("the policy to add a machine", || stage.machines().len() == 2);
}

#[test]
fn a_python_policy_reaches_a_later_leader_on_file() {
    if PYTHON.is_installed() {
        assert_python_reaches_a_later_leader(&[]);
    }
}

#[test]
fn a_python_policy_reaches_a_later_leader_on_etcd() {
    if PYTHON.is_installed() && require(Etcd::NEEDS) {
        let etcd = Etcd::start();
        assert_python_reaches_a_later_leader(&[("REEVE_COORDINATOR", etcd.url())]);
    }
}

#[test]
fn a_python_policy_reaches_a_later_leader_on_swarm() {
    if PYTHON.is_installed() && require(docker::NEEDS) {
        let swarm = Swarm::start();
        assert_python_reaches_a_later_leader(&[
            ("REEVE_COORDINATOR", "swarm".into()),
            ("DOCKER_HOST", swarm.manager.host()),
        ]);
    }
}

#[test]
fn a_scaffold_in_each_language_acts_once_it_is_copied_into_a_running_host() {
    for language in LANGUAGES.into_iter().chain([&GO]).filter(|language| language.is_installed()) {
        let (component, stage) = (compiled_ahead(language.floor()), stage());
        let host = start_warm(&stage);
        host.apply(&group("web", "size = 1\nmin = 1\nmax = 5", 1));
        host.wait_steady("web");
        assert_eq!(stage.machines().len(), 1);

        fs::write(stage.policy_dir().join("floor.wasm"), component).unwrap();
        wait_until(&format!("the {} policy to add a machine", language.name), || stage.machines().len() == 2);
    }
}

#[test]
fn one_chain_mixes_languages_in_priority_order() {
    if !all_installed() {
        return;
    }
    let (components, stage) = (LANGUAGES.map(|language| compiled_ahead(language.survey())), stage());
    let ledger = stage.path("ledger");
    // Neither the order of their names nor its reverse.
    for ((language, component), priority) in LANGUAGES.into_iter().zip(components).zip([30, 10, 40, 20]) {
        let name = language.name;
        let note = format!("echo {name} $0 >> {}", ledger.display());
        let sidecar = format!(
            "priority = {priority}\nscope = 'all'\non_failure = 'block'\nallow.exec = ['/bin/sh']\n\
             settings.command = ['/bin/sh', '-c', '{note}']"
        );
        stage.write(format!("policies.d/{name}.toml"), sidecar);
        stage.write(format!("policies.d/{name}.wasm"), component);
    }
    let host = start_warm(&stage);
    LANGUAGES.iter().for_each(|language| wait_active(&host, language.name));
    host.apply(&group("web", "size = 1", 1));
    host.wait_steady("web");
    let old = stage.machines().remove(0);

    host.apply(&group("web", "size = 1", 2));
    wait_until("the old machine to go", || !stage.machines().contains(&old));
    let expected = ["js", "rust", "c", "python"].map(|name| format!("{name} {}\n", old.id));
    assert_eq!(fs::read_to_string(ledger).unwrap(), expected.concat());
}

#[test]
fn loading_python_delays_neither_the_lease_nor_another_group_and_a_restart_uses_the_cache() {
    if !PYTHON.is_installed() {
        return;
    }
    let (component, stage) = (PYTHON.floor(), stage().with_own_cache());
    assert!(component.len() > 17_000_000);
    let mut host = stage.start();
    host.apply(&group("scaled", "size = 1\nmin = 1\nmax = 5", 1));
    host.apply(&group("other", "size = 1", 1));
    host.wait_steady("scaled");
    host.wait_steady("other");
    // It would take the lease if the leader were once late to renew it.
    let mut standby = stage.host().env("REEVE_POLICY_DIR", stage.path("no-policies")).start();
    let epoch = host.status().leader.epoch;

    stage.write("policies.d/floor.wasm", component);
    let (started, mut slowest) = (Instant::now(), Duration::ZERO);
    for size in 2.. {
        let asked = Instant::now();
        host.run(&["scale", "other", &size.to_string()]).success();
        wait_until("the other group to grow", || stage.machines_of("other").len() == size);
        slowest = slowest.max(asked.elapsed());
        if stage.machines_of("scaled").len() == 2 {
            break;
        }
        assert!(started.elapsed() < COMPILE_TIMEOUT, "the policy never acted");
        std::thread::sleep(LAUNCH_INTERVAL);
    }
    // A launch that waited for the compiler would have taken nearly as long as it did.
    let compiling = started.elapsed();
    assert!(slowest < compiling / 3, "a launch took {slowest:?} of the {compiling:?} that loading did");
    assert_eq!(host.status().leader.epoch, epoch);

    // Compiling again would put a new file in the place of the cached one.
    let digest =
        host.status().policies.into_iter().find(|it| it.info.name.as_str() == "floor").unwrap().info.digest;
    let cached = || -> BTreeSet<u64> {
        let entries = fs::read_dir(stage.state_dir().join("cache")).unwrap().flatten();
        let entries =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(digest.as_str()));
        entries.map(|entry| entry.metadata().unwrap().ino()).collect()
    };
    let before = cached();
    standby.terminate();
    host.terminate();
    let restarted = Instant::now();
    host.restart();
    wait_active(&host, "floor");
    let loading = restarted.elapsed();
    assert!(before.len() == 1 && cached() == before, "the component was compiled again");
    println!("compiled in {compiling:?}, slowest launch meanwhile {slowest:?}, restart {loading:?}");
}
