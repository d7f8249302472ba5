//! A token goes only where its owner sent it, and never in the clear beyond loopback.

use std::fs;

use reeve_support::docker::{self, Entered, Network};
use reeve_support::host::{Launch, Stage, TOKEN};
use reeve_support::{Recorder, certificates, require, wait_until};

use crate::harness::{READ_TOKEN, REEVE, group, launch};

/// An address in a test's own [`Network`], which is not loopback.
const REMOTE: &str = "10.77.0.1";
const ANY_PORT: &str = "127.0.0.1:0";
const NOT_FOUND: &str = "404 Not Found";

/// Moves the test into a network of its own, if it can have one.
fn isolate() -> Option<(Entered, Network)> {
    let network = require(docker::NEEDS).then(Network::start)?;
    Some((network.enter(), network))
}

fn with_tls(stage: &Stage, address: &str) -> Launch {
    let files = ["REEVE_TLS_CA", "REEVE_TLS_CERT", "REEVE_TLS_KEY"].into_iter().zip(certificates(address));
    files.fold(launch(stage), |launch, (name, pem)| launch.env(name, stage.write(name, pem)))
}

fn generating(stage: &Stage) -> Launch {
    launch(stage).without_env("REEVE_TOKEN").without_env("REEVE_READ_TOKEN")
}

#[track_caller]
fn assert_asked_without_token(stranger: &Recorder) {
    let received = stranger.received();
    assert!(received.contains("GET /v1/") && !received.contains("Bearer"), "{received}");
}

#[test]
fn a_host_does_not_start_where_credentials_would_cross_the_network_in_the_clear() {
    let Some(_network) = isolate() else { return };
    let stage = Stage::new(REEVE);
    let refused = |launch: Launch| launch.try_start().err().expect("a refusal");
    for listen in ["0.0.0.0:0", "[::]:0", &format!("{REMOTE}:0")] {
        refused(launch(&stage).args(&["--listen", listen])).failure(2, "give --tls-cert and --tls-key");
    }
    let plain = format!("http://{REMOTE}:7370");
    for launch in [launch(&stage), with_tls(&stage, REMOTE)] {
        refused(launch.args(&["--advertise", &plain])).failure(2, "advertise https://");
    }

    let etcd = Recorder::start(&format!("{REMOTE}:0"), NOT_FOUND);
    let login = launch(&stage).env("REEVE_ETCD_USER", "reeve").env("REEVE_ETCD_PASSWORD", "hunter2");
    let login = login.env("REEVE_COORDINATOR", format!("etcd://{}", etcd.address()));
    refused(login.clone()).failure(1, "give --etcd-ca");
    assert_eq!(etcd.received(), "");
    let _allowed = login.args(&["--allow-plain-http"]).start();
    wait_until("etcd to be called", || !etcd.received().is_empty());

    // A proxy on this computer ends TLS.
    let proxied = launch(&stage).args(&["--advertise", &format!("https://{REMOTE}")]).start();
    assert_eq!(proxied.status().leader.url, format!("https://{REMOTE}"));
}

#[test]
fn a_command_sends_nothing_in_the_clear_beyond_loopback_unless_it_is_allowed_to() {
    let Some(_network) = isolate() else { return };
    let (stage, server) = (Stage::new(REEVE), Recorder::start(&format!("{REMOTE}:0"), NOT_FOUND));
    let client = stage.client();
    client.run(&["status", "--url", &server.url()]).failure(1, "--allow-plain-http");
    assert_eq!(server.received(), "");
    let bare = client.run(&["status", "--url", &server.address()]);
    bare.failure(1, &format!("no host answers at https://{}", server.address()));
    assert!(!server.received().contains(TOKEN));

    client.run(&["status", "--url", &server.address(), "--allow-plain-http"]).failure(1, "404");
    assert!(server.received().contains(TOKEN));
}

#[test]
fn an_address_without_a_scheme_is_https_when_an_authority_is_named() {
    let (stage, plain) = (Stage::new(REEVE), Recorder::start(ANY_PORT, NOT_FOUND));
    let host = with_tls(&stage, "127.0.0.1").start();
    host.run(&["status", "--url", host.url().trim_start_matches("https://")]).success();
    host.run(&["status", "--url", &plain.address(), "--allow-plain-http"]).failure(1, "https://");
    assert!(!plain.received().is_empty() && !plain.received().contains(TOKEN));
}

