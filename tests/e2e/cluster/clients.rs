//! Any host answers, and clients ride out a change of leader.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use reeve_model::event::Event;
use reeve_model::status::Phase;
use reeve_support::host::{Host, Running, TOKEN};
use reeve_support::wait_until;
use serde_json::{Value, json};

use crate::stage::{Cluster, Operator, Peer, SHORT_LEASE, http};

fn printed_events(follower: &Running) -> Vec<Event> {
    follower.stdout().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

on_each_coordinator!(wait_and_follow_carry_on_when_their_leader_is_killed);
fn wait_and_follow_carry_on_when_their_leader_is_killed(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let [mut leader, other] = cluster.hosts();
    // The last client is given only the leader, and can turn only to a host that the leader has named.
    leader.client().wait_hosts(2);
    let clients = [other.client(), cluster.client(&[leader.url(), other.url()]), leader.client()];
    let followers = clients.each_ref().map(|client| client.spawn(&["events", "--follow", "--json"]));
    other.client().roll_out(&cluster.web(2, "1"));
    assert!(cluster.ledger.starts().iter().all(|start| start.by == leader.pid()));
    cluster.ledger.hold_handler_after(1);
    let mut waiter = other.client().spawn(&["apply", &cluster.web(2, "2"), "--wait"]);
    cluster.ledger.handling(1);
    followers.iter().for_each(|follower| wait_until("an event", || follower.stdout().contains("disruption")));

    leader.kill();
    assert_eq!(cluster.ledger.handling(2).by, other.pid());
    assert!(!waiter.has_ended());
    cluster.ledger.release_handler();
    waiter.wait().success();
    let releases: Vec<_> = cluster.ledger.running().into_iter().map(|it| it.release).collect();
    assert_eq!(releases, ["2"; 2]);

    let all = other.client().events();
    for follower in &followers {
        wait_until("every event to be printed", || {
            let printed = printed_events(follower);
            all.iter().all(|event| printed.contains(event))
        });
        let printed = printed_events(follower);
        assert_eq!(printed.iter().map(Event::id).collect::<BTreeSet<_>>().len(), printed.len());
    }
}

#[test]
fn follow_misses_no_event_while_groups_change_together() {
    let cluster = Cluster::on_file();
    let [_leader, other] = cluster.hosts();
    let follower = other.client().spawn(&["events", "--follow", "--json"]);
    wait_until("an event", || follower.stdout().contains("leads"));
    let web = std::fs::read_to_string(cluster.web(4, "1")).unwrap();
    let file = |number| cluster.file("group.toml", &web.replace("'web'", &format!("'web{number}'")));
    let applies: Vec<_> =
        (0..6).map(|number| other.client().spawn(&["apply", &file(number), "--wait"])).collect();
    for apply in applies {
        apply.wait().success();
    }
    let all = other.client().events();
    wait_until("every event to be printed", || printed_events(&follower).len() >= all.len());
}

#[test]
fn a_request_outwaits_a_frozen_leader() {
    let mut cluster = Cluster::on_file();
    cluster.set(SHORT_LEASE);
    let [leader, other] = cluster.hosts();
    leader.client().roll_out(&cluster.web(1, "1"));
    leader.freeze();
    let through_both = cluster.client(&[leader.url(), other.url()]).spawn(&["status"]);
    assert!(scale(&other, "while-frozen", 2).status().is_success());
    through_both.wait().success();
    cluster.ledger.until_running(&["1"; 2]);
    assert_eq!(cluster.ledger.starts()[1].by, other.pid());
}

#[test]
fn without_a_leader_a_request_waits_and_gets_503_and_the_command_line_tries_again() {
    let mut cluster = Cluster::on_file();
    cluster.set(SHORT_LEASE);
    let (host, link) = cluster.linked_host();
    host.client().roll_out(&cluster.web(1, "1"));
    link.set_open(false);
    wait_until("the host to stop leading", || host.about().leader.is_none());

    let patient = host.client().spawn(&["scale", "web", "2"]);
    for _ in 0..2 {
        let asked = Instant::now();
        let refusal = scale(&host, "refused", 5);
        assert!(asked.elapsed() > Duration::from_secs(1));
        assert_eq!(
            (refusal.status().as_u16(), refusal.headers()["retry-after"].as_bytes()),
            (503, &b"1"[..])
        );
        assert_eq!(refusal.json::<Value>().unwrap()["error"]["code"], "no_leader");
    }
    link.set_open(true);
    patient.wait().success();
    cluster.ledger.until_running(&["1"; 2]);
}

fn scale(host: &Host, key: &str, size: usize) -> reqwest::blocking::Response {
    let request = http().post(format!("{}/v1/groups/web/scale", host.url())).bearer_auth(TOKEN);
    request.header("Idempotency-Key", key).json(&json!({"size": size})).send().unwrap()
}

on_each_coordinator!(a_write_that_is_repeated_to_the_next_leader_is_not_applied_again);
fn a_write_that_is_repeated_to_the_next_leader_is_not_applied_again(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let [mut leader, other] = cluster.hosts();
    leader.client().roll_out(&cluster.web(0, "1"));
    for (key, size) in [("first", 1), ("second", 2)] {
        assert!(scale(&other, key, size).status().is_success());
    }
    let machines = cluster.ledger.until_running(&["1"; 2]);
    leader.kill();
    assert!(scale(&other, "first", 1).status().is_success());
    assert_eq!(other.client().until_phase(Phase::Steady).target, 2);
    assert_eq!(cluster.ledger.running(), machines);
}

/// A URL that passes each request on to `host`, and hangs up as soon as the answer begins.
fn losing_answers(host: &Host) -> String {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), host.url().replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &near, &mut &far));
                let _ = (&far).read(&mut [0]);
                let _ = near.shutdown(Shutdown::Both);
            });
        }
    });
    url
}

#[test]
fn a_command_whose_answer_is_lost_is_carried_out_once() {
    let cluster = Cluster::on_file();
    let [leader, other] = cluster.hosts();
    let client = cluster.client(&[&losing_answers(&leader), other.url()]);
    for release in ["1", "2", "3"] {
        leader.client().roll_out(&cluster.web(1, release));
    }
    client.ok(&["rollout", "undo", "web"]);
    leader.client().until_phase(Phase::Steady);
    cluster.ledger.until_running(&["2"]);
    assert_eq!(cluster.ledger.starts().len(), 4);

    client.ok(&["leader", "step-down"]);
    assert_eq!(leader.client().leader().url, other.url());
}
