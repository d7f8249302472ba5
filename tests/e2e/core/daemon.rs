//! The host as a process: `--dev`, its token, and how it stops.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;

use reeve_support::host::Stage;
use reeve_support::{assert_says, wait_for, wait_until};
use rustix::process::Signal;

use crate::group_file::web;
use crate::harness::{Harness, REEVE};

/// The whole reply to a request without a token.
fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok().map(|_| reply)
}

fn greeting(port: u16) -> Option<String> {
    get(&format!("127.0.0.1:{port}"), "/").filter(|reply| reply.contains("200 OK"))
}

#[test]
fn dev_brings_up_web_servers_that_roll_and_removes_them_on_ctrl_c() {
    let stage = Stage::new(REEVE);
    let mut host = stage.host().args(&["--dev"]).start();
    wait_until("the announcement", || host.log().contains("Ctrl-C"));
    let servers = stage.machines();
    assert_eq!(servers.len(), 3);
    for server in &servers {
        assert_says(&greeting(server.port).unwrap(), &[&server.id, "release 1"]);
        assert_says(&host.log(), &[&format!("http://127.0.0.1:{}/", server.port)]);
    }

    let log = host.log();
    let file = log.split_once("$EDITOR ").unwrap().1.split(' ').next().unwrap();
    let text = std::fs::read_to_string(file).unwrap().replace("RELEASE = \"1\"", "RELEASE = \"2\"");
    host.client().apply(&text, &["--wait"]).success();
    assert!(servers.iter().all(|server| greeting(server.port).is_none_or(|it| !it.contains(&server.id))));
    let servers = stage.machines();
    assert_eq!(servers.iter().filter(|it| greeting(it.port).unwrap().contains("release 2")).count(), 3);

    host.signal(Signal::INT);
    assert!(host.wait().success());
    assert_eq!(stage.machines(), []);
}

#[test]
fn sigterm_stops_the_host_cleanly_and_the_next_one_takes_its_machines_back() {
    let mut harness = Harness::new();
    let before = harness.settle(web(2));
    assert!(harness.host.terminate().success());
    assert_eq!(harness.running(), before);
    assert_says(&harness.fail("status"), &[harness.host.url(), "reeve serve"]);

    before[0].kill();
    harness.crash_and_restart();
    let after = harness.steady();
    assert!(after.len() == 2 && after.contains(&before[1]), "{after:?}");
    // It is not this host's child, and its exit is noticed all the same.
    before[1].kill();
    harness.await_actions("up", 4);
}

#[test]
fn the_api_needs_the_token_that_the_host_generated() {
    let stage = Stage::new(REEVE);
    let host = stage.host().without_env("REEVE_TOKEN").env("REEVE_READ_TOKEN", "looking").start();
    host.client().wait_status("the host to lead", Some);
    assert_eq!(stage.state_dir().join("token").metadata().unwrap().mode() & 0o777, 0o600);
    let address = host.url().trim_start_matches("http://");
    assert_says(&get(address, "/healthz").unwrap(), &["200 OK"]);
    assert_says(&get(address, "/v1/status").unwrap(), &["401 Unauthorized"]);

    let file = web(0).text(stage.dir());
    host.client().env("REEVE_TOKEN", "guessed").apply(&file, &[]).failure(1, "token");
    let reader = host.client().env("REEVE_TOKEN", "looking");
    reader.apply(&file, &[]).failure(1, "read");
    assert_eq!(reader.status().groups, []);
    host.apply(&file);
    assert_eq!(reader.status().groups.len(), 1);
}

#[test]
fn a_machine_gets_its_names_and_nothing_else_of_the_hosts_environment() {
    let harness = Harness::new();
    let machine = harness.settle(web(1)).remove(0);
    let names: Vec<_> = machine.env.keys().map(String::as_str).collect();
    let own = ["HOME", "PATH", "PORT", "REEVE_GROUP", "REEVE_MACHINE_ID", "REEVE_MEMBER", "RELEASE", "STAGE"];
    assert_eq!(names, own);
    assert_eq!(harness.read(&format!("state/logs/{}.log", machine.id)), "release 1 is starting\n");
    assert_eq!(harness.group()["machines"][0]["backend_id"], machine.pid.to_string());
}

#[test]
fn waiting_prints_plain_lines_and_a_timeout_says_what_is_awaited() {
    let harness = Harness::new();
    let events = harness.host.client().spawn(&["events", "--follow"]);
    harness.switch_on("slow-start");
    harness.apply(web(1));
    harness.await_waiting_on("gauge reads zero");
    let waited = harness.run("apply web.toml --wait --timeout 1s");
    waited.failure(1, "gauge reads zero");
    assert!(waited.stdout.contains("0/1 ready") && !waited.stdout.contains(['\x1b', '\r']), "{waited}");

    harness.switch_off("slow-start");
    let machine = harness.steady().remove(0);
    let followed = wait_for("the last event", || Some(events.stdout()).filter(|it| it.contains("steady at")));
    assert_says(&followed, &["launched", &machine.id]);
}
