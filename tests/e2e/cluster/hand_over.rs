//! Where the leader is, and passing the lead on.

use reeve_model::status::Phase;
use reeve_support::host::Host;
use reeve_support::wait_until;

use crate::stage::{Cluster, Kind, Operator, Peer, SHORT_LEASE};

/// Longer than any test waits, so that only a hand-over can change the leader.
const ENDLESS_LEASE: (&str, &str) = ("REEVE_LEASE_TTL", "10m");

/// Checks that the coordinator and every host name this leader, and gives its epoch.
#[track_caller]
fn assert_leads(cluster: &Cluster, leader: &Host, hosts: &[&Host]) -> u64 {
    for host in hosts {
        assert_eq!(host.client().leader().url, leader.url());
        assert!(host.client().ok(&["leader"]).contains(leader.url()));
    }
    assert_eq!(cluster.coordinator.published_url().as_deref(), Some(leader.url()));
    leader.client().leader().epoch.0
}

on_each_coordinator!(a_step_down_and_sigterm_pass_the_lead_on_at_once);
fn a_step_down_and_sigterm_pass_the_lead_on_at_once(mut cluster: Cluster) {
    cluster.set(ENDLESS_LEASE);
    let [first, second] = cluster.hosts();
    first.client().roll_out(&cluster.web(1, "1"));
    let machines = cluster.ledger.until_running(&["1"]);
    let epoch = assert_leads(&cluster, &first, &[&first, &second]);

    assert!(second.client().ok(&["leader", "step-down"]).contains(second.url()));
    let next_epoch = assert_leads(&cluster, &second, &[&first, &second]);
    second.stop();
    let last_epoch = assert_leads(&cluster, &first, &[&first]);
    assert!(epoch < next_epoch && next_epoch < last_epoch);

    first.client().run(&["leader", "step-down"]).failure(1, "no other host");
    first.stop();
    assert_eq!(cluster.coordinator.published_url(), None);
    assert_eq!(cluster.ledger.running(), machines);
}

#[test]
fn a_step_down_goes_to_a_host_that_has_the_policies_ready() {
    let cluster = Cluster::on_file();
    let ([leader], bare) = (cluster.hosts(), cluster.bare_host("bare"));
    leader.client().wait_hosts(2);
    leader.client().ok(&["leader", "step-down"]);
    assert_leads(&cluster, &bare, &[&leader]);
    let witness = bare.status().policies.into_iter().find(|it| it.info.name.as_str() == "witness");
    assert!(witness.unwrap().is_loaded());
}

on_each_coordinator!(a_step_down_to_a_dead_host_ends_with_a_living_leader);
fn a_step_down_to_a_dead_host_ends_with_a_living_leader(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    let [leader, mut dead] = cluster.hosts();
    dead.kill();
    // It is refused if the dead host is no longer listed.
    leader.run(&["leader", "step-down"]);
    assert_leads(&cluster, &leader, &[&leader]);
}

#[test]
fn etcd_drops_the_url_of_a_dead_leader_with_no_host_left() {
    let Some(mut cluster) = Cluster::on(Kind::Etcd) else { return };
    cluster.set(SHORT_LEASE);
    let [mut leader] = cluster.hosts();
    assert_leads(&cluster, &leader, &[]);
    leader.kill();
    wait_until("the URL to go", || cluster.coordinator.published_url().is_none());
}

#[test]
fn a_host_that_lacks_a_secret_or_has_a_handler_in_shadow_is_not_handed_the_lead() {
    let cluster = Cluster::on_file();
    let witness = std::fs::read_to_string(cluster.stage.policy_dir().join("witness.toml")).unwrap();
    cluster.stage.write("shadowed/witness.toml", format!("mode = 'shadow'\n{witness}"));
    cluster.stage.write("secrets/key", "a value");
    let with_secrets = || cluster.launch().env("REEVE_SECRET_DIR", "secrets");
    let leader = with_secrets().start();
    leader.client().roll_out(&cluster.web(1, "{{reeve.secret.key}}"));
    for (launch, finding) in [
        (cluster.launch(), "cannot read the secret key"),
        (with_secrets().env("REEVE_POLICY_DIR", "shadowed"), "policy witness in shadow"),
    ] {
        let follower = launch.start();
        wait_until(finding, || leader.run(&["status", "--check"]).stderr.contains(finding));
        assert!(leader.run(&["doctor"]).stdout.contains(finding));
        leader.run(&["leader", "step-down"]).failure(1, "no other host");
        follower.stop();
    }

    // It can still win an election, and then does not skip the handler.
    leader.stop();
    let (shadowed, machines) =
        (with_secrets().env("REEVE_POLICY_DIR", "shadowed").start(), cluster.ledger.running());
    shadowed.client().ok(&["apply", &cluster.web(1, "2")]);
    assert!(shadowed.client().until_phase(Phase::Blocked).waiting_on.concat().contains("has it in shadow"));
    assert_eq!(cluster.ledger.running(), machines);
    shadowed.client().ok(&["policy", "forget", "witness"]);
    cluster.ledger.until_running(&["2"]);
}

#[test]
fn hosts_that_advertise_one_address_say_so() {
    let cluster = Cluster::on_file();
    let leader = cluster.host();
    leader.client().leader();
    let follower = cluster.launch().env("REEVE_ADVERTISE", leader.url()).start();
    follower.until_logged("both advertise");
    wait_until("the check to fail", || leader.run(&["status", "--check"]).stderr.contains("load balancer"));
}
