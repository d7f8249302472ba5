//! Hosts on systems that lack something, or in odd places.

use std::fs;

use reeve_support::host::Stage;
use reeve_support::{assert_says, require, wait_for, wait_until};

use crate::harness::REEVE;

/// Runs its arguments under a seccomp filter that answers one system call with ENOSYS.
const WITHOUT_CALL: &str = r#"
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (0x06, 0, 0, 0x50000 + 38), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"#;

/// These have one number on every architecture.
const PIDFD_OPEN: &str = "434";
const CLOSE_RANGE: &str = "436";

fn group(script: &str) -> String {
    format!("name = 'web'\nbackend = 'process'\nsize = 1\nmachine.command = ['sh', '-c', '{script}']")
}

#[test]
fn without_pidfd_the_host_refuses_to_start_and_says_why() {
    if !require(&["python3"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    let refusal =
        stage.host().prefix(&["python3", "-c", WITHOUT_CALL, PIDFD_OPEN]).try_start().err().unwrap();
    assert_says(&refusal.stderr, &["pidfd", "Linux 5.4"]);
}

#[test]
fn without_close_range_a_machine_inherits_no_descriptor() {
    if !require(&["python3"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    let with_descriptor = ["sh", "-c", r#"exec "$@" 7</dev/null"#, "sh"];
    let host = stage
        .host()
        .prefix(&[["python3", "-c", WITHOUT_CALL, CLOSE_RANGE], with_descriptor].concat())
        .start();
    host.apply(&group("exec sleep 600"));
    let machine = wait_for("the machine", || stage.machines().pop());
    let has_it = |pid: String| fs::exists(format!("/proc/{pid}/fd/7")).unwrap();
    assert!(has_it(host.pid().to_string()) && !has_it(machine.pid.to_string()));
}

#[test]
fn a_host_that_is_process_1_reaps_orphans_and_stops_on_sigterm() {
    if !require(&["root", "unshare"]) {
        return;
    }
    let stage = Stage::new(REEVE);
    // Only the host, and not its clients, gets a namespace.
    let prefix = r#"[ "$2" = serve ] || exec "$@"; exec unshare --pid --fork --mount-proc --kill-child "$@""#;
    let mut host = stage.host().prefix(&["sh", "-c", prefix, "sh"]).start();
    let children = |pid: &str| fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let init = children(&host.pid().to_string()).trim().to_owned();
    let done = stage.path("done");
    host.apply(&group(&format!(
        "for i in 1 2 3; do (true &); done; touch {}; exec sleep 600",
        done.display()
    )));
    wait_until("the orphans", || done.exists());
    wait_until("only the host to be left under process 1", || {
        children(&init).split_whitespace().count() == 1
    });
    assert!(std::process::Command::new("kill").arg(&init).status().unwrap().success());
    assert!(host.wait().success());
}
