//! What only etcd has: members of its own, certificates and passwords.

use reeve_model::status::Phase;
use reeve_support::etcd::{Etcd, EtcdSetup};
use reeve_support::{require, wait_until};

use crate::stage::{Cluster, Coordinator, Operator, Peer, SHORT_LEASE};

#[test]
fn no_machine_is_lost_or_doubled_as_etcd_loses_its_leader_and_then_its_quorum() {
    if !require(Etcd::NEEDS) {
        return;
    }
    let etcd = || Etcd::start_with(EtcdSetup { members: 3, ..EtcdSetup::default() });
    let mut cluster = Cluster::with(|_| Coordinator::Etcd(etcd().into()));
    cluster.set(SHORT_LEASE);
    let (Coordinator::Etcd(etcd), ledger) = (&cluster.coordinator, &cluster.ledger) else { unreachable!() };
    let hosts = cluster.hosts::<3>();
    let client = cluster.client(&hosts.each_ref().map(|host| host.url()));
    client.roll_out(&cluster.web(3, "1"));
    ledger.hold_handler_after(0);
    client.ok(&["apply", &cluster.web(3, "2")]);
    ledger.handling(0);

    let first = etcd.borrow().raft_leader();
    etcd.borrow_mut().kill(first);
    ledger.hold_handler_after(1);
    wait_until("the rollout to reach its second machine", || ledger.starts().len() == 5);
    let mut machines = ledger.until_running(&["1", "1", "2", "2"]);

    let second = etcd.borrow().raft_leader();
    etcd.borrow_mut().kill(second);
    ledger.release_handler();
    // The second new machine may not be verified yet, and its death would rightly halt the rollout.
    let verified = ledger.starts().remove(3).machine;
    let crashed = machines.remove(machines.iter().position(|it| it.id == verified).unwrap());
    cluster.stage.machines().iter().find(|it| it.id == crashed.id).unwrap().kill();
    hosts.iter().for_each(|host| host.until_leaderless("etcd"));
    assert_eq!(ledger.running(), machines);

    [first, second].into_iter().for_each(|member| etcd.borrow_mut().restart(member));
    etcd.borrow_mut().wait_until_healthy();
    client.until_phase(Phase::Steady);
    let after = ledger.until_running(&["2"; 3]);
    assert!(machines.iter().filter(|it| it.release == "2").all(|it| after.contains(it)));
    assert_eq!(ledger.starts().len(), 7, "one for each revision of three machines, and one for the crash");
}

#[test]
fn hosts_reach_etcd_by_tls_and_password_and_name_a_wrong_one() {
    if !require(Etcd::NEEDS) {
        return;
    }
    let etcd = Etcd::start_with(EtcdSetup { tls: true, auth: true, ..EtcdSetup::default() });
    let tls = etcd.tls().unwrap();
    let mut cluster = Cluster::with(|_| Coordinator::Etcd(etcd.into()));
    for (name, file) in
        [("REEVE_ETCD_CA", tls.ca), ("REEVE_ETCD_CERT", tls.cert), ("REEVE_ETCD_KEY", tls.key)]
    {
        cluster.set((name, file.to_str().unwrap()));
    }
    cluster.set(("REEVE_ETCD_USER", Etcd::USER));
    cluster.set(("REEVE_ETCD_PASSWORD", Etcd::PASSWORD));
    let [leader, follower] = cluster.hosts();
    follower.client().roll_out(&cluster.web(1, "1"));
    cluster.ledger.until_running(&["1"]);
    assert_eq!(cluster.coordinator.published_url().as_deref(), Some(leader.url()));

    let stranger = cluster.launch().env("REEVE_ETCD_PASSWORD", "not-the-right-one").start();
    stranger.until_logged("invalid user ID or password");
    assert!(!stranger.log().contains("not-the-right-one"));
    assert!(!leader.log().contains(Etcd::PASSWORD));
}
