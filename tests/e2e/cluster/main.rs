//! Several hosts as one cluster, with real `reeve` processes and real coordinators.
//!
//! The verdict comes from the processes that run, from the ledger that machines and handlers write,
//! and from the coordinator's own tools.

/// Makes a test for each coordinator out of a function that takes a [`stage::Cluster`].
macro_rules! on_each_coordinator {
    ($body:ident) => {
        mod $body {
            on_each_coordinator!($body, file, File);
            on_each_coordinator!($body, etcd, Etcd);
            on_each_coordinator!($body, swarm, Swarm);
        }
    };
    ($body:ident, $name:ident, $kind:ident) => {
        #[test]
        fn $name() {
            if let Some(cluster) = crate::stage::Cluster::on(crate::stage::Kind::$kind) {
                super::$body(cluster);
            }
        }
    };
}

mod access;
mod backup;
mod chaos;
mod clients;
mod etcd;
mod failover;
mod faults;
mod hand_over;
mod policies;
mod self_update;
mod stage;
