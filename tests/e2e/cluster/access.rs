//! TLS, tokens, and what hosts know of one another.

use reeve_support::host::TOKEN;
use reeve_support::wait_until;

use crate::stage::{Cluster, Operator, Peer, http};

const READ_TOKEN: &str = "the-read-only-token";

/// The files of a new authority, of a certificate for loopback from it, and of its key.
fn certificates(cluster: &Cluster) -> [String; 3] {
    reeve_support::certificates("127.0.0.1").map(|pem| cluster.file("tls.pem", &pem))
}

#[test]
fn clients_and_hosts_speak_tls_and_trust_only_their_authority() {
    let mut cluster = Cluster::on_file();
    let ([authority, cert, key], [other_authority, ..]) = (certificates(&cluster), certificates(&cluster));
    cluster.set(("REEVE_TLS_CA", &authority));
    let tls = cluster.launch().args(&["--tls-cert", &cert, "--tls-key", &key]);
    let leader = tls.clone().start();
    assert!(leader.url().starts_with("https://"));
    assert_eq!(leader.client().leader().url, leader.url());
    let follower = tls.clone().start();
    follower.client().roll_out(&cluster.web(1, "1"));
    cluster.ledger.until_running(&["1"]);
    assert_eq!(cluster.ledger.starts()[0].by, leader.pid());

    follower.client().env("REEVE_TLS_CA", &other_authority).run(&["status"]).failure(1, "certificate");
    let plain = http().get(leader.url().replace("https", "http") + "/healthz").send();
    assert!(!plain.is_ok_and(|answer| answer.status().is_success()));

    let doubter = tls.env("REEVE_TLS_CA", &other_authority).start();
    doubter.until_logged("--tls-ca");
    wait_until("the status to name the host", || {
        leader.client().status().warnings.concat().contains(doubter.url())
    });
}

#[test]
fn the_read_only_token_reads_through_any_host_and_changes_nothing() {
    let mut cluster = Cluster::on_file();
    cluster.set(("REEVE_READ_TOKEN", READ_TOKEN));
    let hosts = cluster.hosts::<2>();
    hosts[0].client().roll_out(&cluster.web(1, "1"));
    let (records, file) = (cluster.coordinator.records(), cluster.web(2, "2"));
    for host in &hosts {
        let reader = host.client().env("REEVE_TOKEN", READ_TOKEN);
        assert_eq!(reader.status().groups[0].ready, 1);
        let follower = reader.spawn(&["events", "--follow"]);
        wait_until("an event", || follower.stdout().contains("launched"));
        let writes: [&[&str]; 5] = [
            &["apply", &file],
            &["scale", "web", "0"],
            &["destroy", "web", "--yes"],
            &["leader", "step-down"],
            &["backup", "backup.json"],
        ];
        for write in writes {
            reader.run(write).failure(1, "read-only");
        }
    }
    assert_eq!(cluster.coordinator.records(), records);
    assert!(!cluster.stage.path("backup.json").exists());
}

on_each_coordinator!(a_host_with_another_token_says_so_and_is_not_handed_the_lead);
fn a_host_with_another_token_says_so_and_is_not_handed_the_lead(cluster: Cluster) {
    let leader = cluster.host();
    leader.client().roll_out(&cluster.web(1, "1"));
    let (machines, records) = (cluster.ledger.until_running(&["1"]), cluster.coordinator.records());
    let odd = cluster.launch().env("REEVE_TOKEN", "another-token-altogether").start();
    odd.run(&["scale", "web", "0"]).failure(1, "give every host the same REEVE_TOKEN");
    odd.until_logged("REEVE_TOKEN");
    wait_until("the status to name the cause", || leader.client().ok(&["status"]).contains("REEVE_TOKEN"));
    leader.run(&["leader", "step-down"]).failure(1, "no other host");
    assert_eq!((cluster.ledger.running(), cluster.coordinator.records()), (machines, records));
    assert!(!odd.log().contains(TOKEN));
}

on_each_coordinator!(the_status_lists_each_host_with_its_version_and_policy_digests);
fn the_status_lists_each_host_with_its_version_and_policy_digests(cluster: Cluster) {
    let ([leader], other) = (cluster.hosts(), cluster.bare_host("bare"));
    let listed = |url: &str| leader.status().hosts.into_iter().find(|host| host.url == url);
    let digest = |url, policy: &str| listed(url)?.policies.get(policy).cloned();
    wait_until("the policies to be listed", || {
        digest(other.url(), "drain").and(digest(leader.url(), "witness")).is_some()
    });
    assert_eq!(listed(other.url()).unwrap().version, env!("CARGO_PKG_VERSION"));
    wait_until("the digests to agree", || digest(other.url(), "witness") == digest(leader.url(), "witness"));

    cluster.stage.write("bare/policies.d/witness.toml", "module = 'builtin:drain'");
    wait_until("them to differ", || digest(other.url(), "witness") == digest(leader.url(), "drain"));
    let text = other.client().ok(&["status"]);
    assert!([other.url(), env!("CARGO_PKG_VERSION"), "witness"].iter().all(|it| text.contains(it)), "{text}");
    other.stop();
    wait_until("the host to leave the list", || leader.status().hosts.len() == 1);
}