#[test]
fn a_host_with_tls_passes_no_token_to_a_leader_without_it() {
    let Some(_network) = isolate() else { return };
    let (stage, listen) = (Stage::new(REEVE), format!("{REMOTE}:0"));
    stage.write("reeve.toml", "allow-plain-http = true");
    let plain = launch(&stage).env("REEVE_LISTEN", &listen).env("REEVE_CONFIG", "reeve.toml");
    let leader = plain.clone().start();
    leader.client().wait_status("a leader", Some);
    plain.start().apply(&group("web", 0, 1, ""));

    let careful = with_tls(&stage, REMOTE).env("REEVE_LISTEN", &listen).start();
    careful.run(&["scale", "web", "1"]).failure(1, "give it --tls-cert and --tls-key");
    wait_until("the status to say so", || leader.status().warnings.concat().contains("in the clear"));
    assert_eq!(leader.status().groups[0].target, 0);
}

#[test]
fn a_token_follows_no_redirect_and_takes_no_proxy() {
    let (stage, stranger) = (Stage::new(REEVE), Recorder::start(ANY_PORT, NOT_FOUND));
    let moved = Recorder::start(ANY_PORT, &format!("307 Moved\r\nlocation: {}/v1/status", stranger.url()));
    stage.client().run(&["status", "--url", &moved.url()]).failure(1, "307");
    let proxied = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].into_iter();
    let proxied = proxied.fold(launch(&stage), |launch, name| launch.env(name, stranger.url()));
    let proxied = proxied.env("NO_PROXY", "").env("no_proxy", "");
    for host in [proxied.clone().start(), proxied.start()] {
        host.run(&["status"]).success();
    }
    assert_eq!(stranger.received(), "");
}

#[test]
fn no_token_goes_to_a_stranger_at_the_url_that_a_host_advertises() {
    let (stage, stranger) = (Stage::new(REEVE), Recorder::start(ANY_PORT, "401 Unauthorized"));
    let leader = launch(&stage).args(&["--advertise", &stranger.url()]).start();
    leader.client().wait_status("a leader", Some);
    let _follower = launch(&stage).args(&["--advertise", &stranger.url()]).start();
    wait_until("the hosts' own checks", || !stranger.received().is_empty());
    leader.client().wait_hosts(2);
    assert!(leader.run(&["doctor"]).stdout.contains("something else answers there"));
    assert_asked_without_token(&stranger);
}

#[test]
fn a_generated_token_goes_to_the_hosts_of_its_state_directory_and_to_no_other() {
    let (stage, stranger) = (Stage::new(REEVE), Recorder::start(ANY_PORT, NOT_FOUND));
    let (first, second) = (generating(&stage).start(), generating(&stage).start());
    let client = first.client();
    for url in [first.url(), second.url(), &second.url().replace("127.0.0.1", "localhost")] {
        client.run(&["status", "--url", url]).success();
    }
    client.run(&["status", "--url", &stranger.url()]).failure(1, "404");
    client.run(&["status", "--url", &format!("{},{}", stranger.url(), first.url())]).success();
    assert_asked_without_token(&stranger);

    // This cluster would accept the token, so its refusal shows that none came.
    let (elsewhere, token_file) = (Stage::new(REEVE), stage.state_dir().join("token"));
    let token = fs::read_to_string(&token_file).unwrap();
    let other = launch(&elsewhere).env("REEVE_TOKEN", token).start();
    let client = client.env("REEVE_URL", other.url());
    client.run(&["status"]).failure(1, "the request has no bearer token");
    client.clone().env("REEVE_READ_TOKEN", READ_TOKEN).run(&["scale", "web", "1"]).failure(1, "read-only");
    client.env("REEVE_TOKEN_FILE", token_file).run(&["status"]).success();
}

#[test]
fn a_generated_token_does_not_go_to_what_takes_a_dead_hosts_port() {
    let stage = Stage::new(REEVE);
    let mut host = generating(&stage).start();
    let watch = host.client().spawn(&["status", "--watch", "--json"]);
    wait_until("the watch to begin", || !watch.stdout().is_empty());
    host.kill();
    let stranger = Recorder::start(host.url().trim_start_matches("http://"), NOT_FOUND);
    wait_until("the watch to come back", || !stranger.received().is_empty());
    host.run(&["status"]).failure(1, "404");
    assert_asked_without_token(&stranger);

    let _next = generating(&stage).start();
    assert_eq!(stage.state_dir().join("token-urls").read_dir().unwrap().count(), 1);
}

#[test]
fn a_watch_with_a_generated_token_outlives_a_restart() {
    let stage = Stage::new(REEVE);
    let mut host = generating(&stage).start();
    let watch = host.client().spawn(&["status", "--watch", "--json"]);
    wait_until("the watch to begin", || !watch.stdout().is_empty());
    host.restart();
    host.apply(&group("later", 0, 1, ""));
    wait_until("the watch to go on", || watch.stdout().contains("later"));
}
