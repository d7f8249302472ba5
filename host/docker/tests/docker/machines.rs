//! The test support itself: machines must leave nothing behind.

use std::fs;
use std::path::Path;

use reeve_support::docker::{Dockerd, IMAGE, NEEDS, Network};
use reeve_support::{require, wait_until};

/// How many processes have `text` in their command line.
fn processes(text: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(text)).count()
}

#[test]
fn nothing_outlives_a_killed_machine_or_its_network() {
    if !require(NEEDS) {
        return;
    }
    let network = Network::start();
    let folder = network.machine_command("", &[]).remove(1);
    let occupy = |engine: &Dockerd, name: &str| {
        engine.docker(&["run", "--detach", IMAGE, "sh", "-c", "sleep 600; true", &format!("{folder}/{name}")])
    };
    let script = r#"echo "$1 $DOCKER_HOST" >"$0"; exec tail -f "$0" >/dev/null"#;
    let note = format!("{folder}/killed");
    let killed = network.start_machine("killed", &["--", "sh", "-c", script, &note, "@ADDRESS@"]);
    occupy(&killed, "killed");
    let expected = format!("{} {}\n", killed.address(), killed.host());
    wait_until("the command to run", || fs::read_to_string(&note).is_ok_and(|text| text == expected));
    assert!(processes(&folder) > 4);
    killed.kill();
    wait_until("only the network to be left", || processes(&folder) == 1);

    // As a `process` machine is: started by another, and never stopped.
    let command = network.machine_command("left", &[]);
    let mut script = std::process::Command::new(&command[0]).args(&command[1..]).spawn().unwrap();
    occupy(&network.machine("left"), "left");
    drop((killed, network));
    script.wait().unwrap();
    assert_eq!(processes(&folder), 0);
    assert!(!Path::new(&folder).exists());
}

#[test]
fn a_machine_that_is_stopped_lets_its_command_use_the_engine_first() {
    if !require(NEEDS) {
        return;
    }
    let (network, folder) = (Network::start(), tempfile::tempdir().unwrap());
    let note = folder.path().join("note");
    let script = r#"trap 'docker images --quiet >"$0"; exit' TERM; touch "$0"; while sleep 0.1; do :; done"#;
    let machine = network.start_machine("stopped", &["--", "sh", "-c", script, note.to_str().unwrap()]);
    let (image, address) = (machine.docker(&["images", "--quiet"]), machine.address());
    let answers = || {
        let ping = network.command("busybox").args(["ping", "-c1", "-W1", &address]).output();
        ping.unwrap().status.success()
    };
    wait_until("the machine to answer", || note.exists() && answers());
    machine.set_connected(false);
    assert!(!answers());
    machine.set_connected(true);
    wait_until("the machine to answer again", answers);
    drop(machine);
    assert_eq!(fs::read_to_string(note).unwrap().trim(), image);
    assert!(!answers());
}
