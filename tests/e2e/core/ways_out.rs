//! One thing that misbehaves holds up nothing else, and nothing is left running without a bound.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::time::{Duration, Instant};

use reeve_support::host::Stage;
use reeve_support::{guest, require, wait_for, wait_until};
use serde_json::json;

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

/// Installs a shell command as a handler. It runs in the stage's folder.
fn install_hook(harness: &Harness, script: &str, settings: &str) {
    let head = "module = 'builtin:run-command'\nallow.exec = ['/bin/sh']";
    harness.sidecar(
        "hook",
        &format!("{head}\n[settings]\ncommand = {}\n{settings}", json!(["/bin/sh", "-c", script])),
    );
}

fn runs(pid: &str) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid.trim()).join("stat"))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_handler_that_loops_delays_no_replacement() {
    let harness = Harness::new();
    let settings = "timeout = '1s'\n[settings]\nfault = 'loop'\nonly = 'handle'";
    harness.install("misbehave", &fs::read(guest("misbehave")).unwrap(), settings);
    // A handler's timeout counts processor time, which sixty machines' frequent checks would take from it.
    let checked = || web(40).check("exec = ['true']").checked_every("10s");
    let file = |release| checked().release(release).with("disruption.max_surge = '50%'");
    let before = harness.settle(file("1"));
    harness.apply(file("2"));
    harness.await_actions("up", 60);
    harness.await_waiting_on("misbehave");
    // One that has a successor needs no replacement.
    let disrupted = harness.host.status().groups.remove(0).disruptions;
    let victim = before.iter().find(|it| disrupted.iter().all(|other| other.machine.as_str() != it.id));
    let began = Instant::now();
    victim.unwrap().kill();
    harness.await_actions("start", 61);
    // One call for each of the twenty machines, in each of three passes, would take a minute.
    assert!(began.elapsed() < Duration::from_secs(15), "{:?}", began.elapsed());
}

#[test]
fn idle_connections_stop_neither_the_api_nor_repair() {
    if !require(&["prlimit"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    fs::create_dir(stage.path("up")).unwrap();
    let harness = Harness { host: stage.host().prefix(&["prlimit", "--nofile=256:256"]).start(), stage };
    let machines = harness.settle(web(2));
    let connect = |number: usize| {
        let mut stream = TcpStream::connect(harness.host.url().trim_start_matches("http://")).unwrap();
        let request =
            ["", "GET /healthz HTTP/1.1\r\n", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"][number % 3];
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let _idle: Vec<_> = (0..600).map(connect).collect();
    let began = Instant::now();
    machines[0].kill();
    harness.await_actions("up", 3);
    harness.steady();
    assert!(began.elapsed() < Duration::from_secs(15), "{:?}", began.elapsed());
}

#[test]
fn a_hook_keeps_its_timeout_when_its_leader_is_killed() {
    let mut harness = Harness::new();
    install_hook(&harness, "sleep 600 & echo $! > child; wait", "timeout = '3s'");
    let machine = harness.settle(web(1)).remove(0);
    harness.succeed(&format!("machine replace {}", machine.id));
    let child = wait_for("the hook", || Some(harness.read("child")).filter(|pid| pid.ends_with('\n')));
    harness.host.kill();
    assert!(runs(&child));
    wait_until("the hook's child to be killed", || !runs(&child));
}

#[test]
fn an_arrival_ends_with_its_leader_so_that_it_cannot_finish_after_the_departure() {
    let mut harness = Harness::new();
    install_hook(&harness, "sleep 600 & echo $! > child; wait", "on = ['arrival']");
    harness.apply(web(1));
    let child = wait_for("the hook", || Some(harness.read("child")).filter(|pid| pid.ends_with('\n')));
    assert!(runs(&child));
    harness.host.kill();
    wait_until("the hook's child to be killed", || !runs(&child));
}

#[test]
fn a_daemon_that_a_hook_starts_can_go_on_printing_after_the_host_has_gone() {
    let mut harness = Harness::new();
    let daemon = "(while [ -d up ]; do echo out; echo err >&2; echo >> beats; sleep 0.05; done) &";
    install_hook(&harness, daemon, "timeout = '1s'");
    let machine = harness.settle(web(1)).remove(0);
    harness.succeed(&format!("machine replace {} --wait", machine.id));
    harness.host.kill();
    // That takes it past the hook's timeout too.
    let beats = harness.read("beats").len();
    wait_until("the daemon to live on", || harness.read("beats").len() > beats + 80);
}

#[test]
fn the_log_of_a_released_process_is_trimmed_by_later_hosts_too() {
    let mut harness = Harness::new();
    let machine = harness.settle(web(1)).remove(0);
    harness.succeed(&format!("machine release {}", machine.id));
    harness.succeed("destroy web --yes");
    harness.crash_and_restart();
    let output = format!("/proc/{}/fd/1", machine.pid);
    fs::File::options().append(true).open(&output).unwrap().write_all(&vec![b'x'; 9 << 20]).unwrap();
    wait_until("the log to be trimmed", || fs::metadata(&output).unwrap().len() == 0);
}
